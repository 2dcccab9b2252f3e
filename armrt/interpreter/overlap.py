"""Lets an interpreter take the short way for inputs that overlap the last ones."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from armrt._runner import Arena, Runner, Watcher
from armrt.core.lazy import late_import
from armrt.runtime.plan import Plan
from armrt.runtime.planning.planner import Planner
from armrt.runtime.request import Request

if TYPE_CHECKING:
    from armrt.runtime.sliding.finder import OverlapFinder


class OverlapRunner(Watcher):
    """Executes as `whole` does, which is bound to these arrays."""

    def __init__(
        self, whole: Runner, finder: OverlapFinder, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]
    ) -> None:
        assert finder.arena
        self.finder, self._arena = finder, finder.arena
        self.whole, self._inputs, self._outputs = whole, tuple(inputs), outputs

    def _execute_watched(self) -> None:
        with self._arena:
            results = self.finder.run(self._inputs)
            if results is None:
                self.unwatched_runs = self.finder.skip_to_next_look()
                self.whole.execute()
            else:
                for output, result in zip(self._outputs, results):
                    output[...] = result


class SettlingRunner:
    """For a resized plan. It starts to look for overlap once its shapes are run a second time."""

    def __init__(self, whole: Runner, watch: Callable[[], Runner | OverlapRunner]) -> None:
        self._runner: Runner | OverlapRunner = whole
        self._watch, self._runs = watch, 0

    def execute(self) -> None:
        self._runs += 1
        if self._runs == 2:
            self._runner = self._watch()
        self._runner.execute()


def watching(
    whole: Runner,
    planner: Planner,
    request: Request,
    plan: Plan,
    inputs: Sequence[np.ndarray],
    outputs: Sequence[np.ndarray],
    states: Mapping[str, np.ndarray],
    arena: Arena,
) -> Runner | OverlapRunner:
    """`whole` is bound to these arrays. A model that cannot gain gets that plain runner."""
    if plan.sliding_axes == ():
        return whole
    with late_import():
        from armrt.runtime.sliding.finder import finder_for
    finder = finder_for(planner, request, plan)
    if finder is None:
        return whole
    finder.states, finder.arena = {name: states[name] for name in plan.states}, arena
    return OverlapRunner(whole, finder, inputs, outputs)
