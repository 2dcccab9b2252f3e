"""Plans 8-bit sums and products that stay in narrow lanes, with XNNPACK's roundings."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from armrt.core.activations import CLAMP_FUNCTIONS
from armrt.core.quantization import as_float32
from armrt.core.tensor import TensorInfo
from armrt.lowering.elementwise import emit_elementwise
from armrt.lowering.operands import has_byte_elements, signed_offset
from armrt.program.builder import Builder
from armrt.program.instructions import Tensor

_MULTIPLIER_BITS = 21  # of the larger of a sum's two multipliers


def byte_loop_params(operation: str, left: TensorInfo, right: TensorInfo, target: TensorInfo) -> dict[str, Any] | None:
    """The multipliers for `emit_byte_arithmetic`, or None if these tensors must go through floats."""
    if not (left.dtype.is_quantized and has_byte_elements(left)):
        return None
    offset, zero_points = signed_offset(left), (left.zero_point, right.zero_point, target.zero_point)
    if min(zero_points) - offset < -128 or max(zero_points) - offset > 127:
        return None
    if operation in ("add", "sub"):
        return _sum_params(left.scale / target.scale, right.scale / target.scale, subtracts=operation == "sub")
    if operation == "mul" and 0 < (multiplier := product_multiplier(left, right, target)) < 256:
        return {"multiplier": multiplier}
    return None


def emit_byte_arithmetic(
    builder: Builder, operation: str, activation: str, inputs: Sequence[Tensor], target: Tensor, params: dict[str, Any]
) -> None:
    offset = signed_offset(target.info)
    low, high = -128, 127
    if activation != "none":
        low, high = (bound - offset for bound in target.info.quantize(CLAMP_FUNCTIONS[activation]).tolist())
    loop = "mul" if operation == "mul" else "add"
    emit_elementwise(
        builder,
        f"{loop}_{'uint8' if offset else 'int8'}",
        inputs,
        target,
        cost=2,
        left_zero_point=inputs[0].info.zero_point,
        right_zero_point=inputs[1].info.zero_point,
        zero_point=target.info.zero_point - offset,
        low=low,
        high=high,
        **params,
    )


def product_multiplier(left: TensorInfo, right: TensorInfo, target: TensorInfo) -> float:
    """What takes a product of stored values to the target's scale. Each operation rounds to float32."""
    return as_float32(as_float32(left.scale * right.scale) / target.scale)


def _sum_params(left_ratio: float, right_ratio: float, subtracts: bool) -> dict[str, int] | None:
    """The ratios are those of each input's scale to the output's."""
    left_ratio, right_ratio = as_float32(left_ratio), as_float32(right_ratio)
    larger = max(left_ratio, right_ratio)
    if not 1 / 1024 <= larger < 16:
        return None
    _, exponent = math.frexp(larger)
    shift = _MULTIPLIER_BITS - exponent
    params = {"shift": shift - 16}
    for side, ratio in (("left", left_ratio), ("right", -right_ratio if subtracts else right_ratio)):
        # The kernel multiplies by signed 16-bit halves: multiplier = high * 2**16 + low.
        multiplier = round(math.ldexp(ratio, shift))
        high = (multiplier + 2**15) >> 16
        params[f"{side}_high"], params[f"{side}_low"] = high, multiplier - (high << 16)
    return params
