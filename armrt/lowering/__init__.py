"""Kernel planners: they pack weights and choose the kernel calls that operators are made of."""

from armrt.core.lazy import lazy_submodules

# Only some kinds of model need these.
__getattr__ = lazy_submodules(__name__, "byte_arithmetic float16 int16_arithmetic table")
