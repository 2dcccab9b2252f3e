"""Finds a model's plans: among the recent ones, in the cache on disk, or else by compiling it."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Union

import numpy as np

from armrt import _runner
from armrt.core import limits
from armrt.core.errors import ModelError
from armrt.core.lazy import late_import
from armrt.program.link import new_generator
from armrt.runtime.plan import Plan
from armrt.runtime.planning.recent_plans import RecentPlans
from armrt.runtime.planning.size_history import SizeHistory
from armrt.runtime.request import Options, Request

if TYPE_CHECKING:
    from armrt.frontends.source import Source
    from armrt.program.stream_timing import AxisReport
    from armrt.runtime.cache.cached_model import CachedModel
    from armrt.runtime.planning.compiler import Compiler

_MOST_REPORTS = _MOST_FAMILIES = 64
_FIXED_CHUNK_PLANS = 6  # enough for a stream of equal chunks to start, and to pass through a short stride

Answer = TypeVar("Answer")
# None leaves it to ARMRT_CACHE, and False means no cache.
CacheFolder = Union[str, os.PathLike[str], Literal[False], None]


class Planner:
    """One file, and the plans that were last asked of it. Any thread may use it."""

    def __init__(self, data: bytes, options: Options, cache: CacheFolder = False) -> None:
        self.options = options
        self.expects_new_lengths = False  # which every model that shares these plans then leaves open at once
        self._plans = RecentPlans()
        self._reports: dict[Request, AxisReport] = {}
        self._histories: dict[Request, SizeHistory] = {}  # by family
        self._lock = _runner.Lock()
        self._fingerprint: str | None = None
        self._compiler: Compiler | None = None
        self._generator = new_generator()
        self._cached = _cached_model(data, options, cache, self._generator)
        if not (self._cached and self._cached.has_file):
            self._compiler = self._new_compiler(data)
            if self._cached:
                self._cached.add_file(data)

    @property
    def source(self) -> Source:
        """The parsed file. What is needed on the way to a first answer should come from `query` instead."""
        return self._ready_compiler().source

    def query(self, find: Callable[..., Answer], *arguments: Any) -> Answer:
        """`find(source, *arguments)`, for a function of a module. The arguments and the result are plain data."""
        with self._lock:
            if not self._cached:
                return find(self.source, *arguments)
            question = find.__module__, find.__qualname__, arguments
            answer: Answer = self._cached.query(question, lambda: find(self.source, *arguments))
            return answer

    def fingerprint(self) -> str:
        with self._lock:
            if self._fingerprint is None:
                self._fingerprint = self.query(_fingerprint)
            return self._fingerprint

    def file_bytes(self) -> bytes:
        with self._lock:
            if self._cached and not self._compiler:
                return self._cached.file_bytes()
            return self.source.to_bytes()

    def plan(self, request: Request) -> Plan:
        """One for these very shapes."""
        with self._lock:
            plan = self._recent(request)
            if plan is None:
                plan = self._cached.plan(request, self._compile) if self._cached else self._compile(request)
                self._plans.add(plan)
            return plan

    def plan_for_call(self, request: Request, varying: Sequence[bool] = ()) -> Plan:
        """Once calls have brought several shapes, this is a resizable plan, as far as the model allows one.

        `varying` marks those of the request's sizes that need not be seen to change first.
        """
        with self._lock:
            history = self._history(request)
            history.note(request.sizes)
            history.expect([True] if request.in_pieces and request.chunk and request.chunk.is_final else varying)
            plan = self._recent(request) or self._plans.resizable_for(request)
            if plan is None and self._cached:
                plan = self._cached.resizable_for(request)
            if plan is None:
                plan = self._recorded(request, history) or self.plan(request)
            self._plans.add(plan)
            return plan

    def plan_before_a_fork(self, request: Request) -> None:
        """If there is no plan by then, since each child would pack its own weights."""
        _waiting_for_a_fork[self] = request

    def axis_report(self, request: Request) -> AxisReport:
        """Whether the model streams along the request's time axes."""
        with self._lock:
            if request not in self._reports:
                if len(self._reports) >= _MOST_REPORTS:
                    self._reports.clear()
                self._reports[request] = self.query(_find_timing, request, self.options.memory_limit)
            return self._reports[request]

    def _recent(self, request: Request) -> Plan | None:
        stateless = self._plans.get(request._replace(carries_variables=False, carries_cells=False))
        return stateless if stateless and not stateless.could_carry else self._plans.get(request)

    def _history(self, request: Request) -> SizeHistory:
        family = request.family
        if family not in self._histories:
            if len(self._histories) >= _MOST_FAMILIES + (limits.SEGMENTS if request.cut else 0):
                self._histories.clear()
            fixed_plans = _FIXED_CHUNK_PLANS if request.chunk else 0 if request.cut else 1
            self._histories[family] = SizeHistory(request.sizes, fixed_plans)
        return self._histories[family]

    def _recorded(self, request: Request, history: SizeHistory) -> Plan | None:
        """None if it is better to make a plan for these very shapes, or if that is the only way."""
        opened = history.next_opened(request.sizes)
        has_open_size = any(number is not None for number in opened)
        if self.options.backend == "reference" or not (has_open_size or (opened and (request.chunk or request.cut))):
            return None
        if self._cached and not self._compiler and (plan := self._cached.stored_plan(request)):
            return plan  # which spares parsing the file
        plan = self._ready_compiler().record(request._replace(opened=opened))
        if plan is None:
            self.plan(request)  # if the shapes are at fault, this says so
            history.note_failure()
        elif self._cached:
            self._cached.add_resizable(plan)
        return plan

    def _compile(self, request: Request) -> Plan:
        return self._ready_compiler().compile(request)

    def _ready_compiler(self) -> Compiler:
        with self._lock:
            if self._compiler is None:
                self._compiler = self._new_compiler(self.file_bytes())
            return self._compiler

    def _new_compiler(self, data: bytes) -> Compiler:
        with late_import():
            from armrt.runtime.planning.compiler import Compiler
        return Compiler(data, self.options, self._generator)


_waiting_for_a_fork: weakref.WeakKeyDictionary[Planner, Request] = weakref.WeakKeyDictionary()


def _pack_weights_for_children() -> None:
    while _waiting_for_a_fork:
        with contextlib.suppress(KeyError, ModelError):  # it may be emptied meanwhile, and a call reports errors
            planner, request = _waiting_for_a_fork.popitem()
            with planner._lock:
                if not planner._plans.values():
                    planner.plan(request)


os.register_at_fork(before=_pack_weights_for_children)


def cache_path(cache: CacheFolder) -> str | None:
    """The folder's absolute path, or None for no cache."""
    if cache is None:
        cache = os.environ.get("ARMRT_CACHE", "")
    if cache is not False and not isinstance(cache, (str, bytes, os.PathLike)):
        raise TypeError(f"cache is {cache!r}; expected a folder's path, None or False")
    return os.path.abspath(os.path.expanduser(os.fsdecode(cache))) if cache else None


def _cached_model(data: bytes, options: Options, cache: CacheFolder, generator: np.ndarray) -> CachedModel | None:
    path = cache_path(cache)
    # The reference backend's plans call Python, and a graph can be printed only while it is compiled.
    if path is None or options.backend == "reference" or os.environ.get("ARMRT_PRINT_GRAPH"):
        return None
    with late_import():
        from armrt.runtime.cache.cached_model import open_model
    return open_model(path, data, options, generator)


def _find_timing(source: Source, request: Request, memory_limit: int) -> AxisReport:
    with late_import():
        from armrt.runtime.planning.chunks import find_timing
    return find_timing(source, request, memory_limit)


def _fingerprint(source: Source) -> str:
    return source.fingerprint()
