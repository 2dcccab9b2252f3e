"""Collects the instructions that descriptors lower themselves to."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from armrt import _runner
from armrt.core import sizes
from armrt.core.arithmetic import round_up
from armrt.core.lazy import late_import
from armrt.core.sizes import Size, SizeArray, Tape, concrete
from armrt.core.tensor import ALIGNMENT, TensorInfo
from armrt.program.arena import Lifetime, plan_arena
from armrt.program.instructions import (
    DISPATCH_COST,
    SLACK,
    Buffer,
    Callback,
    Constant,
    Instruction,
    Operand,
    Routine,
    Tensor,
)
from armrt.program.program import Program, Scratch, Temporary
from armrt.program.threads import sharing_of
from armrt.program.traversal import Traversal

_GENERATOR = Tensor(TensorInfo((2,), np.int64), Buffer(16))


class Builder:
    """Builds one program for one backend. `label` names the instructions that follow, for profiles and messages.

    `check_constants` is given the total bytes of the constants each time that they grow, and may raise.
    A `precision` of "float16" lets products with weights that float16 holds compute in float16.
    With a `tape`, any length, offset or count may be one of its open sizes, and the program is resizable.
    """

    def __init__(
        self,
        backend: str,
        threads: int = 1,
        check_constants: Callable[[int], None] | None = None,
        precision: str = "float32",
        tape: Tape | None = None,
    ) -> None:
        self.backend = backend
        self.threads = threads
        self.precision = precision
        self.label = ""
        self._check_constants = check_constants
        self._instructions: list[Instruction] = []
        self._traversals: dict[int, Traversal] = {}  # by instruction
        self._tape = tape
        self._externals: list[tuple[TensorInfo, SizeArray | None, bool]] = []
        self._tables: dict[int, SizeArray] = {}  # by their position among the constants
        self._temporaries: dict[Buffer, int] = {}  # the position of each that an instruction names
        self._constants: list[np.ndarray] = []
        self._constant_positions: dict[tuple[int, int], int] = {}  # by address and size
        self.constant_bytes = 0
        self._loops: list[tuple[int, int]] = []  # each one's first and last instruction
        self._iteration_count: Tensor | None = None
        self._scratch_bytes = 0

    def temporary(self, info: TensorInfo) -> Tensor:
        """Arena memory that holds its values from the first instruction that names it to the last."""
        return Tensor(info, Buffer(info.nbytes))

    def constant(self, array: np.ndarray | SizeArray, info: TensorInfo | None = None) -> Tensor:
        if isinstance(array, SizeArray):
            info = info or TensorInfo(array.entries.shape, array.dtype)
            return Tensor(info, Buffer(info.nbytes, array))
        array = np.require(array, requirements=("C", "A"))
        return Tensor(info or TensorInfo(array.shape, array.dtype), Buffer(array.nbytes, array))

    def external(self, info: TensorInfo, values: SizeArray | None = None, is_given: bool = True) -> Tensor:
        """Memory that `LinkedProgram.bind` is given, in the order of these calls.

        Open sizes are read from the shapes of those that a call gives, and from their `values` where those are known.
        """
        self._externals.append((info, values, is_given))
        return Tensor(info, Buffer(info.nbytes, external=len(self._externals) - 1))

    @property
    def generator(self) -> Tensor:
        """The state of the random numbers, which `link` is given."""
        return _GENERATOR

    def kernel(
        self,
        name: str,
        params: dict[str, Any],
        tensors: Sequence[Tensor | None],
        *,
        work: int,
        cost: float,
        scratch: int = 0,
        failure: str | None = None,
        traversal: Traversal | None = None,
    ) -> None:
        """Calls the kernel "family.name" over the independent work items [0, work).

        `params` fills its struct by field name. Once linked, an array or a Routine there is an address, and None null.
        `cost` estimates the whole call in vector instructions, which decides on threads and on checks for Ctrl-C.
        Each thread gets `scratch` bytes of its own. If the kernel returns non-zero, ModelError(failure) is raised.
        With a `traversal`, the call may be fused with its neighbours.
        """
        self._scratch_bytes = sizes.larger(self._scratch_bytes, _plain(scratch))
        fields, work, cost = self._as_data(params), _plain(work), _plain(cost)
        index = self._add("kernel", tensors, kernel=name, params=fields, work=work, cost=cost, failure=failure or "")
        if traversal:
            followers = tuple(x._replace(params=self._as_data(x.params)) for x in traversal.followers)
            self._traversals[index] = traversal._replace(followers=followers, scratch=_plain(scratch))

    def copy(self, source: Tensor, target: Tensor) -> None:
        """Copies bytes. The two may overlap."""
        nbytes = source.info.nbytes
        if not sizes.match([nbytes], [target.info.nbytes]):
            raise ValueError(f"{source.info} cannot be copied into {target.info}")
        is_same_memory = source.buffer is target.buffer and sizes.are_same(source.offset, target.offset)
        if not sizes.are_same(nbytes, 0) and not is_same_memory:
            self._add("copy", (source, target), work=nbytes, cost=nbytes // 8)

    def staged(self, source: Tensor) -> Tensor:
        """A copy of `source` in a new temporary."""
        target = self.temporary(source.info)
        self.copy(source, target)
        return target

    def callback(self, function: Callable[..., object], tensors: Sequence[Tensor]) -> None:
        """Calls Python with an array for each tensor. The arrays are valid during the call alone."""
        self._add("callback", tensors, callback=Callback(function, tuple(tensor.info for tensor in tensors)))

    @contextlib.contextmanager
    def loop(self, max_iterations: int, failure: str) -> Iterator[Callable[[Tensor], None]]:
        """Repeats the instructions added inside. Yields a function that adds "leave unless this boolean is true".

        A temporary that carries values from one iteration to the next must be written before the loop. Nested loops
        share one count of iterations, and ModelError(failure) is raised when it passes `max_iterations`.
        """
        outer_count = self._iteration_count
        count = outer_count or self.staged(self.constant(np.zeros(1, np.int64)))
        start = len(self._instructions)
        exits: list[int] = []

        def leave_unless(condition: Tensor) -> None:
            exits.append(self._jump_unless(condition))

        self._iteration_count = count
        yield leave_unless
        self._iteration_count = outer_count
        self._add("count_iteration", (count,), work=max_iterations, failure=failure)
        end = self._add("jump", (), target=start)
        self._loops.append((start, end))
        for jump in exits:
            self._continue_here(jump)

    def branch(self, condition: Tensor, if_true: Callable[[], None], if_false: Callable[[], None]) -> None:
        """Runs the instructions that one of the two functions adds, chosen by a boolean at run time."""
        to_false = self._jump_unless(condition)
        if_true()
        to_end = self._add("jump", ())
        self._continue_here(to_false)
        if_false()
        self._continue_here(to_end)

    @property
    def may_stop_early(self) -> bool:
        """Whether a run can end before the last instruction: by bad data, an error in a callback, or Ctrl-C."""
        if any(instruction.failure or instruction.callback for instruction in self._instructions):
            return True
        cost = sum(instruction.cost + DISPATCH_COST for instruction in self._instructions)
        return sizes.is_open(cost) or cost >= _runner.COST_BETWEEN_SIGNAL_CHECKS

    def finish(self) -> Program:
        """Plans the arena, which is not allocated until the program is bound."""
        if self._traversals:
            self._fuse()
        lifetimes, stride = self._lifetimes(), round_up(self._scratch_bytes + SLACK, ALIGNMENT)
        instructions, externals = self._instructions, [info for info, _, _ in self._externals]
        sharing, resizing = sharing_of(instructions, self.threads), None
        if self._tape:
            with late_import():
                from armrt.program.recording import Recording
            recording, external_bytes = Recording(self._tape, self.backend), sum(info.nbytes for info in externals)
            instructions = [recording.instruction(*pair, sharing) for pair in enumerate(instructions)]
            externals = [recording.external(position, *fields) for position, fields in enumerate(self._externals)]
            for position, table in self._tables.items():
                recording.table(position, table)
            resizing = recording.finish(lifetimes, stride, external_bytes)
            lifetimes = [lifetime._replace(nbytes=concrete(lifetime.nbytes)) for lifetime in lifetimes]
        threads = self.threads if sizes.is_open(sharing.threads) else sharing.threads
        offsets, scratch_offset = plan_arena(lifetimes)
        temporaries = [
            Temporary(offset, concrete(buffer.nbytes) if lifetime.nbytes else 0)
            for offset, buffer, lifetime in zip(offsets, self._temporaries, lifetimes)
        ]
        parts = tuple(instructions), tuple(self._constants), tuple(externals), tuple(temporaries)
        return Program(self.backend, threads, *parts, Scratch(scratch_offset, concrete(stride)), resizing)

    def _fuse(self) -> None:
        with late_import():
            from armrt.program.fusion.bands import run_in_bands
            from armrt.program.fusion.followers import attach_followers, pack_followers
            from armrt.program.fusion.in_place import remove_moves
            from armrt.program.fusion.listing import Listing
        listing = Listing(self._instructions, self._traversals, [buffer.nbytes for buffer in self._temporaries])
        attach_followers(listing)
        remove_moves(listing)
        pack_followers(listing)
        scratch = run_in_bands(listing, self.backend, self.threads, self._constant_operand)
        self._scratch_bytes = sizes.larger(self._scratch_bytes, scratch)
        self._instructions, moved = listing.finish()
        self._loops = [(moved[start], moved[end]) for start, end in self._loops]
        self._traversals = {}

    def _constant_operand(self, array: np.ndarray | SizeArray) -> Operand:
        return Operand("constant", self._constant_position(array), 0)

    def _add(self, opcode: str, tensors: Sequence[Tensor | None], **fields: Any) -> int:
        """Returns the new instruction's position."""
        self._instructions.append(Instruction(opcode, tuple(map(self._operand, tensors)), self.label, **fields))
        return len(self._instructions) - 1

    def _jump_unless(self, condition: Tensor) -> int:
        if condition.info.nbytes != 1:
            raise ValueError(f"a condition is {condition.info}; expected one boolean")
        return self._add("jump_unless", (condition,))

    def _continue_here(self, jump: int) -> None:
        """Makes the next instruction the target of an earlier jump."""
        self._instructions[jump] = self._instructions[jump]._replace(target=len(self._instructions))

    def _operand(self, tensor: Tensor | None) -> Operand | None:
        if tensor is None:
            return None
        buffer, offset = tensor.buffer, _plain(tensor.offset)
        if buffer.array is not None:
            return Operand("constant", self._constant_position(buffer.array), offset)
        if tensor is _GENERATOR:
            return Operand("generator", 0, 0)
        if buffer.external is not None:
            return Operand("external", buffer.external, offset)
        return Operand("temporary", self._temporaries.setdefault(buffer, len(self._temporaries)), offset)

    def _constant_position(self, array: np.ndarray | SizeArray) -> int:
        """Adds the array to the program's constants, unless its memory is there already."""
        if isinstance(array, SizeArray):
            self._tables[len(self._constants)] = array
            array = array.concrete()
        memory = _runner.address(array), array.nbytes
        if memory not in self._constant_positions:
            self._constant_positions[memory] = len(self._constants)
            self._constants.append(array)
            self.constant_bytes += array.nbytes
            if self._check_constants:
                self._check_constants(self.constant_bytes)
        return self._constant_positions[memory]

    def _as_data(self, value: Any) -> Any:
        """A parameter in Python's own types, with a reference in place of each array."""
        return _runner.map_leaves(value, self._leaf_as_data)

    def _leaf_as_data(self, value: Any) -> Any:
        if value is None:
            return 0
        if isinstance(value, (np.ndarray, SizeArray)):
            return Constant(self._constant_position(value))
        if isinstance(value, (Routine, Size)):
            return value
        if isinstance(value, tuple):
            return self._as_data(list(value))
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, int):
            return int(value)
        raise TypeError(f"a kernel's parameter is a {type(value).__name__}, which a program cannot hold")

    def _lifetimes(self) -> list[Lifetime]:
        """For each temporary, the instructions during which it must keep its values."""
        used = [_temporaries_of(instruction) for instruction in self._instructions]
        for index, instruction in enumerate(self._instructions):
            if instruction.opcode == "bands":  # its stages take turns
                end = instruction.target
                used[index] = used[end - 1] = [temporary for stage in used[index:end] for temporary in stage]
        first: dict[int, int] = {}
        last: dict[int, int] = {}
        for index, temporaries in enumerate(used):
            for temporary in temporaries:
                first.setdefault(temporary, index)
                last[temporary] = index
        # What was written before a loop is needed again in its next iteration.
        for start, end in self._loops:
            for temporaries in used[start:end]:
                for temporary in temporaries:
                    if first[temporary] < start:
                        last[temporary] = max(last[temporary], end)
        return [
            Lifetime(round_up(buffer.nbytes, ALIGNMENT), first[temporary], last[temporary])
            if temporary in first
            else Lifetime(0, 0, 0)  # fused away
            for buffer, temporary in self._temporaries.items()
        ]


def _plain(number: Any) -> int:
    """Python's own integer, unless it is open."""
    return number if isinstance(number, Size) else int(number)


def _temporaries_of(instruction: Instruction) -> list[int]:
    return [operand.position for operand in instruction.operands if operand and operand.space == "temporary"]
