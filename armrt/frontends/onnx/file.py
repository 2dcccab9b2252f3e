"""The records of an ONNX file."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from armrt.core.errors import ModelError
from armrt.core.tensor import DataType, TensorInfo
from armrt.core.tensor.data_type import as_data_type
from armrt.frontends.buffers import Buffer, Content
from armrt.frontends.protobuf import read_integer_array

# By their numbers in the file. Those that numpy has go by numpy's names.
TYPE_NAMES = (
    "undefined float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64 uint32 uint64 complex64"
    " complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 int4 float4e2m1 float8e8m0"
    " uint2 int2"
).split()
HELD_TYPES = ("float32", "float64", "float16", "int8", "uint8", "int16", "int32", "int64", "bool")
# Constants of these types are held in a wider one.
WIDENED_TYPES = {"uint16": "int32", "uint32": "int64", "uint64": "int64", "int4": "int8", "uint4": "uint8"}
_NIBBLE_TYPES = ("int4", "uint4")  # two to a byte, the first in its low bits


def type_name(number: int) -> str:
    return TYPE_NAMES[number] if 0 <= number < len(TYPE_NAMES) else f"type number {number}"


def data_type(name: str) -> DataType:
    """How armrt holds a type of the file."""
    if name not in HELD_TYPES:
        raise TypeError(f"the type is {name}; expected one of {', '.join(HELD_TYPES)}")
    return as_data_type(name)


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ModelError(f"the model is past the limit of {limit} {what}")


class ExternalData(NamedTuple):
    """Where a tensor's bytes are, if they are not in the model's own file."""

    location: str
    offset: int
    size: int

    @property
    def key(self) -> bytes:
        return f"{self.offset} {self.size} {self.location}".encode()


class FileTensor:
    """An initialiser, or the value of an attribute."""

    def __init__(self, name: str, type: str, shape: tuple[int, ...]) -> None:
        self.name, self.type, self.shape = name, type, shape
        self.buffer = Buffer(b"")
        self.holds_varints = False  # or else the values as they lie in memory
        self.external: ExternalData | None = None

    def __str__(self) -> str:
        return f"tensor {self.name[:80]!r}"

    @property
    def info(self) -> TensorInfo:
        return TensorInfo(self.shape, self._held_type)

    @property
    def _held_type(self) -> DataType:
        return data_type(WIDENED_TYPES.get(self.type, self.type))

    @property
    def nbytes(self) -> int:
        size = math.prod(self.shape)
        return (size + 1) // 2 if self.type in _NIBBLE_TYPES else size * np.dtype(self.type).itemsize

    @property
    def storage(self) -> str:
        """The numpy type of each number in a list of its values."""
        return "uint8" if self.type in _NIBBLE_TYPES else "uint16" if self.type == "float16" else self.type

    @property
    def is_held_as_stored(self) -> bool:
        """Whether `values` gives the buffer's own bytes."""
        return not self.holds_varints and self.type not in ("bool", *WIDENED_TYPES)

    def values(self) -> np.ndarray:
        stored = self.buffer.read()
        if self.holds_varints:
            numbers = read_integer_array(bytes(stored))
            stored = numbers.astype(self.storage).tobytes()
        if len(stored) != self.nbytes:
            raise ModelError(f"{self} has {len(stored)} bytes; expected {self.nbytes} for shape {self.shape}")
        if self.type in _NIBBLE_TYPES:
            pairs = np.frombuffer(stored, WIDENED_TYPES[self.type])
            nibbles = np.stack([pairs << 4 >> 4, pairs >> 4], 1)  # a signed shift extends the sign
            return nibbles.ravel()[: math.prod(self.shape)].reshape(self.shape)
        values = np.frombuffer(stored, "uint8" if self.type == "bool" else self.type)
        if self.type == "uint64" and values.size and values.max() >= np.uint64(2**63):
            raise ModelError(f"{self} holds {values.max()}; expected a uint64 that int64 can hold")
        return values.astype(self._held_type.numpy, copy=False).reshape(self.shape)


class SparseTensor(FileTensor):
    """Zeros, but for some entries. Each has one index into the flattened tensor, or one for each axis."""

    def __init__(self, entries: FileTensor, indices: FileTensor, shape: tuple[int, ...]) -> None:
        super().__init__(entries.name, entries.type, shape)
        self._entries, self._indices = entries, indices

    @property
    def is_held_as_stored(self) -> bool:
        return False

    def values(self) -> np.ndarray:
        entries, dense = self._entries.values().ravel(), np.zeros(self.shape, self.info.dtype.numpy)
        if entries.size:
            indices = self._indices.values()
            target = dense if indices.ndim == 2 else dense.reshape(-1)
            columns = indices.T if indices.ndim == 2 else indices.reshape(1, -1)
            is_listed = indices.dtype.kind == "i" and columns.shape == (target.ndim, entries.size)
            if not is_listed or not all(x.min() >= 0 and x.max() < n for x, n in zip(columns, target.shape)):
                raise ModelError(f"{self} is sparse; expected an index within {self.shape} for each of its values")
            target[tuple(columns)] = entries
        return dense


class Port(NamedTuple):
    """An input or output of a graph, as it is declared."""

    name: str
    type: str
    shape: tuple[int, ...] | None  # with -1 for each dynamic axis, and None if even the rank is not given
    axis_names: tuple[str, ...] = ()  # empty text for an axis without a name


class Operator(NamedTuple):
    position: int
    name: str  # with its domain in front, unless that is the standard one
    inputs: list[str]  # empty text for one that is left out, as with the outputs
    outputs: list[str]
    attributes: dict[str, Any]  # numbers, text, lists of those, tensors and graphs. None for any other kind
    captured: Sequence[str] = ()  # the outer names that its graphs read

    @property
    def graphs(self) -> list[FileGraph]:
        return [value for value in self.attributes.values() if isinstance(value, FileGraph)]

    def with_graphs(self, change: Callable[[FileGraph], FileGraph]) -> Operator:
        attributes = {name: change(x) if isinstance(x, FileGraph) else x for name, x in self.attributes.items()}
        return self._replace(attributes=attributes)


class FileGraph(NamedTuple):
    inputs: list[Port]  # without those that an initialiser fills
    outputs: list[Port]
    initialisers: dict[str, FileTensor]
    operators: list[Operator]  # in an order in which they can run
    captured: Sequence[str] = ()  # the names that it reads from the graphs around it
    defaults: Sequence[Port] = ()  # the inputs that an initialiser fills unless a call gives them

    def with_inputs(self, ports: Sequence[Port]) -> FileGraph:
        """With these of its `defaults` as further inputs."""
        names = {port.name for port in ports}
        initialisers = {name: tensor for name, tensor in self.initialisers.items() if name not in names}
        return self._replace(inputs=[*self.inputs, *ports], initialisers=initialisers)

    def walk(self) -> Iterator[Operator]:
        """Every operator, each after those of the graphs inside it."""
        for operator in self.operators:
            for graph in operator.graphs:
                yield from graph.walk()
            yield operator


class File(NamedTuple):
    graph: FileGraph
    opset: int  # of the standard domain
    metadata: dict[str, str]  # the pairs that its author added
    description: dict[str, Any]  # producer_name, graph_name, domain, description, graph_description and version
    tensors: list[FileTensor]  # of every graph and attribute
    content: Content
