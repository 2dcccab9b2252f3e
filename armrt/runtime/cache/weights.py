"""The large constants of plans, in entries of their own, so that plans for all shapes share one copy."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from armrt import _runner
from armrt.core.lazy import late_import
from armrt.runtime.cache.encoding import Blob, bytes_of, decode, encode, part_of
from armrt.runtime.cache.folder import Folder

_FEWEST_SHARED_BYTES = 4096


class SharedWeights:
    """An entry is named after its content, and lists the digest and the place of each constant in it.

    A plan holds a small constant as an array, and a large one as its place: [entry, offset, nbytes].
    """

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._blobs: dict[str, np.ndarray] = {}  # of the entries that were read
        self._places: dict[str, list[Any]] = {}  # by digest
        # By address and size. Constants never change, so a digest holds for as long as its array lives.
        self._digests: dict[tuple[int, int], tuple[weakref.ref[np.ndarray], str]] = {}

    def load(self, stored: Sequence[Any]) -> list[np.ndarray]:
        """Raises LookupError if an entry is missing or damaged."""
        return [entry if isinstance(entry, np.ndarray) else self._constant_at(*entry) for entry in stored]

    def store(self, constants: Sequence[np.ndarray], keep: Sequence[str]) -> list[Any] | None:
        """Writes the large constants that no known entry has. Returns what `load` takes, or None if it fails."""
        digests = [self._digest(array) if array.nbytes >= _FEWEST_SHARED_BYTES else "" for array in constants]
        new = {digest: array for digest, array in zip(digests, constants) if digest and digest not in self._places}
        known = [self._places[digest][0] for digest in digests if digest in self._places]
        if new and not self._write(new, [*keep, *known]):
            return None
        return [self._places[digest] if digest else array for digest, array in zip(digests, constants)]

    def _constant_at(self, name: str, offset: int, nbytes: int) -> np.ndarray:
        if name not in self._blobs:
            self._read(name)
        return part_of(self._blobs[name], offset, nbytes)

    def _read(self, name: str) -> None:
        entry = self._folder.read(name) if name.replace("-", "").isalnum() else None
        own_name, places = decode(*entry) if entry else (None, {})
        if not entry or own_name != name:
            self._places = {digest: place for digest, place in self._places.items() if place[0] != name}
            raise LookupError(f"there is no entry {name}")
        self._places.update({digest: [name, offset, nbytes] for digest, (offset, nbytes) in places.items()})
        self._blobs[name] = entry.blob

    def _write(self, arrays: dict[str, np.ndarray], keep: Sequence[str]) -> bool:
        blob = Blob()
        places = {digest: [blob.add(array), array.nbytes] for digest, array in arrays.items()}
        name = "weights-" + digest_of(" ".join(arrays).encode())
        # Other processes may have mapped an equal entry, and its pages are shared only while it stays.
        if not self._is_whole(name) and not self._folder.write(name, encode([name, places], blob), blob.parts, keep):
            return False
        self._places.update({digest: [name, *place] for digest, place in places.items()})
        return True

    def _is_whole(self, name: str) -> bool:
        entry = self._folder.read(name)
        return entry is not None and name.encode() in entry.text

    def _digest(self, array: np.ndarray) -> str:
        memory = _runner.address(array), array.nbytes
        if memory not in self._digests:
            digests = self._digests
            digests[memory] = weakref.ref(array, lambda _: digests.pop(memory)), digest_of(bytes_of(array))
        return self._digests[memory][1]


def entries_named_in(stored: Sequence[Any]) -> list[str]:
    return [place[0] for place in stored if isinstance(place, list)]


def digest_of(content: bytes | memoryview) -> str:
    """Only writing needs it, so a cached start does without OpenSSL's 3 MB."""
    with late_import():
        import hashlib
    return hashlib.sha256(content).hexdigest()[:32]
