"""`OrtValue`, which on a CPU is a numpy array by another name, and onnxruntime's names for types."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from armrt.core.lazy import late_import

_OWN_NAMES = {"float32": "float", "float64": "double"}  # the others have numpy's names


class OrtValue:
    """A tensor in the CPU's memory. It shares that with the contiguous array that it is made from."""

    def __init__(self, array: np.ndarray) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: np.ndarray, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        check_device(device_type)
        if not isinstance(numpy_obj, np.ndarray) or numpy_obj.dtype.kind not in "biuf":
            found = getattr(numpy_obj, "dtype", type(numpy_obj).__name__)
            raise RuntimeError(f"an OrtValue cannot be made of {found}; expected an array of numbers")
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        """Zeros. `element_type` is numpy's, or its number in ONNX."""
        return cls.ortvalue_from_numpy(np.zeros(shape, _dtype(element_type)), device_type)

    def numpy(self) -> np.ndarray:
        """Its own memory, and not a copy."""
        return self._array.view()

    def update_inplace(self, data: np.ndarray | OrtValue) -> None:
        """Copies in as many values of the same type."""
        ours, theirs = self._array, np.asarray(data)
        if (theirs.size, theirs.dtype) != (ours.size, ours.dtype):
            raise RuntimeError(f"the data is {theirs.size} of {theirs.dtype}; expected {ours.size} of {ours.dtype}")
        ours[...] = theirs.reshape(ours.shape)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return tensor_type(self._array.dtype.name)

    def element_type(self) -> int:
        """Its type's number in ONNX."""
        with late_import():
            from armrt.frontends.onnx.file import TYPE_NAMES
        return TYPE_NAMES.index(self._array.dtype.name)

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._array, dtype) if copy else np.asarray(self.numpy(), dtype)


def tensor_type(numpy_name: str) -> str:
    return f"tensor({_OWN_NAMES.get(numpy_name, numpy_name)})"


def numpy_name(tensor_type: str) -> str:
    name = tensor_type.removeprefix("tensor(").removesuffix(")")
    return next((ours for ours, theirs in _OWN_NAMES.items() if theirs == name), name)


def check_device(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise RuntimeError(f"the device is {device_type!r}; expected 'cpu', which is all that armrt runs on")


def array_at(address: int, shape: Sequence[int], element_type: Any) -> np.ndarray:
    """A view of the caller's memory, which the caller keeps alive."""
    dtype = _dtype(element_type)
    if min(shape, default=0) < 0 or dtype.kind not in "biuf":
        raise RuntimeError(f"a buffer cannot hold {dtype} in the shape {tuple(shape)}")
    nbytes = math.prod(map(int, shape)) * dtype.itemsize
    if not nbytes:
        return np.empty(shape, dtype)
    if not address:
        raise RuntimeError(f"buffer_ptr is null; expected the address of {nbytes} bytes")
    memory: Any = (ctypes.c_char * nbytes).from_address(address)
    return np.frombuffer(memory, dtype).reshape(shape)


def _dtype(element_type: Any) -> np.dtype:
    if isinstance(element_type, int):
        with late_import():
            from armrt.frontends.onnx.file import type_name
        element_type = type_name(element_type)
    return np.dtype(element_type)
