"""A program: instructions, and the memory that they refer to by position. It holds no address until it is linked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from armrt.core.tensor import TensorInfo
from armrt.program.instructions import Instruction

if TYPE_CHECKING:
    from armrt.program.resizing import Resizing


class Temporary(NamedTuple):
    """A buffer's place in the arena."""

    offset: int
    nbytes: int


class Scratch(NamedTuple):
    """The end of the arena, where each thread has `stride` bytes of its own."""

    offset: int
    stride: int


class Program(NamedTuple):
    """Plain data, which never changes. Only a callback (for Debug and the reference backend) refers to live objects."""

    backend: str
    threads: int
    instructions: Sequence[Instruction]
    constants: Sequence[np.ndarray]
    externals: Sequence[TensorInfo]
    temporaries: Sequence[Temporary]
    scratch: Scratch
    resizing: Resizing | None = None  # with it, all the rest is as it was recorded

    @property
    def arena_bytes(self) -> int:
        return self.scratch.offset + self.threads * self.scratch.stride

    @property
    def constant_bytes(self) -> int:
        """The size of the packed weights, tables and other constants that the instructions read."""
        return sum(array.nbytes for array in self.constants)

    @property
    def runs_in_python(self) -> bool:
        return any(instruction.callback for instruction in self.instructions)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Program):
            return NotImplemented
        if self._outline() != other._outline():
            return False
        return all(mine.tobytes() == theirs.tobytes() for mine, theirs in zip(self.constants, other.constants))

    def _outline(self) -> tuple[object, ...]:
        """Everything but the constants' bytes. As text, a parameter of NaN equals itself, and -0.0 is not 0.0."""
        code = repr((self.instructions, self.resizing and self.resizing._replace(steps=self.resizing.steps.tolist())))
        return self.backend, self.threads, code, len(self.constants), self.externals, self.temporaries, self.scratch
