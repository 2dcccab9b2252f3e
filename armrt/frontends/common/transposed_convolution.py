"""Float transposed convolutions, with images and filters laid out as for plain ones.

An output's phase is its position within a stride. All the outputs of one phase are a plain convolution of the input.
"""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from armrt.core.arithmetic import ceil_div
from armrt.core.sizes import fits, larger, smaller
from armrt.core.span import Span
from armrt.frontends.common.builder import NodeBuilder
from armrt.frontends.common.convolution import convolve, count_groups, fits_a_layer
from armrt.frontends.common.windows import WindowAxis, cropped, layer_axes, spatial_pads
from armrt.graph.ir import Value
from armrt.lowering.operands import LANES
from armrt.ops.layers.transpose_convolution import TransposeConvolution2d

_LARGEST_DIRECT_STRIDE = 8  # past it, one wide product beats one for each phase


class _PhaseSet(NamedTuple):
    """Phases of one axis that read the same inputs, so that one convolution can have channels for each."""

    phases: np.ndarray
    taps: np.ndarray  # [phase, tap of the plain convolution]: the filters' tap that stands there
    plain: WindowAxis


def transposed_axes(images: Value, filters: Value, output_size: Sequence[int], **options: Any) -> list[WindowAxis]:
    """For the gradient of the layer that has these options, and that takes `output_size` to the images' size."""
    forward = layer_axes(output_size, filters.shape[1:-1], **options)
    wanted = (*(axis.outputs for axis in forward), *filters.shape[-1:])
    if images.shape[1:] != wanted or len(filters.shape) != len(images.shape) or min(wanted) < 1:
        raise ValueError(f"the input has shape {images.shape}; expected images of {wanted} for {tuple(output_size)}")
    uncut = [axis._replace(length=axis.outputs, after=0) for axis in forward]
    return [axis._replace(after=axis.transposed_length - size) for axis, size in zip(uncut, output_size)]


def convolve_transposed(
    build: NodeBuilder, images: Value, filters: Value, bias: Value | None, axes: Sequence[WindowAxis]
) -> Value:
    groups, size = count_groups(images, filters, bias), tuple(axis.transposed_length for axis in axes)
    if not all(fits(1, length) for length in size):
        raise ValueError(f"the input has shape {images.shape}; expected one that leaves an output within the pads")
    stride = tuple(axis.stride for axis in axes)
    is_plain = groups == 1 and all(x.dilation == 1 and x.before >= 0 and x.after > -x.stride for x in axes)
    # Windows that just touch are one product from a pixel to its whole window, which fills more vector lanes.
    is_narrow = filters.shape[0] < LANES and filters.shape[1:-1] == stride
    is_quick = len(axes) == 2 and 1 < max(stride) <= _LARGEST_DIRECT_STRIDE and not is_narrow
    if not (is_plain and is_quick and fits_a_layer(filters, bias)):
        return _by_phases(build, images, filters, bias, axes, groups)
    window = {"stride": stride, "crop": tuple((axis.before, axis.after) for axis in axes)}
    layer = build.make(TransposeConvolution2d, weights=filters.handle, bias=bias and bias.handle, **window)
    return build.apply(layer, images)


def _by_phases(
    build: NodeBuilder, images: Value, filters: Value, bias: Value | None, axes: Sequence[WindowAxis], groups: int
) -> Value:
    """No window is filled out with zero weights, which would turn an infinite input into NaN."""
    strides, channels = [axis.stride for axis in axes], filters.shape[0]
    build.reserve(strides)
    build.reserve(filters.shape[1:-1])
    sets_by_axis = [_phase_sets(build, axis) for axis in axes]
    count = math.prod(sum(len(x.phases) for x in sets) for sets in sets_by_axis)
    has_gaps = count < math.prod(strides)  # phases that no tap meets
    places, parts, start = np.full(strides, count), [], 0
    for sets in itertools.product(*sets_by_axis):
        build.context.budget.count_operators(1)
        parts.append(_convolve_phases(build, images, filters, None if has_gaps else bias, sets, groups))
        shape = [len(x.phases) for x in sets]
        places[np.ix_(*(x.phases for x in sets))] = start + np.arange(math.prod(shape)).reshape(shape)
        start += math.prod(shape)

    phase_axis = len(axes) + 2
    result = build.concatenate(parts, phase_axis)
    if has_gaps:
        result = build.pad(result, [*[(0, 0)] * phase_axis, (0, 1), (0, 0)])
    result = _interleaved(build, build.take(result, phase_axis, places.ravel()), strides, channels)
    for index, axis in enumerate(axes, 1):
        result = build.take_span(result, index, Span(axis.before % axis.stride, axis.transposed_length))
    return build.add(result, bias) if bias and has_gaps else result


def _phase_sets(build: NodeBuilder, axis: WindowAxis) -> list[_PhaseSet]:
    """Each set's outputs cover the same whole strides."""
    # The taps of one phase are `period` apart, and read inputs that are `gap` apart.
    common = math.gcd(axis.stride, axis.dilation)
    period, gap = axis.stride // common, axis.dilation // common
    first_taps = collections.defaultdict(list)  # by how many inputs back that tap reads, and the phase's count of taps
    for tap in range(min(period, axis.taps)):
        first_taps[tap * axis.dilation // axis.stride, ceil_div(axis.taps - tap, period)].append(tap)

    first, last = axis.before // axis.stride, ceil_div(axis.before + axis.transposed_length, axis.stride)
    sets = []
    for (lag, count), starts in first_taps.items():
        phases = np.array([tap * axis.dilation % axis.stride for tap in starts])
        taps = np.add.outer(starts, period * np.arange(count)[::-1])
        before, after = lag + (count - 1) * gap - first, last - axis.length - lag
        sets.append(_PhaseSet(phases, taps, WindowAxis(axis.length, count, 1, gap if count > 1 else 1, before, after)))
    return sets


def _convolve_phases(
    build: NodeBuilder, images: Value, filters: Value, bias: Value | None, sets: Sequence[_PhaseSet], groups: int
) -> Value:
    """[image, spatial axes, group, phase, output channel of the group], for a set of phases along each axis."""
    plain = [x.plain for x in sets]
    # A negative pad is cut from the result. Cut from the images, it might leave none.
    axes = [axis._replace(before=larger(axis.before, 0), after=larger(axis.after, 0)) for axis in plain]
    cuts = [(smaller(before, 0), smaller(after, 0)) for before, after in spatial_pads(plain)]
    channels, *kernel, depth = filters.shape
    phases, outputs = math.prod(len(x.phases) for x in sets), channels // groups
    taps = build.view(filters, (groups, outputs, math.prod(kernel), depth))
    taps = build.take(taps, 2, _joined_taps(sets, kernel))
    filters = build.view(build.move_axis(taps, 2, 1), (phases * channels, *(axis.taps for axis in axes), depth))
    if bias:
        bias = build.broadcast(build.view(bias, (groups, 1, outputs)), (groups, phases, outputs))
    result = convolve(build, images, filters, bias and build.view(bias, filters.shape[:1]), axes)
    result, _ = cropped(build, result, cuts)
    return build.view(result, (*result.shape[:-1], groups, phases, outputs))


def _joined_taps(sets: Sequence[_PhaseSet], kernel: Sequence[int]) -> np.ndarray:
    """`_PhaseSet.taps` for all the axes at once, with the phases and both kinds of tap in row-major order."""
    joined = np.zeros((1, 1), np.int64)
    for x, length in zip(sets, kernel):
        pairs = joined[:, None, :, None] * length + x.taps[:, None, :]
        joined = pairs.reshape(len(joined) * len(x.taps), -1)
    return joined


def _interleaved(build: NodeBuilder, by_phase: Value, strides: Sequence[int], channels: int) -> Value:
    """Images, from what `_convolve_phases` would give for all the phases."""
    batch, *lengths, _, phases, _ = by_phase.shape
    result = by_phase
    if phases > 1:
        result = build.view(build.move_axis(result, -3, -2), (batch, *lengths, *strides, channels))
        order = [1 + index + side * len(strides) for index in range(len(strides)) for side in (0, 1)]
        result = build.transpose(result, [0, *order, len(order) + 1])
    return build.view(result, (batch, *(length * stride for length, stride in zip(lengths, strides)), channels))
