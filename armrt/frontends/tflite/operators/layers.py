"""Fully connected layers and convolutions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from armrt.core.lazy import late_import
from armrt.core.tensor import TensorInfo
from armrt.frontends.tflite.call import Call
from armrt.frontends.tflite.registry import operator
from armrt.graph.ir import Value
from armrt.ops.layers.convolution import Convolution2d, FullyConnected
from armrt.ops.layers.depthwise import DepthwiseConvolution2d
from armrt.ops.math.matmul import MatMul

TYPES = "float32 int8 uint8 int16"
HYBRID = "hybrid too"


def _bias(call: Call, index: int) -> Value | None:
    """Older converters give an empty tensor for none, and some give it further axes."""
    bias = call.optional(index)
    return call.view(bias, (bias.info.size,)) if bias and bias.info.size else None


def _clamp(call: Call) -> str:
    return "none" if call.options.activation == "tanh" else call.options.activation


def _with_fused_tanh(call: Call, value: Value) -> Value:
    if call.options.activation != "tanh":
        return value
    if not value.info.dtype.is_float:
        raise ValueError("the activation is tanh; expected a clamp or none for quantised values")
    return call.unary("tanh", value)


def apply_layer(call: Call, kind: Callable[..., Any], source: Value, bias_index: int = 2, **options: Any) -> Value:
    bias = _bias(call, bias_index)
    if not call.inputs[1].is_constant or (bias and not bias.is_constant):
        with late_import():
            from armrt.frontends.tflite.computed_layers import computed_layer
        return _with_fused_tanh(call, computed_layer(call, kind, source, bias, _clamp(call), **options))
    weights = call.weights(1, is_hybrid=source.info.dtype.is_float)
    if bias:  # LiteRT adds its integers as they are, whatever scale the file gives them
        bias = call.view(bias, bias.shape, like=TensorInfo(bias.shape, bias.info.dtype))
    layer = call.make(kind, weights=weights, bias=bias and bias.handle, activation=_clamp(call), **options)
    return _with_fused_tanh(call, call.apply(layer, source, like=call.declared()))


@operator("FULLY_CONNECTED", version=17, types=TYPES, inputs=(2, 3), note=HYBRID)
def translate_fully_connected(call: Call) -> Value:
    source, weights, bias = call.inputs[0], call.inputs[1], _bias(call, 2)
    if call.options.weights_format != "default":
        raise ValueError(f"the weights' format is {call.options.weights_format}; expected the default")
    if call.options.quant_spec:
        raise ValueError("the options hold a quant_spec; expected the tensors' own quantisation")
    if len(weights.shape) != 2 or not weights.info.size or source.info.size % weights.shape[1]:
        raise ValueError(f"the input has shape {source.shape}; expected whole rows for weights of {weights.shape}")
    rows = (source.info.size // weights.shape[1], weights.shape[1])
    if not call.options.keep_num_dims:
        source = call.view(source, rows)
    has_scale_for_each_channel = weights.info.axis is not None and not source.info.dtype.is_float
    if weights.is_constant and (not bias or bias.is_constant or has_scale_for_each_channel):
        return apply_layer(call, FullyConnected, source)
    product = MatMul(transpose_right=True, activation=_clamp(call), has_bias=bool(bias))
    operands = call.view(source, (rows[0], *source.shape[-1:])), weights, *filter(None, [bias])
    result = call.apply(product, *operands, like=call.declared())
    return _with_fused_tanh(call, call.view(result, (*source.shape[:-1], weights.shape[0])))


@operator(
    "DENSIFY",
    version=1,
    types="float32 float16 int8",
    as_stored=True,
    note="sparse weights are expanded, and run as dense ones",
)
def translate_densify(call: Call) -> Value:
    call.constant(0)  # reading a sparse constant has already expanded it
    return call.inputs[0]


def _window(call: Call) -> dict[str, Any]:
    options = call.options
    stride, dilation = (options.stride_h, options.stride_w), (options.dilation_h, options.dilation_w)
    return {"stride": stride, "padding": options.padding, "dilation": dilation}


@operator("CONV_2D", version=8, types=TYPES, inputs=(2, 3), note=f"{HYBRID}; groups")
def translate_convolution(call: Call) -> Value:
    return apply_layer(call, Convolution2d, call.inputs[0], **_window(call))


@operator("DEPTHWISE_CONV_2D", version=7, types=TYPES, inputs=(2, 3), note=HYBRID)
def translate_depthwise(call: Call) -> Value:
    """The shapes decide the depth multiplier, which some converters wrote wrongly."""
    return apply_layer(call, DepthwiseConvolution2d, call.inputs[0], **_window(call))
