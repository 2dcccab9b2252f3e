"""What every recurrent cell shares: its tensors' shapes, and the order of its time steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from armrt.core.arguments import flag
from armrt.core.tensor import TensorInfo
from armrt.lowering.matrix import Matrix
from armrt.lowering.recurrent import SequenceLayout
from armrt.ops.descriptor import Descriptor, WeightBlock


class RecurrentDescriptor(Descriptor):
    """Takes [batch, features] as one time step, or a sequence, and its states. Gives every step's hidden state."""

    input_names: Sequence[str] = ("input", "hidden_state", "cell_state")
    output_names: Sequence[str] = ("output", "new hidden_state", "new cell_state")
    in_place = ((1, 0), (1, 1), (2, 2))
    twin_outputs = ((0, 1),)
    is_foldable = False
    is_cell = True

    features: int
    units: int
    hidden_size: int

    def _matrices(self) -> tuple[Sequence[Matrix], Matrix | None]:
        """Those that stack gates, and the projection."""
        raise NotImplementedError

    def weight_blocks(self) -> Sequence[WeightBlock]:
        stacks, projection = self._matrices()
        gates = [block for stack in stacks for block in stack.blocks(self.units)]
        return gates + (projection.blocks(self.hidden_size) if projection else [])

    def _take_order(self, time_major: bool, reverse: bool) -> None:
        self.time_major = flag("time_major", time_major)
        self.reverse = flag("reverse", reverse)

    def _check_types(self, inputs: Sequence[TensorInfo]) -> None:
        raise NotImplementedError

    def extent(self, shape: Sequence[int]) -> tuple[int, int]:
        """The batch size and the number of time steps, for an input of this shape."""
        if len(shape) == 2:
            return shape[0], 1
        return (shape[1], shape[0]) if self.time_major else (shape[0], shape[1])

    def infer(self, inputs: Sequence[TensorInfo]) -> list[TensorInfo]:
        source, *states = inputs
        self._check_types(inputs)
        if len(source.shape) not in (2, 3) or source.shape[-1] != self.features:
            order = "steps, batch" if self.time_major else "batch, steps"
            self._refuse("input", f"shape {source.shape}", f"(batch, {self.features}) or ({order}, {self.features})")
        batch, _ = self.extent(source.shape)
        for name, state, size in zip(self.input_names[1:], states, (self.hidden_size, self.units)):
            self._require_shape(name, state, (batch, size))
        return [states[0].with_shape((*source.shape[:-1], self.hidden_size)), *states]

    def run_steps(
        self, step: Callable[..., Sequence[np.ndarray]], source: np.ndarray, states: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        """The reference's outputs. `step` takes one step's input and the states, and returns the new states."""

        output = np.empty((*source.shape[:-1], self.hidden_size), states[0].dtype)
        for x, hidden in zip(self._in_running_order(source), self._in_running_order(output)):
            states = step(x, *states)
            hidden[...] = states[0]
        return [output, *states]

    def _in_running_order(self, sequence: np.ndarray) -> np.ndarray:
        """A view as [time steps, batch, values], from the time step that runs first."""
        if sequence.ndim == 2:
            return sequence[None]
        by_time = sequence if self.time_major else sequence.swapaxes(0, 1)
        return by_time[::-1] if self.reverse else by_time

    def _layout(self, source: TensorInfo) -> SequenceLayout:
        batch, time_steps = self.extent(source.shape)
        return SequenceLayout(batch, time_steps, self.units, self.hidden_size, self.time_major, self.reverse)
