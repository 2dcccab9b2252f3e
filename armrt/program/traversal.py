"""What a kernel call may say of its way through its tensors, so that the builder can fuse it with its neighbours.

A *pixel* is a tensor's last axis. A *line* is one position of an earlier axis, before which all have length 1: a line
of one picture, a step of one sound, or one picture of a batch.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from armrt.core.sizes import are_same, concrete, is_open
from armrt.core.tensor import TensorInfo
from armrt.program.instructions import Tensor

OUTPUT = 1  # the position of the one tensor that such a kernel writes
_FEWEST_BYTES = 4096  # a smaller tensor stays in the first cache anyway


class Lines(NamedTuple):
    """Row r of a kernel's work touches `length` lines of a tensor from r * stride + first on, where they exist."""

    stride: int = 1
    first: int = 0
    length: int = 1


class Access(NamedTuple):
    """How a kernel touches one tensor. All but `lines` count bytes."""

    lines: Lines
    line_bytes: int
    pitch: int  # from one pixel to the next
    start: int  # of the part of each pixel that it touches
    width: int
    is_whole: bool  # the tensor is all of its buffer
    # Its pixels may be spread further apart. For tensors 0 and 1, any "source" and "target" parameters are strides.
    takes_pitch: bool

    @classmethod
    def of(cls, tensor: Tensor, axis: int, lines: Lines | None = None, takes_pitch: bool = False) -> Access:
        info = tensor.info
        itemsize = info.dtype.numpy.itemsize
        line_bytes, pitch = math.prod(info.shape[axis + 1 :]) * itemsize, info.shape[-1] * itemsize
        is_whole = are_same(tensor.offset, 0) and are_same(info.nbytes, tensor.buffer.nbytes)
        return cls(lines or Lines(), line_bytes, pitch, 0, pitch, is_whole, takes_pitch)

    def may_overlap(self, other: Access | None) -> bool:
        """With another access to the same buffer."""
        if other is None or not (self.is_whole and other.is_whole and self.pitch == other.pitch):
            return True
        return self.start < other.start + other.width and other.start < self.start + self.width


class Follower(NamedTuple):
    """An elementwise loop that writes the kernel's output, which it may also read."""

    loop: str
    params: dict[str, Any]
    # For each input: its position among the kernel's tensors, and an element's bytes, or 0 for a repeated vector.
    inputs: tuple[tuple[int, int], ...]
    group: int  # the most pixels for one call. A constant with a value for each channel is written out for so many


class Traversal(NamedTuple):
    """The kernel cannot fail, and writes nothing but its rows of the output. No other call writes those bytes."""

    accesses: tuple[Access | None, ...]  # by tensor. None for one that is read in any order
    rows: int
    row_items: int  # the work items that make a row, for `row_kernel`
    row_kernel: str  # it takes the same parameters and tensors
    # The channels of an output pixel, if the kernel has a "followers" parameter that it hands to `follow`.
    channels: int = 0
    followers: tuple[Follower, ...] = ()
    is_move: bool = False  # it copies each pixel of tensor 0 to the same pixel of the output
    weight_bytes: int = 0
    scratch: int = 0  # filled in by the builder

    @property
    def output(self) -> Access:
        access = self.accesses[OUTPUT]
        assert access
        return access


def is_worth_describing(info: TensorInfo) -> bool:
    """Whether a kernel with this output should state its traversal."""
    return len(info.shape) > 1 and not is_open(info.shape[-1]) and concrete(info.nbytes) >= _FEWEST_BYTES


def line_axis(*shapes: Sequence[int]) -> int:
    """The first axis on which any of these is longer than 1. It is never the last."""
    last = len(shapes[0]) - 2
    return next((axis for axis in range(last) if not all(are_same(shape[axis], 1) for shape in shapes)), last)
