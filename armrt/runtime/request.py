"""What a plan is for."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from armrt.core import limits

if TYPE_CHECKING:
    from armrt.program.segments import Cut
    from armrt.program.sliding import Slide

Pairs = tuple[tuple[int, int], ...]


UNREAD = -1  # in `Request.opened`: a size of a tensor that only passes a segment by, and so may be anything


CellRanges = tuple[tuple[str, float, float], ...]  # the name, the lowest and the highest of each value in an LSTM


class Scheme(NamedTuple):
    """Which parts of a float model a calibration runs in int8. Tensors have the names that the model's file gives."""

    model: str  # the SHA-256 of that file
    subgraph: int
    scales: tuple[tuple[str, float, int], ...]  # a tensor, its scale and its zero point
    integer_tensors: tuple[
        str, ...
    ]  # those that are computed in int8. The others are rounded for layers that read them
    cells: tuple[tuple[str, CellRanges], ...]  # each by the digest of its weights


class Options(NamedTuple):
    """What a model is loaded with. These, its file and a `Request` are all that a plan may depend on."""

    backend: str
    threads: int = 1
    optimizes: bool = True
    memory_limit: int = limits.MEMORY
    precision: str | Scheme = "float32"


class ChunkCall(NamedTuple):
    """One call of a stream that takes chunks."""

    position: int  # the steps before it
    steps: int
    is_final: bool = False


class Request(NamedTuple):
    """Whatever is not carried starts from its initial value in every run."""

    shapes: tuple[tuple[int, ...], ...]
    subgraph: int = 0
    carries_variables: bool = False
    carries_cells: bool = False  # as the whole windows of 0.1.0 and 0.2.0 did, whose saved state still opens
    feedback: Pairs = ()  # (output, input) positions, which become state
    kept: tuple[int, ...] = ()  # tensors to give as further outputs
    time_axes: Pairs = ()  # (input, axis) pairs, for a stream of chunks
    has_dynamic_length: bool = False  # on those axes. `shapes` then has some length to trace the model with
    chunk: ChunkCall | None = None
    selectors: Pairs = ()  # (input, value) pairs, for the inputs that select a plan
    outputs: tuple[int, ...] | None = None  # the positions of those to compute, if not all
    cut: Cut | None = None  # where a later segment starts. `shapes` are then the cut's
    # For a resizable plan: which of the tape's inputs stands for each of `sizes`, or None for one that stays as it is.
    opened: tuple[int | None, ...] = ()
    in_pieces: bool = False  # for the head of a last segment, or with a `chunk` for its tail
    head_opened: tuple[int | None, ...] = ()  # for a tail: `opened` of its head, whose `shapes` it has too
    slide: Slide | None = None

    @property
    def length(self) -> int:
        position, axis = self.time_axes[0]
        return self.shapes[position][axis]

    def with_length(self, length: int) -> Request:
        shapes = list(self.shapes)
        for position, axis in self.time_axes:
            shapes[position] = (*shapes[position][:axis], length, *shapes[position][axis + 1 :])
        return self._replace(shapes=tuple(shapes))

    @property
    def sizes(self) -> list[int]:
        """The numbers in which calls that one resizable plan serves may differ."""
        return [self.chunk.steps] if self.chunk else [length for shape in self.shapes for length in shape]

    def with_sizes(self, sizes: Sequence[int]) -> Request:
        if self.chunk:
            return self._replace(chunk=self.chunk._replace(steps=sizes[0]))
        lengths = iter(sizes)
        return self._replace(shapes=tuple(tuple(itertools.islice(lengths, len(shape))) for shape in self.shapes))

    def opening(self, opened: Sequence[int | None]) -> Request:
        """With these sizes open. The tape's inputs are numbered from 0 again, and an unread size is fixed."""
        used = list(dict.fromkeys(number for number in opened if number not in (None, UNREAD)))
        return self._replace(opened=tuple(used.index(number) if number in used else None for number in opened))

    @property
    def family(self) -> Request:
        """What such calls have in common."""
        chunk = self.chunk and self.chunk._replace(position=0)
        return self._replace(chunk=chunk, opened=()).with_sizes([0] * len(self.sizes))
