"""Gives a resizable program a runner, with structs of its own that follow the tape, and an arena with room to grow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from armrt import _runner
from armrt.core.arithmetic import round_up
from armrt.core.sizes import spelled
from armrt.core.tensor import ALIGNMENT
from armrt.program.arena import plan_arena
from armrt.program.link import Binding, link
from armrt.program.program import Program, Scratch, Temporary
from armrt.program.resizing import Resizing

# Or a length that starts small, as a decoder's past does, would need a new runner again and again.
_LEAST_SPARE_BYTES = 2**20
_MOST_SPARE_BYTES = 64 * 2**20  # beyond this, a run takes far longer than planning the arena again


class Capacity(NamedTuple):
    """The most that a runner has room for, by the step that computes each size, and where that puts its buffers."""

    most: dict[int, int]
    temporaries: list[Temporary]
    scratch: Scratch
    arena_bytes: int
    needs: Sequence[int] = ()  # the tape's values for the call that it was made for

    def covers(self, values: Sequence[int]) -> bool:
        return all(values[step] <= most for step, most in self.most.items())


def capacity_for(program: Program, values: Sequence[int], limit: int, earlier: Capacity | None) -> Capacity | None:
    """Twice what these values need or more, and what `earlier` had, within the limit. None if even they pass it."""
    resizing = _resizing_of(program)
    exact = exact_capacity(program, values)
    room = limit - values[resizing.external_bytes]
    if exact.arena_bytes > room:
        return None
    spare = min(max(exact.arena_bytes, _LEAST_SPARE_BYTES), _MOST_SPARE_BYTES, (room - exact.arena_bytes) // 2)
    most = {}
    for step, nbytes in exact.most.items():
        is_open = resizing.steps[step, 0] != _runner.TAPE_OPERATIONS["constant"]
        grown = nbytes + round_up(nbytes * spare // exact.arena_bytes, ALIGNMENT) if is_open else nbytes
        most[step] = max(grown, earlier.most[step] if earlier else 0)
    roomy = _placed(program, most)
    chosen = roomy if roomy.arena_bytes <= room else exact
    # One step may compute both the ports' size and a buffer's.
    for_ports = min(limit - chosen.arena_bytes, chosen.most.get(resizing.external_bytes, limit))
    return chosen._replace(most={**chosen.most, resizing.external_bytes: for_ports}, needs=values)


def exact_capacity(program: Program, values: Sequence[int]) -> Capacity:
    resizing = _resizing_of(program)
    steps = {resizing.scratch_bytes, *(lifetime.nbytes for lifetime in resizing.lifetimes)}
    return _placed(program, {step: values[step] for step in steps})


def _placed(program: Program, most: dict[int, int]) -> Capacity:
    resizing = _resizing_of(program)
    lifetimes = [lifetime._replace(nbytes=most[lifetime.nbytes]) for lifetime in resizing.lifetimes]
    offsets, end = plan_arena(lifetimes)
    temporaries = [Temporary(offset, lifetime.nbytes) for offset, lifetime in zip(offsets, lifetimes)]
    scratch = Scratch(end, most[resizing.scratch_bytes])
    return Capacity(most, temporaries, scratch, end + program.threads * scratch.stride)


def bind_resizable(
    program: Program,
    capacity: Capacity,
    inputs: Sequence[_runner.Port],
    outputs: Sequence[_runner.Port],
    states: Sequence[np.ndarray],
    arena: _runner.Arena | None,
    allocate: Callable[[int], np.ndarray] | None = None,
    generator: np.ndarray | None = None,
) -> _runner.Runner:
    """A port whose shape is open has no array. One whose values are known has an array, and is pinned."""
    resizing, ports = _resizing_of(program), [*inputs, *outputs]
    constants = list(program.constants)
    for position in {patch.position for patch in resizing.patches if patch.target == "constant"}:
        constants[position] = constants[position].copy()
    placed = program._replace(constants=constants, temporaries=capacity.temporaries, scratch=capacity.scratch)
    linked = link(placed, generator)
    bounds = [(_runner.TAPE_OPERATIONS["at_most"], *bound) for bound in capacity.most.items()]
    steps = np.concatenate([resizing.steps, np.array(bounds, np.int64)])
    values = np.zeros(len(steps), np.int64)
    binding = Binding(linked, [*(port.array for port in ports), *states], arena, allocate)
    first_offset, row_bytes = _runner.address(binding.operands[0, 2:]), binding.operands[0].nbytes
    starts = {
        "params": linked.params_addresses,
        "instruction": linked.instruction_addresses,
        "operand": range(first_offset, first_offset + binding.operands.nbytes, row_bytes),
        "constant": [_runner.address(array) for array in constants],
        "shape": [_runner.address(port.lengths) for port in ports],
        "values": [0 if port.array is None else _runner.address(port.array) for port in ports],
    }
    # A state's values are read where they lie, and need no copy to compare with.
    kept = [patch for patch in resizing.patches if patch.target != "values" or patch.position < len(ports)]
    patches = [(starts[x.target][x.position] + x.offset, x.width, x.step) for x in kept]
    lengths, patch_rows, sources = (np.array(rows, np.int64) for rows in (resizing.inputs, patches, resizing.sources))
    runner = binding.load(_runner.Runner(), lambda message: spelled(message, values))
    runner._set_ports(inputs, outputs, _runner.Tape(steps, lengths, values, patch_rows, sources))
    return runner


def _resizing_of(program: Program) -> Resizing:
    assert program.resizing
    return program.resizing
