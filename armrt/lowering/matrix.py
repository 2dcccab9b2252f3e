"""Weight matrices, and how they are packed into the panels that the GEMM kernels read."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from armrt.backends import kernel_family
from armrt.core.arithmetic import ceil_div, round_up, row_blocks
from armrt.core.sizes import array_of
from armrt.core.tensor import aligned_zeros
from armrt.program.instructions import Routine
from armrt.program.pool import Weights

# Arrays with a value for each channel are padded to a multiple of this, which every layout's panel divides.
PANEL = 16

# The kernels read a row of the input as vectors, and what is left over as words: a float, or four int8.
VECTOR_BYTES = 16
_WORD_BYTES = 4
_LONG_PANEL_BYTES = 4096  # four of these fill a way of the Cortex-A72's first cache
_VECTOR_WORDS = VECTOR_BYTES // _WORD_BYTES

# The fields of the kernels' `Matrix` struct that a caller may leave out.
_OPTIONAL_FIELDS = {
    "bias": None,
    "scales": None,
    "weight_sums": None,
    "negated_zeros": None,
    "adds_to_output": False,
    "keeps_sums": False,
    "needs_exact_dot": False,
    "is_hybrid": False,
    "is_narrow": False,
    "is_plain": False,
    "is_one_stream": False,
    "weight_zero": 0,
    "low": -math.inf,
    "high": math.inf,
    "output_zero": 0,
    "stored_low": 0,
    "stored_high": 0,
    "flip": 0,
}


def whole_panels(count: int) -> int:
    return round_up(count, PANEL)


def per_channel(values: Any, channels: int, dtype: Any) -> np.ndarray:
    """`values` for each channel, padded with zeros to whole panels. Integers wrap, as the sums they join do."""
    padded = aligned_zeros(whole_panels(channels), dtype)
    padded[:channels] = np.asarray(values).astype(dtype)
    return padded


def plain_struct(multiply: Routine, packed: np.ndarray, channels: int, depth: int) -> dict[str, Any]:
    """The kernels' `Matrix` struct, for a routine that reads each row straight through."""
    sizes = {"panel_bytes": packed[0].nbytes, "channels": channels, "depth": depth}
    return {"multiply": multiply, "weights": packed, **sizes, **_moves((0,), 0), **_OPTIONAL_FIELDS}


class Layout(NamedTuple):
    """How a GEMM module wants its weights: as [panel, word, the panel's weights for that word].

    The words of every run's whole vectors come first, and then those that each run has left over.
    """

    panel_channels: int
    group: int  # how many consecutive weights of one channel lie together
    is_rotated: bool  # in the order that include/dot/neon.h describes


class Matrix:
    """Float32 or int8 weights as [channels, runs, run length]. It never changes: the constant pool holds the values.

    A run is a stretch of an input row that is contiguous in memory, such as one line of a convolution's window.
    """

    def __init__(self, weights: np.ndarray) -> None:
        if weights.ndim == 2:
            weights = weights[:, None]
        self.channels, self.runs, self.run_length = weights.shape
        self.dtype = weights.dtype
        self.is_float = weights.dtype == np.float32
        self.weights = Weights(weights)
        self._family = "gemm_float" if self.is_float else "gemm_int8"
        self.sums = None if self.is_float else self.weights.derived("channel sums", _channel_sums)

    @property
    def depth(self) -> int:
        return self.runs * self.run_length

    def layout(self, backend: str) -> Layout:
        module = kernel_family(backend, self._family)
        return Layout(module.PANEL_CHANNELS, module.GROUP, module.IS_ROTATED)

    def hybrid_fields(self, zero_points: np.ndarray | None) -> dict[str, Any]:
        """Those with which the kernel takes the zero points out of its sums: the input's, and each channel's."""
        assert self.sums is not None
        if zero_points is None:
            return {"weight_sums": per_channel(self.sums, self.channels, np.int32)}
        zeros = zero_points.astype(np.int64)
        return {
            "weight_sums": per_channel(self.sums - self.depth * zeros, self.channels, np.int32),
            "negated_zeros": per_channel(-zeros, self.channels, np.int32),
        }

    def row_cost(self, backend: str) -> int:
        """Vector instructions to multiply one row."""
        products_per_instruction = kernel_family(backend, self._family).PRODUCTS_PER_INSTRUCTION
        return whole_panels(self.channels) * (self.depth + 8) // products_per_instruction

    def unpack(self) -> np.ndarray:
        """The weights as [channels, runs, run length], read-only."""
        return self.weights.read()

    def blocks(self, height: int) -> list[Callable[[], np.ndarray]]:
        """For each `height` channels, a function that gives their weights as [height, depth]."""
        starts = range(0, self.channels - height + 1, height)
        return [functools.partial(self._submatrix, start, start + height) for start in starts]

    def params(self, backend: str, epilogue: str, run_offsets: Sequence[int] = (0,), **fields: Any) -> dict[str, Any]:
        """The kernels' `Matrix` struct. `run_offsets` says where a row's runs start, in bytes."""
        is_narrow = epilogue != "sums" and not fields.get("adds_to_output") and self._is_narrow()
        fields["is_narrow"] = is_narrow
        layout = Layout(1, _WORD_BYTES // self.dtype.itemsize, False) if is_narrow else self.layout(backend)
        shape = self.weights.shape
        packed = self.weights.packed(
            layout, functools.partial(_pack, layout), functools.partial(_unpack, layout, shape)
        )
        exactness = "always_exact" if is_narrow else kernel_family(backend, self._family).EXACTNESS
        fields["needs_exact_dot"] = self.weights.memoized(
            (layout, exactness), lambda: _overflows_fast_dot(packed, exactness)
        )
        fields["is_one_stream"] = self._gains_from_one_stream(backend, packed[0].nbytes)
        run_bytes = self.run_length * self.dtype.itemsize
        return self.struct(Routine(self._family, epilogue), packed, run_offsets, run_bytes, **fields)

    def struct(
        self, multiply: Routine, packed: np.ndarray, run_offsets: Sequence[int], run_bytes: int, **fields: Any
    ) -> dict[str, Any]:
        """Like `params`, for weights that are already packed as `multiply` reads them."""
        return {**plain_struct(multiply, packed, self.channels, self.depth), **_moves(run_offsets, run_bytes), **fields}

    def _submatrix(self, start: int, stop: int) -> np.ndarray:
        return self.weights.read(slice(start, stop)).reshape(stop - start, self.depth)

    def _gains_from_one_stream(self, backend: str, panel_bytes: int) -> bool:
        """The Cortex-A57 and A72 have two ways in their first cache, where four long streams evict one another.

        They are the usual 64-bit cores for `neon`. Later ones have four ways, and armv7 reads two panels at a time.
        """
        reads_four_panels = backend == "neon" and kernel_family(backend, self._family).PANELS_PER_ROW == 4
        return reads_four_panels and panel_bytes >= _LONG_PANEL_BYTES

    def _is_narrow(self) -> bool:
        """Whether running the lanes along the row saves more than adding them up for each channel costs."""
        words = self.depth * self.dtype.itemsize // _WORD_BYTES
        has_vectors = self.run_length * self.dtype.itemsize >= VECTOR_BYTES
        return self.channels <= 3 and has_vectors and words >= 8 * 2**self.channels


def _channel_sums(weights: np.ndarray) -> np.ndarray:
    return weights.sum((1, 2), dtype=np.int32)


def _moves(run_offsets: Sequence[int], run_bytes: int) -> dict[str, Any]:
    """The fields that lead the kernels from each read of a row to the next."""
    in_vectors = run_bytes // VECTOR_BYTES * VECTOR_BYTES
    last_word = max(run_bytes - _WORD_BYTES, 0)
    vector_starts = range(0, in_vectors, VECTOR_BYTES)
    word_starts = [min(start, last_word) for start in range(in_vectors, run_bytes, _WORD_BYTES)]
    last_vector = run_offsets[-1] + vector_starts[-1] if vector_starts else 0
    return {
        "vector_moves": _distances(run_offsets, vector_starts),
        "word_moves": _distances(run_offsets, word_starts),
        "move_to_words": run_offsets[0] + word_starts[0] - last_vector if word_starts else 0,
    }


def _distances(run_offsets: Sequence[int], starts: Sequence[int]) -> Any:
    """From each read to the next, and then 0. Every run is read at the same `starts`."""
    if not starts:
        return None
    within_run = [after - before for before, after in zip(starts, starts[1:])]
    between_runs = [after + starts[0] - before - starts[-1] for before, after in zip(run_offsets, run_offsets[1:])]
    return array_of([[*within_run, distance] for distance in (*between_runs, 0)], np.intp)


def _padded_run(run_length: int, dtype: np.dtype) -> tuple[int, slice]:
    """How many of a run's weights keep their place when it is padded to whole words, and where the rest go.

    For a last word that is short, the kernel reads the run's last 4 bytes. So its zeros come before its weights.
    """
    per_word = _WORD_BYTES // dtype.itemsize
    left_over = run_length % per_word if run_length > per_word else 0
    kept = run_length - left_over
    return kept, slice(kept + per_word - left_over, kept + per_word)


@functools.cache
def _step_order(layout: Layout, groups_per_word: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """For a vector's four steps or a word's one: the channel of each packed group, and which of its groups it is."""
    if not layout.is_rotated:
        step, group, channel = np.indices((steps, groups_per_word, layout.panel_channels))
        return channel.ravel(), (step * groups_per_word + group).ravel()
    step, register, half, lane = np.indices((steps, layout.panel_channels // 4, 2, 4))
    group = 4 * half + (lane ^ step) if steps == _VECTOR_WORDS else half
    return (4 * register + lane).ravel(), group.ravel()


def _panel_order(layout: Layout, runs: int, run_bytes: int, groups_per_word: int) -> np.ndarray:
    """Where each group of a packed panel lies in [channel, run, word, group of the word]."""
    words = ceil_div(run_bytes, _WORD_BYTES)
    row_groups = runs * words * groups_per_word
    word_starts = np.arange(0, row_groups, groups_per_word).reshape(runs, words)
    in_vectors = run_bytes // VECTOR_BYTES * _VECTOR_WORDS
    parts = []
    for starts, steps in (word_starts[:, :in_vectors:_VECTOR_WORDS], _VECTOR_WORDS), (word_starts[:, in_vectors:], 1):
        channel, group = _step_order(layout, groups_per_word, steps)
        parts.append(np.add.outer(starts, channel * row_groups + group).ravel())
    return np.concatenate(parts)


def _pack(layout: Layout, weights: np.ndarray) -> np.ndarray:
    channels, runs, run_length = weights.shape
    width, group, _ = layout
    per_word = _WORD_BYTES // weights.itemsize
    panels, words = ceil_div(channels, width), ceil_div(run_length, per_word)

    run_bytes = run_length * weights.itemsize
    packed = aligned_zeros((panels, runs * words, width * per_word), weights.dtype)
    # Moving a group as one integer is several times faster than byte by byte.
    packed_groups = packed.view(f"u{group * weights.itemsize}")
    is_transposition = group == per_word and not layout.is_rotated and (runs == 1 or run_bytes % VECTOR_BYTES == 0)
    order = None if is_transposition else _panel_order(layout, runs, run_bytes, per_word // group)
    for block in row_blocks(channels, runs * run_bytes, width):
        groups = _as_groups(_in_whole_words(weights[block], width), packed_groups.dtype)
        target = packed_groups[block.start // width : ceil_div(block.stop, width)]
        if order is None:
            target[...] = groups.reshape(len(target), width, -1).swapaxes(1, 2)
        else:
            np.take(groups.reshape(len(target), -1), order, axis=1, out=target.reshape(len(target), -1), mode="wrap")
    return packed


def _as_groups(weights: np.ndarray, group_type: np.dtype) -> np.ndarray:
    """Each few neighbours in a run as one integer."""
    group = group_type.itemsize // weights.itemsize
    if group == 1:
        return weights.view(group_type)
    if weights.shape[1] > 1 or weights.strides[0] != weights.itemsize:
        return np.ascontiguousarray(weights).view(group_type)
    # The matrix lies by columns. Interleaving those is twice as fast as transposing single bytes.
    columns = weights[:, 0].T
    interleaved = np.empty((len(columns) // group, len(weights), group), weights.dtype)
    for position in range(group):
        interleaved[:, :, position] = columns[position::group]
    return interleaved.view(group_type).transpose(1, 2, 0)


def _in_whole_words(weights: np.ndarray, panel_channels: int) -> np.ndarray:
    """Padded with zeros, to whole panels too."""
    channels, runs, run_length = weights.shape
    shape = round_up(channels, panel_channels), runs, round_up(run_length, _WORD_BYTES // weights.itemsize)
    if shape == weights.shape:
        return weights
    kept, moved = _padded_run(run_length, weights.dtype)
    padded = np.zeros(shape, weights.dtype)
    padded[:channels, :, :kept] = weights[..., :kept]
    padded[:channels, :, moved] = weights[..., kept:]
    return padded


def _unpack(layout: Layout, shape: tuple[int, ...], packed: np.ndarray, channels: slice) -> np.ndarray:
    """Undoes `_pack` for these channels, and reads no other panel."""
    channel_count, runs, run_length = shape
    start, stop, _ = channels.indices(channel_count)
    width, group, _ = layout
    panels = packed[start // width : ceil_div(stop, width)]
    packed_groups = panels.view(f"u{group * packed.itemsize}").reshape(len(panels), -1)
    order = _panel_order(layout, runs, run_length * packed.itemsize, _WORD_BYTES // packed.itemsize // group)
    inverse = np.empty_like(order)
    inverse[order] = np.arange(order.size)
    by_channel = packed_groups.take(inverse, axis=1).view(packed.dtype).reshape(len(panels) * width, runs, -1)
    first = start % width
    padded = by_channel[first : first + stop - start]
    kept, moved = _padded_run(run_length, packed.dtype)
    return np.concatenate([padded[..., :kept], padded[..., moved]], axis=2)


def _overflows_fast_dot(packed: np.ndarray, exactness: str) -> bool:
    """Whether the weights have the values of -128 that this module's fast dot product cannot take."""
    if exactness == "always_exact" or packed.min() > -128:
        return False
    if exactness == "unless_minimum":
        return True
    halves = packed.reshape(-1, 2, VECTOR_BYTES // 2)  # a register's two halves are added in 16 bits
    return bool((np.maximum(halves[:, 0], halves[:, 1]) == -128).any())
