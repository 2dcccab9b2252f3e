"""A transposed convolution, as one ordinary convolution for each phase of the stride.

Along an axis, output o has the phase (o + before) % stride. It meets input (o + before) // stride through the first
tap of that phase, and the inputs before that one through the phase's other taps.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from armrt.core.arithmetic import ceil_div
from armrt.core.sizes import larger
from armrt.core.tensor import DataType, TensorInfo
from armrt.core.windows import Axis
from armrt.lowering.convolution.epilogue import Epilogue
from armrt.lowering.convolution.inputs import PreparedInput, prepared_input
from armrt.lowering.convolution.int16 import add_int16_product
from armrt.lowering.convolution.product import Grid, Placement, add_product
from armrt.lowering.matrix import VECTOR_BYTES, Matrix
from armrt.lowering.strided_copy import copy_strided
from armrt.program.builder import Builder
from armrt.program.instructions import Tensor
from armrt.program.pool import Weights
from armrt.program.traversal import Lines

Phase = tuple[int, int]


def input_padding(axis: Axis) -> tuple[int, int]:
    """`axis` describes the forward convolution, so its `length` is the output's and its `outputs` the input's."""
    last_input_met = (axis.length - 1 + axis.before) // axis.stride
    return (axis.window - 1) // axis.stride, larger(last_input_met + 1 - axis.outputs, 0)


def add_transposed_convolution(
    builder: Builder, weights: Weights, epilogue: Epilogue, source: Tensor, target: Tensor, axes: Sequence[Axis]
) -> None:
    """`source` already has each axis's `input_padding`."""
    height, width = axes
    matrices = _phase_matrices(weights, (height.stride, width.stride))
    prepared = prepared_input(builder, source, list(matrices.values()), epilogue)
    inputs, outputs = Grid.over(source.info.shape), Grid.over(target.info.shape)
    bias_only = []
    for y, x in itertools.product(range(min(height.stride, height.length)), range(min(width.stride, width.length))):
        writes = Grid(
            start=y * outputs.line + x * outputs.pixel,
            image=outputs.image,
            line=height.stride * outputs.line,
            pixel=width.stride * outputs.pixel,
        )
        lines, columns = ceil_div(height.length - y, height.stride), ceil_div(width.length - x, width.stride)
        shape = source.info.shape[0], lines, columns
        matrix = matrices.get(((y + height.before) % height.stride, (x + width.before) % width.stride))
        if matrix is None:
            bias_only.append((shape, writes))
            continue
        top = _first_input(height, y, taps=matrix.runs)
        left = _first_input(width, x, taps=matrix.run_length // inputs.pixel)
        reads = inputs._replace(start=top * inputs.line + left * inputs.pixel, image=prepared.image_stride)
        run_offsets = [run * inputs.line for run in range(matrix.runs)]
        along_height = Lines(1, top, matrix.runs), Lines(height.stride, y)
        along_width = Lines(1, left, matrix.run_length // inputs.pixel), Lines(width.stride, x)
        placement = Placement(shape, reads, writes, run_offsets, (along_height, along_width))
        _add_phase(builder, matrix, epilogue, prepared, target, placement)
    if bias_only:
        pixel = _bias_pixel(builder, weights, epilogue, source.info, target.info)
        for shape, (start, *strides) in bias_only:
            copy_strided(builder, pixel, target, (*shape, outputs.pixel), (0, 0, 0, 1), (*strides, 1), 0, start)


def _add_phase(
    builder: Builder, matrix: Matrix, epilogue: Epilogue, source: PreparedInput, target: Tensor, placement: Placement
) -> None:
    if source.values.info.dtype is DataType.QSYMMS16:
        add_int16_product(builder, matrix, epilogue, source.values, target, placement)
    else:
        add_product(builder, matrix, epilogue, source, target, placement)


def _bias_pixel(
    builder: Builder, weights: Weights, epilogue: Epilogue, source: TensorInfo, target: TensorInfo
) -> Tensor:
    """The output where no tap falls. It is a product with zeros, so that it is rounded and clamped as the rest are."""
    zeros = np.empty((weights.shape[0], VECTOR_BYTES), weights.dtype)
    zeros.T[...] = epilogue.weight_zero if epilogue.channel_zeros is None else epilogue.channel_zeros
    matrix = weights.memoized(("no taps", zeros.tobytes()), lambda: Matrix(zeros))
    row_info = source.with_shape((1, 1, 1, VECTOR_BYTES))
    row = builder.constant(np.zeros(row_info.shape, source.dtype.numpy), row_info)
    pixel = builder.temporary(target.with_shape((1, 1, 1, matrix.channels)))
    placement = Placement((1, 1, 1), Grid.over(row_info.shape), Grid.over(pixel.info.shape))
    _add_phase(builder, matrix, epilogue, prepared_input(builder, row, [matrix], epilogue), pixel, placement)
    return pixel


def _first_input(axis: Axis, output: int, taps: int) -> int:
    """The earliest position in the padded input that this output meets."""
    padding_before, _ = input_padding(axis)
    return padding_before + (output + axis.before) // axis.stride - (taps - 1)


def _phase_matrices(weights: Weights, stride: Sequence[int]) -> dict[Phase, Matrix]:
    """A matrix for each phase that meets a tap."""
    split = functools.partial(_split_phases, stride)
    join = functools.partial(_joined_phases, stride, weights.shape)
    return weights.derived(("phases", stride), split, join)


def _taps(values: np.ndarray, stride: Sequence[int], phase: Phase) -> np.ndarray:
    """A view of the taps of one phase, last first."""
    return values[:, phase[0] :: stride[0], phase[1] :: stride[1]][:, ::-1, ::-1]


def _split_phases(stride: Sequence[int], values: np.ndarray) -> dict[Phase, Matrix]:
    _, lines, columns, _ = values.shape
    matrices = {}
    for phase in itertools.product(range(min(stride[0], lines)), range(min(stride[1], columns))):
        taps = _taps(values, stride, phase)
        matrices[phase] = Matrix(taps.reshape(*taps.shape[:2], -1))
    return matrices


def _joined_phases(
    stride: Sequence[int], shape: tuple[int, ...], matrices: dict[Phase, Matrix], channels: slice
) -> np.ndarray:
    values = np.empty(shape, matrices[0, 0].dtype)
    for phase, matrix in matrices.items():
        taps = _taps(values, stride, phase)
        taps[...] = matrix.unpack().reshape(taps.shape)
    return values[channels]
