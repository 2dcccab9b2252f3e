"""Elementwise arithmetic, conversions and reductions."""

from armrt.core.lazy import lazy_submodules

# Common operators share a module with rare ones that need these.
__getattr__ = lazy_submodules(__name__, "convert reduce select")
