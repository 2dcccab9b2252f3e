"""Layers of 8-bit weights whose int8 input has a zero point, and perhaps a scale, that are found at run time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from armrt.core import windows
from armrt.core.activations import CLAMPS
from armrt.core.sizes import may_be_nonzero
from armrt.core.tensor import DataType, TensorHandle, TensorInfo, as_handle
from armrt.lowering.convolution.depthwise import add_depthwise
from armrt.lowering.convolution.direct import add_convolution, add_dense
from armrt.lowering.convolution.epilogue import Epilogue
from armrt.lowering.convolution.inputs import repeated_range
from armrt.lowering.matrix import Matrix
from armrt.ops.descriptor import Descriptor, Remake, WeightBlock
from armrt.ops.layers.weighted import as_signed, snapshot
from armrt.ops.math.convert import Cast
from armrt.ops.movement.pad import PadWithInput
from armrt.program.builder import Builder
from armrt.program.instructions import Tensor
from armrt.program.pool import Weights
from armrt.reference import convolution as reference

_MOST_EXACT_TAPS = 2**24 // 255**2  # float32 holds any sum of so many products


class IntegerLayer(Descriptor):
    """Gives int32 sums of products, with the input and the weights each less their zero point.

    The weights are int8 or uint8, with the output channels first. They have one zero point, or one for each channel.
    """

    input_names = ("input", "zero_point")
    is_foldable = False

    def _take_weights(self, weights: TensorHandle, zero_points: TensorHandle) -> np.ndarray:
        """Returns the weights as int8."""
        self.shape = weights.info.shape
        self.channels = self.shape[0]
        signed = as_signed(snapshot(weights))
        self._zeros = np.broadcast_to(as_signed(zero_points.array.ravel()), self.channels).astype(np.int16)
        self._raised = np.zeros(self.channels, np.int8)
        return signed

    def _without_minima(self, signed: np.ndarray) -> np.ndarray:
        """Some fast products cannot take -128. A channel that has it moves up by one if it can, with its zero point."""
        if signed.min(initial=0) > -128:
            return signed
        rows = signed.reshape(self.channels, -1)
        self._raised = ((rows.min(1) == -128) & (rows.max(1) < 127)).astype(np.int8)
        return (rows + self._raised[:, None]).reshape(self.shape) if self._raised.any() else signed

    def _held_weights(self) -> np.ndarray:
        raise NotImplementedError

    def _given_weights(self) -> np.ndarray:
        """As int8 [channels, everything else]."""
        rows = self._held_weights().reshape(self.channels, -1)
        return rows - self._raised[:, None] if self._raised.any() else rows

    def weight_blocks(self) -> Sequence[WeightBlock]:
        return [self._given_weights]

    def _output_shape(self, source: TensorInfo) -> Sequence[int]:
        raise NotImplementedError

    def infer(self, inputs: Sequence[TensorInfo]) -> list[TensorInfo]:
        for name, info in zip(self.input_names, inputs):
            self._require_type(name, info, DataType.QASYMMS8)
        self._require_shape("zero_point", inputs[1], ())
        return [TensorInfo(self._output_shape(inputs[0]), DataType.SIGNED32)]

    def _products(self, source: TensorInfo, steps: np.ndarray, weights: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def reference(self, inputs: Sequence[TensorHandle], outputs: Sequence[TensorInfo]) -> Sequence[np.ndarray]:
        steps = inputs[0].array.astype(np.float64) - inputs[1].array
        weights = (self._given_weights().astype(np.float64) - self._zeros[:, None]).reshape(self.shape)
        return [self._products(inputs[0].info, steps, weights).astype(np.int64).astype(np.int32)]

    def lower(self, builder: Builder, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        ones = np.ones(self.channels, np.float32)
        scale = builder.constant(np.ones((), np.float32))
        self.add_product(builder, [*inputs, scale], outputs[0], self.epilogue(ones, np.zeros_like(ones), "none"))

    def epilogue(self, scales: np.ndarray, bias: np.ndarray, activation: str) -> Epilogue:
        zeros = self._zeros + self._raised
        low, high = CLAMPS[activation]
        epilogue = Epilogue(bias, scales, 0, 0, 0, low, high, is_float=True, is_unsigned=False)
        return epilogue._replace(channel_zeros=zeros) if zeros.any() else epilogue

    def add_product(self, builder: Builder, inputs: Sequence[Tensor], target: Tensor, epilogue: Epilogue) -> None:
        """The inputs are the values, the zero point and the scale. An int32 target gets the sums as they are."""
        raise NotImplementedError


def _with_room_to_read(builder: Builder, source: Tensor) -> Tensor:
    """Rows are summed and gathered in whole vectors."""
    return source if source.buffer.is_temporary else builder.staged(source)


class IntegerDense(IntegerLayer):
    """Maps [..., K] to [..., N] with weights of [N, K]."""

    def __init__(self, weights: TensorHandle, zero_points: TensorHandle) -> None:
        self._matrix = Matrix(self._without_minima(self._take_weights(weights, zero_points)))

    def _held_weights(self) -> np.ndarray:
        return self._matrix.unpack()

    def _output_shape(self, source: TensorInfo) -> Sequence[int]:
        if source.shape[-1:] != (self._matrix.depth,):
            self._refuse("input", f"shape {source.shape}", f"a last dimension of {self._matrix.depth}")
        return (*source.shape[:-1], self.channels)

    def _products(self, source: TensorInfo, steps: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return reference.multiply(steps, weights)

    def add_product(self, builder: Builder, inputs: Sequence[Tensor], target: Tensor, epilogue: Epilogue) -> None:
        source, zero_point, scale = inputs
        epilogue = epilogue._replace(input_ranges=repeated_range(builder, 1, scale, zero_point))
        add_dense(builder, self._matrix, epilogue, _with_room_to_read(builder, source), target)


class IntegerConvolution(IntegerLayer):
    """As `Convolution2d`, with `groups`. The padding is the input's zero point."""

    def __init__(
        self, weights: TensorHandle, zero_points: TensorHandle, groups: int, stride: Any, padding: Any, dilation: Any
    ) -> None:
        self.groups, self.stride, self.padding, self.dilation = groups, stride, padding, dilation
        signed = self._take_weights(weights, zero_points)
        has_one_zero = bool((self._zeros == self._zeros[0]).all())
        has_few_taps = math.prod(self.shape[1:]) <= _MOST_EXACT_TAPS
        self._is_depthwise = groups > 1 and self.shape[3] == 1 and has_one_zero and has_few_taps
        if self._is_depthwise:
            self._weights = Weights(np.ascontiguousarray(signed.transpose(3, 1, 2, 0)))
        else:
            self._weights = Weights(self._without_minima(signed))

    def _held_weights(self) -> np.ndarray:
        held = self._weights.read()
        return held.transpose(3, 1, 2, 0) if self._is_depthwise else held

    def _axes(self, source: TensorInfo) -> list[windows.Axis]:
        return windows.convolution_axes(source.shape[1:3], self.shape[1:3], self.stride, self.dilation, self.padding)

    def _output_shape(self, source: TensorInfo) -> Sequence[int]:
        channels = self.groups * self.shape[3]
        if len(source.shape) != 4 or 0 in source.shape[1:] or source.shape[3] != channels:
            self._refuse("input", f"shape {source.shape}", f"4 dimensions, NHWC, with pixels of {channels} channels")
        height, width = self._axes(source)
        if not height.outputs or not width.outputs:
            self._refuse("input", f"shape {source.shape}", f"room for a window of {height.window, width.window}")
        return source.shape[0], height.outputs, width.outputs, self.channels

    def _products(self, source: TensorInfo, steps: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return reference.convolve(steps, weights, self._axes(source), self.dilation)

    def add_product(self, builder: Builder, inputs: Sequence[Tensor], target: Tensor, epilogue: Epilogue) -> None:
        source, zero_point, scale = inputs
        axes = self._axes(source.info)
        epilogue = epilogue._replace(input_ranges=repeated_range(builder, source.info.shape[0], scale, zero_point))
        if self._is_depthwise:
            self._add_depthwise(builder, source, target, epilogue._replace(weight_zero=int(self._zeros[0])))
            return
        pads = [(axis.before, axis.after) for axis in axes]
        if any(may_be_nonzero(*pair) for pair in pads):
            source = PadWithInput([(0, 0), *pads, (0, 0)]).apply(builder, source, zero_point)
        source, stride = _with_room_to_read(builder, source), [axis.stride for axis in axes]
        add_convolution(builder, self._weights, epilogue, source, target, stride, self.dilation)

    def _add_depthwise(self, builder: Builder, source: Tensor, target: Tensor, epilogue: Epilogue) -> None:
        floats = target if target.info.dtype.is_float else builder.temporary(TensorInfo(target.info.shape, np.float32))
        add_depthwise(builder, self._weights, epilogue, source, floats, self._axes(source.info), self.dilation)
        if floats is not target:
            Cast(DataType.SIGNED32).emit(builder, [floats], [target])


class ScaledLayer(Descriptor):
    """An integer layer's sums as float32: times the input's scale and each channel's, plus a bias, and clamped."""

    input_names = ("input", "zero_point", "scale")
    is_foldable = False

    def __init__(
        self, layer: IntegerLayer, scales: TensorHandle, bias: TensorHandle | None = None, activation: str = "none"
    ) -> None:
        self.channels, self.activation = layer.channels, activation
        self._layer = layer
        self._scales = np.broadcast_to(scales.array.ravel(), self.channels).copy()
        self._bias = np.zeros(self.channels, np.float32) if bias is None else bias.array.copy()

    def infer(self, inputs: Sequence[TensorInfo]) -> list[TensorInfo]:
        self._require_like("scale", inputs[2], TensorInfo((), DataType.FLOAT32))
        (sums,) = self._layer.infer(inputs[:2])
        return [TensorInfo(sums.shape, DataType.FLOAT32)]

    def weight_blocks(self) -> Sequence[WeightBlock]:
        return self._layer.weight_blocks()

    def with_clamp(self, clamp: str, remake: Remake) -> Descriptor | None:
        return remake(self, activation=clamp) if self.activation == "none" else None

    def with_bias(self, bias: np.ndarray, clamp: str, remake: Remake) -> Descriptor | None:
        if self.activation != "none":
            return None
        with np.errstate(all="ignore"):
            return remake(self, bias=as_handle("bias", self._bias + bias), activation=clamp)

    def reference(self, inputs: Sequence[TensorHandle], outputs: Sequence[TensorInfo]) -> Sequence[np.ndarray]:
        (sums,) = self._layer.reference(inputs[:2], outputs)
        scaled = sums.astype(np.float32) * inputs[2].array * self._scales
        return [np.clip(scaled + self._bias, *CLAMPS[self.activation])]

    def lower(self, builder: Builder, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        epilogue = self._layer.epilogue(self._scales, self._bias, self.activation)
        self._layer.add_product(builder, inputs, outputs[0], epilogue)
