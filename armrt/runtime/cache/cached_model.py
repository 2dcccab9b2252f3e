"""One model's share of the cache: a copy of its file, the answers to queries about it, and its plans.

Hashing a file with SHA-256 takes longer than the rest of a cached start. So the copy is found by a checksum and
compared byte for byte, and it holds the digest that the other entries are keyed by. It also stands in for the file
when a plan is missing, so that the process need not keep the file's bytes.
"""

from __future__ import annotations

import os
import sys
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from armrt.core.errors import LimitError, ModelError, UnsupportedModelError
from armrt.program.link import link
from armrt.runtime.cache.build_id import BUILD_ID
from armrt.runtime.cache.encoding import Blob, NotPlainError, decode, encode
from armrt.runtime.cache.folder import Folder
from armrt.runtime.cache.weights import SharedWeights, digest_of, entries_named_in
from armrt.runtime.plan import Plan, tape_values
from armrt.runtime.request import Options, Request

_MOST_RESIZABLE_PLANS = 64  # of one family
# numpy computes tables and folded constants, and its functions round differently from one version to the next.
_BUILD = BUILD_ID, np.__version__, sys.version, os.uname().machine, sys.maxsize

_MISSING: Any = object()
# What an entry raises if its checksum holds but it is not what this build writes.
_MALFORMED = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, ImportError, MemoryError)


class CachedModel:
    """Its owner lets one thread at a time use it."""

    def __init__(self, folder: Folder, data: bytes, options: Options, generator: np.ndarray) -> None:
        self._folder, self._options, self._generator = folder, options, generator
        self._weights = SharedWeights(folder)
        self._checksum = zlib.crc32(data)
        self._name = f"model-{len(data):x}-{self._checksum:08x}"
        entry = folder.read(self._name, expected_blob=data)
        self._copy: np.ndarray | None = entry.blob if entry else None
        self._digest = entry.text.decode(errors="replace").strip() if entry else ""

    @property
    def has_file(self) -> bool:
        return self._copy is not None

    def add_file(self, data: bytes) -> None:
        self._digest = digest_of(data)
        self._folder.write(self._name, self._digest.encode(), [data])

    def file_bytes(self) -> bytes:
        """For a model whose file the cache had at the start."""
        assert self._copy is not None
        data = self._copy.tobytes()
        if zlib.crc32(data) != self._checksum:
            raise OSError(f"the model's copy in the cache {self._folder.path} has been damaged; load it again")
        return data

    def query(self, question: object, find: Callable[[], Any]) -> Any:
        """The stored answer, or else `find()`, which is then stored."""
        key = self._key(question)
        answer = self._read(key, lambda stored: stored)
        if answer is _MISSING:
            answer = find()
            self._write(key, answer)
        return answer

    def plan(self, request: Request, compile_plan: Callable[[Request], Plan]) -> Plan:
        """The stored plan, or else a new one. A refusal is stored too, since loading expects some."""
        if plan := (request.chunk and self.resizable_for(request)) or self.stored_plan(request):
            return plan
        key = self._key(request)
        try:
            plan = compile_plan(request)
        except ModelError as error:
            if not isinstance(error.__cause__, MemoryError):
                keeps_class = isinstance(error, (LimitError, UnsupportedModelError))
                self._write(key, error if keeps_class else ModelError(str(error)))
            raise
        if request.chunk:  # it serves other positions too
            self.add_resizable(plan)
        else:
            self._store(key, plan)
        return plan

    def stored_plan(self, request: Request) -> Plan | None:
        """For these very shapes. Raises the refusal, if that is what was stored."""
        plan = self._read(self._key(request), self._restored)
        if isinstance(plan, ModelError):
            raise plan
        return None if plan is _MISSING else plan

    def resizable_for(self, request: Request) -> Plan | None:
        """The first of the family's stored plans that serves the request."""

        def if_it_serves(stored: Any) -> Plan | None:
            program, plan = stored
            return None if tape_values(program, plan.request, request) is None else self._restored(stored)

        for number in range(_MOST_RESIZABLE_PLANS):
            plan = self._read(self._key((request.family, number)), if_it_serves)
            if plan is not None:
                return None if plan is _MISSING else plan
        return None

    def add_resizable(self, plan: Plan) -> None:
        """In the family's first free place."""
        for number in range(_MOST_RESIZABLE_PLANS):
            key = self._key((plan.request.family, number))
            if self._read(key, self._restored) is _MISSING:
                return self._store(key, plan)

    def _key(self, question: object) -> str:
        return ascii((self._digest, _BUILD, self._options, question))

    def _read(self, key: str, restore: Callable[[Any], Any]) -> Any:
        entry = self._folder.read(_entry_name(key))
        if entry is None:
            return _MISSING
        try:
            stored_key, stored = decode(*entry)
            return restore(stored) if stored_key == key else _MISSING
        except _MALFORMED:
            return _MISSING

    def _write(self, key: str, value: Any, weights: tuple[str, ...] = ()) -> None:
        blob = Blob()
        try:
            text = encode([key, value], blob)
        except NotPlainError:
            return
        self._folder.write(_entry_name(key), text, blob.parts, keep=[self._name, *weights])

    def _store(self, key: str, plan: Plan) -> None:
        program = plan.program
        constants = self._weights.store(program.constants, keep=[self._name])
        if constants is not None:
            unlinked: Any = None
            stored = program._replace(constants=constants), plan._replace(linked=unlinked, descriptors=[])
            self._write(key, stored, tuple(entries_named_in(constants)))

    def _restored(self, stored: Any) -> Any:
        if isinstance(stored, ModelError):
            return stored
        program, plan = stored
        program = program._replace(constants=self._weights.load(program.constants))
        restored: Plan = plan._replace(linked=link(program, self._generator))
        return restored


def open_model(path: str, data: bytes, options: Options, generator: np.ndarray) -> CachedModel | None:
    """Warns and returns None if the folder cannot be used."""
    folder = Folder.open(path)
    return CachedModel(folder, data, options, generator) if folder else None


def _entry_name(key: str) -> str:
    """An entry holds its whole key, so two keys that share a name cost time, and no wrong answer."""
    text = key.encode()
    return f"plan-{zlib.crc32(text):08x}{zlib.adler32(text):08x}"
