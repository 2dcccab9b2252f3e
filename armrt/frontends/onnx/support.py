"""What can be told about a file without shapes: whether its opset, operators and types exist here."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from armrt.core.errors import ModelError
from armrt.frontends.common.registry import refuse_any
from armrt.frontends.onnx.file import HELD_TYPES, WIDENED_TYPES, File, FileGraph, FileTensor, Operator, type_name
from armrt.frontends.onnx.operators import entry_of

OPSETS = range(7, 30)
_LEADING_OPTIONAL_INPUTS = {"Loop": 2, "Scan": 1}
# A constant that is held in a wider type may go only where the width makes no difference.
_KEEP_WIDENED = """
    Concat Constant ConstantOfShape Expand Flatten Gather GatherElements GatherND Identity Max Min Reshape Slice Split
    Squeeze Tile Transpose Unsqueeze Where
""".split()  # noqa: SIM905
_READ_WIDENED = "Cast DequantizeLinear Equal Greater GreaterOrEqual Less LessOrEqual Shape Size".split()  # noqa: SIM905


def check_supported(file: File) -> None:
    """Raises one error that lists every operator, attribute and type that cannot run."""
    absent = next((tensor.external for tensor in file.tensors if tensor.external), None)
    if absent:
        raise ModelError(
            f"the model keeps weights in {absent.location[:200]!r}; load it by its path, so that they can be found"
        )
    refuse_any(_problems(file))


def _problems(file: File) -> Iterator[str]:
    if file.opset not in OPSETS and any("." not in operator.name for operator in file.graph.walk()):
        yield f"opset {file.opset} (opsets {OPSETS[0]} to {OPSETS[-1]} run)"
    for operator in file.graph.walk():
        yield from _operator_problems(operator)
    yield from _constant_problems(file.graph, {})
    for port in file.graph.inputs:
        if port.type not in HELD_TYPES:
            yield f"an input of type {port.type}"
    for port in file.graph.outputs:
        if port.type not in (*HELD_TYPES, "undefined"):
            yield f"an output of type {port.type}"


def _constant_problems(graph: FileGraph, outer: Mapping[str, str]) -> Iterator[str]:
    """`outer` has the type of each widened tensor that the graph captures."""
    widened = {**outer, **{name: x.type for name, x in graph.initialisers.items() if x.type in WIDENED_TYPES}}
    tensors = list(graph.initialisers.values())
    for operator in graph.operators:
        for inner in operator.graphs:
            yield from _constant_problems(inner, {name: widened[name] for name in inner.captured if name in widened})
        own = [value for value in operator.attributes.values() if isinstance(value, FileTensor)]
        tensors += own
        types = [*map(widened.get, operator.inputs), *(tensor.type for tensor in own)]
        found = next((name for name in types if name in WIDENED_TYPES), None)
        if found and operator.name in _KEEP_WIDENED:
            widened.update(dict.fromkeys(filter(None, operator.outputs), found))
        elif found and operator.name not in _READ_WIDENED:
            yield f"{operator.name} on {found}"
    yield from (f"a constant of type {x.type}" for x in tensors if x.type not in (*HELD_TYPES, *WIDENED_TYPES))
    yield from (f"an output of type {widened[port.name]}" for port in graph.outputs if port.name in widened)


def _operator_problems(operator: Operator) -> Iterator[str]:
    name, entry = operator.name, entry_of(operator.name)
    if entry is None:
        yield f"the operator {name}"
        return
    if problem := entry.input_problem(name, operator.inputs, _LEADING_OPTIONAL_INPUTS.get(name, 0)):
        yield problem
    for attribute in operator.attributes:
        if attribute not in entry.attributes and not attribute.startswith("__"):  # those are tools' own notes
            yield f"{name} with the attribute {attribute[:80]}"
    target = operator.attributes.get("to")
    if name == "Cast" and isinstance(target, int) and type_name(target) not in HELD_TYPES:
        yield f"Cast to {type_name(target)}"
