"""Tensors, quantisation, errors, limits, argument checks and window geometry."""

from armrt.core.lazy import lazy_submodules

# Only convolutions and pools need it.
__getattr__ = lazy_submodules(__name__, "windows")
