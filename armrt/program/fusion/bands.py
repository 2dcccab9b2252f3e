"""Chooses the chains of kernels that run in bands, and writes the tables that pyx/bands.pxi follows.

The kernels are given the same work items as before in another order, so no answer depends on the bands. That lets the
choice rest on estimates, made with the present values of any open sizes. They are in vector instructions.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from armrt.core.arithmetic import ceil_div, round_up
from armrt.core.sizes import array_of, concrete, larger, smaller
from armrt.core.tensor import ALIGNMENT
from armrt.program.fusion.chains import Chain, Stage
from armrt.program.fusion.listing import Call, Key, Listing
from armrt.program.instructions import SLACK, Instruction, Operand

# By backend: the second-level cache of its usual cores, and whether they share it.
_CACHES = {"neon-in-order": (2**19, True), "neon": (2**20, True)}
_PRIVATE_CACHE = 2**19, False
_SMALLEST_WINDOWED = 2**17  # bytes of a tensor that is worth keeping out of memory
_SPILL_COST = 0.3  # of a byte that goes to memory and back, for each thread that waits for it
_SLIDE_COST = 0.1  # of a byte that moves to the front of its window
_STAGE_COST = 200  # of starting a stage
_WEIGHT_COST = 0.1  # of a byte of weights, in each band: they are read again, and the last tile is not full
_CHUNKS_PER_THREAD = 4  # as the thread pool hands them out
_MOST_STAGES = 24
# Holding no tensor of this size is worth some time. Its chain may be longer, with windows larger than the cache.
_HUGE_BYTES = 2**24
_HUGE_COST = 2.0
_HUGE_ROOM = 2**22
_MOST_STAGES_IF_HUGE = 160
# A recording does not serve lengths on both sides of these, since the best chains differ too much.
_REGIMES = (2**21, _HUGE_BYTES)


class _Choice(NamedTuple):
    gain: float
    stages: int = 1
    room: int = 0  # bytes for each thread's windows


def run_in_bands(listing: Listing, backend: str, threads: int, constant: Callable[[Any], Operand]) -> int:
    """Returns the scratch that each thread needs. `constant` adds an array to the program."""
    between = [key for key in dict.fromkeys(call.key() for call in listing.calls.values()) if _is_inner(listing, key)]
    largest = max((listing.temporary_bytes[position] for _, position in between), key=concrete, default=0)
    _, is_huge = [largest >= bound for bound in _REGIMES]
    if concrete(largest) < _SMALLEST_WINDOWED:
        return 0
    indices, scratch = listing.indices(), 0
    most_stages = _MOST_STAGES_IF_HUGE if is_huge else _MOST_STAGES
    choices = _best_choices(listing, indices, _Estimator(listing, backend, threads), most_stages)
    end = len(indices)
    while end:
        _, stages, room = choices[end]
        if stages > 1:
            chain = Chain(listing, indices[end - 1])
            for index in reversed(indices[end - stages : end]):
                chain.extend(index)
            scratch = larger(scratch, _install(listing, chain, room, constant))
        end -= stages
    return scratch


def _is_inner(listing: Listing, key: Key) -> bool:
    """Whether a buffer could be a window."""
    return key[0] == "temporary" and all(use in listing.calls for use in listing.uses(key))


def _best_choices(listing: Listing, indices: Sequence[int], estimator: _Estimator, most_stages: int) -> list[_Choice]:
    """For the first n instructions: the most that chains gain, and the chain that they then end with."""
    choices = [_Choice(0.0)]
    for end, last in enumerate(indices, 1):
        best, chain = _Choice(choices[-1].gain), Chain(listing, last)
        for start in range(end - 1, max(end - most_stages, 0) - 1, -1):
            if not chain.extend(indices[start]) or estimator.is_hopeless(chain):
                break
            if chain.is_complete:
                gain, room = estimator.best_gain(chain)
                if choices[start].gain + gain > best.gain:
                    best = _Choice(choices[start].gain + gain, end - start, room)
        choices.append(best)
    return choices


class _Estimator:
    def __init__(self, listing: Listing, backend: str, threads: int) -> None:
        self._bytes = [concrete(nbytes) for nbytes in listing.temporary_bytes]
        self._threads = threads
        self._cache, is_shared = _CACHES.get(backend, _PRIVATE_CACHE)
        self._sharers = threads if is_shared else 1

    def is_hopeless(self, chain: Chain) -> bool:
        """Whether its stages so far, and any before them, would better be a chain of their own."""
        sizes = [self._bytes[position] for _, position in chain.windows]
        if len(chain.stages) > 2 and sizes and max(sizes) < _SMALLEST_WINDOWED:
            return True
        return _further_weights(chain) > self._cache and max(sizes, default=0) < _HUGE_BYTES

    def best_gain(self, chain: Chain) -> tuple[float, int]:
        """And the room that gives it."""
        sizes = [self._bytes[position] for _, position in chain.windows]
        spilled = sum(size * min(2 * size / self._cache, 1) for size in sizes if size >= _SMALLEST_WINDOWED)
        huge = sum(size for size in sizes if size >= _HUGE_BYTES)
        rooms = [self._cache // 2 // self._sharers, *([_HUGE_ROOM] if huge else [])]
        return max((self._gain(chain, room, spilled) + huge * _HUGE_COST, room) for room in rooms)

    def _gain(self, chain: Chain, room: int, spilled: float) -> float:
        last = chain.stages[0]
        threads, units = self._threads, max(ceil_div(concrete(last.call.traversal.rows), _rate(chain, last)), 1)
        unit_bytes = fixed_bytes = kept_bytes = 0.0
        for reach in chain.windows.values():
            line_bytes, start, kept, end = map(concrete, (reach.line_bytes, *reach[2:]))
            unit_bytes += line_bytes * chain.for_each_unit(reach.rate)
            fixed_bytes += line_bytes * (end - start)
            kept_bytes += line_bytes * max(end - kept, 0)
        band = max((room - fixed_bytes) // max(unit_bytes, 1), 1)
        if threads > 1:
            band = min(band, ceil_div(units, threads * _CHUNKS_PER_THREAD))
        if band >= units:  # the windows would be the whole tensors, in memory that nothing else could reuse
            return 0.0
        held = self._sharers * (band * unit_bytes + fixed_bytes) + _further_weights(chain)
        saving = _SPILL_COST * threads * spilled * min(0.75 * self._cache / max(held, 1), 1) ** 2

        total = repeated = weights = 0.0
        for _, (instruction, traversal), _, back, lead in chain.stages:
            total += concrete(instruction.cost)
            repeated += (
                concrete(instruction.cost) * (concrete(lead) - concrete(back)) / max(concrete(traversal.rows), 1)
            )
            weights += traversal.weight_bytes
        for_each_band = kept_bytes * _SLIDE_COST + weights * _WEIGHT_COST + len(chain.stages) * _STAGE_COST
        idle = total * (round_up(units, threads) / units - 1)
        return saving - units / band * for_each_band - (threads - 1) * repeated - idle


def _further_weights(chain: Chain) -> int:
    """The bytes that the cache must hold beyond those of the largest layer."""
    weights = [stage.call.traversal.weight_bytes for stage in chain.stages]
    return sum(weights) - max(weights)


def _rate(chain: Chain, stage: Stage) -> int:
    return chain.for_each_unit(stage.rate)


def _units(chain: Chain) -> int:
    """Enough for every stage to finish."""
    needs = (ceil_div(stage.call.traversal.rows - stage.lead, _rate(chain, stage)) for stage in chain.stages)
    return functools.reduce(larger, needs)


def _install(listing: Listing, chain: Chain, room: int, constant: Callable[[Any], Operand]) -> int:
    """Puts a "bands" instruction before the stages. Returns the scratch that it needs."""
    stages, numbers = chain.stages[::-1], {key: number for number, key in enumerate(chain.windows)}
    units = _units(chain)
    band, windows, kernel_scratch = _placed_windows(chain, room, units)
    table, places = [len(numbers), len(stages), band, kernel_scratch, *windows], []
    for stage in stages:
        instruction, traversal = stage.call
        operands = tuple(
            Operand("window", numbers[x[:2]], x.offset) if x and x[:2] in numbers else x for x in instruction.operands
        )
        table += [_rate(chain, stage), stage.back, stage.lead, traversal.rows, traversal.row_items, len(operands)]
        places += [x.position if x and x.space == "window" else -1 for x in operands]
        instruction = instruction._replace(kernel=traversal.row_kernel, operands=operands, work=0, cost=0)
        listing.replace(stage.position, Call(instruction, traversal))
    operand, label = constant(array_of([*table, *places], np.intp)), stages[-1].call.instruction.label
    cost = sum(stage.call.instruction.cost for stage in stages)
    bands = Instruction("bands", (operand,), label, work=units, cost=cost, target=stages[-1].position + 1)
    listing.put_before(stages[0].position, bands)
    return kernel_scratch + functools.reduce(larger, (stage.call.traversal.scratch for stage in stages))


def _placed_windows(chain: Chain, room: int, units: int) -> tuple[int, list[int], int]:
    """The units in a band, the fields of all the windows, and where in scratch they end."""
    spans = [
        [x.line_bytes * lines for lines in (chain.for_each_unit(x.rate), x.start, x.kept, x.end)]
        for x in chain.windows.values()
    ]
    fixed_bytes = sum(end - start for _, start, _, end in spans)
    band = (room - fixed_bytes) // larger(sum(unit for unit, *_ in spans), 1)
    band = larger(band // 4 * 4, smaller(band, 3))  # which leaves no tile of rows partly filled
    band = larger(smaller(band, units), 1)
    fields, offset = [], ALIGNMENT  # the runner keeps its place in the first bytes
    for unit, start, kept, end in spans:
        fields += [offset, unit, start, kept, end]
        offset += round_up(larger(band * unit + end - start, 0) + SLACK, ALIGNMENT)
    return band, fields, offset
