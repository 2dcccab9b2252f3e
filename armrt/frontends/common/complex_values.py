"""Complex tensors. A graph has none: each is traced as two float32 values, so the real operators serve for both."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from armrt.frontends.common.builder import NodeBuilder
from armrt.graph.ir import Value

if TYPE_CHECKING:
    from armrt.ops.signal.fourier import Fft, InverseRealFft, RealFft


class Complex(NamedTuple):
    """Both parts have the tensor's shape. A tensor that was cast from real values has no imaginary part."""

    real: Value
    imaginary: Value | None = None

    def parts(self, nodes: NodeBuilder) -> tuple[Value, Value]:
        """With zeros for an imaginary part that is missing."""
        if self.imaginary is not None:
            return self.real, self.imaginary
        return self.real, nodes.context.zeros(self.real.info)


def complex_sum(nodes: NodeBuilder, operation: str, left: Complex, right: Complex) -> Complex:
    """`operation` is "add" or "sub"."""
    return Complex(*(nodes.binary(operation, *pair) for pair in zip(left.parts(nodes), right.parts(nodes))))


def complex_product(nodes: NodeBuilder, left: Complex, right: Complex) -> Complex:
    if left.imaginary is None:
        left, right = right, left
    real = nodes.mul(left.real, right.real)
    if left.imaginary is None:
        return Complex(real)
    imaginary = nodes.mul(left.imaginary, right.real)
    if right.imaginary is None:
        return Complex(real, imaginary)
    real = nodes.sub(real, nodes.mul(left.imaginary, right.imaginary))
    return Complex(real, nodes.add(imaginary, nodes.mul(left.real, right.imaginary)))


def transformed(nodes: NodeBuilder, transform: Fft | RealFft | InverseRealFft, *planes: Value) -> list[Value]:
    nodes.context.budget.check_memory(f"a transform of length {transform.length}", transform.planning_bytes)
    return nodes.context.editor.add(transform, planes)
