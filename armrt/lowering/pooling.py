"""Plans the pooling kernel: its accumulators, and its way through the rows."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from armrt.backends import kernel_family
from armrt.core.arithmetic import ceil_div, round_up
from armrt.core.sizes import is_open, larger, smaller
from armrt.core.tensor import DataType, TensorInfo
from armrt.core.windows import Axis
from armrt.lowering.strided_copy import copy_strided
from armrt.program.builder import Builder
from armrt.program.instructions import Tensor
from armrt.reference.pooling import Job

_UNIT_AXIS = Axis(1, 1, 1, 1, 0, 0)
_MOST_SHORT_SUM_TAPS = 128  # of up to 255 each, in an int16
_MOST_RECIPROCAL_TAPS = 2088  # a 32-bit reciprocal divides 8-bit sums exactly up to here
_MOST_FLOAT_ADDITIONS = 256  # in a chain, for a float32 sum to stay within 1e-5
_MOST_STREAMS = 16  # of addresses that a prefetcher can follow
_MOST_SPILLED_BYTES = 256
_BAND_BYTES = 8192  # of columns' results that wait in scratch, and should stay in the L1 cache
_GROUP_BYTES = 2**16  # of planes that are transposed together
_MOST_GROUPS = 64
_FEWEST_ROW_BYTES = 16  # that the kernel for planes takes
_MOST_CUT_WINDOWS = 8  # in a row of averages, where they are made one by one


class _Fold(NamedTuple):
    """A way in which the kernel combines a window's values."""

    name: str
    lanes: int  # values in a vector
    partial_bytes: int  # of a value that has been combined down a column, but not yet along the row


_MAX_AS_STORED = {
    "int8": _Fold("max_int8", 64, 1),
    "uint8": _Fold("max_uint8", 64, 1),
    "int16": _Fold("max_int16", 32, 2),
    "float32": _Fold("max_float", 16, 4),
}
_MAX_OR_NAN = _Fold("max_or_nan", 16, 4)
_SHORT_SUMS = {"int8": _Fold("sum_int8", 16, 2), "uint8": _Fold("sum_uint8", 16, 2)}
_SUM_INT16 = _Fold("sum_int16", 16, 2)
_SUM_FLOAT = _Fold("sum_float", 16, 4)
_KEEPING_FORMAT = (*_MAX_AS_STORED.values(), _MAX_OR_NAN, _SUM_FLOAT)
_MAX_CONVERTED = _Fold("max_converted", 16, 4)
_SUM_CONVERTED = _Fold("sum_converted", 16, 4)
_SUM_FLOAT64 = _Fold("sum_float64", 16, 8)


def add_pooling(builder: Builder, job: Job, source: Tensor, target: Tensor) -> None:
    shape = source.info.shape
    # Depth, height and width, with those that matter last: a column of pixels is pooled as one row.
    axes = [_UNIT_AXIS] * 3 + [axis for axis in job.axes if not axis.is_trivial]
    job = job._replace(axes=axes[-3:])
    if not job.channels_first:
        _add_rows(builder, job, source, target, images=shape[0], channels=shape[-1])
    elif _gains_from_transposing(builder.backend, job, source.info, target.info):
        _add_transposed(builder, job, source, target)
    elif _suits_planes(job, source.info.dtype):
        _add_planes(builder, job, source, target)
    else:
        _add_rows(builder, job, source, target, images=shape[0] * shape[1], channels=1)


def _format(dtype: DataType) -> str:
    return "bfloat16" if dtype is DataType.BFLOAT16 else dtype.numpy.name


def _data_taps(axis: Axis) -> int:
    return smaller(axis.window, axis.length)


def _choose_fold(job: Job, dtype: DataType) -> _Fold:
    """The narrowest accumulator that is exact for integers, and accurate for floats."""
    depth, height, width = job.axes
    keeps_quantization = job.ratio == 1 and job.input_zero == job.output_zero
    if job.algorithm == "max" and dtype is DataType.FLOAT32 and not job.skips_nan:
        return _MAX_OR_NAN
    if job.algorithm == "max":
        return _MAX_AS_STORED.get(_format(dtype), _MAX_CONVERTED) if keeps_quantization else _MAX_CONVERTED
    column_taps = _data_taps(depth) * _data_taps(height)
    if dtype.is_float:
        if column_taps + _data_taps(width) > _MOST_FLOAT_ADDITIONS:
            return _SUM_FLOAT64
        return _SUM_FLOAT if dtype is DataType.FLOAT32 and job.algorithm == "average" else _SUM_CONVERTED
    limits = np.iinfo(dtype.numpy)
    taps = column_taps * _data_taps(width)
    divisor = depth.window * height.window * width.window
    largest = max(limits.max - job.input_zero, job.input_zero - limits.min)
    fits_short = largest <= 255 and taps <= _MOST_SHORT_SUM_TAPS and divisor <= _MOST_RECIPROCAL_TAPS
    if job.algorithm == "average" and keeps_quantization and fits_short:
        return _SHORT_SUMS[_format(dtype)]
    largest_sum = taps * (largest**2 if job.algorithm == "l2" else largest)
    return _SUM_CONVERTED if larger(largest_sum, divisor) < 2**23 else _SUM_FLOAT64


def _suits_planes(job: Job, dtype: DataType) -> bool:
    width = job.axes[-1]
    if _choose_fold(job, dtype) not in (*_KEEPING_FORMAT, *_SHORT_SUMS.values()) or width.stride > 2:
        return False
    if smaller(width.outputs, _used_length(width)) * dtype.numpy.itemsize < _FEWEST_ROW_BYTES:
        return False
    if any(axis.before >= axis.window or _last_start(axis) >= axis.length for axis in job.axes):
        return False  # a window holds nothing but padding
    if job.algorithm == "max":
        return width.window <= width.length
    return width.outputs - width.whole_windows().length <= min(_MOST_CUT_WINDOWS, width.outputs - 1)


def _last_start(axis: Axis) -> int:
    return (axis.outputs - 1) * axis.stride - axis.before


def _used_length(axis: Axis) -> int:
    """How far the windows reach into the data."""
    return smaller(larger(_last_start(axis) + axis.window, 0), axis.length)


def _window_fields(job: Job, dtype: DataType) -> dict[str, Any]:
    """What both kernels are told."""
    depth, height, width = job.axes
    whole = width.whole_windows()
    return {
        "depth": depth._asdict(),
        "height": height._asdict(),
        "width": width._asdict(),
        "first_whole": whole.start,
        "end_whole": whole.start + whole.length,
        "used_width": _used_length(width),
        "counts_padding": job.counts_padding,
        "arithmetic": {
            "format": _format(dtype),
            "is_l2": job.algorithm == "l2",
            "input_zero": job.input_zero,
            "output_zero": job.output_zero,
            "ratio": job.ratio,
            "most_short_taps": 16 if _format(dtype) == "int8" and job.input_zero == 0 else 12,
        },
    }


def _row_loads(job: Job) -> int:
    """How many pixels are loaded for one output row."""
    depth, height, width = job.axes
    return _data_taps(depth) * _data_taps(height) * width.length + _data_taps(width) * width.outputs


def _add_planes(builder: Builder, job: Job, source: Tensor, target: Tensor) -> None:
    dtype, width = source.info.dtype, job.axes[-1]
    fold = _choose_fold(job, dtype)
    lowest = -np.inf if dtype.is_float else np.iinfo(dtype.numpy).min
    margin = round_up(width.before * fold.partial_bytes, 16)
    partial_row = round_up(margin + (_last_start(width) + width.window) * fold.partial_bytes + 64, 64)
    most_rows = kernel_family(builder.backend, "pool").MAX_PLANE_BAND_ROWS
    band_rows = smaller(larger(_BAND_BYTES // partial_row, 1), most_rows)
    params = {
        **_window_fields(job, dtype),
        "input_bytes": source.info.nbytes,
        "fold": fold.name,
        "lowest": int(np.full(4, lowest, dtype.numpy).view(np.int32)[0]),
        "band_rows": band_rows,
        "partial_row_bytes": partial_row,
        "margin_bytes": margin,
    }
    rows = target.info.size // width.outputs
    cost = rows * (30 + _row_loads(job) * fold.partial_bytes // 8)
    scratch = band_rows * partial_row + _MOST_SPILLED_BYTES
    builder.kernel("pool.planes", params, [source, target], work=rows, cost=cost, scratch=scratch)


def _gains_from_transposing(backend: str, job: Job, source: TensorInfo, target: TensorInfo) -> bool:
    """Compares instructions. Each row of a plane has a fixed cost, and so has each window that its ends cut."""
    width = job.axes[-1]
    cut_windows = width.outputs - width.whole_windows().length
    if _suits_planes(job, source.dtype):
        cut_cost = 48 if backend.startswith("avx") else 16  # it is scalar work, which wider vectors do not shorten
        row_cost = 72 if job.algorithm == "max" else 72 + cut_cost * cut_windows
    else:
        row_cost = 300 + 150 * cut_windows + 3 * width.stride * width.outputs
    rows = target.size // width.outputs
    transposing_cost = (source.nbytes + target.nbytes) // 2
    planes = source.shape[0] * source.shape[1]
    return transposing_cost < row_cost * rows and planes >= 8


def _add_transposed(builder: Builder, job: Job, source: Tensor, target: Tensor) -> None:
    """Pools small planes as the channels of one image, as many at a time as fit the cache."""
    planes = source.info.shape[0] * source.info.shape[1]
    plane_size = source.info.size // planes
    pooled_size = target.info.size // planes
    cached_planes = _GROUP_BYTES // ((plane_size + pooled_size) * source.info.dtype.numpy.itemsize)
    lanes = _choose_fold(job, source.info.dtype).lanes
    groups = [(0, planes)]  # the number of instructions cannot follow an open size
    if not is_open(planes, plane_size, pooled_size):
        group = round_up(max(cached_planes, planes // _MOST_GROUPS, 1), lanes)
        groups = [(start, min(group, planes - start)) for start in range(0, planes, group)]
    for start, count in groups:
        image = builder.temporary(source.info.with_shape((*source.info.shape[2:], count)))
        pooled = builder.temporary(target.info.with_shape((*target.info.shape[2:], count)))
        copy_strided(builder, source, image, (count, plane_size), (plane_size, 1), (1, count), start * plane_size)
        _add_rows(builder, job, image, pooled, images=1, channels=count)
        copy_strided(
            builder, pooled, target, (count, pooled_size), (1, count), (pooled_size, 1), 0, start * pooled_size
        )


def _is_separable(job: Job, channels: int, fold: _Fold) -> bool:
    """Whether to combine each column of a row's windows first, and then the columns."""
    depth, height, width = job.axes
    taps = _data_taps(depth) * _data_taps(height) * _data_taps(width)
    if channels < fold.lanes or depth.window > 1 or taps > _MOST_FLOAT_ADDITIONS:
        return True
    if height.window == 1:
        return False
    is_exact = job.algorithm == "max" or fold in _SHORT_SUMS.values()
    if job.channels_first and not is_exact:  # so that sums round alike, however the planes are grouped
        return True
    if taps > _MOST_STREAMS and channels >= 8 * fold.lanes:
        return True
    if width.outputs == 1 or width.stride >= width.window:
        return False
    # Windows that share one column take as many operations either way. If they have a loop of their own, that spares
    # the cache the columns' results.
    if height.window != width.window or width.stride != width.window - 1:
        return True
    if fold in _SHORT_SUMS.values():
        return width.window != 3 or channels % fold.lanes != 0
    return width.window not in (3, 4) or fold not in _KEEPING_FORMAT or round_up(channels, fold.lanes) > 1.25 * channels


def _needs_prefetching(backend: str, job: Job, is_separable: bool) -> bool:
    """Whether the core's own prefetcher would lose track of the input."""
    height = job.axes[1]
    if not is_separable:  # a window's taps take turns, so addresses rise unevenly
        return height.window > 1
    return backend == "neon-in-order" and height.window > 2  # a Cortex-A53 follows two streams by default


def _scratch_row(nbytes: int) -> int:
    """With room for a vector, or for its four quarters, to spill over."""
    return round_up(nbytes + _MOST_SPILLED_BYTES, 64)


def _add_rows(builder: Builder, job: Job, source: Tensor, target: Tensor, images: int, channels: int) -> None:
    dtype = source.info.dtype
    depth, height, width = job.axes
    fold = _choose_fold(job, dtype)
    value_bytes = dtype.numpy.itemsize
    if width.length * channels < fold.lanes and not source.buffer.is_temporary:
        source = builder.staged(source)  # a vector reaches past the last row, into a temporary's slack
    is_separable = _is_separable(job, channels, fold)
    row_fold = _SUM_INT16 if is_separable and fold in _SHORT_SUMS.values() else fold

    pixel_bytes = channels * value_bytes
    stride_bytes = pixel_bytes * width.stride
    is_narrow = 2 * width.stride * channels <= fold.lanes and pixel_bytes <= 16
    pixels_per_shuffle = (16 - pixel_bytes) // stride_bytes + 1 if is_narrow else 0
    partial_row = _scratch_row(width.length * channels * fold.partial_bytes)
    staged_row = _scratch_row(width.outputs * pixel_bytes)
    dense_row = _scratch_row(width.length * pixel_bytes if is_narrow else 0)
    whole = width.whole_windows()
    band_rows = larger(_BAND_BYTES // partial_row, 1) if is_separable else height.outputs
    if channels < fold.lanes and whole.length < width.outputs:
        band_rows = 1  # the last window of a row would spill over the first of the next, which is made before it
    partial_band = smaller(band_rows, height.outputs) * partial_row if is_separable else 0
    params = {
        **_window_fields(job, dtype),
        "channels": channels,
        "lanes": fold.lanes,
        "value_bytes": value_bytes,
        "partial_bytes": fold.partial_bytes,
        "column_fold": fold.name,
        "row_fold": row_fold.name,
        "is_separable": is_separable,
        "prefetches": _needs_prefetching(builder.backend, job, is_separable),
        "stored_zero": 0 if dtype.is_float else int(target.info.quantize(0.0)),
        "band_rows": band_rows,
        "partial_row_bytes": partial_row,
        "staged_row_offset": partial_band,
        "dense_row_offset": partial_band + staged_row,
        "pixels_per_shuffle": pixels_per_shuffle,
        "shuffle": [min(byte // pixel_bytes * stride_bytes + byte % pixel_bytes, 15) for byte in range(16)],
    }
    rows = images * depth.outputs * height.outputs
    row_cost = 100 + _row_loads(job) * ceil_div(channels * fold.partial_bytes, 10)
    scratch = partial_band + staged_row + dense_row
    builder.kernel("pool.pool", params, [source, target], work=rows, cost=rows * row_cost, scratch=scratch)
