"""Rounding rules and number formats that the descriptors and the reference share."""

from __future__ import annotations

import functools
import math
import struct
from typing import Any

import numpy as np

FLOAT16_DROPPED_BITS = 13  # of a float32's significand
_FLOAT32 = struct.Struct("f")
_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103  # half a step past the largest


@functools.cache
def integer_range(dtype: Any) -> tuple[int, int]:
    """The lowest and the highest value of an integer type."""
    limits = np.iinfo(dtype)
    return limits.min, limits.max


def as_float32(number: float) -> float:
    """The nearest float32, or infinity. Much quicker than going through numpy."""
    if abs(number) >= _FLOAT32_OVERFLOW:
        return math.copysign(math.inf, number)
    rounded: float = _FLOAT32.unpack(_FLOAT32.pack(number))[0]
    return rounded


def round_half_away(values: Any) -> np.ndarray:
    """Floats to the nearest integer, ties away from zero."""
    values = np.asarray(values)
    return np.trunc(values + np.copysign(_just_below_half(values.dtype), values))


@functools.cache
def _just_below_half(dtype: np.dtype) -> np.ndarray:
    """Adding this rounds exactly. A whole half would carry this very number, and large odd ones, too far."""
    return np.nextafter(np.full((), 0.5, dtype), np.zeros((), dtype))


def saturate(values: Any, dtype: Any) -> np.ndarray:
    """Whole numbers, clamped into an integer type. NaN becomes 0."""
    values, (lowest, highest) = np.asarray(values), integer_range(dtype)
    if values.dtype.kind != "f":
        return np.asarray(np.minimum(np.maximum(values.astype(np.int64), lowest), highest), dtype)
    values = np.where(np.isnan(values), 0, values.astype(np.float64))
    too_high = values >= highest  # the largest int64 has no float64
    castable = np.where(too_high, 0, np.maximum(values, lowest))
    return np.where(too_high, highest, castable.astype(dtype))


def to_bfloat16(values: Any) -> np.ndarray:
    """The bits of the nearest bfloat16, ties to even."""
    floats = np.asarray(values, np.float32)
    bits = floats.view(np.uint32).astype(np.int64)
    rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    quiet_nan = (bits >> 16) | 0x40
    return np.where(np.isnan(floats), quiet_nan, rounded).astype(np.uint16)


def from_bfloat16(bits: Any) -> np.ndarray:
    return np.asarray(np.asarray(bits).astype(np.uint32) << np.uint32(16), np.uint32).view(np.float32)


def split_multiplier(ratio: float) -> tuple[int, int]:
    """(M, e) with ratio = M * 2**(e - 31) and M a Q0.31 of at least a half."""
    fraction, exponent = math.frexp(ratio)
    multiplier = math.floor(fraction * 2**31 + 0.5)
    if multiplier == 2**31:
        multiplier, exponent = 2**30, exponent + 1
    return (multiplier, exponent) if exponent >= -31 else (0, 0)
