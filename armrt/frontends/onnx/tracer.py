"""Walks graphs with known input shapes, translation each operator into graph nodes."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from armrt.core.errors import ModelError
from armrt.core.tensor import DataType
from armrt.frontends.common.context import TraceContext
from armrt.frontends.onnx.call import Call
from armrt.frontends.onnx.file import FileGraph, FileTensor, Operator
from armrt.frontends.onnx.operators import entry_of
from armrt.graph.deferred import FEWEST_DEFERRED_BYTES
from armrt.graph.ir import Value

# armrt's narrow integers are quantised types, which round and saturate where ONNX's truncate and wrap.
_WIDER = {
    DataType.FLOAT16: DataType.FLOAT32,
    **{dtype: DataType.SIGNED32 for dtype in DataType if dtype.is_quantized},
}


class NotComputed(NamedTuple):
    """An optional output that the translation left out."""

    operator: str
    output: int


class Tracer:
    """A name of the file becomes a `Value`, or for a sequence a list of them."""

    def __init__(self, context: TraceContext, opset: int) -> None:
        self.context, self.opset = context, opset
        self.constants: dict[FileTensor, Value] = {}  # those that have been read
        self.arranged_weights: dict[Hashable, Value] = {}
        self._widened_constants: dict[Value, Value] = {}

    def constant(self, tensor: FileTensor) -> Value:
        if tensor not in self.constants:
            info = tensor.info
            self.context.budget.check_tensor(info)
            if not tensor.is_held_as_stored:
                self.context.budget.spend_on_constant(info)
            if tensor.holds_varints:
                self.context.budget.check_memory(f"decoding {tensor}", 16 * tensor.buffer.size)
            if tensor.is_held_as_stored and FEWEST_DEFERRED_BYTES <= tensor.nbytes == tensor.buffer.size:
                self.constants[tensor] = self.context.descriptors.deferred(info, tensor.buffer, tensor.values)
                return self.constants[tensor]
            values = tensor.values()
            if tensor.is_held_as_stored:
                self.context.descriptors.identify(values, tensor.buffer)
            self.constants[tensor] = Value(info, values)
        return self.constants[tensor]

    def trace_graph(self, graph: FileGraph, arguments: Sequence[Any], outer: Mapping[str, Any]) -> list[Any]:
        if len(arguments) != len(graph.inputs):
            raise ValueError(f"a subgraph has {len(graph.inputs)} inputs; expected {len(arguments)}")
        values = self.first_values(graph, arguments, outer)
        for operator in graph.operators:
            self.trace_operator(operator, values)
        return [self.read(values, port.name) for port in graph.outputs]

    def first_values(self, graph: FileGraph, arguments: Sequence[Any], outer: Mapping[str, Any]) -> dict[str, Any]:
        """What each name stands for before the graph's first operator. Look them up with `read`."""
        values = {**outer, **graph.initialisers, **{port.name: x for port, x in zip(graph.inputs, arguments)}}
        self.context.budget.count_operators((len(values) + len(graph.outputs)) // 64)
        return values

    def trace_operator(self, operator: Operator, values: dict[str, Any]) -> None:
        """Adds its outputs to `values`."""
        tensor_count = len(operator.inputs) + len(operator.captured) + len(operator.outputs)
        label = f"{operator.position} {operator.name}"
        results = self.context.trace_operator(label, tensor_count, self._translate, operator, values)
        for index, name in enumerate(operator.outputs):
            values[name] = results[index] if index < len(results) else NotComputed(operator.name, index)

    def read(self, values: Mapping[str, Any], name: str) -> Any:
        value = values[name]
        if isinstance(value, NotComputed):
            raise ModelError(f"{name[:80]!r} is output {value.output} of {value.operator}, which is not supported")
        return self.constant(value) if isinstance(value, FileTensor) else value

    def _translate(self, operator: Operator, values: Mapping[str, Any]) -> list[Any]:
        entry = entry_of(operator.name)
        assert entry
        inputs: list[Any] = [self.read(values, name) if name else None for name in operator.inputs]
        if not entry.takes_sequences and any(isinstance(value, list) for value in inputs):
            raise TypeError("an input is a sequence; expected tensors")
        call = Call(self, operator, inputs, [self.read(values, name) for name in operator.captured])
        if entry.widens:
            call.inputs = [value and self._widened(call, value) for value in inputs]
        results = entry.translate(call)
        results = results if isinstance(results, list) else [results]
        if entry.widens and (narrow := inputs[0]) and narrow.info.dtype in _WIDER:
            dtype = narrow.info.dtype
            results = [call.cast(x, dtype) if x.info.dtype is _WIDER[dtype] else x for x in results]
        return results

    def _widened(self, call: Call, value: Value) -> Value:
        if value.info.dtype not in _WIDER:
            return value
        if not value.is_constant:
            return call.cast(value, _WIDER[value.info.dtype])
        if value not in self._widened_constants:
            self._widened_constants[value] = call.cast(value, _WIDER[value.info.dtype])
        return self._widened_constants[value]
