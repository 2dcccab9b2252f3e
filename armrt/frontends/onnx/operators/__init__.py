"""The translations of ONNX operators. Importing a module registers its operators."""

from __future__ import annotations

from armrt.core.lazy import lazy_import
from armrt.frontends.onnx.registry import ENTRIES, OnnxEntry

# Those that most models need come first, since they are imported in this order until an operator is found.
_MODULES = """
    activations arithmetic constants indexing matmul normalization reductions shapes quantize integer_products
    convolution padding pooling control_flow resize recurrent
    fused packed_matmul qlinear random sequences fourier suppression grid_sample
""".split()


def entries() -> dict[str, OnnxEntry]:
    """Every operator, by name."""
    for module in _MODULES:
        lazy_import(f"{__name__}.{module}")
    return ENTRIES


def entry_of(name: str) -> OnnxEntry | None:
    for module in _MODULES:
        if name in ENTRIES:
            break
        lazy_import(f"{__name__}.{module}")
    return ENTRIES.get(name)
