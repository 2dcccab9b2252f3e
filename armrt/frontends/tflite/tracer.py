"""Walks subgraphs with known input shapes, translation each operator into graph nodes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from armrt.core.errors import ModelError
from armrt.core.lazy import late_import
from armrt.frontends.common.complex_values import Complex
from armrt.frontends.common.context import TraceContext
from armrt.frontends.common.segments import SegmentTracer
from armrt.frontends.common.tensor_list import TensorList
from armrt.frontends.common.variables import Variable
from armrt.frontends.source import TraceRequest
from armrt.frontends.tflite import complex_operators, variables
from armrt.frontends.tflite.call import Call
from armrt.frontends.tflite.file import File, FileTensor, Operator
from armrt.frontends.tflite.open_slice import OpenSlice
from armrt.frontends.tflite.operators import entry_of
from armrt.graph.deferred import FEWEST_DEFERRED_BYTES
from armrt.graph.ir import Graph, Value

_HANDLE_TYPES = {Variable: "resource", TensorList: "variant", Complex: "complex64"}
HANDLE_KINDS = list(_HANDLE_TYPES)
_BYTES_TO_EXPAND = 16  # for each element of a sparse tensor: its positions are computed as integers


class Tracer:
    """A tensor of the file becomes a `Value`, a `Complex`, or a handle such as a `Variable` or a `TensorList`."""

    def __init__(self, file: File, context: TraceContext) -> None:
        self.file = file
        self.context = context
        self.initialisers: set[int] = set()
        self._constants: dict[FileTensor, Value] = {}

    def trace_model(self, request: TraceRequest, segment: SegmentTracer) -> tuple[Graph, tuple[int, ...]]:
        """The graph, whose last outputs are those of `request.kept` that are tensors with values, and their indices."""
        main, shapes = self.file.subgraphs[request.subgraph], () if request.cut else request.shapes
        inputs = [Value(main.tensors[index].info.with_shape(shape)) for index, shape in zip(main.inputs, shapes)]
        for value in inputs:
            self.context.budget.check_tensor(value.info)
        frame = _Frame(self.context, self.file, request.subgraph, self._constants)
        if not request.cut:
            frame.write_inputs(inputs)
        results, operators = [*main.outputs, *request.kept], main.operators
        segment.run(inputs, frame.values, lambda k: self._trace_operator(frame, operators[k]), len(operators), results)
        outputs, kept = segment.outputs, {}
        if not segment.handover:
            outputs = frame.outputs()
            if not all(isinstance(value, Value) for value in outputs):
                raise ModelError("an output of the model is a list or a resource; expected tensors")
            kept = {index: found for index in request.kept if (found := frame.value_of(index))}
            outputs += kept.values()
        return Graph(segment.inputs, outputs, self.context.editor.nodes, self.context.variables.states()), tuple(kept)

    def trace_subgraph(self, subgraph: int, arguments: Sequence[Any]) -> list[Any]:
        frame = _Frame(self.context, self.file, subgraph, self._constants)
        frame.write_inputs(arguments)
        for operator in self.file.subgraphs[subgraph].operators:
            self._trace_operator(frame, operator)
        return frame.outputs()

    def constant_tensors(self) -> list[FileTensor]:
        """Those that have been read."""
        return list(self._constants)

    def _trace_operator(self, frame: _Frame, operator: Operator) -> None:
        tensor_count = len(operator.inputs) + len(operator.outputs)
        label = f"{operator.position} {operator.name}"
        self.context.trace_operator(label, tensor_count, self._run_operator, frame, operator)

    def _run_operator(self, frame: _Frame, operator: Operator) -> None:
        frame.write_results(operator, self._translate(frame, operator))

    def _translate(self, frame: _Frame, operator: Operator) -> Any:
        entry = entry_of(operator.name)
        assert entry, "check_supported comes first"
        inputs = [None if index < 0 else frame.read(index, entry.takes_handles) for index in operator.inputs]
        call = Call(self, operator, frame.tensors, inputs)
        call.settle_quantization(entry.as_stored)
        if complex_operators.is_complex_form(call):
            return complex_operators.translate_with_complex(call, entry.translate)
        if OpenSlice in map(type, inputs):
            with late_import():
                from armrt.frontends.tflite.list_updates import translate_list_update
            return translate_list_update(call)
        if operator.name == "SLICE" and self.context.is_nested and OpenSlice(*call.inputs).has_computed_size:
            return OpenSlice(*call.inputs)
        return entry.translate(call)


class _Frame:
    """The tensors of one pass through a subgraph. `constants` is shared by all passes."""

    def __init__(self, context: TraceContext, file: File, number: int, constants: dict[FileTensor, Value]) -> None:
        self._context, self._number, self._constants = context, number, constants
        self._subgraph = file.subgraphs[number]
        self.tensors = self._subgraph.tensors
        self.values: dict[int, Any] = {}

    def write_inputs(self, arguments: Sequence[Any]) -> None:
        inputs = self._subgraph.inputs
        if len(arguments) != len(inputs):
            raise ModelError(f"subgraph {self._number} has {len(inputs)} inputs; expected {len(arguments)}")
        for index, argument in zip(inputs, arguments):
            self._write(index, argument)

    def write_results(self, operator: Operator, results: Any) -> None:
        """`results` is what a translation returned: one result, or a list of them."""
        results = results if isinstance(results, list) else [results]
        if len(results) != len(operator.outputs):
            raise ValueError(f"there are {len(operator.outputs)} outputs; expected {len(results)}")
        for index, result in zip(operator.outputs, results):
            if result is not None:  # else it is scratch memory, which nothing may read
                self._write(index, result)

    def outputs(self) -> list[Any]:
        results = [self.read(index) for index in self._subgraph.outputs]
        for result in results:
            if isinstance(result, OpenSlice):
                raise result.error()
        return results

    def read(self, index: int, keeps_handles: bool = False) -> Any:
        if index in self.values:
            return self.values[index]
        tensor = self.tensors[index]
        if tensor.is_variable:
            variable = variables.tensor_variable(self._number, index)
            return variable if keeps_handles else self._context.read_or_zero(variable, tensor.info)
        if tensor.type == "complex64" and tensor.is_stored:
            return self.values.setdefault(index, complex_operators.complex_constant(self._context.editor, tensor))
        if tensor not in self._constants:
            self._constants[tensor] = self._read_constant(tensor)
        self.values[index] = self._constants[tensor]
        return self.values[index]

    def value_of(self, index: int) -> Value | None:
        """None for a handle, and for a tensor that nothing writes."""
        tensor = self.tensors[index]
        value = self.read(index) if index in self.values or tensor.is_variable or tensor.is_stored else None
        return value if isinstance(value, Value) else None

    def _write(self, index: int, result: Any) -> None:
        tensor = self.tensors[index]
        if index in self.values:
            raise ModelError(f"{tensor} is written twice")
        if isinstance(result, Value):
            declared, found = tensor.info, result.info
            if declared.dtype.numpy != found.dtype.numpy:
                raise ModelError(f"{tensor} has type {tensor.type}; expected {found.dtype.numpy}")
            if found is not declared and found.axis is None:
                result = self._context.editor.view(result, found.shape, like=declared)
        elif not isinstance(result, OpenSlice) and tensor.type != _HANDLE_TYPES[type(result)]:
            raise ModelError(f"{tensor} has type {tensor.type}; expected {_HANDLE_TYPES[type(result)]}")
        self.values[index] = result

    def _read_constant(self, tensor: FileTensor) -> Value:
        if tensor.type in _HANDLE_TYPES.values() or (not tensor.is_stored and tensor.info.size):
            raise ModelError(f"{tensor} is read before it is written")
        is_verbatim = tensor.is_held_as_stored
        if not is_verbatim:
            self._context.budget.spend_on_constant(tensor.info)
        if tensor.sparsity:
            self._context.budget.check_memory(f"expanding {tensor}", _BYTES_TO_EXPAND * tensor.info.size)
        if is_verbatim and FEWEST_DEFERRED_BYTES <= tensor.info.nbytes <= tensor.buffer.size:
            return self._context.descriptors.deferred(tensor.info, tensor.buffer, lambda: tensor.constant)
        values = tensor.constant
        if values is None:  # it has no elements
            return self._context.zeros(tensor.info)
        if is_verbatim:
            self._context.descriptors.identify(values, tensor.buffer)
        return Value(tensor.info, values)
