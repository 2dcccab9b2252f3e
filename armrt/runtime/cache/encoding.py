"""Turns plain data into bytes and a blob of arrays, and back.

Reading makes only Python's own containers, arrays of numbers and the kinds in `_MAKERS`, so an entry cannot run code.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from armrt import _runner
from armrt.core.lazy import lazy_import
from armrt.core.records import NamedTuple
from armrt.core.tensor import ALIGNMENT, TensorHandle, TensorInfo
from armrt.program import instructions, program
from armrt.runtime import plan

_STREAM_TIMING = "armrt.core.stream_timing"  # only a stream's entries hold its records


@functools.cache
def _records_of(module: ModuleType) -> dict[str, type]:
    return {
        name: kind
        for name, kind in vars(module).items()
        if isinstance(kind, type) and NamedTuple in kind.__bases__ and kind is not instructions.Callback
    }


def _timing_record(name: str, *fields: Any) -> Any:
    return _records_of(lazy_import(_STREAM_TIMING))[name](*fields)


_RECORDS = _records_of(instructions) | _records_of(program) | _records_of(plan)
_MAKERS: dict[str, Callable[..., Any]] = {
    **_RECORDS,
    "timing": _timing_record,
    "number": lambda value: value,
    "TensorInfo": TensorInfo,
    "TensorHandle": TensorHandle,
}


class NotPlainError(TypeError):
    """The value refers to a live object, as the callback of a Debug layer does."""


class Blob:
    """Arrays one after another, each on a cache line."""

    def __init__(self) -> None:
        self.parts: list[bytes | memoryview] = []
        self._size = 0

    def add(self, array: np.ndarray) -> int:
        """Returns its offset."""
        offset, padding = self._size, -array.nbytes % ALIGNMENT
        self.parts += [bytes_of(array), bytes(padding)]
        self._size += array.nbytes + padding
        return offset


def bytes_of(array: np.ndarray) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def part_of(blob: np.ndarray, offset: int, nbytes: int) -> np.ndarray:
    if not 0 <= offset <= offset + nbytes <= len(blob) or offset % ALIGNMENT:
        raise ValueError("an array lies outside its entry")
    return blob[offset : offset + nbytes]


def encode(value: Any, blob: Blob) -> bytes:
    """Adds the value's arrays to `blob`."""

    def describe(value: Any) -> tuple[Any, ...]:
        kind = type(value)
        if _RECORDS.get(kind.__name__) is kind:
            return (kind.__name__, *value)
        if kind.__module__ == _STREAM_TIMING and NamedTuple in kind.__bases__:
            return ("timing", kind.__name__, *value)
        if kind is TensorInfo:
            return "TensorInfo", value.shape, value.dtype.name, value.scale, value.zero_point, value.axis
        if kind is TensorHandle:
            return "TensorHandle", value.info, value.array
        if kind is np.ndarray and value.dtype.kind in "biuf":
            return "array", blob.add(value), value.nbytes, value.dtype.str, value.shape
        if isinstance(value, (np.bool_, np.integer, np.floating)):
            return "number", value.item()
        raise NotPlainError(f"a {kind.__name__} cannot be stored")

    return _runner.pack_data(value, describe)


def decode(text: bytes, blob: np.ndarray) -> Any:
    """The arrays are views of `blob`."""

    def array(offset: int, nbytes: int, dtype: str, shape: tuple[int, ...]) -> np.ndarray:
        if len(dtype) != 3 or dtype[1] not in "biuf":
            raise ValueError(f"an array has type {dtype}")
        return part_of(blob, offset, nbytes).view(dtype).reshape(shape)

    return _runner.unpack_data(text, {**_MAKERS, "array": array})
