"""Runs a model whose shapes depend on the data, one segment after another."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from armrt import _runner
from armrt.core import limits
from armrt.core.errors import LimitError
from armrt.runtime.plan import Plan
from armrt.runtime.planning.planner import Planner
from armrt.runtime.request import Request

if TYPE_CHECKING:
    from armrt.program.resize import Capacity
    from armrt.program.segments import Cut, Handover

Arrays = tuple[np.ndarray, ...]


class Step(NamedTuple):
    """One segment's run."""

    plan: Plan
    arguments: Arrays
    results: Arrays


class _Link(NamedTuple):
    runner: _runner.Runner
    plan: Plan
    capacity: Capacity | None
    following: list[Any]  # the links of the next segment


class SegmentChain:
    """The runners of every segment. They share one arena, so the chain serves one call at a time.

    Its calls may differ only in their inputs. `states_of` gives the arrays for a plan's states.
    With `is_exact`, no plan is resizable. With `in_pieces`, only the head of the last segment runs, if it has one.
    """

    def __init__(
        self,
        planner: Planner,
        arena: _runner.Arena | None = None,
        states_of: Callable[[Plan], Sequence[np.ndarray]] = lambda plan: (),
        is_exact: bool = False,
        in_pieces: bool = False,
    ) -> None:
        self._planner, self._states_of, self._is_exact = planner, states_of, is_exact
        self._in_pieces = in_pieces
        self._arena = arena or _runner.Arena()
        self._links: dict[Cut | None, list[_Link]] = {None: []}  # by the segment's start, and the newest first

    @property
    def nbytes(self) -> int:
        return self._arena.nbytes + sum(x.plan.overhead_bytes for links in list(self._links.values()) for x in links)

    def run(self, request: Request, arguments: Arrays, varying: Sequence[bool] = ()) -> Step:
        """The last segment's step. `varying` says which of the request's sizes are likely to change."""
        with self._arena:
            for step in self.steps(request, arguments, varying):
                if not step.plan.handover:
                    break
            return step

    def steps(self, request: Request, live: Arrays, varying: Sequence[bool] = ()) -> Iterator[Step]:
        links, limit = self._links[None], self._planner.options.memory_limit
        path: list[Plan] = []
        while True:
            for link in links:
                arguments = _picked(link.plan, live)
                if (results := link.runner._call(arguments)) is not NotImplemented:
                    break
            else:
                if path and (last := path[-1].handover):
                    request, varying = _following(request, last, live), last.varying
                link, arguments, results = self._run_new(links, request, varying, live, path)
            results = results if type(results) is tuple else (results,)
            yield Step(link.plan, arguments, results)
            if not (handover := link.plan.handover):
                return
            path.append(link.plan)
            available = (*live, *results)
            live, links = tuple([available[route] for route in handover.routes]), link.following
            if len(path) >= limits.SEGMENTS:
                raise LimitError(f"shapes depend on the data in more places than the limit of {limits.SEGMENTS - 1}")
            if sum([array.nbytes for array in live]) > limit:
                _check_memory(f"{handover.reason}: waiting for it", live, limit)

    def _run_new(
        self, links: list[_Link], request: Request, varying: Sequence[bool], live: Arrays, path: list[Plan]
    ) -> tuple[_Link, Arrays, Any]:
        planner, limit = self._planner, self._planner.options.memory_limit
        plan = None if self._is_exact else planner.plan_for_call(request, varying)
        if plan and self._in_pieces and not plan.handover:  # the earlier segments share the plans of plain calls
            request = request._replace(in_pieces=True)
            plan = planner.plan_for_call(request, varying)
        capacity = None
        if plan and plan.program.resizing:
            capacity = plan.capacity(request, limit, next((x.capacity for x in links if x.plan is plan), None))
            plan = capacity and plan  # else the sizes are past a limit, which a plan of their own will name
        plan = plan or planner.plan(request)
        _check_totals([*path, plan], limit)
        arguments = _picked(plan, live)
        runner = plan.new_runner(self._states_of(plan), self._arena, capacity)
        plan.pin_selectors(runner, arguments)
        link = _Link(runner, plan, capacity, self._links.setdefault(plan.handover.cut, []) if plan.handover else [])
        links[:] = [link, *(other for other in links[: limits.RECENT_SHAPES] if other.plan is not plan)]
        self._drop_spare_links()
        results = runner._call(arguments)
        assert results is not NotImplemented
        return link, arguments, results

    def _drop_spare_links(self) -> None:
        """Each segment keeps its newest. The others go, the oldest first, until they are within the limit."""
        if len(self._links) > 2 * limits.SEGMENTS:
            self._links = {None: []}
        segments = list(self._links.values())
        while sum(link.plan.overhead_bytes for links in segments for link in links[1:]) > limits.PLAN_MEMORY:
            max(segments, key=len).pop()


class ChainPool:
    """A chain for each thread that overlaps. When no more may be made, a call waits for the least busy."""

    def __init__(self, planner: Planner, in_pieces: bool = False) -> None:
        self._planner, self._in_pieces = planner, in_pieces
        self.users: dict[SegmentChain, int] = {}
        self._lock = _runner.Lock()

    @property
    def nbytes(self) -> int:
        return sum(chain.nbytes for chain in list(self.users))

    def run(self, request: Request, arguments: Arrays, varying: Sequence[bool]) -> Step:
        with self._lock:
            if all(self.users.values()) and len(self.users) < limits.ARENAS:
                self.users[SegmentChain(self._planner, in_pieces=self._in_pieces)] = 0
            chain = min(self.users, key=self.users.__getitem__)
            self.users[chain] += 1
        try:
            return chain.run(request, arguments, varying)
        finally:
            with self._lock:
                self.users[chain] -= 1


def _picked(plan: Plan, live: Arrays) -> Arrays:
    return live if plan.reads is None else tuple([live[place] for place in plan.reads])


def _following(request: Request, handover: Handover, live: Arrays) -> Request:
    return request._replace(cut=handover.cut, shapes=handover.cut.shapes_of(live), selectors=())


def _check_totals(plans: Sequence[Plan], limit: int) -> None:
    """Each plan is within the limits by itself, but a model's segments must be so together."""
    if sum(plan.operator_count for plan in plans) > limits.OPERATORS:
        raise LimitError(f"with all its segments, the model is past the limit of {limits.OPERATORS} operators")
    if sum(plan.program.constant_bytes for plan in plans) > limit:
        _check_memory("holding the packed weights", [x for plan in plans for x in plan.program.constants], limit)


def _check_memory(what: str, arrays: Sequence[np.ndarray], limit: int) -> None:
    """An array that is listed twice counts once."""
    nbytes = sum({_runner.address(array): array.nbytes for array in arrays if array.size}.values())
    if nbytes > limit:
        raise LimitError(f"{what} needs {nbytes} bytes; the limit is {limit}, which memory_limit raises")
