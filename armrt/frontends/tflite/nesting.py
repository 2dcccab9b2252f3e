"""Which subgraphs call which."""

from __future__ import annotations

from collections.abc import Iterable

from armrt.core import limits
from armrt.core.errors import ModelError
from armrt.frontends.tflite.file import File, Operator


def called_subgraphs(operator: Operator) -> list[int]:
    return [index for name, index in vars(operator.options).items() if name.endswith("subgraph_index")]


def reachable_subgraphs(file: File, roots: Iterable[int]) -> list[int]:
    """The roots and all that they call. Refuses recursion, and nesting past the limit."""
    heights: dict[int, int] = {}  # how many levels of subgraphs each one calls

    def height(index: int, callers: tuple[int, ...]) -> int:
        if not 0 <= index < len(file.subgraphs):
            raise ModelError(f"an operator calls subgraph {index}; expected one below {len(file.subgraphs)}")
        if index in callers:
            raise ModelError(f"subgraph {index} calls itself; recursive subgraphs cannot run")
        if len(callers) + heights.get(index, 0) > limits.NESTING:
            raise ModelError(f"subgraphs are nested past the limit of {limits.NESTING}")
        if index not in heights:
            called = {callee for operator in file.subgraphs[index].operators for callee in called_subgraphs(operator)}
            heights[index] = max((1 + height(callee, (*callers, index)) for callee in called), default=0)
        return heights[index]

    for root in roots:
        height(root, ())
    return sorted(heights)
