"""Notices when a program calls a model with windows that overlap, and then computes only what is new."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from armrt import _runner
from armrt.core.tensor import TensorInfo
from armrt.program import sliding
from armrt.program.sliding import SlidingAxis
from armrt.runtime.plan import Plan
from armrt.runtime.planning.planner import Planner
from armrt.runtime.request import Request
from armrt.runtime.sliding.slider import HopPlans, Slider, plan_hop, port_over, zeros_for

Move = tuple[int, int]  # the position of a sliding axis, and a number of steps
_NO_MOVE = 0, 0

_MOST_LANES = 4
_MOST_PLANNED_MOVES = 8
_WORK_PER_SEARCH = 100  # the least that a call must cost, for each unit that is spent on comparing its inputs
_COST_OF_A_TRIAL = 4  # of one hop that does not match
# While no window moves, as with a camera, only the first few calls of each period are compared and copied.
_PERIOD = 128
_LOOKS_PER_PERIOD = 3 * _MOST_LANES


class _Lane(NamedTuple):
    """One sequence of windows. A program may interleave a few, as for several microphones."""

    trail: _runner.Trail
    slider: Slider


class OverlapFinder:
    """For the calls of one request, from any thread. Plans that have state update `states`."""

    def __init__(
        self,
        planner: Planner,
        request: Request,
        inputs: Sequence[TensorInfo],
        axes: Sequence[SlidingAxis],
        most_lanes: int,
    ) -> None:
        self.states: Mapping[str, np.ndarray] = {}
        self.arena: _runner.Arena | None = None  # for all the lanes, if they may take turns
        self.short_runs = 0
        self._planner, self._request, self._inputs, self._axes = planner, request, inputs, axes
        self._most_lanes = most_lanes
        self._lock = _runner.Lock()
        self._calls_since_move = 0
        self._idle: list[_Lane] = []  # the one that was used last comes first
        self._plans: dict[Move, HopPlans | None] = {}
        self._sightings: collections.Counter[Move] = collections.Counter()
        # Silence has moved by every hop, and this is the one that is taken for it.
        self._likely_move = next(((k, axis.own_hop) for k, axis in enumerate(axes) if axis.own_hop), _NO_MOVE)

    def run(self, arguments: tuple[Any, ...]) -> Any:
        """A list of new arrays, or None if the caller must run the whole window.

        NotImplemented if it looks at the arguments, and they are not contiguous arrays of the inputs' types and shapes.
        """
        with self._lock:
            self._calls_since_move += 1
            if self._calls_since_move % _PERIOD > _LOOKS_PER_PERIOD:
                return None
            for lane in self._idle:
                move = lane.trail.follow(arguments, self._likely_move)
                if move is not None:
                    break
            else:
                return self._start_lane(arguments)
            if move is NotImplemented:
                return move
            if move[1]:
                self._calls_since_move = 0
            elif not self._sightings:  # one window again and again is the dearest to compare, and shows no move
                self._calls_since_move += _LOOKS_PER_PERIOD - self._calls_since_move % _PERIOD
            plans = self._plans_for(move)
            self._idle.remove(lane)
        was_short = False
        try:
            if plans is None:
                return None
            was_short = lane.slider.run(plans, lane.trail.serial)
            return [array.copy() for array in lane.slider.outputs]
        finally:
            with self._lock:
                self.short_runs += was_short
                self._idle = [lane, *self._idle[: self._most_lanes - 1]]

    def skip_to_next_look(self) -> int:
        """How many of the next calls would not be looked at. The caller runs those whole, without asking."""
        with self._lock:
            position = self._calls_since_move % _PERIOD
            skipped = _PERIOD - 1 - position if position >= _LOOKS_PER_PERIOD else 0
            self._calls_since_move += skipped
            return skipped

    def _start_lane(self, arguments: tuple[Any, ...]) -> Any:
        lane = self._idle.pop() if len(self._idle) == self._most_lanes else self._new_lane()
        self._idle.insert(0, lane)
        return None if lane.trail.restart(arguments) else NotImplemented

    def _new_lane(self) -> _Lane:
        arrays = list(map(zeros_for, self._inputs))
        trail = _runner.Trail(tuple(map(port_over, arrays)), tuple(axis.time_axes for axis in self._axes))
        return _Lane(trail, Slider(arrays, self.states, self.arena or _runner.Arena()))

    def _plans_for(self, move: Move) -> HopPlans | None:
        """Planning costs many calls, so each move must be seen twice as often as the last that was planned."""
        way, hop = move
        if hop and move not in self._plans and len(self._plans) < _MOST_PLANNED_MOVES:
            self._sightings[move] += 1
            if self._sightings[move] >= 2 << len(self._plans):
                self._plans[move] = plan_hop(self._planner, self._request, self._axes[way].time_axes, hop)
        plans = self._plans.get(move)
        if plans:
            self._likely_move = move
        elif move == self._likely_move and move in self._plans:
            self._likely_move = _NO_MOVE
        return plans


def finder_for(planner: Planner, request: Request, plan: Plan) -> OverlapFinder | None:
    """`plan` answers the request's whole windows. None if looking would cost more than it could gain."""
    inputs = [info.with_shape(shape) for info, shape in zip(plan.inputs, request.shapes)]
    axes = sliding.possible_axes(inputs) if plan.sliding_axes is None else plan.sliding_axes
    if not axes or not all(info.size for info in inputs):
        return None
    trials = sum(inputs[position].shape[axis] for position, axis in (x.time_axes[0] for x in axes))
    search_cost = sum(info.nbytes for info in inputs) // 16 + _COST_OF_A_TRIAL * trials
    lane_cost = max(sliding.LEAST_WATCHED_COST, _WORK_PER_SEARCH * search_cost, 1)
    most_lanes = min(sliding.total_cost(plan.program) // lane_cost, _MOST_LANES)
    return OverlapFinder(planner, request, inputs, axes, most_lanes) if most_lanes else None
