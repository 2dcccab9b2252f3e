"""Float convolutions at stride 1 by Winograd's method: 3x3 windows, and lines of 3, 5 or 7 taps.

Neither the batch nor the threads play a part in choosing the tiles, so they change no answer.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from armrt.backends import kernel_family
from armrt.core.arithmetic import ceil_div, round_up
from armrt.core.sizes import smaller
from armrt.core.tensor import DataType
from armrt.core.windows import Axis
from armrt.lowering import float16
from armrt.lowering.convolution.direct import group_matrices
from armrt.lowering.convolution.epilogue import Epilogue
from armrt.lowering.convolution.product import Grid
from armrt.lowering.convolution.winograd_points import tap_factors, transform_fields
from armrt.lowering.matrix import Matrix, per_channel, whole_panels
from armrt.program.builder import Builder
from armrt.program.instructions import Tensor
from armrt.program.pool import Weights
from armrt.program.traversal import Access, Lines, Traversal, line_axis

_Struct = dict[str, Any]

_LINE_TAPS = (3, 5, 7)
_FEWEST_CHANNELS = {3: 32, 5: 16, 7: 16, 9: 16}  # in and out, by the window's taps
_FEWEST_LINE_PIXELS = 32  # in all of an image's lines
# The transformed weights are held beside the direct ones, so a layer may have only so many bytes of them.
MOST_BYTES = 5 * 2**19
_MOST_BYTES_FOR_SMALL_TILES = 2**22
_CACHED_BYTES = 2**20  # larger weights come from memory for each block, and need more tiles to pay
_FEWEST_NARROWED_CHANNELS = 64  # with fewer, converting each point's values costs what float16 saves
_BLOCK_BYTES = 2**17  # of a block's values in scratch
_FEWEST_BLOCK_TILES = 16
_CACHE_LINE_BYTES = 64
# A pixel with a smaller share of its tile's energy would lose too many digits to the others' rounding.
_LEAST_ENERGY = 2.0**-14


class Tiling(NamedTuple):
    """Along one axis."""

    axis: Axis
    taps: int
    dilation: int
    outputs: int  # of a tile

    @property
    def points(self) -> int:
        return self.outputs + self.taps - 1

    @property
    def span(self) -> int:
        """The outputs that `dilation` tiles cover between them."""
        return self.outputs * self.dilation

    @property
    def tiles(self) -> int:
        return ceil_div(self.axis.outputs, self.span) * self.dilation

    def fields(self) -> dict[str, Any]:
        return {
            "transform": transform_fields(self.outputs, self.taps),
            "length": self.axis.length,
            "before": self.axis.before,
            "output_length": self.axis.outputs,
            "dilation": self.dilation,
            "tiles": self.tiles,
        }


class Plan(NamedTuple):
    height: Tiling
    width: Tiling
    narrows: bool  # the products are made in float16
    direct: Matrix  # for the tiles that come out inaccurate

    @property
    def windows(self) -> tuple[tuple[int, int], ...]:
        """A tile's outputs and the taps, along each axis."""
        return tuple((tiling.outputs, tiling.taps) for tiling in (self.height, self.width))


def may_serve(weights: Weights, stride: Sequence[int]) -> bool:
    """Whether some input would take Winograd's method."""
    channels, *window, depth = weights.shape
    has_window = window == [3, 3] or (min(window) == 1 and max(window) in _LINE_TAPS)
    has_channels = has_window and min(channels, depth) >= _FEWEST_CHANNELS[math.prod(window)]
    return weights.dtype == np.float32 and has_channels and tuple(stride) == (1, 1)


def plan(
    builder: Builder, weights: Weights, source: Tensor, axes: Sequence[Axis], dilation: Sequence[int]
) -> Plan | None:
    """None if the direct way is better."""
    channels, *window, depth = weights.shape
    if not may_serve(weights, [axis.stride for axis in axes]) or source.info.shape[3] != depth:
        return None
    if source.info.dtype not in (DataType.FLOAT32, DataType.FLOAT16):
        return None
    gaps = [gap if taps > 1 else 1 for gap, taps in zip(dilation, window)]
    height, width = (Tiling(*fields, outputs=1) for fields in zip(axes, window, gaps))
    point_bytes = source.info.dtype.numpy.itemsize * whole_panels(channels) * depth
    outputs = (_line_outputs if min(window) == 1 else _square_outputs)(height, width, point_bytes)
    if outputs is None:
        return None
    # The very matrix that the direct way has, so that plans for other sizes share it.
    (direct,) = group_matrices(weights, 1, math.prod(window) if dilation[1] > 1 else window[0])
    if source.info.dtype is DataType.FLOAT16:  # in which longer tiles of these windows lose too many digits
        lines, columns = (2 if taps in (5, 7) else count for taps, count in zip(window, outputs))
        return Plan(height._replace(outputs=lines), width._replace(outputs=columns), False, direct)
    may_narrow = float16.arithmetic_pays(builder, direct, narrowing_cost=depth)
    if may_narrow and height.taps * width.taps == 3:  # float16 saves as many multiplies, and with smaller weights
        return None
    # Tiles of four outputs would magnify float16's rounding errors too much. In float32 they save about as much.
    narrows = may_narrow and outputs == (2, 2) and min(channels, depth) >= _FEWEST_NARROWED_CHANNELS
    narrows = narrows and depth <= kernel_family(builder.backend, float16.FAMILY).MAX_NARROWED_DEPTH
    return Plan(height._replace(outputs=outputs[0]), width._replace(outputs=outputs[1]), narrows, direct)


def _line_outputs(height: Tiling, width: Tiling, point_bytes: int) -> tuple[int, int] | None:
    along = (height if width.taps == 1 else width)._replace(outputs=4)
    if along.points * point_bytes > MOST_BYTES or height.axis.outputs * width.axis.outputs < _FEWEST_LINE_PIXELS:
        return None
    if along.axis.outputs < max(along.span, 7):
        return None
    return (4, 1) if width.taps == 1 else (1, 4)


def _square_outputs(height: Tiling, width: Tiling, point_bytes: int) -> tuple[int, int] | None:
    lines, columns = (tiling.axis.outputs // tiling.dilation for tiling in (height, width))
    if 36 * point_bytes <= MOST_BYTES and smaller(lines, columns) >= 7 and lines * columns >= 144:
        return 4, 4
    fewest_pixels = 25 if 16 * point_bytes <= _CACHED_BYTES else 49
    pays = 16 * point_bytes <= _MOST_BYTES_FOR_SMALL_TILES and smaller(lines, columns) >= 4
    return (2, 2) if pays and lines * columns >= fewest_pixels else None


def add_winograd(
    builder: Builder, plan: Plan, weights: Weights, epilogue: Epilogue, source: Tensor, target: Tensor
) -> None:
    """`source` is not padded."""
    height, width = plan.height, plan.width
    channels, _, _, depth = weights.shape
    is_half = source.info.dtype is DataType.FLOAT16
    products, direct = (
        _half_matrices(plan, weights, epilogue) if is_half else _matrices(builder, plan, weights, epilogue)
    )
    kernel, weight_bytes = f"{float16.FAMILY if is_half else 'convolution'}.winograd", products["weights"].nbytes
    fields, scratch = tile_fields(builder, height, width, source, target, 2 if is_half else 4, weight_bytes)
    point_cost = plan.direct.row_cost(builder.backend) // (height.taps * width.taps) + 2 * (depth + channels)
    builder.kernel(
        kernel,
        {**fields, "transformed": products, "direct": direct},
        [source, target],
        work=ceil_div(fields["tiles"], fields["block"]),
        cost=fields["tiles"] * height.points * width.points * point_cost,
        scratch=scratch,
        traversal=_traversal(plan, source, target, f"{kernel}_tiles", weight_bytes),
    )


def tile_fields(
    builder: Builder, height: Tiling, width: Tiling, source: Tensor, target: Tensor, sum_bytes: int, weight_bytes: int
) -> tuple[_Struct, int]:
    """The kernel's `Winograd` struct but for its matrices, and the scratch that it needs."""
    points, tiles = height.points * width.points, source.info.shape[0] * height.tiles * width.tiles
    row_bytes = sum_bytes * whole_panels(max(source.info.shape[3], target.info.shape[3]))
    block = _block(builder, tiles, points * row_bytes, weight_bytes)
    slot_bytes = block * row_bytes + _CACHE_LINE_BYTES  # the extra line keeps the slots out of one another's cache sets
    patch_offset = (points + 1) * slot_bytes
    fields = {
        "height": height.fields(),
        "width": width.fields(),
        "source": Grid.over(source.info.shape).byte_strides(source.info.dtype.numpy.itemsize),
        "target": Grid.over(target.info.shape).byte_strides(target.info.dtype.numpy.itemsize),
        "tiles": tiles,
        "block": block,
        "least_energy": 0.0 if width.points == 4 else _LEAST_ENERGY,  # two outputs do not mix their windows
        "row_bytes": row_bytes,
        "slot_bytes": slot_bytes,
        "patch_offset": patch_offset,
        "halfway_offset": patch_offset + points * row_bytes,
        "unused_offset": patch_offset + 2 * points * row_bytes,
        "followers": None,
    }
    return fields, patch_offset + (2 * points + 1) * row_bytes


def _matrices(builder: Builder, plan: Plan, weights: Weights, epilogue: Epilogue) -> tuple[_Struct, _Struct]:
    """The kernel's `transformed` and `direct`."""
    height, width, narrows, direct = plan
    channels, _, _, depth = weights.shape
    transformed = weights.derived(("winograd", plan.windows), functools.partial(_transformed, plan.windows))
    zeros = np.zeros(transformed.channels, np.float32)
    if narrows:
        products = float16.arithmetic_params(builder, transformed, "narrowing_sums", (0,), bias=zeros)
    else:
        products = transformed.params(builder.backend, "sums", bias=zeros)
    tap_offsets = [4 * depth * (y * width.points + x) for y in range(height.taps) for x in range(width.taps)]
    run_offsets = tap_offsets[:: direct.run_length // depth]
    bias = per_channel(epilogue.bias, channels, np.float32)
    return products, direct.params(builder.backend, "floats", run_offsets, bias=bias, **epilogue.store_params())


def _half_matrices(plan: Plan, weights: Weights, epilogue: Epilogue) -> tuple[_Struct, _Struct]:
    """For float16 tensors. No tile is done again, so `direct` only says how the outputs are finished."""

    def packed(values: np.ndarray) -> _Struct:
        transformed = _transformed(plan.windows, values)
        return float16.half_params(transformed, (0,), bias=np.zeros(transformed.channels))

    products, channels = weights.derived(("float16 winograd", plan.windows), packed), weights.shape[0]
    bias = per_channel(epilogue.bias, channels, np.float16)
    return products, {**products, "channels": channels, "bias": bias, **epilogue.store_params()}


def _block(builder: Builder, tiles: int, tile_bytes: int, weight_bytes: int) -> int:
    """How many tiles share each reading of the weights."""
    most = kernel_family(builder.backend, "convolution").MAX_BLOCK_TILES
    block = min(max(max(_BLOCK_BYTES, weight_bytes // 2) // tile_bytes, _FEWEST_BLOCK_TILES), most) // 4 * 4
    blocks = round_up(ceil_div(tiles, block), builder.threads)
    return round_up(ceil_div(tiles, blocks), 4)


def _traversal(plan: Plan, source: Tensor, target: Tensor, kernel: str, weight_bytes: int) -> Traversal:
    images, _, _, channels = target.info.shape
    axis = line_axis(source.info.shape, target.info.shape)
    read = written = None
    rows, row_items = images, plan.height.tiles * plan.width.tiles
    if axis:
        along, inner_tiles = (plan.height, plan.width.tiles) if axis == 1 else (plan.width, 1)
        read, written = (
            Lines(along.span, -along.axis.before, along.points * along.dilation),
            Lines(along.span, 0, along.span),
        )
        rows, row_items = ceil_div(along.axis.outputs, along.span), along.dilation * inner_tiles
    accesses = Access.of(source, axis, read, takes_pitch=True), Access.of(target, axis, written, takes_pitch=True)
    return Traversal(accesses, rows, row_items, kernel, channels, weight_bytes=weight_bytes)


def _transformed(windows: Sequence[tuple[int, int]], values: np.ndarray) -> Matrix:
    """From [channels, lines, columns, depth] to a matrix of whole panels for each point."""
    channels, *window, depth = values.shape
    factors = np.kron(*(tap_factors(*fields) for fields in windows))
    by_point = np.zeros((len(factors), whole_panels(channels), depth), np.float32)
    with np.errstate(all="ignore"):
        by_point[:, :channels] = np.tensordot(factors, values.reshape(channels, math.prod(window), depth), (1, 1))
    return Matrix(by_point.reshape(-1, depth))
