"""Any function of an 8- or 16-bit value, as a table of its results."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from armrt.core.tensor import DataType, TensorInfo
from armrt.lowering.elementwise import emit_elementwise
from armrt.lowering.operands import signed_offset
from armrt.program.builder import Builder
from armrt.program.instructions import Tensor

Conversion = Callable[[np.ndarray, TensorInfo, TensorInfo], np.ndarray]
# The stored bytes of -128 to 127, for each way to flip them.
_RISING = {0: bytes([*range(0x80, 0x100), *range(0x80)]), 0x80: bytes(range(0x100))}


def every_stored_value(info: TensorInfo) -> np.ndarray:
    """In the order of their bits."""
    width = info.dtype.numpy.itemsize
    bits = np.arange(256**width, dtype=f"u{width}")
    return bits != 0 if info.dtype is DataType.BOOLEAN else bits.view(info.dtype.numpy)


def tabulate(function: Conversion, source: TensorInfo, target: TensorInfo) -> np.ndarray:
    """The stored results, indexed by the input's bits. Both types have the same width."""
    stored = every_stored_value(source)
    with np.errstate(all="ignore"):
        results = function(stored, source.with_shape(stored.shape), target.with_shape(stored.shape))
    return np.ascontiguousarray(results, target.dtype.numpy).view(f"u{stored.itemsize}")


def emit_table(builder: Builder, table: np.ndarray, source: Tensor, target: Tensor) -> None:
    if table.itemsize == 2:
        emit_elementwise(builder, "int16_table", [source], target, cost=4, table=table)
    elif (clamp := _as_clamp(table, source.info)) is not None:
        emit_elementwise(builder, "clamp_bytes", [source], target, cost=0.5, **clamp)
    else:
        emit_elementwise(builder, "byte_table", [source], target, table=table)


def _as_clamp(table: np.ndarray, source: TensorInfo) -> dict[str, Any] | None:
    """Many tables only clamp, or move between int8 and uint8. That takes no look-up."""
    flip_in = signed_offset(source)
    results = table.tobytes()
    ordered = results[0x80 - flip_in :] + results[: 0x80 - flip_in]  # from the lowest input to the highest
    for flip_out in (0, 0x80):
        low = (ordered[0] ^ flip_out ^ 0x80) - 0x80
        high = (ordered[-1] ^ flip_out ^ 0x80) - 0x80
        rising = _RISING[flip_out][0x80 + low : 0x81 + high]
        if low <= high and ordered == rising[:1] * (0x80 + low) + rising + rising[-1:] * (0x7F - high):
            return {"flip_in": flip_in, "flip_out": flip_out, "low": low, "high": high}
    return None
