"""A `TfLiteModel`. Programs load one anew for each connection or reset, so its plans outlive it."""

from __future__ import annotations

import ctypes
import os
from typing import NamedTuple

from armrt._runner import Lock
from armrt.backends import choose_backend, usable_threads
from armrt.core import limits
from armrt.frontends.files import checked_memory_limit, read_model_file
from armrt.interpreter.c_api.interpreter import CInterpreter
from armrt.interpreter.outline import SubgraphOutline, outline_file
from armrt.interpreter.session import Session, SharedMemory
from armrt.runtime.planning.planner import Planner
from armrt.runtime.precision.choice import as_option, choose_precision
from armrt.runtime.request import Options

KEPT_MODELS = 16
KEPT_FILE_BYTES = 16 * 2**20  # for all of them together
_MEMORY_LIMIT = checked_memory_limit(limits.MEMORY)


class _Prepared(NamedTuple):
    planner: Planner
    outline: SubgraphOutline


_recent: dict[tuple[bytes, Options], _Prepared] = {}  # by the file's content, in the order of last use
_recent_lock = Lock()


class CModel:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._on_one_thread = _prepared(data, threads=1)

    @classmethod
    def from_file(cls, path: bytes) -> CModel:
        name = os.fsdecode(path)
        try:
            return cls(read_model_file(name, _MEMORY_LIMIT))
        except ValueError as error:  # the program may have several, and will not say which has failed
            raise ValueError(f"cannot load {name!r}: {error}") from None

    @classmethod
    def from_memory(cls, address: int, nbytes: int) -> CModel:
        return cls(read_model_file(memoryview((ctypes.c_char * nbytes).from_address(address)), _MEMORY_LIMIT))

    def new_interpreter(self, threads: int) -> CInterpreter:
        planner, outline = _prepared(self._data, usable_threads(threads)) if threads > 1 else self._on_one_thread
        return CInterpreter(Session(0, outline, planner, SharedMemory(), False))


def _prepared(data: bytes, threads: int) -> _Prepared:
    options = Options(choose_backend(None), threads, True, _MEMORY_LIMIT, as_option(choose_precision(None)))
    with _recent_lock:
        prepared = _recent.pop((data, options), None)
        if prepared is None:
            planner = Planner(data, options, cache=None)
            subgraphs, _ = planner.query(outline_file)
            prepared = _Prepared(planner, SubgraphOutline(*subgraphs[0]))
        if len(data) <= KEPT_FILE_BYTES:
            _recent[data, options] = prepared
        while len(_recent) > KEPT_MODELS or sum(len(content) for content, _ in _recent) > KEPT_FILE_BYTES:
            del _recent[next(iter(_recent))]
        return prepared
