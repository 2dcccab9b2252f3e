"""The runners with which an interpreter takes new shapes without a new plan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from armrt._runner import Arena, Runner
from armrt.core import limits
from armrt.runtime.plan import Plan
from armrt.runtime.request import Request

if TYPE_CHECKING:
    from armrt.program.resize import Capacity
    from armrt.runtime.model.segment_chain import SegmentChain, Step

Arrays = tuple[np.ndarray, ...]


class Attached(NamedTuple):
    """A runner that executes over the inputs which it was given, and these outputs."""

    plan: Plan
    runner: Runner
    outputs: Sequence[np.ndarray]


class ResizableRunners:
    """One for each recent resizable plan. They share an arena."""

    def __init__(self, arena: Arena, memory_limit: int) -> None:
        self._arena, self._memory_limit = arena, memory_limit
        self.entries: list[tuple[Plan, Capacity, Runner]] = []  # the newest first

    def attach(self, inputs: Arrays) -> Attached | None:
        """None if no runner takes these shapes."""
        for plan, _, runner in self.entries:
            outputs = runner._attach(inputs)
            if outputs is not NotImplemented:
                for output in outputs:
                    output.fill(0)
                return Attached(plan, runner, outputs)
        return None

    def capacity(self, plan: Plan, request: Request) -> Capacity | None:
        """None if the request is past the memory limit."""
        earlier = next((capacity for other, capacity, _ in self.entries if other is plan), None)
        return plan.capacity(request, self._memory_limit, earlier)

    def add(self, plan: Plan, capacity: Capacity, states: Sequence[np.ndarray]) -> None:
        runner = plan.new_runner(states, self._arena, capacity, is_in_place=True)
        others = [entry for entry in self.entries[: limits.CACHED_PLANS] if entry[0] is not plan]
        self.entries = [(plan, capacity, runner), *others]


class SegmentedRunner(NamedTuple):
    """For a model whose shapes depend on the data. Each run gives new outputs, which go to `publish`."""

    chain: SegmentChain
    arena: Arena
    request: Request
    inputs: Arrays
    publish: Callable[[Step], None]

    def execute(self) -> None:
        with self.arena:
            self.publish(self.chain.run(self.request, self.inputs))
