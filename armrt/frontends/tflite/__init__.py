"""Reads .tflite files and turns their operators into graphs of descriptors."""

from armrt.core.lazy import lazy_submodules

# Few files have these.
__getattr__ = lazy_submodules(__name__, "complex_operators sparsity variables")
