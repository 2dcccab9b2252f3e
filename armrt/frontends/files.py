"""Reads a model's bytes, within the memory limit."""

from __future__ import annotations

import os
from typing import Any

from armrt.core import limits
from armrt.core.arguments import integer
from armrt.core.errors import ModelError
from armrt.core.lazy import late_import
from armrt.frontends.foreign import is_onnx, may_have_external_data


def checked_memory_limit(memory_limit: Any) -> int:
    """The caller's limit, or less if the address space is smaller."""
    return min(integer("memory_limit", memory_limit, 1, 2**64), limits.ADDRESSABLE)


def read_model_file(source: Any, memory_limit: int) -> bytes:
    """`source` is a path, or the bytes themselves. The result holds the whole model, with any external data."""
    if isinstance(source, (bytes, bytearray, memoryview)):
        _check_size("the model", memoryview(source).nbytes, memory_limit)
        return bytes(source)
    if not isinstance(source, (str, os.PathLike)):
        raise TypeError(f"the model is a {type(source).__name__}; expected a path or bytes")
    path = os.fsdecode(source)
    if os.path.exists(os.path.join(path, "saved_model.pb")):
        raise ModelError(f"{path} is a TensorFlow SavedModel; convert it to .tflite first")
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        _check_size(path, size, memory_limit)
        # A pipe or a device has no size, and may have no end.
        data = file.read(size or memory_limit + 1)
    _check_size(path, len(data), memory_limit)
    if is_onnx(data) and may_have_external_data(data):
        with late_import():
            from armrt.frontends.onnx.external import attach_external_data
        data = attach_external_data(data, path, memory_limit)
    return data


def _check_size(name: str, size: int, memory_limit: int) -> None:
    if size > memory_limit:
        raise ModelError(f"{name} is larger than the limit of {memory_limit} bytes, which memory_limit raises")
