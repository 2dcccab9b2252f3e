"""Operators that move values without changing them."""

from armrt.core.lazy import lazy_submodules

# Common operators share a module with rare ones that need these.
__getattr__ = lazy_submodules(__name__, "dynamic_slicing pad set_item space_to_depth transpose")
