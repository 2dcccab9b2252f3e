"""What an interpreter needs to know of its file to run it. It is plain data, so a cache can stand in for the reader."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from armrt.core.errors import ModelError
from armrt.core.lazy import late_import

if TYPE_CHECKING:
    from armrt.frontends.source import Source
    from armrt.frontends.tflite.file import FileTensor
    from armrt.frontends.tflite.source import TfliteSource


class TensorOutline(NamedTuple):
    """The fields of a `FileTensor` that LiteRT's tensor details show."""

    number: int
    name: str
    type: str
    shape: tuple[int, ...]
    shape_signature: tuple[int, ...]
    scales: list[float]
    zero_points: list[int]
    quantized_dimension: int

    @classmethod
    def of(cls, tensor: FileTensor) -> TensorOutline:
        quantization = tensor.scales.tolist(), tensor.zero_points.tolist(), tensor.quantized_dimension
        return cls(tensor.index, tensor.name, tensor.type, tensor.shape, tensor.shape_signature, *quantization)

    def __str__(self) -> str:
        return f"tensor {self.number} ({self.name[:80]!r})"


class SubgraphOutline(NamedTuple):
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    variables: dict[int, str]  # the state's name, for each variable tensor
    tensors: dict[int, tuple[Any, ...]]  # the fields of a TensorOutline, for each of the above


def as_tflite(source: Source) -> TfliteSource:
    with late_import():
        from armrt.frontends.tflite.source import TfliteSource
    source = getattr(source, "uncalibrated", source)
    if not isinstance(source, TfliteSource):
        raise ModelError("this is not a .tflite model, which an Interpreter needs; armrt.load takes it")
    return source


def outline_file(source: Source) -> tuple[list[tuple[Any, ...]], dict[str, tuple[Any, ...]]]:
    """The fields of each subgraph's outline, and each signature's subgraph, inputs and outputs."""
    tflite = as_tflite(source)
    try:
        tflite.check_supported(0)
    except ModelError:
        # As in LiteRT, a model with an unknown custom operator can be inspected, and fails when it is allocated.
        if not tflite.has_unknown_custom_operator():
            raise
    subgraphs = [tuple(_outline_subgraph(tflite, number)) for number in range(len(tflite.file.subgraphs))]
    return subgraphs, {key: tuple(signature) for key, signature in tflite.file.signatures.items()}


def _outline_subgraph(source: TfliteSource, number: int) -> SubgraphOutline:
    graph = source.file.subgraphs[number]
    variables = {x.index: source.state_name(number, x.index) for x in graph.tensors if x.is_variable}
    shown = (*graph.inputs, *graph.outputs, *variables)
    tensors = {index: tuple(TensorOutline.of(graph.tensors[index])) for index in shown}
    return SubgraphOutline(graph.inputs, graph.outputs, variables, tensors)
