"""Float convolutions. Constant float32 filters make a layer, and any others a matrix product.

Images have their channels last. Filters are [output channels, spatial axes, input channels of a group].
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from armrt.core.sizes import fits
from armrt.core.tensor import DataType
from armrt.frontends.common.builder import NodeBuilder
from armrt.frontends.common.windows import WindowAxis, kernel_padding, window_values
from armrt.graph.ir import Value
from armrt.ops.layers.convolution import Convolution2d
from armrt.ops.layers.convolution3d import Convolution3d
from armrt.ops.layers.depthwise import DepthwiseConvolution2d
from armrt.ops.math.matmul import MatMul


def convolve(
    build: NodeBuilder, images: Value, filters: Value, bias: Value | None, axes: Sequence[WindowAxis]
) -> Value:
    groups = count_groups(images, filters, bias)
    is_depthwise = groups == images.shape[-1] > 1
    if not fits_a_layer(filters, bias):
        sums = _from_windows(build, images, filters, axes, groups, is_depthwise)
        return build.add(sums, bias) if bias else sums
    kind: Any = Convolution3d if len(axes) == 3 else Convolution2d
    if len(axes) == 2 and is_depthwise:
        kind, filters = DepthwiseConvolution2d, build.transpose(filters, (3, 1, 2, 0))
    stride, dilation = tuple(axis.stride for axis in axes), tuple(axis.dilation for axis in axes)
    window = {"stride": stride, "padding": kernel_padding(axes), "dilation": dilation}
    return build.apply(build.make(kind, weights=filters.handle, bias=bias and bias.handle, **window), images)


def fits_a_layer(filters: Value, bias: Value | None) -> bool:
    return filters.is_constant and filters.info.dtype is not DataType.FLOAT64 and (not bias or bias.is_constant)


def count_groups(images: Value, filters: Value, bias: Value | None) -> int:
    if len(images.shape) != len(filters.shape) or 0 in filters.shape:
        raise ValueError(f"the input and weights have shapes {images.shape} and {filters.shape}; expected one rank")
    groups, remainder = divmod(images.shape[-1], filters.shape[-1])
    if remainder or not groups or filters.shape[0] % groups:
        raise ValueError(f"the input has shape {images.shape}; expected whole groups for weights of {filters.shape}")
    if bias and bias.shape != filters.shape[:1]:
        raise ValueError(f"the bias has shape {bias.shape}; expected {filters.shape[:1]}")
    return groups


def _from_windows(
    build: NodeBuilder, images: Value, filters: Value, axes: Sequence[WindowAxis], groups: int, is_depthwise: bool
) -> Value:
    if not all(fits(1, axis.outputs) for axis in axes):
        raise ValueError(f"the input has shape {images.shape}; expected room for weights of {filters.shape}")
    windows, channels, depth = window_values(build, images, axes), filters.shape[0], filters.shape[-1]
    taps, *places, _ = windows.shape
    windows = build.view(windows, (taps, math.prod(places), groups, depth))
    matrices = build.view(filters, (groups, channels // groups, taps * depth))
    if is_depthwise:
        factors = build.view(build.move_axis(matrices, 2, 0), (taps, 1, groups, channels // groups))
        sums = build.reduce("sum", build.mul(windows, factors), [0])
    else:
        rows = build.view(build.transpose(windows, (2, 1, 0, 3)), (groups, math.prod(places), taps * depth))
        sums = build.move_axis(build.apply(MatMul(transpose_right=True), rows, matrices), 0, 1)
    return build.view(sums, (*places, channels))
