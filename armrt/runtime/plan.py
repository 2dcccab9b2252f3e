"""Plans: a model prepared for one set of input shapes or a range of them, as a program over one arena."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from armrt import _runner
from armrt.core.lazy import late_import
from armrt.core.tensor import TensorHandle, TensorInfo, aligned_zeros
from armrt.program.link import LinkedProgram
from armrt.program.program import Program
from armrt.runtime.request import UNREAD, Request

if TYPE_CHECKING:
    from armrt.program.resize import Capacity
    from armrt.program.segments import Handover, PieceLayout
    from armrt.program.sliding import KeptPart, SlidingAxis

# Measured: Python's objects for the instructions, their parameters and the descriptors.
_BYTES_FOR_A_PLAN = 16_384
_BYTES_FOR_AN_INSTRUCTION = 2048
_LARGEST_COPIED_PORT = 8192  # bytes. Up to here, a copy costs less than pointing the kernels elsewhere


class Plan(NamedTuple):
    """A resizable one describes its tensors as they were in the request that it was recorded for."""

    request: Request
    linked: LinkedProgram
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    states: dict[str, TensorHandle]  # with their initial values
    kept: tuple[int, ...]
    fused: list[str]
    loops: list[str]
    unrolled: list[str]
    renamed_states: dict[str, str]  # by the names that version 1 of saved state gave them
    could_carry: bool  # false if a stream would have no state
    descriptors: list[Any]  # other plans share these for as long as one holds them
    handover: Handover | None  # if a further segment follows, which then is what the outputs are for
    reads: tuple[int, ...] | None  # after a cut: which of its slots are the inputs
    piece_layout: PieceLayout | None  # if it is a head, whose outputs are the inputs of a tail
    operator_count: int  # as the limit counts them
    sliding_axes: tuple[SlidingAxis, ...] | None = ()  # None if open sizes leave them unknown
    kept_parts: tuple[KeptPart, ...] = ()  # for a request with a `slide`

    @property
    def program(self) -> Program:
        return self.linked.program

    @property
    def overhead_bytes(self) -> int:
        """About how much memory the plan holds beside its constants."""
        states = sum(state.info.nbytes for state in self.states.values())
        return _BYTES_FOR_A_PLAN + _BYTES_FOR_AN_INSTRUCTION * len(self.program.instructions) + states

    def capacity(self, request: Request, memory_limit: int, earlier: Capacity | None = None) -> Capacity | None:
        """Room for a request that this resizable plan serves. None if that is past the limit."""
        values = tape_values(self.program, self.request, request)
        assert values is not None
        with late_import():
            from armrt.program.resize import capacity_for
        return capacity_for(self.program, values, memory_limit, earlier)

    def runner_bytes(self, capacity: Capacity | None) -> int:
        """About how much memory a runner takes. It keeps its plan alive, so that counts too."""
        return (capacity or self.program).arena_bytes + self.overhead_bytes

    def bind(
        self,
        inputs: Sequence[np.ndarray],
        outputs: Sequence[np.ndarray],
        states: Sequence[np.ndarray] = (),
        arena: _runner.Arena | None = None,
    ) -> _runner.Runner:
        """A runner to execute over these arrays. It leaves the inputs as they are, and updates the states."""
        return self.linked.bind([*inputs, *outputs, *states], arena)

    def new_runner(
        self,
        states: Sequence[np.ndarray] = (),
        arena: _runner.Arena | None = None,
        capacity: Capacity | None = None,
        is_in_place: bool = False,
        allocate: Callable[[int], np.ndarray] | None = None,
    ) -> _runner.Runner:
        """A runner to call. A resizable plan needs a `capacity`. `is_in_place` gives no port an array of its own."""
        ports = [self._port(position, info, is_in_place) for position, info in enumerate((*self.inputs, *self.outputs))]
        inputs, outputs = ports[: len(self.inputs)], ports[len(self.inputs) :]
        if capacity:
            with late_import():
                from armrt.program.resize import bind_resizable
            generator = self.linked.generator
            return bind_resizable(self.program, capacity, inputs, outputs, states, arena, allocate, generator)
        runner = self.linked.bind([*(port.array for port in ports), *states], arena, allocate=allocate)
        runner._set_ports(inputs, outputs)
        return runner

    def pin_selectors(self, runner: _runner.Runner, arguments: Sequence[np.ndarray]) -> None:
        """Makes it refuse other values than these for the inputs that chose the plan."""
        fed = [position for _, position in self.request.feedback]
        is_tail = self.request.in_pieces and self.request.chunk
        for position, _ in () if is_tail else self.request.selectors:
            index = position - sum(other < position for other in fed)
            runner._pin_input(index, arguments[index])
        for index, place in enumerate(self.reads or ()):
            if self.request.cut and self.request.cut.slots[place].value_shape is not None:
                runner._pin_input(index, arguments[index])

    def _port(self, position: int, info: TensorInfo, is_in_place: bool) -> _runner.Port:
        program, dtype, lengths = self.program, info.dtype.numpy, np.array(info.shape, np.intp)
        if program.resizing and position in program.resizing.known_values:
            return _runner.Port(dtype, lengths, program.resizing.known_values[position].copy(), is_pinned=True)
        is_open = program.resizing is not None and position in program.resizing.open_externals
        if is_in_place or is_open or (info.nbytes > _LARGEST_COPIED_PORT and not program.runs_in_python):
            return _runner.Port(dtype, lengths)
        return _runner.Port(dtype, lengths, aligned_zeros(info.shape, dtype))


def tape_values(program: Program, recorded: Request, request: Request) -> list[int] | None:
    """Of a program that was recorded for another request of the family. None if it does not serve."""
    inputs: dict[int, int] = {}
    opened = recorded.opened or [None] * len(recorded.sizes)
    for number, then, now in zip(opened, recorded.sizes, request.sizes):
        if number != UNREAD and now != (then if number is None else inputs.setdefault(number, now)):
            return None
    if not program.resizing:
        return []
    numbers = [inputs.get(number, then) for number, then in enumerate(program.resizing.inputs)]
    if request.chunk:
        numbers[-1] = request.chunk.position
    return program.resizing.values_at(numbers)
