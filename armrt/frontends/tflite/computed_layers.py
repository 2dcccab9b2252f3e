"""Layers whose weights or bias are computed while the model runs. They work in float32."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from armrt.core.tensor import DataType, TensorInfo
from armrt.frontends.common.convolution import convolve
from armrt.frontends.common.transposed_convolution import convolve_transposed
from armrt.frontends.common.windows import layer_axes
from armrt.frontends.tflite.call import Call
from armrt.graph.ir import Value
from armrt.ops.layers.depthwise import DepthwiseConvolution2d
from armrt.ops.layers.transpose_convolution import TransposeConvolution2d


def computed_layer(
    call: Call, kind: Callable[..., Any], source: Value, bias: Value | None, clamp: str, **options: Any
) -> Value:
    weights, target = call.inputs[1], call.declared()
    if target.dtype.numpy != source.info.dtype.numpy:
        raise TypeError(f"the output has type {target.dtype}; expected the input's, {source.info.dtype}")
    if weights.is_constant:
        handle = call.weights(1, is_hybrid=source.info.dtype.is_float)
        weights = call.literal(handle.array, handle.info)
    images, filters = call.converted(source), call.converted(weights)
    if filters.is_constant:
        sums = call.apply(call.make(kind, weights=filters.handle, **options), images)
    else:
        sums = _with_computed_filters(call, kind, images, filters, **options)
    if bias and bias.shape != sums.shape[-1:]:
        raise ValueError(f"the bias has shape {bias.shape}; expected {sums.shape[-1:]}")
    addend = _real_bias(call, bias, source.info, weights.info) if bias else 0
    return call.converted(call.binary("add", sums, addend, clamp), target)


def _with_computed_filters(call: Call, kind: object, images: Value, filters: Value, **options: Any) -> Value:
    if len(images.shape) != 4 or len(filters.shape) != 4 or 0 in images.shape[1:] + filters.shape:
        raise ValueError(f"the input and weights have shapes {images.shape} and {filters.shape}; expected 4-D ones")
    if kind is TransposeConvolution2d:
        axes = layer_axes(images.shape[1:3], filters.shape[1:3], options["stride"], "valid")
        cropped = [axis._replace(before=before, after=after) for axis, (before, after) in zip(axes, options["crop"])]
        return convolve_transposed(call, images, filters, None, cropped)
    if kind is DepthwiseConvolution2d:
        if filters.shape[0] != 1 or filters.shape[3] % images.shape[3]:
            wanted = f"(1, height, width, a multiple of {images.shape[3]})"
            raise ValueError(f"the weights have shape {filters.shape}; expected {wanted}")
        filters = call.transpose(filters, (3, 1, 2, 0))
    return convolve(call, images, filters, None, layer_axes(images.shape[1:3], filters.shape[1:3], **options))


def _real_bias(call: Call, bias: Value, source: TensorInfo, weights: TensorInfo) -> Value:
    """Beside a quantised input it counts steps of the input's scale times the weights', whatever its own scale is."""
    if bias.info.dtype.is_float != source.dtype.is_float:
        expected = "floats" if source.dtype.is_float else "integers"
        raise TypeError(f"the bias has type {bias.info.dtype}; expected {expected} for a {source.dtype} input")
    if source.dtype.is_float:
        return call.converted(bias)
    stored = call.view(bias, bias.shape, like=TensorInfo(bias.shape, bias.info.dtype))
    return call.mul(call.cast(stored, DataType.FLOAT32), np.multiply(source.scale, weights.scale))
