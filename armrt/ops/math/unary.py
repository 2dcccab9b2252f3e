"""Activations and other functions of one tensor."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from armrt.core.activations import CLAMP_FUNCTIONS
from armrt.core.arguments import choice, real
from armrt.core.tensor import DataType, TensorHandle, TensorInfo
from armrt.lowering import table
from armrt.lowering.convert import (
    as_floats,
    emit_convert,
)
from armrt.lowering.elementwise import emit_elementwise
from armrt.lowering.operands import (
    INTEGER_TYPES,
    result_for,
)
from armrt.ops.math.arithmetic import REAL_TYPES, Arithmetic
from armrt.ops.math.binary import Binary
from armrt.program.builder import Builder
from armrt.program.instructions import Tensor
from armrt.reference import unary as reference

# Every backend computes these to the bit in float32. The others need a table to give the same integers everywhere.
_EXACT_FUNCTIONS = (*reference.INTEGER_FUNCTIONS, "leaky_relu", "sqrt", "floor", "ceil", "round")


class Unary(Arithmetic):
    """`function` of each element. `alpha` is the slope of leaky_relu below zero."""

    is_elementwise = True
    is_rowwise = True

    def __init__(self, function: str, alpha: float = 0.0) -> None:
        self.function = choice("Unary: function", function, reference.FUNCTIONS)
        self.alpha = real("Unary: alpha", alpha)

    def infer(self, inputs: Sequence[TensorInfo]) -> list[TensorInfo]:
        if self.function == "logical_not":
            self._require_type("input", inputs[0], DataType.BOOLEAN)
        else:
            integers = INTEGER_TYPES if self.function in reference.INTEGER_FUNCTIONS else ()
            self._require_type("input", inputs[0], *REAL_TYPES, *integers)
        return list(inputs)

    def reference(self, inputs: Sequence[TensorHandle], outputs: Sequence[TensorInfo]) -> Sequence[np.ndarray]:
        return [reference.unary(self.function, self.alpha, inputs[0].array, inputs[0].info, outputs[0])]

    def lower(self, builder: Builder, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (source,), (target,) = inputs, outputs
        dtype = source.info.dtype
        if dtype in INTEGER_TYPES:
            self._lower_integers(builder, source, target)
        elif dtype.numpy.itemsize == 1 or (dtype.is_quantized and self.function not in _EXACT_FUNCTIONS):
            results = _table(self.function, self.alpha, source.info.with_shape(()), target.info.with_shape(()))
            table.emit_table(builder, results, source, target)
        else:
            result = result_for(builder, target, TensorInfo(source.info.shape, DataType.FLOAT32))
            self._lower_floats(builder, as_floats(builder, source), result)
            emit_convert(builder, result, target)

    def _lower_floats(self, builder: Builder, source: Tensor, target: Tensor) -> None:
        if self.function in CLAMP_FUNCTIONS:
            low, high = CLAMP_FUNCTIONS[self.function]
            emit_elementwise(builder, "clamp", [source], target, low_float=low, high_float=high)
        elif self.function == "leaky_relu":
            emit_elementwise(builder, "prelu", [source, builder.constant(np.array(self.alpha, np.float32))], target)
        elif self.function in ("sin", "cos"):
            phase = 0.25 if self.function == "cos" else 0.0
            emit_elementwise(builder, "sine", [source], target, cost=8, phase=phase)
        elif self.function == "square":
            emit_elementwise(builder, "mul", [source, source], target)
        else:
            emit_elementwise(builder, self.function, [source], target, cost=5)

    def _lower_integers(self, builder: Builder, source: Tensor, target: Tensor) -> None:
        """Each function is a binary operation with a constant, which has the loops for integers."""

        def number(value: int) -> Tensor:
            return builder.constant(np.array(value, source.info.dtype.numpy))

        if self.function in CLAMP_FUNCTIONS:
            binary, right = Binary("add", self.function), number(0)
        elif self.function == "sign":
            binary, right = Binary("add", "relu_n1_to_1"), number(0)
        elif self.function == "abs":
            binary, right = Binary("prelu"), number(-1)
        else:
            binary, right = Binary("mul"), source if self.function == "square" else number(-1)
        binary.emit(builder, [source, right], [target])


class Lookup(Unary):
    """Any function of an 8-bit value, given by its 8-bit results for `every_stored_value`."""

    def __init__(self, results: TensorHandle) -> None:
        self.function, self.alpha, self._results = "lookup", 0.0, results

    def infer(self, inputs: Sequence[TensorInfo]) -> list[TensorInfo]:
        self._require_type("input", inputs[0], *(dtype for dtype in DataType if dtype.numpy.itemsize == 1))
        return [self._results.info.with_shape(inputs[0].shape)]

    def reference(self, inputs: Sequence[TensorHandle], outputs: Sequence[TensorInfo]) -> Sequence[np.ndarray]:
        return [self._results.array[inputs[0].array.view(np.uint8)]]

    def lower(self, builder: Builder, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        table.emit_table(builder, self._results.array.view(np.uint8), inputs[0], outputs[0])


@functools.lru_cache(maxsize=32)
def _table(function: str, alpha: float, source: TensorInfo, target: TensorInfo) -> np.ndarray:
    """Cached, so that the iterations of an unrolled loop share their tables."""
    return table.tabulate(functools.partial(reference.unary, function, alpha), source, target)
