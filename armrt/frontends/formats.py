"""Tells model formats apart by their content."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from armrt.core.errors import DamagedModelError
from armrt.core.lazy import late_import
from armrt.frontends.foreign import describe_foreign, is_onnx, is_tflite
from armrt.frontends.source import Source


class Format(NamedTuple):
    name: str
    recognises: Callable[[bytes], bool]
    parse: Callable[[bytes], Source]


def _parse_tflite(data: bytes) -> Source:
    with late_import():
        from armrt.frontends.tflite.source import TfliteSource
    return TfliteSource(data)


def _parse_onnx(data: bytes) -> Source:
    with late_import():
        from armrt.frontends.onnx.source import OnnxSource
    return OnnxSource(data)


FORMATS = [Format(".tflite", is_tflite, _parse_tflite), Format("ONNX", is_onnx, _parse_onnx)]


def parse_model(data: bytes) -> Source:
    """Raises ModelError for a damaged file, and for one in no known format."""
    for candidate in FORMATS:
        if candidate.recognises(data):
            return candidate.parse(data)
    names = " or ".join(candidate.name for candidate in FORMATS)
    raise DamagedModelError(f"this is not a {names} model: {describe_foreign(data)}")
