"""Conv and ConvTranspose."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from armrt.frontends.common.convolution import convolve
from armrt.frontends.common.transposed_convolution import convolve_transposed
from armrt.frontends.common.windows import WindowAxis
from armrt.frontends.onnx.call import Call
from armrt.frontends.onnx.registry import operator
from armrt.frontends.onnx.windows import WINDOW_ATTRIBUTES, at_least_2d, auto_pad, channels_last, per_axis, window_axes
from armrt.graph.ir import Value


def _operands(call: Call) -> tuple[Value, Value, int]:
    """The input, the weights and the number of groups."""
    source, groups = call.ranked(0, 3, 5), call.get("group", 1)
    weights = call.ranked(1, len(source.shape), len(source.shape))
    call.floats(0), call.floats(1)
    if groups < 1 or weights.shape[0] % groups or not weights.info.size:
        raise ValueError(f"the weights have shape {weights.shape}; expected some for each of {groups} groups")
    channels = weights.shape[0] if call.name == "ConvTranspose" else weights.shape[1] * groups
    if source.shape[1] != channels:
        raise ValueError(f"the input has shape {source.shape}; expected {channels} channels")
    return source, weights, groups


def _filters(call: Call, stored: tuple[int, ...], axes: Sequence[WindowAxis]) -> Value:
    """The weights, seen in the shape `stored`, whose second axis is the input channels and whose last is the taps."""
    weights, depth = call.inputs[1], stored[1]
    shape = (math.prod(stored[:-1]) // depth, *(axis.taps for axis in axes), depth)
    if not weights.is_constant:
        return call.view(call.move_axis(call.view(weights, stored), 1, -1), shape)
    return call.arranged(weights, ("filters", stored), lambda x: np.moveaxis(x.reshape(stored), 1, -1).reshape(shape))


@operator("Conv", (2, 3), f"{WINDOW_ATTRIBUTES} group", widens=True, note="1-D to 3-D")
def translate_conv(call: Call) -> Value:
    source, weights, _ = _operands(call)
    axes = at_least_2d(window_axes(call, weights.shape[2:]))
    filters = _filters(call, (*weights.shape[:2], math.prod(weights.shape[2:])), axes)
    return channels_last(call, source, lambda images: convolve(call, images, filters, call.optional(2), axes))


@operator(
    "ConvTranspose", (2, 3), f"{WINDOW_ATTRIBUTES} group output_padding output_shape", widens=True, note="1-D to 3-D"
)
def translate_conv_transpose(call: Call) -> Value:
    source, weights, groups = _operands(call)
    (inputs, outputs, *kernel), bias = weights.shape, call.optional(2)
    axes = at_least_2d(_transposed_axes(call, kernel))
    filters = _filters(call, (groups, inputs // groups, outputs, math.prod(kernel)), axes)
    return channels_last(call, source, lambda images: convolve_transposed(call, images, filters, bias, axes))


def _transposed_axes(call: Call, kernel: Sequence[int]) -> list[WindowAxis]:
    axes, mode = window_axes(call, kernel), auto_pad(call)
    extras = per_axis(call, "output_padding", len(axes), 0)
    wanted = (call.get_list("output_shape", int) or [])[-len(axes) :]
    if wanted and len(wanted) != len(axes):
        raise ValueError(f"the attribute output_shape is {wanted}; expected {len(axes)} lengths")
    for index, (axis, extra) in enumerate(zip(axes, extras)):
        before, after = axis.before, axis.after
        if wanted or mode.startswith("SAME"):
            full = axis._replace(before=0, after=-extra).transposed_length
            total = full - (wanted[index] if wanted else axis.length * axis.stride)
            before = max(total // 2 if mode == "SAME_UPPER" else total - total // 2, 0)
            after = total - before
        axes[index] = axis._replace(before=before, after=after - extra)
    return axes
