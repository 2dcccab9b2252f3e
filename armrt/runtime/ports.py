"""A model's inputs and outputs as callers see them: names, dynamic axes, and the checks on arguments."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from armrt.core import limits
from armrt.core.errors import ModelError
from armrt.core.lazy import late_import
from armrt.core.tensor import DataType, TensorHandle, TensorInfo, stored_values

if TYPE_CHECKING:
    from armrt.frontends.source import Source
    from armrt.runtime.quantizer import Quantizer


class Port(NamedTuple):
    names: tuple[str, ...]  # the signature's if there is one, and then the tensor's
    info: TensorInfo
    dynamic_axes: tuple[int, ...]
    selects_plan: bool
    hides_its_scale: bool = False
    has_any_rank: bool = False

    def __str__(self) -> str:
        return repr(self.names[0][:80])

    @property
    def has_dynamic_length(self) -> bool:
        """Whether an axis other than the batch is dynamic. A vector has no batch."""
        return any(axis > 0 or len(self.info.shape) == 1 for axis in self.dynamic_axes)

    def accepts(self, shape: tuple[int, ...]) -> bool:
        return self.has_any_rank or (len(shape) == len(self.info.shape) and not self.changed_axes(shape))

    def changed_axes(self, shape: tuple[int, ...]) -> list[int]:
        """The fixed axes on which `shape` is not the stored one."""
        pairs = enumerate(zip(shape, self.info.shape))
        return [axis for axis, (given, stored) in pairs if given != stored and axis not in self.dynamic_axes]

    def wrong_shape(self, shape: tuple[int, ...], detail: str = "", error: type[ValueError] = ValueError) -> ValueError:
        if self.has_any_rank:
            return error(f"input {self} has shape {shape}; expected a file that declares its number of dimensions")
        lengths = ["any" if axis in self.dynamic_axes else str(n) for axis, n in enumerate(self.info.shape)]
        expected = f"({lengths[0]},)" if len(lengths) == 1 else f"({', '.join(lengths)})"
        return error(f"input {self} has shape {shape}; expected {expected}{detail}")

    def stored(self, argument: Any) -> np.ndarray:
        """`argument` as a contiguous array of the port's type. Floats given to a quantised input are quantised."""
        info = self.info
        if isinstance(argument, TensorHandle):
            argument = _values_for(info, argument)
        array = np.asarray(argument)
        if array.dtype == info.dtype.numpy and array.flags.c_contiguous and array.flags.aligned:
            return array
        if array.dtype.kind == "f" and (info.dtype.is_quantized or info.dtype is DataType.BFLOAT16):
            if self.hides_its_scale:
                raise TypeError(
                    f"input {self} has a scale for each channel, or a zero point that {info.dtype.numpy} cannot store,"
                    f" so floats cannot be quantised for it; expected its stored {info.dtype.numpy} values"
                )
            return quantized_input(f"input {self}", array, info)
        return stored_values(f"input {self}", array, info.dtype)


def _values_for(info: TensorInfo, handle: TensorHandle) -> np.ndarray:
    """The stored values if they mean the same in a tensor of `info`, and else the real ones."""
    given = handle.info
    are_both_wide = min(given.dtype.numpy.itemsize, info.dtype.numpy.itemsize) >= 4
    if given == info.with_shape(given.shape) or (are_both_wide and (given.scale, given.zero_point) == (1, 0)):
        return handle.array
    return given.dequantize(handle.array)


def quantized_input(name: str, reals: np.ndarray, info: TensorInfo) -> np.ndarray:
    """`info.quantize(reals)`, in their own shape. Raises ValueError for a NaN, or if most values would be clipped."""
    floats = stored_values(name, reals, DataType.FLOAT32)
    if not floats.size:
        return np.empty(floats.shape, info.dtype.numpy)
    return _quantizer(min(floats.size, 2), info.dtype, info.scale, info.zero_point).quantize(name, floats, info)


@functools.lru_cache(limits.CACHED_PLANS)
def _quantizer(size: int, *quantization: Any) -> Quantizer:
    with late_import():
        from armrt.runtime.quantizer import Quantizer
    return Quantizer(size, *quantization)


def source_ports(source: Source, signature: str | None) -> tuple[int, list[tuple[Any, ...]], list[tuple[Any, ...]]]:
    """The signature's subgraph, and the fields of a `Port` for each input and output. Refuses what cannot run."""
    if signature is not None and signature not in source.signatures:
        raise ModelError(f"the model has no signature {signature!r}; it has {list(source.signatures) or 'none'}")
    subgraph = 0 if signature is None else source.signatures[signature]
    return subgraph, *subgraph_ports(source, subgraph)


def subgraph_ports(source: Source, subgraph: int) -> tuple[list[tuple[Any, ...]], list[tuple[Any, ...]]]:
    source.check_supported(subgraph)
    inputs, outputs = source.ports(subgraph)
    return list(map(tuple, inputs)), list(map(tuple, outputs))


def source_defaults(source: Source) -> list[str]:
    return list(source.defaults)


def position_of(role: str, ports: Sequence[Port], key: str | int) -> int:
    """A port by either of its names, or by position."""
    if isinstance(key, str):
        found = [position for position, port in enumerate(ports) if key == port.names[0]]
        found = found or [position for position, port in enumerate(ports) if key in port.names]
        if len(found) != 1:
            problem = "several are" if found else "none is"
            raise ValueError(f"of the {role}s {', '.join(map(str, ports))}, {problem} named {key!r}")
        return found[0]
    if not -len(ports) <= operator.index(key) < len(ports):
        raise ValueError(f"there is no {role} {key}; there are {len(ports)}")
    return key % len(ports)


def arrange_arguments(ports: Sequence[Port], arrays: Sequence[Any], named: Mapping[str, Any]) -> tuple[np.ndarray, ...]:
    """One array for each port, of its type. Shapes are not checked."""
    given = dict(enumerate(arrays))
    for name, argument in named.items():
        try:
            position = position_of("input", ports, name)
        except ValueError as error:
            raise TypeError(str(error)) from None
        if position in given:
            raise TypeError(f"input {ports[position]} was given twice")
        given[position] = argument
    if len(given) != len(ports):
        raise TypeError(f"{len(given)} inputs were given; expected {len(ports)}: {', '.join(map(str, ports))}")
    return tuple([port.stored(given[position]) for position, port in enumerate(ports)])
