"""Recognises LSTM and GRU cells that are spelled out in plain operators."""

from armrt.core.lazy import lazy_submodules

# Only recurrent models need these.
__getattr__ = lazy_submodules(__name__, "chains fusion nodes projections")
