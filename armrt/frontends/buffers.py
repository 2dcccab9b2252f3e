"""A model file's bytes, cut at its constants, so that weights need not be kept beside their packed form.

The file on disk is never read again: it may have been changed or deleted.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Iterable, Iterator

import numpy as np

from armrt.core.errors import ModelError
from armrt.core.lazy import late_import

_MOST_OVERLAP = 2  # each buffer is a copy, so together they may hold only this many times the file's size
_SAMPLE_BYTES = 64


class Buffer:
    """The bytes of one constant."""

    def __init__(self, content: bytes | memoryview) -> None:
        self.size = len(content)
        self.is_released = False
        self._read: Callable[[], bytes | memoryview] = lambda: content

    def read(self) -> bytes | memoryview:
        return self._read()

    def release(self, restore: Callable[[], np.ndarray]) -> None:
        """Lets go of the bytes, which `restore` gives back from now on."""
        self._read = _Restorer(restore).read
        self.is_released = True


class _Restorer:
    """Readers share one copy for as long as any holds it, as the plans do for a table that is also a layer's matrix."""

    def __init__(self, restore: Callable[[], np.ndarray]) -> None:
        self._restore = restore
        self._copy: Callable[[], np.ndarray | None] = lambda: None

    def read(self) -> memoryview:
        copy = self._copy()
        if copy is None:
            copy = np.ascontiguousarray(self._restore()).reshape(-1).view(np.uint8)
            copy.flags.writeable = False
            self._copy = weakref.ref(copy)
        return copy.data


def _shared_buffer(known: dict[bytes, Buffer], content: bytes) -> Buffer:
    """A known one with these bytes, or a new one. A sample tells most apart, which saves hashing them whole."""
    new = Buffer(content)
    buffer = known.setdefault(content[:: len(content) // _SAMPLE_BYTES | 1], new)
    if buffer is not new and buffer.read() != content:
        buffer = known.setdefault(content, new)
    return buffer if buffer.read() == content else new


class Content:
    """A whole file. `buffers` has one for each (start, size) of `spans`, and equal bytes share one.

    `tables` are the spans that are looked up as they are. If they are most of the file, they stay where they are in
    `data`, since copying them would double the memory that loading takes.
    """

    def __init__(self, data: bytes, spans: Iterable[tuple[int, int]], tables: Collection[tuple[int, int]] = ()) -> None:
        self.size = len(data)
        self.buffers = {(0, 0): Buffer(b"")}
        self._parts: list[tuple[bytes, Buffer]] = []  # the buffers that tile the file, each after the gap before it
        by_content: dict[bytes, Buffer] = {}
        ordered = sorted(set(spans) - {(0, 0)})
        if sum(size for _, size in ordered) > _MOST_OVERLAP * len(data):
            raise ModelError("the model is damaged: its buffers overlap, and hold more than its size allows")
        uncopied = set(tables) if 2 * sum(size for _, size in set(tables)) > len(data) else ()
        end = 0
        for start, size in ordered:
            if (start, size) in uncopied:
                buffer = Buffer(memoryview(data)[start : start + size])
            else:
                buffer = _shared_buffer(by_content, data[start : start + size])
            self.buffers[start, size] = buffer
            if start >= end:
                self._parts.append((data[end:start], buffer))
                end = start + size
        self._tail = data[end:]

    def chunks(self) -> Iterator[bytes | memoryview]:
        """The file, a part at a time."""
        for gap, buffer in self._parts:
            yield gap
            yield buffer.read()
        yield self._tail

    def fingerprint(self) -> str:
        """The SHA-256 of the file, in hexadecimal."""
        with late_import():
            import hashlib
        digest = hashlib.sha256()
        for chunk in self.chunks():
            digest.update(chunk)
        return digest.hexdigest()
