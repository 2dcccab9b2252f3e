"""Operators of .tflite files whose shapes depend on the data."""

import numpy as np
import pytest

import armrt
from helpers import segmented_models
from helpers.tflite_writer import Spec, one_operator, run_litert

X = np.arange(12, dtype=np.float32).reshape(3, 4)
I32, F32 = np.int32, np.float32
VECTOR, MATRIX = Spec((1,), signature=(-1,)), Spec((1, 1), signature=(-1, -1))

# The operator, its outputs, and for each call its inputs and the first output.
CASES = [
    ("WHERE", Spec((1, 2), "int64"), [([x], np.argwhere(x).astype(np.int64)) for x in (X % 3, X * 0, X)]),
    ("WHERE", Spec((1, 1), "int64"), [([np.int8([0, -3, 0, 1])], np.int64([[1], [3]]))]),
    ("RANGE", Spec((1,), "int32"), [(I32(b), np.arange(*b, dtype=I32)) for b in [(0, 5, 1), (9, 2, -3), (4, 4, 1)]]),
    ("RANGE", VECTOR, [(F32(b), np.arange(*b, dtype=F32)) for b in [(0, 2, 0.25), (1, -1, -0.5), (3, 3, 1)]]),
    ("RESHAPE", MATRIX, [([X, I32(shape)], X.reshape(shape)) for shape in [(2, 6), (-1, 3), (12, 1), (6, 2)]]),
    ("SLICE", MATRIX, [([X, I32([1, k]), I32([2, -1])], X[1:, k:]) for k in (0, 2, 3, 1)]),
    ("STRIDED_SLICE", MATRIX, [([X, I32([0, k]), I32([k, 4]), I32([1, 2])], X[:k, k::2]) for k in (2, 0, 3, 1)]),
    ("FILL", MATRIX, [([I32([2, n]), F32(7)], np.full((2, n), 7, F32)) for n in (3, 0, 5)]),
    ("BROADCAST_TO", MATRIX, [([X[0], I32([n, 4])], np.tile(X[0], (n, 1))) for n in (3, 1, 5)]),
    ("TOPK_V2", [MATRIX, Spec((1, 1), "int32")], [([X, I32(k)], X[:, ::-1][:, :k]) for k in (2, 4, 1)]),
    ("SEGMENT_SUM", MATRIX, [([X, I32([0, 0, 1])], F32([X[0] + X[1], X[2]])), ([X, I32([0, 1, 2])], X)]),
]


def model_of(name, outputs, calls):
    inputs = [Spec(np.shape(x), x.dtype) for x in calls[0][0]]
    return one_operator(name, inputs, outputs, version=2 if name == "BROADCAST_TO" else 1)


@pytest.mark.parametrize(("name", "outputs", "calls"), CASES, ids=[case[0] for case in CASES])
def test_every_input_may_be_computed(name, outputs, calls):
    model = armrt.load(model_of(name, outputs, calls))
    for inputs, expected in calls:
        found = model(*inputs)[0] if isinstance(outputs, list) else model(*inputs)
        assert (found.shape, found.dtype, found.tolist()) == (expected.shape, expected.dtype, expected.tolist())


@pytest.mark.parametrize(("name", "outputs", "calls"), CASES, ids=[case[0] for case in CASES])
def test_litert_gives_the_same(name, outputs, calls):
    for inputs, expected in calls:
        if expected.size:  # LiteRT cannot return an empty tensor
            assert (
                run_litert(model_of(name, outputs, calls), *inputs, kernels="builtin")[0].tolist() == expected.tolist()
            )


def test_counts_inside_a_model():
    model = armrt.load(segmented_models.tflite_positives())
    for x in (X.reshape(4, 3) - 5, -X[:1, :3], X[:, :3]):
        assert [y.tolist() for y in model(x)] == [(2 * x[x > 0]).tolist(), np.argwhere(x > 0).tolist(), x.sum()]


@pytest.mark.parametrize("bounds", [(0, 5, -1), (0, 1, 0), (0, np.inf, 1)])
def test_a_range_of_floats_that_has_no_end_is_refused(bounds):
    with pytest.raises(armrt.ModelError, match="RANGE"):
        armrt.load(one_operator("RANGE", [Spec(())] * 3, VECTOR))(*F32(bounds))
