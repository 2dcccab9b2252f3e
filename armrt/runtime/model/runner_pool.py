"""The runners of a model: one for each recent plan, and one more for each thread that overlaps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from armrt import _runner
from armrt.core import limits
from armrt.runtime.model.segment_chain import ChainPool
from armrt.runtime.plan import Plan
from armrt.runtime.planning.planner import Planner
from armrt.runtime.request import Request

if TYPE_CHECKING:
    from armrt.program.resize import Capacity


class _Entry(NamedTuple):
    plan: Plan
    capacity: Capacity | None

    @property
    def nbytes(self) -> int:
        return self.plan.runner_bytes(self.capacity)

    def serves(self, other: _Entry) -> bool:
        """Whether its runner takes the call that the other is being made for."""
        if self.plan is not other.plan:
            return False
        return not (self.capacity and other.capacity) or self.capacity.covers(other.capacity.needs)


class RunnerPool(_runner.Caller):
    """Calls go to a free runner without entering Python. Each runner has an arena, and their memory is limited."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._runners = ()  # the newest first
        self._most_at_once = limits.ARENAS
        self._entries: dict[_runner.Runner, _Entry] = {}
        self._chains = ChainPool(planner)  # used once a shape has been found to depend on the data
        self._pool_lock = _runner.Lock()

    def _working_bytes(self) -> int:
        with self._pool_lock:
            return self._chains.nbytes + sum(entry.nbytes for entry in self._entries.values())

    def _likely_to_vary(self, request: Request) -> Sequence[bool]:
        """For each length of the inputs. Empty, if each must be seen to vary first."""
        return ()

    def _call_for(self, request: Request, arguments: tuple[np.ndarray, ...]) -> Any:
        if not self._chains.users:
            for find_plan in (self._plan_for_call, self._planner.plan):  # the second names a limit that is passed
                if (plan := find_plan(request)).handover:
                    break
                if (results := self._call_with_plan(plan, request, arguments)) is not NotImplemented:
                    return results
        results = self._chains.run(request, arguments, self._likely_to_vary(request)).results
        return results[0] if len(results) == 1 else results

    def _plan_for_call(self, request: Request) -> Plan:
        return self._planner.plan_for_call(request, self._likely_to_vary(request))

    def _call_with_plan(self, plan: Plan, request: Request, arguments: tuple[np.ndarray, ...]) -> Any:
        """Runs on a free runner, else on a new one. If all are busy and no more may be made, waits for one."""
        capacity = None
        if plan.program.resizing:
            with self._pool_lock:
                earlier = next((x.capacity for x in reversed(self._entries.values()) if x.plan is plan), None)
            capacity = plan.capacity(request, self._planner.options.memory_limit, earlier)
            if capacity is None:
                return NotImplemented
        while (results := self._call_ready(arguments)) is NotImplemented:
            # While this thread holds the arena, no other can retire the new runner before its first call.
            with (arena := _runner.Arena()):
                if runner := self._add_runner(_Entry(plan, capacity), arena, arguments):
                    return runner._call(arguments)
        return results

    def _add_runner(
        self, entry: _Entry, arena: _runner.Arena, arguments: tuple[np.ndarray, ...]
    ) -> _runner.Runner | None:
        """None if it is better to wait for a runner that the plan already has."""
        with self._pool_lock:
            siblings = [runner for runner, other in self._entries.items() if other.serves(entry)]
            if len(siblings) >= limits.ARENAS or not self._make_room(entry, siblings):
                return None
            runner = entry.plan.new_runner(arena=arena, capacity=entry.capacity)
            entry.plan.pin_selectors(runner, arguments)
            self._entries[runner] = entry
            self._runners = (runner, *self._runners)
            return runner

    def _make_room(self, entry: _Entry, siblings: list[_runner.Runner]) -> bool:
        """Retires the runners that a plan has outgrown, and the oldest others until the rest are within the limits."""
        others = [runner for runner in self._entries if runner not in siblings]
        nbytes = sum(self._entries[runner].nbytes for runner in others)
        for runner in others:
            is_surplus = nbytes > limits.ARENA_MEMORY or len(self._entries) >= limits.RECENT_SHAPES
            if (is_surplus or self._entries[runner].plan is entry.plan) and not runner._is_busy():
                nbytes -= self._retire(runner)
        if len(self._entries) >= limits.ARENAS and nbytes > limits.ARENA_MEMORY:
            if siblings:
                return False
            self._retire(next(iter(self._entries)))
        return True

    def _retire(self, retired: _runner.Runner) -> int:
        """Waits until it is idle. Returns the bytes that are freed."""
        self._runners = tuple(runner for runner in self._runners if runner is not retired)
        retired._retire()
        return self._entries.pop(retired).nbytes
