"""Recurrent cells: the LSTMs and the GRU."""

from armrt.core.lazy import lazy_submodules

# A model seldom has more than one kind of cell.
__getattr__ = lazy_submodules(__name__, "gru")
