"""Float matrices whose values float16 can hold: when to multiply them in that form, and how to pack them.

There are two kernels. One widens the weights as it reads them, and gives the float32 kernel's very results, so it is
used wherever it is faster. The other computes in float16, and only where `precision="float16"` allows it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from armrt.backends import kernel_family
from armrt.core.arithmetic import ceil_div, round_up, row_blocks
from armrt.core.quantization import FLOAT16_DROPPED_BITS
from armrt.core.sizes import is_open
from armrt.core.tensor import aligned_zeros
from armrt.lowering.matrix import PANEL, VECTOR_BYTES, Matrix, per_channel, whole_panels
from armrt.program.builder import Builder
from armrt.program.instructions import Routine
from armrt.program.pool import Weights
from armrt.reference import precision

FAMILY = "gemm_float16"

_FLOAT_VECTOR = VECTOR_BYTES // 4
_FLOAT_TILE_ROWS = 4  # so many rows share each load of a weight, and multiplying then sets the speed
_ROWS_WORTH_A_SECOND_FORM = 9  # fewer, such as a decoder's prompt, do not repay holding the weights as float32 too
_WIDENED = "float16"  # the key of that packed form
_FEWEST_WIDENED = 2**13  # fewer fit the first-level cache as float32
# While a model's weights fit the caches, float32 ones arrive sooner than float16 ones are widened.
_CACHE_BYTES = 2**19
_LARGE_CACHE_BYTES = 2**22  # of the cores that have float16 arithmetic
_LEAST_SCALE_EXPONENT = -64  # the widening kernel divides the bias by the scale
_LARGEST_UNSCALED_WEIGHTS = 2.0**-6, 2.0**12  # Winograd's transforms may shrink or enlarge them
_LARGEST_BIAS = 2.0**15
_LONG_SUM_EXPONENT = 6  # the weights of one sum in float16 add up to less than 2 to this power


def float_product_params(
    builder: Builder, matrix: Matrix, rows: int, epilogue: str, run_offsets: Sequence[int] = (0,), **fields: Any
) -> dict[str, Any]:
    """The kernels' `Matrix` struct for so many float32 rows at a time, with the fastest kernel that is allowed."""
    if _narrows_rows(builder, matrix):
        return arithmetic_params(builder, matrix, f"narrowing_{epilogue}", (0,), **fields)
    if _widens_weights(builder, matrix, rows):
        comes_from_memory = builder.constant_bytes + matrix.weights.nbytes >= _LARGE_CACHE_BYTES
        return _widening_params(matrix, epilogue, run_offsets, is_one_stream=comes_from_memory, **fields)
    return matrix.params(builder.backend, epilogue, run_offsets, **fields)


def arithmetic_pays(builder: Builder, matrix: Matrix, narrowing_cost: int) -> bool:
    """Whether float16 arithmetic is allowed, and faster. Costs are vector instructions for each row."""
    if builder.precision != "float16" or not matrix.is_float:
        return False
    module = kernel_family(builder.backend, FAMILY)
    if not module.HAS_ARITHMETIC:
        return False
    steps = matrix.runs * round_up(matrix.run_length, module.VECTOR_LENGTH)
    widening_steps = 6
    cost = whole_panels(matrix.channels) * (steps + widening_steps) / 8
    float_cost = round_up(matrix.channels, PANEL // 2) * matrix.depth / 4
    return narrowing_cost < math.ceil(0.9 * float_cost - cost) and _fits_float16(matrix)


def arithmetic_params(
    builder: Builder, matrix: Matrix, routine: str, run_offsets: Sequence[int], **fields: Any
) -> dict[str, Any]:
    """The kernels' `Matrix` struct. `run_offsets` are bytes in the float16 input."""
    module = kernel_family(builder.backend, FAMILY)
    padded_run = round_up(matrix.run_length, module.VECTOR_LENGTH)
    find_scales = functools.partial(_arithmetic_scales, module.LONG_SUM_LENGTH)
    scales = matrix.weights.derived("float16 arithmetic scales", find_scales)
    packed = matrix.weights.packed("float16 arithmetic", functools.partial(_pack_for_arithmetic, scales, padded_run))
    fields["scales"] = per_channel(scales, matrix.channels, np.float32)
    return matrix.struct(Routine(FAMILY, routine), packed, run_offsets, 2 * padded_run, **fields)


def half_params(matrix: Matrix, run_offsets: Sequence[int], bias: np.ndarray, **fields: Any) -> dict[str, Any]:
    """The kernels' `Matrix` struct for float16 inputs and outputs. Each run must fill its vectors."""
    pack = functools.partial(_pack_for_arithmetic, np.ones(matrix.channels, np.float32), matrix.run_length)
    packed, routine = matrix.weights.packed("float16 tensors", pack), Routine(FAMILY, "halves")
    return matrix.struct(routine, packed, run_offsets, 2 * matrix.run_length, bias=bias.astype(np.float16), **fields)


def has_arithmetic(backend: str) -> bool:
    return backend != "reference" and bool(kernel_family(backend, FAMILY).HAS_ARITHMETIC)


def suits_float16_tensors(weights: Weights, bias: np.ndarray | None) -> bool:
    """Whether float16 holds a layer's weights and bias without scales, and with no loss that matters."""

    def is_in_range(values: np.ndarray) -> bool:
        least, most = _LARGEST_UNSCALED_WEIGHTS
        return bool(least <= np.maximum(values.max(), -values.min()) <= most)

    has_small_bias = bias is None or bool((np.abs(bias) <= _LARGEST_BIAS).all())
    return weights.dtype == np.float32 and has_small_bias and weights.derived("suits float16", is_in_range)


def _narrows_rows(builder: Builder, matrix: Matrix) -> bool:
    if matrix.runs > 1 or not arithmetic_pays(builder, matrix, narrowing_cost=25 + matrix.depth):
        return False
    return bool(matrix.depth <= kernel_family(builder.backend, FAMILY).MAX_NARROWED_DEPTH)


def _widens_weights(builder: Builder, matrix: Matrix, rows: int) -> bool:
    size = matrix.channels * matrix.depth
    if matrix.weights.packed_keys == [_WIDENED]:
        has_many_rows = rows >= _ROWS_WORTH_A_SECOND_FORM
    else:
        has_many_rows = is_open(rows) or rows >= _FLOAT_TILE_ROWS
    if not matrix.is_float or has_many_rows or size < _FEWEST_WIDENED or not _fits_float16(matrix):
        return False
    module = kernel_family(builder.backend, FAMILY)
    if builder.precision == "float16" and not module.HAS_ARITHMETIC:
        return True
    cache_bytes = _LARGE_CACHE_BYTES if module.HAS_ARITHMETIC else _CACHE_BYTES
    return bool(module.HAS_CONVERSION) and builder.constant_bytes + matrix.weights.nbytes >= cache_bytes


def _fits_float16(matrix: Matrix) -> bool:
    def find() -> bool:
        first_channel = matrix.weights.read(slice(1))
        if (first_channel.view(np.uint32) % 2**FLOAT16_DROPPED_BITS).any():  # this settles it for most weights
            return False
        with np.errstate(invalid="ignore"):
            return precision.is_held_by_float16(matrix.unpack().reshape(matrix.channels, -1))

    return matrix.weights.memoized("fits float16", find)


def _scales_for(sizes: np.ndarray, exponent: int) -> np.ndarray:
    """The least powers of two that divide `sizes` down to less than 2**exponent."""
    _, exponents = np.frexp(sizes)
    return np.ldexp(np.float32(1), np.maximum(exponents - exponent, _LEAST_SCALE_EXPONENT))


def _as_panels(steps: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """From float32 [channel, step] to scaled float16 [panel, step, channel of the panel]."""
    channels, depth = steps.shape
    packed = aligned_zeros((ceil_div(channels, PANEL), depth, PANEL), np.float16)
    for block in row_blocks(channels, 4 * depth, PANEL):
        padded = np.zeros((whole_panels(block.stop - block.start), depth), np.float16)
        padded[: block.stop - block.start] = steps[block] / scales[block, None]
        packed[block.start // PANEL : ceil_div(block.stop, PANEL)] = padded.reshape(-1, PANEL, depth).swapaxes(1, 2)
    return packed


def _arithmetic_scales(long_sum_length: int, weights: np.ndarray) -> np.ndarray:
    sizes = np.abs(weights)
    bounds = np.minimum(sizes.sum((1, 2), np.float64), long_sum_length * sizes.max((1, 2)))
    return _scales_for(bounds, _LONG_SUM_EXPONENT)


def _pack_for_arithmetic(scales: np.ndarray, padded_run: int, weights: np.ndarray) -> np.ndarray:
    channels, _, run_length = weights.shape
    padded = np.pad(weights, [(0, 0), (0, 0), (0, padded_run - run_length)])
    return _as_panels(padded.reshape(channels, -1), scales)


def _widening_params(matrix: Matrix, epilogue: str, run_offsets: Sequence[int], **fields: Any) -> dict[str, Any]:
    # The largest weight goes to the top of float16's range, which leaves none so small that it is a denormal.
    scales = matrix.weights.derived("float16 scales", lambda values: _scales_for(_largest_sizes(values), 15))
    pack = functools.partial(_pack_for_widening, scales)
    unpack = functools.partial(_unpack_widened, scales, matrix.weights.shape)
    packed = matrix.weights.packed(_WIDENED, pack, unpack)
    fields["scales"] = per_channel(scales, matrix.channels, np.float32)
    return matrix.struct(Routine(FAMILY, epilogue), packed, run_offsets, 4 * matrix.run_length, **fields)


def _largest_sizes(weights: np.ndarray) -> np.ndarray:
    return np.maximum(weights.max((1, 2)), -weights.min((1, 2)))


def reading_order(runs: int, run_length: int) -> np.ndarray:
    """A row's values in the order that the kernel reads them: every run's whole vectors, and then the rest."""
    positions = np.arange(runs * run_length).reshape(runs, run_length)
    in_vectors = run_length // _FLOAT_VECTOR * _FLOAT_VECTOR
    return np.concatenate([positions[:, :in_vectors].ravel(), positions[:, in_vectors:].ravel()])


def _pack_for_widening(scales: np.ndarray, weights: np.ndarray) -> np.ndarray:
    channels, runs, run_length = weights.shape
    steps = weights.reshape(channels, -1)
    return _as_panels(steps if runs == 1 else steps.take(reading_order(runs, run_length), axis=1), scales)


def _unpack_widened(scales: np.ndarray, shape: tuple[int, ...], packed: np.ndarray, channels: slice) -> np.ndarray:
    channel_count, runs, run_length = shape
    wanted = np.arange(channel_count)[channels]
    steps = packed[wanted // PANEL, :, wanted % PANEL] * scales[channels, None]
    return steps.take(np.argsort(reading_order(runs, run_length)), axis=1).reshape(-1, runs, run_length)
