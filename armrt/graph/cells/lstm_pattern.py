"""Recognises c' = f * c + i * act(g) and h' = o * act(c')."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import Any

from armrt.core.tensor import as_handle
from armrt.graph.cells.algebra import Algebra, Sum
from armrt.graph.cells.gates import Gate, Match, is_hybrid, matrices, reading_like, readings
from armrt.graph.ir import is_cell
from armrt.graph.submatrix import Submatrix
from armrt.ops.recurrent.lstm import Lstm

_ACTIVATIONS = {"tanh": "tanh", "relu": "relu", "relu6": "relu6", "logistic": "sigmoid"}
_GATES = ("input", "forget", "cell", "output")


def match_lstm(algebra: Algebra, new_hidden: Submatrix) -> Match | None:
    for function, cell, new_cell, sums in _cell_formulas(algebra, new_hidden):
        # When the input is as wide as the state, both readings compute this step. One also links it to the others.
        candidates = list(readings(algebra, sums[0]))
        candidates.sort(key=functools.partial(_signs_of_swapped_inputs, algebra, cell))
        for model in candidates:
            gates = [gate for total in sums if (gate := reading_like(algebra, total, model))]
            if len(gates) == len(_GATES):
                key = function, *(gate.weights for gate in gates)
                if key not in algebra.cells:
                    algebra.cells[key] = _descriptor(algebra, gates, _ACTIVATIONS[function])
                inputs = model.input.source, model.recurrent.source, cell
                return Match(algebra.cells[key], inputs, (new_hidden, new_cell))
    return None


def _cell_formulas(
    algebra: Algebra, new_hidden: Submatrix
) -> Iterator[tuple[str, Submatrix, Submatrix, list[Sum | None]]]:
    """The activation, c, c' and the gates' sums, for each way in which the products fit."""
    for output, activated in algebra.operands(new_hidden, "mul"):
        found = algebra.argument(activated)
        if not found or found[0] not in _ACTIVATIONS:
            continue
        function, new_cell = found
        for kept, written in algebra.operands(new_cell, "add"):
            products = itertools.product(algebra.operands(kept, "mul"), algebra.operands(written, "mul"))
            for (forget, cell), (input_gate, candidate) in products:
                forget_sum = algebra.gate(forget)
                if forget_sum and (candidate_sum := algebra.gate(candidate, function)):
                    yield (
                        function,
                        cell,
                        new_cell,
                        [algebra.gate(input_gate), forget_sum, candidate_sum, algebra.gate(output)],
                    )


def _signs_of_swapped_inputs(algebra: Algebra, cell: Submatrix, gate: Gate) -> tuple[bool, ...]:
    """Reasons to think that a gate's recurrent source is not the hidden state that goes with `cell`."""
    hidden = gate.recurrent.source
    node = algebra.rewriter.producer(hidden.value)
    from_same_step = is_cell(node) and node is algebra.rewriter.producer(cell.value)
    factors = [algebra.argument(factor) for factor, _ in algebra.operands(hidden, "mul")]
    is_made_from_cell = any(found and found[1] == cell for found in factors)
    return not (from_same_step or is_made_from_cell), hidden.value.constant is None, bool(node) or not hidden.is_whole


def _descriptor(algebra: Algebra, gates: list[Gate], activation: str) -> Lstm:
    inputs, recurrents = matrices([gate.input for gate in gates]), matrices([gate.recurrent for gate in gates])
    weights: dict[str, Any] = {}
    for name, gate, input_matrix, recurrent_matrix in zip(_GATES, gates, inputs, recurrents):
        weights[f"input_to_{name}"], weights[f"recurrent_to_{name}"] = input_matrix, recurrent_matrix
        weights[f"{name}_bias"] = as_handle("bias", gate.bias)
    return algebra.rewriter.descriptors.make(
        Lstm, activation=activation, time_major=True, quantize_activations=is_hybrid(*inputs, *recurrents), **weights
    )
