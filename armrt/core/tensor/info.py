"""A tensor's shape, type and quantisation."""

from __future__ import annotations

import math
from typing import Any, NoReturn

import numpy as np

from armrt import _runner
from armrt.core import limits
from armrt.core.arguments import integer
from armrt.core.quantization import as_float32, from_bfloat16, integer_range, round_half_away, saturate, to_bfloat16
from armrt.core.sizes import LONGEST_AXIS, Size, are_same_shapes, fits, largest_product
from armrt.core.tensor.data_type import DataType, as_data_type

MAX_RANK = _runner.MAX_RANK
_SMALLEST_NORMAL_FLOAT32 = 2.0**-126
_LARGEST_POWER_FLOAT32 = 2.0**127


def _checked_shape(shape: Any) -> tuple[int, ...]:
    if type(shape) is not tuple and (not hasattr(shape, "__len__") or isinstance(shape, str)):
        shape = (shape,)
    if len(shape) > MAX_RANK:
        raise ValueError(f"the shape has {len(shape)} dimensions; expected at most {MAX_RANK}")
    for length in shape:
        if type(length) is Size and 0 <= length.low <= length.high <= LONGEST_AXIS:
            continue
        if type(length) is not int or not 0 <= length <= LONGEST_AXIS:
            return tuple([integer("a dimension of the shape", length, 0, LONGEST_AXIS) for length in shape])
    return tuple(shape)


def _checked_scales(scale: Any, axis: Any, shape: tuple[int, ...]) -> tuple[Any, int | None]:
    """One float and no axis, or a float32 array and its axis."""
    if type(scale) is float and _SMALLEST_NORMAL_FLOAT32 <= scale <= _LARGEST_POWER_FLOAT32:
        return as_float32(scale), None
    given = np.asarray(scale)
    if given.dtype.kind not in "fiu" or given.ndim > 1:
        raise TypeError(f"scale is {scale!r}; expected a number or a sequence of numbers")
    with np.errstate(over="ignore"):
        scales = given.astype(np.float32).ravel()
    if scales.size and not (scales.min() >= _SMALLEST_NORMAL_FLOAT32 and scales.max() < math.inf):
        entry = next(entry for entry in scales.tolist() if not _SMALLEST_NORMAL_FLOAT32 <= entry < math.inf)
        raise ValueError(f"scale is {entry}; expected a positive, finite, normal float32")
    if len(scales) == 1:
        return scales.item(), None
    if axis is None or not shape:
        raise ValueError(f"there are {len(scales)} scales; expected one, or an axis that they run along")
    axis = integer("axis", axis, -len(shape), len(shape) - 1) % len(shape)
    if len(scales) != shape[axis]:
        raise ValueError(f"there are {len(scales)} scales; expected {shape[axis]}, for axis {axis} of shape {shape}")
    scales.flags.writeable = False
    return scales, axis


class TensorInfo:
    """Shape, type and quantisation: real = (stored - zero_point) * scale. Immutable.

    Scales are rounded to float32. Float and boolean tensors ignore scale and zero point.
    """

    __module__ = "armrt"  # the path that pickles hold
    __slots__ = ("shape", "dtype", "scale", "zero_point", "axis", "size", "nbytes", "_scales")
    shape: tuple[int, ...]
    dtype: DataType
    scale: Any  # a float, or with an axis a tuple of them
    zero_point: int
    axis: int | None
    size: int
    nbytes: int
    _scales: np.ndarray | None  # those of the channels again, since turning a long tuple into an array is slow

    def __init__(self, shape: Any, dtype: Any, scale: Any = 1.0, zero_point: int = 0, axis: int | None = None) -> None:
        shape, dtype = _checked_shape(shape), as_data_type(dtype)
        if dtype.is_float or dtype is DataType.BOOLEAN:
            scale, zero_point, axis = 1.0, 0, None
        else:
            scale, axis = _checked_scales(scale, axis, shape)
            zero_point = integer("zero_point", zero_point, -(2**15), 2**15)
        self._set_fields(shape, dtype, scale, zero_point, axis)

    def _set_fields(
        self, shape: tuple[int, ...], dtype: DataType, scale: Any, zero_point: int, axis: int | None
    ) -> None:
        scales = None
        if axis is not None:
            scales, scale = scale, tuple(scale.tolist())
        size, width = math.prod(shape), dtype.numpy.itemsize
        if not fits(largest_product(size, shape) * width, limits.ADDRESSABLE):
            raise ValueError(f"shape {shape} is too large for this machine's address space")
        values = shape, dtype, scale, zero_point, axis, size, size * width, scales
        for name, value in zip(TensorInfo.__slots__, values):
            object.__setattr__(self, name, value)

    def with_shape(self, shape: Any) -> TensorInfo:
        """The same type and quantisation in another shape."""
        shape = _checked_shape(shape)
        if are_same_shapes(shape, self.shape):
            return self
        if self.axis is not None:
            return TensorInfo(shape, self.dtype, self._scales, self.zero_point, self.axis)
        reshaped = TensorInfo.__new__(TensorInfo)
        reshaped._set_fields(shape, self.dtype, self.scale, self.zero_point, None)
        return reshaped

    def _is_same_as(self, other: TensorInfo) -> bool:
        """Whether the two are equal at every size. Unlike `==`, this leaves no guard."""
        return self is other or (are_same_shapes(self.shape, other.shape) and self._fields()[1:] == other._fields()[1:])

    def quantize(self, reals: Any) -> np.ndarray:
        """Stored values for `reals`: divide, round ties away from zero, add the zero point, saturate."""
        with np.errstate(over="ignore", invalid="ignore"):
            if self.dtype is DataType.BFLOAT16:
                return to_bfloat16(reals)
            if self.dtype.is_float or self.dtype is DataType.BOOLEAN:
                return np.array(reals, self.dtype.numpy)
            if self._holds_exactly(reals):
                return saturate(reals, self.dtype.numpy)
            precision = np.float32 if self.dtype.is_quantized else np.float64
            rounded = np.asarray(round_half_away(np.asarray(reals, precision) / self.broadcast_scales()))
            rounded[np.isnan(rounded)] = 0
            rounded += self.zero_point
            if not self.dtype.is_quantized:
                return saturate(rounded, self.dtype.numpy)
            lowest, highest = integer_range(self.dtype.numpy)  # which float32 holds exactly, so this takes fewer steps
            return np.minimum(np.maximum(rounded, lowest, out=rounded), highest, out=rounded).astype(self.dtype.numpy)

    def _holds_exactly(self, reals: Any) -> bool:
        """Whether these are integers for an int64 tensor that stores them as they are. float64 would round them."""
        is_plain_int64 = self.dtype is DataType.SIGNED64 and (self.scale, self.zero_point) == (1, 0)
        return is_plain_int64 and np.asarray(reals).dtype.kind == "i"

    def dequantize(self, stored: Any) -> np.ndarray:
        """The real values that `stored` stands for: as float32, or for a FLOAT64 tensor as float64."""
        if self.dtype is DataType.BFLOAT16:
            return from_bfloat16(stored)
        if self.dtype.is_float:
            return np.array(stored, np.float64 if self.dtype is DataType.FLOAT64 else np.float32)
        with np.errstate(over="ignore"):
            centred = np.asarray(stored, np.float64) - self.zero_point
            return np.asarray(centred.astype(np.float32) * self.broadcast_scales())

    def broadcast_scales(self) -> np.ndarray:
        """The scales as float32, shaped to broadcast against the tensor."""
        if self.axis is None or self._scales is None:
            return np.asarray(self.scale, np.float32)
        later_axes = len(self.shape) - 1 - self.axis
        return self._scales.reshape((-1,) + (1,) * later_axes)

    def _fields(self) -> tuple[Any, ...]:
        return self.shape, self.dtype, self.scale, self.zero_point, self.axis

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise AttributeError("TensorInfo is immutable")

    __delattr__ = __setattr__

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, TensorInfo) and self._fields() == other._fields())

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype, self.zero_point, self.scale if self.axis is None else self.scale[:4]))

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorInfo, self._fields()

    def __repr__(self) -> str:
        text = f"TensorInfo({self.shape}, {self.dtype}"
        if self.axis is not None:
            return f"{text}, {len(self.scale)} scales, zero_point={self.zero_point}, axis={self.axis})"
        if self.dtype.is_quantized or (self.scale, self.zero_point) != (1.0, 0):
            return f"{text}, scale={self.scale:.9g}, zero_point={self.zero_point})"
        return text + ")"
