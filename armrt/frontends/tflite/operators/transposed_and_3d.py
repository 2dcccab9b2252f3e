"""Transposed and 3-D convolutions."""

from __future__ import annotations

import struct

from armrt.frontends.common.transposed_convolution import convolve_transposed, transposed_axes
from armrt.frontends.tflite.call import Call
from armrt.frontends.tflite.operators.layers import HYBRID, TYPES, apply_layer
from armrt.frontends.tflite.registry import operator
from armrt.graph.ir import Value
from armrt.ops.layers.convolution3d import Convolution3d
from armrt.ops.layers.transpose_convolution import TransposeConvolution2d

_MEDIAPIPE_OPTIONS = struct.Struct("<3i")  # padding, and the strides along the width and the height
_MEDIAPIPE_PADDINGS = {1: "same", 2: "valid"}


def _per_axis(call: Call, option: str) -> tuple[int, ...]:
    return tuple(getattr(call.options, f"{option}_{axis}") for axis in "dhw")


@operator("TRANSPOSE_CONV", version=5, types=TYPES, inputs=(3, 4), typed_input=2, note=HYBRID)
def translate_transpose_convolution(call: Call) -> Value:
    options, shape = call.options, tuple(call.integers(0, 4))
    (_, weights, source), stride = call.inputs[:3], (options.stride_h, options.stride_w)
    if len(weights.shape) != 4:
        raise ValueError(f"the weights have shape {weights.shape}; expected 4 dimensions")
    axes = transposed_axes(source, weights, shape[1:3], stride=stride, padding=options.padding)
    crop = tuple((axis.before, axis.after) for axis in axes)
    result = apply_layer(call, TransposeConvolution2d, source, 3, stride=stride, crop=crop)
    if result.shape != shape:
        raise ValueError(f"the output's shape is given as {shape}; expected {result.shape}")
    return result


@operator("CONV_3D", version=1, types="float32", inputs=(2, 3))
def translate_convolution_3d(call: Call) -> Value:
    options = call.options
    call.constant(1)  # refuses computed weights
    layer = call.make(
        Convolution3d,
        weights=call.transpose(call.inputs[1], (4, 0, 1, 2, 3)).handle,
        bias=call.weights(2) if call.optional(2) else None,
        stride=_per_axis(call, "stride"),
        padding=options.padding,
        dilation=_per_axis(call, "dilation"),
        activation=options.activation,
    )
    return call.apply(layer, call.inputs[0])


@operator("CONV_3D_TRANSPOSE", version=1, types="float32", inputs=(3, 4), typed_input=2)
def translate_transpose_convolution_3d(call: Call) -> Value:
    shape, source = tuple(call.integers(0, 5)), call.inputs[2]
    filters = call.converted(call.transpose(call.inputs[1], (3, 0, 1, 2, 4)))
    options = {name: _per_axis(call, name) for name in ("stride", "dilation")}
    axes = transposed_axes(source, filters, shape[1:4], padding=call.options.padding, **options)
    result = call.clamped(convolve_transposed(call, source, filters, call.optional(3), axes), call.options.activation)
    if result.shape != shape:
        raise ValueError(f"the output's shape is given as {shape}; expected {result.shape}")
    return result


@operator("Convolution2DTransposeBias", version=1, types="float32", inputs=3, note="MediaPipe's")
def translate_transpose_convolution_with_bias(call: Call) -> Value:
    (source, weights, bias), options = call.inputs, call.operator.custom_options
    if len(options) < _MEDIAPIPE_OPTIONS.size:
        raise ValueError(f"the options have {len(options)} bytes; expected {_MEDIAPIPE_OPTIONS.size}")
    padding, stride_w, stride_h = _MEDIAPIPE_OPTIONS.unpack_from(options)
    if padding not in _MEDIAPIPE_PADDINGS:
        raise ValueError(f"the padding is {padding}; expected 1 for same or 2 for valid")
    stride, padding = (stride_h, stride_w), _MEDIAPIPE_PADDINGS[padding]
    # Several output sizes fit one input. The file says which, unless the input was resized.
    size = call.output_tensor().shape[1:3]
    if source.shape[1:3] != call.input_tensor(0).shape[1:3] or len(size) != 2:
        reaches = stride if padding == "same" else weights.shape[1:3]
        size = tuple((length - 1) * step + reach for length, step, reach in zip(source.shape[1:3], stride, reaches))
    axes = transposed_axes(source, weights, size, stride=stride, padding=padding)
    return convolve_transposed(call, source, call.converted(weights), bias, axes)
