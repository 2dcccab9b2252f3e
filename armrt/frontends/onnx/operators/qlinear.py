"""The QLinear operators and QGemm. Each is its float operator between dequantising and quantising.

The graph's rewriting then finds the integer kernels, as it does where a file spells out those steps.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence

from armrt.core.tensor import DataType
from armrt.frontends.onnx.call import Call
from armrt.frontends.onnx.operators import entry_of
from armrt.frontends.onnx.quantization import Quantization, dequantize, quantize
from armrt.frontends.onnx.registry import MICROSOFT, operator
from armrt.frontends.onnx.windows import WINDOW_ATTRIBUTES
from armrt.graph.ir import Value


def _floats(call: Call, index: int, axis: int = 0) -> Value:
    """The input at `index`, which is followed by its scale and its zero point."""
    return dequantize(call, call.tensor(index), Quantization(call.tensor(index + 1), call.optional(index + 2), axis))


def _integers(call: Call, floats: Value, index: int, like: Value) -> Value:
    """The output, whose scale and zero point are the inputs from `index` on."""
    zero_point = call.optional(index + 1)
    return quantize(call, floats, Quantization(call.tensor(index), zero_point), (zero_point or like).info.dtype)


def _as_float_operator(call: Call, name: str, inputs: Sequence[Value], opset: int | None = None) -> Value:
    """The operator `name`, with this one's attributes. Only the first input is an image, if any is."""
    inner, is_channels_last = copy.copy(call), call.get("channels_last", 0)
    inner.name, inner.inputs, inner.opset = name, list(inputs), opset or call.opset
    inner.operator = call.operator._replace(inputs=call.operator.inputs[::3])
    if is_channels_last:
        inner.inputs[0] = call.move_axis(inner.ranked(0, 3), -1, 1)
    entry = entry_of(name)
    assert entry
    result = entry.translate(inner)
    result = result[0] if isinstance(result, list) else result
    return call.move_axis(result, 1, -1) if is_channels_last else result


def _bias(call: Call, index: int) -> list[Value]:
    """Its unit is the product of the two sides' scales."""
    bias = call.optional(index)
    if bias is None:
        return []
    if bias.info.dtype is not DataType.SIGNED32:
        raise TypeError(f"the bias has type {bias.info.dtype.numpy}; expected int32")
    scales = [call.cast(call.inputs[position], DataType.FLOAT32) for position in (1, 4)]
    return [call.mul(call.cast(bias, DataType.FLOAT32), call.mul(*scales))]


@operator("QLinearConv", (8, 9), f"{WINDOW_ATTRIBUTES} group")
@operator("QLinearConv", (8, 9), f"{WINDOW_ATTRIBUTES} group channels_last", domain=MICROSOFT)
def translate_conv(call: Call) -> Value:
    result = _as_float_operator(call, "Conv", [_floats(call, 0, axis=1), _floats(call, 3), *_bias(call, 8)])
    return _integers(call, result, 6, call.inputs[0])


@operator("QLinearMatMul", 8)
def translate_matmul(call: Call) -> Value:
    result = _as_float_operator(call, "MatMul", [_floats(call, 0, axis=-2), _floats(call, 3, axis=-1)])
    return _integers(call, result, 6, call.inputs[0])


@operator("QGemm", (6, 9), "alpha transA transB", domain=MICROSOFT)
def translate_gemm(call: Call) -> Value:
    """Unlike Gemm's, its alpha scales the bias too. Without an output scale, it gives floats."""
    inner = copy.copy(call)
    inner.operator = call.operator._replace(attributes={**call.operator.attributes, "alpha": 1.0})
    operands = [_floats(call, 0), _floats(call, 3, axis=0 if call.get("transB", 0) else 1), *_bias(call, 6)]
    result = call.scaled(_as_float_operator(inner, "Gemm", operands), call.get("alpha", 1.0))
    return _integers(call, result, 7, call.inputs[0]) if call.optional(7) else result


def _float_name(call: Call) -> str:
    return call.name.rpartition("QLinear")[2]


@operator("QLinearAdd QLinearMul", (1, 8), domain=MICROSOFT)
def translate_binary(call: Call) -> Value:
    result = _as_float_operator(call, _float_name(call), [_floats(call, 0), _floats(call, 3)])
    return _integers(call, result, 6, call.inputs[0])


@operator("QLinearSigmoid", (2, 5), domain=MICROSOFT)
@operator("QLinearLeakyRelu", (2, 5), "alpha", domain=MICROSOFT)
@operator("QLinearGlobalAveragePool", 5, "channels_last", domain=MICROSOFT)
@operator("QLinearReduceMean", (2, 5), "axes keepdims", domain=MICROSOFT)
@operator("QLinearSoftmax", (2, 5), "axis opset", domain=MICROSOFT)
@operator(
    "QLinearAveragePool", (2, 5), f"{WINDOW_ATTRIBUTES} ceil_mode channels_last count_include_pad", domain=MICROSOFT
)
def translate_unary(call: Call) -> Value:
    result = _as_float_operator(call, _float_name(call), [_floats(call, 0)], call.get("opset", 0))
    return _integers(call, result, 3, call.inputs[0])


@operator("QLinearConcat", (5, None), "axis", domain=MICROSOFT)
def translate_concat(call: Call) -> Value:
    parts = [_floats(call, index) for index in range(2, len(call.inputs), 3)]
    return _integers(call, _as_float_operator(call, "Concat", parts), 0, call.inputs[2])


@operator("QLinearWhere", 9, domain=MICROSOFT)
def translate_where(call: Call) -> Value:
    return _integers(call, call.where(call.inputs[0], _floats(call, 1), _floats(call, 4)), 7, call.inputs[1])
