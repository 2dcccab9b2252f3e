"""What can be told of a file without a front end: its format, or what it is instead."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from armrt.core import limits
from armrt.frontends.protobuf import locate_fields

_CONVERT = "convert it to .tflite first"
_ONNX_WEIGHTS = 7, 5, 9  # the fields that lead from a model to its graph, to an initialiser, and to that one's bytes
_EXTERNAL_KEY = b"location"
_FEWEST_SKIPPED_BYTES = 2**16


def is_tflite(data: bytes) -> bool:
    return data[4:8] == b"TFL3"


def is_onnx(data: bytes) -> bool:
    """Protocol buffers have no magic. An ONNX model starts with its IR version, and then another of its fields."""
    return len(data) > 2 and data[0] == 8 and 1 < data[1] < 32 and data[2] in b"\x12\x1a\x22\x28\x32\x3a\x42\x72"


def may_have_external_data(onnx: bytes) -> bool:
    """Whether it has the key that names a file of weights. Searching the weights too would take longer than reading."""
    position = 0
    with contextlib.suppress(ValueError):  # the reader reports damage
        for weights in _large_fields(onnx, slice(0, len(onnx)), _ONNX_WEIGHTS, iter(range(limits.FIELDS))):
            if onnx.find(_EXTERNAL_KEY, position, weights.start) >= 0:
                return True
            position = weights.stop
    return onnx.find(_EXTERNAL_KEY, position) >= 0


def _large_fields(data: bytes, message: slice, path: Sequence[int], budget: Iterator[int]) -> Iterator[slice]:
    for _, (number, value) in zip(budget, locate_fields(data, message.start, message.stop)):
        if number == path[0] and isinstance(value, slice) and value.stop - value.start >= _FEWEST_SKIPPED_BYTES:
            yield from _large_fields(data, value, path[1:], budget) if path[1:] else [value]


def describe_foreign(data: bytes) -> str:
    start, ends = data[:256], data[:4096] + data[-4096:]
    if not data:
        return "the file is empty"
    if start.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer; fetch the model itself with `git lfs pull`"
    if start.startswith(b"\x89HDF"):
        return f"it is an HDF5 file, such as a Keras .h5 model; {_CONVERT}"
    if start.startswith(b"PK\x03\x04"):
        if b"config.json" in ends or b"model.weights.h5" in ends:
            return f"it is a Keras .keras archive; {_CONVERT}"
        if b"data.pkl" in ends:
            return "it is a PyTorch checkpoint; export the model to ONNX first"
        return "it is a zip archive, such as a Keras .keras file or a MediaPipe .task bundle; unpack or convert it"
    if start.startswith(b"\x1f\x8b"):
        return "it is compressed with gzip; unpack it first"
    if start.lstrip().lower().startswith((b"<!doctype", b"<html")):
        return "it is a web page (HTML); download the raw file instead"
    if start.startswith(b"\x93NUMPY"):
        return "it is a numpy .npy array"
    if start[4:8] == b"ORTM":
        return "it is an ONNX Runtime .ort model; use the .onnx file that it was made from"
    if start.startswith(b"\x08\x01\x12"):  # a protocol buffer whose first field, the schema's version, is 1
        return f"it looks like a TensorFlow SavedModel; {_CONVERT}"
    if is_onnx(data):
        return "it looks like an ONNX model, which armrt.load runs"
    if len(data) < 8:
        return f"it has only {len(data)} bytes"
    return f"bytes 4 to 8 are {data[4:8]!r}; expected b'TFL3'"
