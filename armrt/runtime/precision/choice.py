"""Which precision a model runs in."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Union

from armrt.core.lazy import late_import

if TYPE_CHECKING:
    from armrt.runtime.precision.record import Calibration
    from armrt.runtime.request import Scheme

PRECISIONS = ("float32", "float16", "int8")
Precision = Union[str, os.PathLike[str], "Calibration", None]


def choose_precision(precision: Precision) -> str | Calibration:
    """`precision`, else ARMRT_PRECISION, else the file's own arithmetic. A path is that of a calibration."""
    name = "ARMRT_PRECISION" if precision is None else "precision"
    if precision is None:
        precision = os.environ.get("ARMRT_PRECISION") or "float32"
    if isinstance(precision, str) and precision.lower() in PRECISIONS:
        return precision.lower()
    with late_import():
        from armrt.runtime.precision.record import Calibration
    if isinstance(precision, Calibration):
        return precision
    if isinstance(precision, os.PathLike) or (isinstance(precision, str) and os.path.exists(precision)):
        return Calibration.load(precision)
    raise ValueError(
        f"{name} is {precision!r}; expected one of {', '.join(PRECISIONS)}, a Calibration, or the path of a saved one"
    )


def as_option(precision: str | Calibration) -> str | Scheme:
    """The part of it that plans depend on."""
    return precision if isinstance(precision, str) else precision._scheme
