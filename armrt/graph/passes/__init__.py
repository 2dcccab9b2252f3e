"""Each pass takes a `Rewriter`, and leaves a graph that gives the same answers."""

from armrt.core.lazy import lazy_submodules

# Importing them all takes longer than preparing a small model.
__getattr__ = lazy_submodules(__name__, "dead_code fusion layout loops padding repeats tables")
