"""Turns the bytes of a .tflite file into records, checking every index. Slot numbers are those of LiteRT's schema."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

from armrt.core import limits
from armrt.core.errors import ModelError
from armrt.frontends.buffers import Buffer, Content
from armrt.frontends.foreign import describe_foreign, is_tflite
from armrt.frontends.tflite import schema
from armrt.frontends.tflite.file import Blocks, File, FileTensor, Operator, Signature, Subgraph
from armrt.frontends.tflite.flatbuffer import Table, root_table
from armrt.frontends.tflite.sparsity import read_sparsity

_FLOAT32, _INT64 = np.dtype("<f4"), np.dtype("<i8")
_NO_SCALES, _NO_ZERO_POINTS = np.zeros(0, _FLOAT32), np.zeros(0, _INT64)
_TABLE_INPUTS = {"GATHER": 0, "EMBEDDING_LOOKUP": 1}
_BLOCKWISE = 2  # in the union of a quantisation's details
_LONGEST_UNUSED_SHAPE = 64
_LARGE_FILE_BYTES = 2**20
_OPTION_TYPES = {"bool": bool, "int": int, "float": float}


def read(data: bytes) -> File:
    """The result holds no reference to `data`, unless most of that is lookup tables."""
    if not is_tflite(data):
        raise ModelError(f"this is not a .tflite model: {describe_foreign(data)}")
    model = root_table(data)
    if model.scalar(0) != 3:
        raise ModelError(f"the model has schema version {model.scalar(0)}; expected 3")
    codes = [_read_code(code) for code in model.tables(1, "kinds of operator", limits.OPERATORS)]
    found_spans = [_read_span(buffer, len(data)) for buffer in model.tables(4, "buffers", limits.TENSORS)]
    spans = [span or (0, 0) for span in found_spans]
    content = Content(data, spans, _table_spans(model, codes, spans))
    # The first buffer is empty by convention.
    buffers = [content.buffers[span] if span else None for span in [(0, 0), *found_spans[1:]]]
    subgraphs: list[Subgraph] = []
    tensor_count = operator_count = 0
    for subgraph in model.tables(2, "subgraphs", limits.SUBGRAPHS):
        subgraphs.append(_read_subgraph(subgraph, codes, buffers))
        tensor_count += len(subgraphs[-1].tensors)
        operator_count += len(subgraphs[-1].operators)
        if tensor_count > limits.TENSORS or operator_count > limits.OPERATORS:
            raise ModelError(f"the model is past the limit of {limits.OPERATORS} operators or {limits.TENSORS} tensors")
    if not subgraphs:
        raise ModelError("the model has no subgraph")
    return File(subgraphs, _read_signatures(model, subgraphs), content)


def _read_code(code: Table) -> tuple[str, int]:
    """An operator's name and version. Its number stands in an old one-byte field, a newer wide one, or both."""
    number = max(code.scalar(0, "byte"), code.scalar(3))
    name = schema.OPERATORS[number] if number < len(schema.OPERATORS) else f"builtin operator {number}"
    if name == "CUSTOM":
        name = code.text(1)[:80]
        name = f"custom {name}" if name in schema.OPERATORS else name
    return name, code.scalar(2, default=1)


def _read_span(buffer: Table, file_size: int) -> tuple[int, int] | None:
    """Where a buffer's bytes start, and how many there are. None if they would lie past the end of the file."""
    offset = buffer.scalar(1, "offset")  # large models keep their weights after the flatbuffer
    start, size = (offset, buffer.scalar(2, "offset")) if offset > 1 else buffer.vector(0)
    if start + size > file_size:
        return None
    return (start, size) if size else (0, 0)


def _table_spans(model: Table, codes: list[tuple[str, int]], spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Where the lookup tables of a large file lie. A bad index is passed over here, and refused later."""
    table_inputs = {number: _TABLE_INPUTS[name] for number, (name, _) in enumerate(codes) if name in _TABLE_INPUTS}
    if not table_inputs or sum(size for _, size in spans) < _LARGE_FILE_BYTES:
        return []
    buffers = []
    for subgraph in model.tables(2, "subgraphs", limits.SUBGRAPHS):
        tensors = subgraph.tables(0, "tensors", limits.TENSORS)
        for operator in subgraph.tables(3, "operators", limits.OPERATORS):
            position = table_inputs.get(operator.scalar(0))
            inputs = () if position is None else operator.ints(1)[position : position + 1]
            buffers += [tensors[index].scalar(2) for index in inputs if 0 <= index < len(tensors)]
    return [spans[buffer] for buffer in buffers if 0 < buffer < len(spans)]


def _checked(indices: tuple[int, ...], owner: str, kind: str, count: int, lowest: int = 0) -> tuple[int, ...]:
    for index in indices:
        if not lowest <= index < count:
            raise ModelError(f"{owner} names {kind} {index}; expected one below {count}")
    return indices


def _read_subgraph(subgraph: Table, codes: list[tuple[str, int]], buffers: list[Buffer | None]) -> Subgraph:
    tables = subgraph.tables(0, "tensors", limits.TENSORS)
    operators = [
        _read_operator(position, operator, codes, len(tables))
        for position, operator in enumerate(subgraph.tables(3, "operators", limits.OPERATORS))
    ]
    inputs, outputs = (_checked(subgraph.ints(slot), "a subgraph", "tensor", len(tables)) for slot in (1, 2))
    used = {*inputs, *outputs}
    for operator in operators:
        used.update(operator.inputs, operator.outputs, operator.intermediates)
    tensors = [_read_tensor(index, tensor, buffers, index in used) for index, tensor in enumerate(tables)]
    for tensor, table in zip(tensors, tables):
        if tensor.type == "block-quantised int4" and tensor.index in used:
            tensor.blocks = _read_blocks(tensor, table, tensors)
    return Subgraph(subgraph.text(4), tensors, inputs, outputs, operators)


def _read_tensor(index: int, tensor: Table, buffers: list[Buffer | None], is_used: bool) -> FileTensor:
    """Tools that edit a graph leave tensors behind. Those need not have a rank that runs, or their bytes."""
    shape, shape_signature, number = tensor.ints(0), tensor.ints(7), tensor.scalar(1, "byte")
    highest_rank = limits.RANK if is_used else _LONGEST_UNUSED_SHAPE
    if len(shape) > highest_rank:
        raise ModelError(f"tensor {index} has {len(shape)} dimensions; the limit is {highest_rank}")
    (buffer_number,) = _checked((tensor.scalar(2),), f"tensor {index}", "buffer", len(buffers))
    buffer = buffers[buffer_number]
    if buffer is None and is_used:
        raise ModelError(f"the model is cut short or damaged: the values of tensor {index} lie past its end")
    type_name = schema.TENSOR_TYPES[number] if number < len(schema.TENSOR_TYPES) else f"type {number}"
    scales, zero_points, quantized_dimension = _NO_SCALES, _NO_ZERO_POINTS, 0
    if quantization := tensor.table(4):
        scales, zero_points = quantization.array(2, _FLOAT32), _zero_points(quantization.raw(3, _INT64.itemsize))
        quantized_dimension = quantization.scalar(6)
        if kind := quantization.scalar(4, "byte"):
            type_name = f"{'block' if kind == _BLOCKWISE else 'custom'}-quantised {type_name}"
    sparse = tensor.table(6)
    return FileTensor(
        index=index,
        name=tensor.text(3),
        type=type_name,
        shape=shape,
        shape_signature=shape_signature if len(shape_signature) == len(shape) else shape,
        scales=scales,
        zero_points=zero_points,
        quantized_dimension=quantized_dimension,
        is_variable=tensor.scalar(5, "bool", False),
        sparsity=read_sparsity(sparse) if sparse else None,
        buffer=buffer or Buffer(b""),
    )


def _read_blocks(tensor: FileTensor, table: Table, tensors: list[FileTensor]) -> Blocks:
    quantization = table.table(4)
    details = quantization and quantization.table(5)
    if not details:
        raise ModelError(f"{tensor} is quantised in blocks; expected their size and their scales")
    (index,) = _checked((details.scalar(0),), str(tensor), "tensor", len(tensors))
    scales, zero_points = tensors[index], details.scalar(1)
    if scales.type not in ("float16", "float32") or not scales.is_stored or scales.is_variable or scales.sparsity:
        raise ModelError(f"{tensor} has its scales in {scales}; expected a dense constant of floats")
    # A file without zero points has -1 there, or leaves the field out, which reads as tensor 0.
    other = tensors[zero_points] if 0 <= zero_points < len(tensors) else scales
    if "int" in other.type and other.shape == scales.shape and any(other.buffer.read()):
        raise ModelError(f"{tensor} has zero points for its blocks, which LiteRT ignores; expected none")
    return Blocks(scales, details.ints(3) or (details.scalar(2),))


def _zero_points(raw: bytes) -> np.ndarray:
    """Those of weights are mostly a zero for each channel, which need take no memory."""
    count = len(raw) // _INT64.itemsize
    if count > 1 and raw == bytes(len(raw)):
        return np.ndarray(count, _INT64, bytes(_INT64.itemsize), strides=(0,))
    return np.frombuffer(raw, _INT64)


def _read_operator(position: int, operator: Table, codes: list[tuple[str, int]], tensor_count: int) -> Operator:
    (code,) = _checked((operator.scalar(0),), f"operator {position}", "operator code", len(codes))
    name, version = codes[code]
    owner = f"operator {position} ({name})"
    inputs = _checked(operator.ints(1), owner, "tensor", tensor_count, lowest=-1)
    outputs = _checked(operator.ints(2), owner, "tensor", tensor_count)
    intermediates = operator.ints(8)  # only an int8 LSTM needs them, and it checks that they are there
    if not all(0 <= index < tensor_count for index in intermediates):
        intermediates = ()
    options = _read_options(owner, name, operator)
    custom_options = operator.outside(9) or operator.raw(5)
    return Operator(position, name, version, inputs, outputs, intermediates, options, custom_options)


def _read_options(owner: str, name: str, operator: Table) -> SimpleNamespace:
    """Every field of the operator's options, with the schema's default where the file has none."""
    number, fields = schema.options_of(name)
    if not fields:
        return SimpleNamespace()
    union = schema.options_slot(number)
    has_options = operator.scalar(union, "byte") == number % schema.SECOND_UNION
    options = operator.table(union + 1) if has_options else None
    values: dict[str, Any] = {}
    for slot, field, kind, default in fields:
        if kind == "type":  # it repeats the output tensor's type, which is what counts
            continue
        if kind in schema.ENUMS:
            names, choice = schema.ENUMS[kind], options.scalar(slot, "byte") if options else 0
            values[field] = names[_checked((choice,), owner, field, len(names))[0]]
        elif kind == "ints":
            values[field] = options.ints(slot) if options else ()
        elif kind in schema.VECTOR_KINDS:
            values[field] = tuple(options.array(slot, np.dtype(schema.VECTOR_KINDS[kind])).tolist()) if options else ()
        elif kind == "text":
            values[field] = options.text(slot) if options else ""
        else:
            values[field] = _OPTION_TYPES[kind](options.scalar(slot, kind, default) if options else default)
    return SimpleNamespace(**values)


def _read_signatures(model: Table, subgraphs: list[Subgraph]) -> dict[str, Signature]:
    """The model runs without them, so whatever names no subgraph or tensor is left out, and not refused."""

    def ports(signature: Table, slot: int, subgraph: Subgraph) -> dict[str, int]:
        named = {entry.text(0): entry.scalar(1) for entry in signature.tables(slot, "ports", limits.TENSORS)}
        return {name: index for name, index in named.items() if 0 <= index < len(subgraph.tensors)}

    signatures = {}
    for signature in model.tables(7, "signatures", limits.SUBGRAPHS):
        number = signature.scalar(4)
        if 0 <= number < len(subgraphs):
            inputs, outputs = ports(signature, 0, subgraphs[number]), ports(signature, 1, subgraphs[number])
            signatures[signature.text(2)] = Signature(number, inputs, outputs)
    return signatures
