"""Parses an ONNX file into records. The field numbers are those of onnx.proto."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from armrt.core import limits
from armrt.core.errors import DamagedModelError, ModelError
from armrt.core.lazy import late_import
from armrt.frontends.buffers import Buffer, Content
from armrt.frontends.onnx.file import (
    HELD_TYPES,
    WIDENED_TYPES,
    ExternalData,
    File,
    FileGraph,
    FileTensor,
    Operator,
    Port,
    SparseTensor,
    check_limit,
    type_name,
)
from armrt.frontends.onnx.functions import Function, Inliner, Reference
from armrt.frontends.onnx.messages import Message, Wire
from armrt.frontends.onnx.ordering import runnable

KEY, VALUE = 1, 2  # of a pair
# A field of armrt's own, which other readers skip: pairs of an `ExternalData.key` and the bytes that it stands for.
MODEL_ATTACHMENTS = 2**21
_MODEL_FORMAT, _MODEL_VERSION, _MODEL_GRAPH, _MODEL_OPSETS, _MODEL_METADATA, _MODEL_FUNCTIONS = 1, 5, 7, 8, 14, 25
_MODEL_TEXTS = {"producer_name": 2, "domain": 4, "description": 6}
_GRAPH_TEXTS = {"graph_name": 2, "graph_description": 10}
_OPSET_DOMAIN, _OPSET_VERSION = 1, 2
_GRAPH_NODES, _GRAPH_INITIALISERS, _GRAPH_INPUTS, _GRAPH_OUTPUTS, _GRAPH_SPARSE = 1, 5, 11, 12, 15
_FUNCTION_INPUTS, _FUNCTION_OUTPUTS, _FUNCTION_NODES, _FUNCTION_OPSETS, _FUNCTION_DEFAULTS = 4, 5, 7, 9, 11
_NODE_INPUTS, _NODE_OUTPUTS, _NODE_ATTRIBUTES = 1, 2, 5
_FUNCTION_NAME, _NODE_NAME = (1, 10, 13), (4, 7, 8)  # each with its domain and its overload
_ATTRIBUTE_NAME, _ATTRIBUTE_KIND, _ATTRIBUTE_REFERENCE, _ATTRIBUTE_SPARSE = 1, 20, 21, 22
# The field that holds each kind of attribute is the kind's number plus one.
_FLOAT, _INTEGER, _TEXT, _TENSOR, _GRAPH, _FLOATS, _INTEGERS, _TEXTS = range(2, 10)
_TENSOR_SHAPE, _TENSOR_TYPE, _TENSOR_NAME, _TENSOR_RAW, _TENSOR_EXTERNAL, _TENSOR_IS_EXTERNAL = 1, 2, 8, 9, 13, 14
_TENSOR_FLOATS = {"float32": 4, "float64": 10}
_TENSOR_INT32S, _TENSOR_WIDE_INTEGERS = 5, {"int64": 7, "uint32": 11, "uint64": 11}
_SPARSE_VALUES, _SPARSE_INDICES, _SPARSE_SHAPE = 1, 2, 3
_PORT_NAME, _PORT_TYPE = 1, 2
_TYPE_TENSOR, _TYPE_ELEMENT, _TYPE_SHAPE, _SHAPE_AXES, _AXIS_LENGTH, _AXIS_NAME = 1, 1, 2, 1, 1, 2

_OTHER_TYPES = {4: "sequence", 5: "map", 7: "opaque", 8: "sparse tensor", 9: "optional"}
_STANDARD_DOMAINS = ("", "ai.onnx")


def read(data: bytes) -> File:
    """A tensor that has `external` set lies in a file that is not attached."""
    try:
        return _Reader(data).file()
    except ModelError:
        raise
    except ValueError as error:
        raise DamagedModelError(f"the ONNX model is damaged or cut short: {error}") from None


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._model = Message(Wire(data), slice(0, len(data)))
        self._attached = {
            pair.joined(KEY): span for pair in self._model.messages(MODEL_ATTACHMENTS) for span in pair.spans(VALUE)
        }
        self._tensors: list[FileTensor] = []
        self._spans: dict[FileTensor, tuple[int, int]] = {}  # the start and size of values that lie in one piece
        self._operator_count = self._graph_count = 0

    def file(self) -> File:
        model = self._model
        if _MODEL_GRAPH not in model or _MODEL_OPSETS not in model:
            raise ValueError("it has no graph, or no opset")
        main, functions = model.message(_MODEL_GRAPH), list(model.messages(_MODEL_FUNCTIONS))
        graph = self._graph(main, depth=0)
        if functions:
            graph = Inliner({_qualified_name(x, _FUNCTION_NAME): self._function(x) for x in functions}).inlined(graph)
        graph = runnable(graph)
        description: dict[str, Any] = {
            **{key: model.text(field) for key, field in _MODEL_TEXTS.items()},
            **{key: main.text(field) for key, field in _GRAPH_TEXTS.items()},
            "version": model.integer(_MODEL_VERSION),
        }
        if graph.captured:
            raise ValueError(f"tensor {graph.captured[0][:80]!r} is read, but never written")
        looked_up = {name for operator in graph.operators if operator.name == "Gather" for name in operator.inputs[:1]}
        tables = [span for tensor, span in self._spans.items() if tensor.name in looked_up]
        content = Content(self._data, self._spans.values(), tables)
        for tensor, span in self._spans.items():
            tensor.buffer = content.buffers[span]
        opset = _standard_opset(model, _MODEL_OPSETS)
        opset = opset or max((_standard_opset(function, _FUNCTION_OPSETS) for function in functions), default=0)
        return File(graph, opset, _pairs(model, _MODEL_METADATA), description, self._tensors, content)

    def _graph(self, message: Message, depth: int) -> FileGraph:
        self._graph_count += 1
        check_limit(depth, limits.NESTING, "levels of nested subgraphs")
        check_limit(self._graph_count, limits.SUBGRAPHS, "subgraphs")
        own = sum(len(message.occurrences(field)) for field in (_GRAPH_INITIALISERS, _GRAPH_INPUTS, _GRAPH_OUTPUTS))
        check_limit(len(self._tensors) + own, limits.TENSORS, "tensors")
        operators = self._operators(message, _GRAPH_NODES, depth)
        dense = map(self._tensor, message.messages(_GRAPH_INITIALISERS))
        initialisers = {x.name: x for x in (*dense, *map(self._sparse_tensor, message.messages(_GRAPH_SPARSE)))}
        ports, outputs = (list(map(_port, message.messages(field))) for field in (_GRAPH_INPUTS, _GRAPH_OUTPUTS))
        inputs = [port for port in ports if port.name not in initialisers]
        defaults = []
        if self._model.integer(_MODEL_FORMAT) >= 4:  # earlier ones had to list every initialiser as an input
            defaults = [port for port in ports if port.name in initialisers and port.type in HELD_TYPES]
        return FileGraph(inputs, outputs, initialisers, operators, defaults=defaults)

    def _function(self, message: Message) -> Function:
        ports = message.texts(_FUNCTION_INPUTS), message.texts(_FUNCTION_OUTPUTS)
        defaults = self._attributes(message, _FUNCTION_DEFAULTS, depth=0)
        return Function(*ports, defaults, self._operators(message, _FUNCTION_NODES, depth=0))

    def _operators(self, message: Message, field: int, depth: int) -> list[Operator]:
        self._operator_count += len(message.occurrences(field))
        check_limit(self._operator_count, limits.OPERATORS, "operators")
        return [self._operator(position, node, depth) for position, node in enumerate(message.messages(field))]

    def _operator(self, position: int, message: Message, depth: int) -> Operator:
        inputs, outputs = message.texts(_NODE_INPUTS), message.texts(_NODE_OUTPUTS)
        attributes = self._attributes(message, _NODE_ATTRIBUTES, depth)
        return Operator(position, _qualified_name(message, _NODE_NAME), inputs, outputs, attributes)

    def _attributes(self, message: Message, field: int, depth: int) -> dict[str, Any]:
        return {x.text(_ATTRIBUTE_NAME): self._attribute(x, depth) for x in message.messages(field)}

    def _attribute(self, message: Message, depth: int) -> Any:
        if reference := message.text(_ATTRIBUTE_REFERENCE):
            return Reference(reference)
        field = message.integer(_ATTRIBUTE_KIND) + 1
        if field == _INTEGER:
            return message.integer(field)
        if field == _INTEGERS:
            return message.integers(field)
        if field == _FLOAT:
            return [0.0, *message.floats(field)][-1]
        if field == _FLOATS:
            return message.floats(field)
        if field == _TEXT:
            return message.text(field)
        if field == _TEXTS:
            return message.texts(field)
        if field == _TENSOR:
            return self._tensor(message.message(field))
        if field == _GRAPH:
            return self._graph(message.message(field), depth + 1)
        return self._sparse_tensor(message.message(_ATTRIBUTE_SPARSE)) if _ATTRIBUTE_SPARSE in message else None

    def _sparse_tensor(self, message: Message) -> FileTensor:
        entries, indices = (self._tensor(message.message(field)) for field in (_SPARSE_VALUES, _SPARSE_INDICES))
        return SparseTensor(entries, indices, _shape(message, _SPARSE_SHAPE, entries.name))

    def _tensor(self, message: Message) -> FileTensor:
        name = message.text(_TENSOR_NAME)
        tensor = FileTensor(name, type_name(message.integer(_TENSOR_TYPE)), _shape(message, _TENSOR_SHAPE, name))
        self._tensors.append(tensor)
        if tensor.type not in HELD_TYPES and tensor.type not in WIDENED_TYPES:
            return tensor
        if message.integer(_TENSOR_IS_EXTERNAL):
            self._find_external(tensor, _pairs(message, _TENSOR_EXTERNAL))
        elif _TENSOR_RAW in message:
            self._place(tensor, message.spans(_TENSOR_RAW)[-1])
        else:
            self._read_typed_values(tensor, message)
        return tensor

    def _read_typed_values(self, tensor: FileTensor, message: Message) -> None:
        field = _TENSOR_FLOATS.get(tensor.type) or _TENSOR_WIDE_INTEGERS.get(tensor.type, _TENSOR_INT32S)
        is_integers, occurrences = tensor.type not in _TENSOR_FLOATS, message.occurrences(field)
        if len(occurrences) == 1 and isinstance(occurrences[0], slice):
            tensor.holds_varints = is_integers
            self._place(tensor, occurrences[0])
        elif is_integers:
            tensor.buffer = Buffer(np.array(message.integers(field), np.int64).astype(tensor.storage).tobytes())
        else:
            tensor.buffer = Buffer(message.joined(field))

    def _find_external(self, tensor: FileTensor, entries: dict[str, str]) -> None:
        offset, size = entries.get("offset", "0"), entries.get("length", str(tensor.nbytes))
        if not all(text.isdecimal() and len(text) < 20 for text in (offset, size)) or int(size) != tensor.nbytes:
            raise ValueError(f"{tensor} has {size[:20]} external bytes at {offset[:20]}; expected {tensor.nbytes}")
        external = ExternalData(entries.get("location", ""), int(offset), int(size))
        if external.key in self._attached:
            self._place(tensor, self._attached[external.key])
        else:
            tensor.external = external

    def _place(self, tensor: FileTensor, span: slice) -> None:
        self._spans[tensor] = span.start, span.stop - span.start


def _qualified_name(message: Message, fields: Sequence[int]) -> str:
    """Of an operator or a function, from the fields of its name, its domain and its overload."""
    name, domain, overload = map(message.text, fields)
    name = name if domain in _STANDARD_DOMAINS else f"{domain}.{name}"
    name = f"{name}:{overload}" if overload else name
    if len(name) <= 80:
        return name
    with late_import():
        import hashlib
    # Messages quote it, and two long ones must stay distinct.
    return f"{name[:60]}...{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def _standard_opset(message: Message, field: int) -> int:
    """0 if it imports none."""
    opsets = {opset.text(_OPSET_DOMAIN): opset.integer(_OPSET_VERSION) for opset in message.messages(field)}
    return max(opsets.get(domain, 0) for domain in _STANDARD_DOMAINS)


def _shape(message: Message, field: int, name: str) -> tuple[int, ...]:
    shape = tuple(message.integers(field))
    check_limit(len(shape), limits.RANK, f"dimensions, in tensor {name[:80]!r}")
    if min(shape, default=0) < 0:
        raise ValueError(f"tensor {name[:80]!r} has shape {shape}")
    return shape


def _pairs(message: Message, field: int) -> dict[str, str]:
    return {pair.text(KEY): pair.text(VALUE) for pair in message.messages(field)}


def _port(message: Message) -> Port:
    name, declared = message.text(_PORT_NAME), message.message(_PORT_TYPE)
    if _TYPE_TENSOR not in declared:
        return Port(name, next((kind for field, kind in _OTHER_TYPES.items() if field in declared), "undefined"), None)
    tensor = declared.message(_TYPE_TENSOR)
    element = type_name(tensor.integer(_TYPE_ELEMENT))
    if _TYPE_SHAPE not in tensor:
        return Port(name, element, None)
    shape = tensor.message(_TYPE_SHAPE)
    check_limit(len(shape.occurrences(_SHAPE_AXES)), limits.RANK, f"dimensions, in tensor {name[:80]!r}")
    axes = list(shape.messages(_SHAPE_AXES))
    lengths = tuple(max(axis.integer(_AXIS_LENGTH, -1), -1) for axis in axes)
    return Port(name, element, lengths, tuple(axis.text(_AXIS_NAME) for axis in axes))
