"""New shapes are cheap: a few recordings serve them all, and no plan takes time in proportion to the weights."""

import gc
import tracemalloc

import numpy as np
import pytest

import armrt
from armrt.core.sizes import Tape
from armrt.runtime.planning.compiler import Compiler
from armrt.testing.tflite_writer import GraphWriter, Spec
from helpers.onnx_writer import Graph
from helpers.processes import assert_works_after_fork, in_new_process
from helpers.support import ROOT

WIDTH = 1024
ROWS = Spec((1, WIDTH), signature=(-1, WIDTH))


def weights_of(graph, dtype):
    values = (np.random.default_rng(0).standard_normal((WIDTH, WIDTH)) / 32).astype(dtype)
    return values if dtype == "float32" else graph.add("DEQUANTIZE", [values], Spec(values.shape))


def dense(graph, source, weights):
    return graph.add("FULLY_CONNECTED", [source, weights, None], ROWS)


def with_bias_and_clamp(graph, source, weights):
    biased = graph.add("ADD", [dense(graph, source, weights), np.ones(WIDTH, np.float32)], ROWS)
    return graph.add("RELU", [biased], ROWS)


def transposed(graph, source, weights):
    return dense(graph, source, graph.add("TRANSPOSE", [weights, np.int32([1, 0])], Spec((WIDTH, WIDTH))))


def matrix_product(graph, source, weights):
    return graph.add("BATCH_MATMUL", [source, weights], ROWS)


def lookup(graph, source, weights):
    indices = graph.add("ARG_MAX", [source, np.int32([1])], Spec((1,), "int32", signature=(-1,)))
    return graph.add("GATHER", [weights, indices], ROWS)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("layer", [dense, with_bias_and_clamp, transposed, matrix_product, lookup])
def test_a_new_batch_size_does_not_read_the_weights(layer, dtype):
    graph = GraphWriter()
    data = graph.finish(layer(graph, graph.input((1, WIDTH), signature=(-1, WIDTH)), weights_of(graph, dtype)))
    model, rows = armrt.load(data), np.random.default_rng(1).standard_normal((3, WIDTH), np.float32)
    expected = np.concatenate([model(row[None]) for row in rows])
    tracemalloc.start()
    try:
        answer = model(rows)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(data) // 4
    np.testing.assert_allclose(answer, expected, atol=1e-5)


def attention():
    graph = Graph()
    x = graph.input((1, "tokens", 32))
    scores = graph.add("Softmax", graph.add("MatMul", x, graph.add("Transpose", x, perm=[0, 2, 1])))
    return graph.finish(graph.add("MatMul", scores, x))


@pytest.fixture
def plans(monkeypatch):
    """Gains "compile" or "record" for each that is made."""
    made = []
    for name in ("compile", "record"):
        make = getattr(Compiler, name)
        monkeypatch.setattr(Compiler, name, lambda *given, name=name, make=make: made.append(name) or make(*given))
    return made


def test_a_dynamic_length_is_planned_once(plans):
    model = armrt.load(attention())
    for length in (20, 23, 21):
        assert model(np.zeros((1, length, 32), np.float32)).shape == (1, length, 32)
    assert plans == ["record"]
    assert model.outputs[0].shape == (1, 1, 32)


def test_a_plan_does_not_keep_its_tape():
    def tapes():
        gc.collect()
        return sum(isinstance(x, Tape) for x in gc.get_objects())

    before, model = tapes(), armrt.load(attention())
    model(np.zeros((1, 20, 32), np.float32))
    assert tapes() <= before


def fork_before_the_first_call():
    graph, weights = Graph(), np.random.default_rng(0).standard_normal((WIDTH, WIDTH), np.float32)
    model = armrt.load(graph.finish(graph.add("MatMul", graph.input((1, "tokens", WIDTH)), weights)))
    expected = weights.sum(0)

    def call():
        tracemalloc.start()
        np.testing.assert_allclose(model(np.ones((1, 5, WIDTH), np.float32))[0, 4], expected, atol=1e-3)
        assert tracemalloc.get_traced_memory()[0] < weights.nbytes / 2

    assert_works_after_fork(call)


def test_a_child_shares_the_weights_of_a_model_that_was_never_called():
    in_new_process(fork_before_the_first_call)


def test_printing_a_model_makes_no_plan(plans):
    assert repr(armrt.load(attention())).startswith("Model([TensorInfo((1, 1, 32), FLOAT32")
    assert not plans


def test_a_few_recordings_serve_every_length(plans):
    model, rng = armrt.load(attention()), np.random.default_rng(0)
    for length in rng.permutation(np.arange(1, 200)):
        x = rng.standard_normal((1, length, 32), np.float32) / 4
        weights = np.exp(x[0] @ x[0].T)
        np.testing.assert_allclose(model(x)[0], weights / weights.sum(1, keepdims=True) @ x[0], atol=1e-5)
    assert len(plans) <= 4  # one for a length of 1, and three recordings


@pytest.mark.parametrize("name", ["keras_dynamic.tflite", "pytorch_dynamic.onnx"])
def test_a_stream_of_unequal_chunks_settles(name, monkeypatch):
    model, rng = armrt.load(ROOT / "examples/tutorial/models" / name), np.random.default_rng(0)
    stream, axis = model.stream(), model.summary().time_axis
    lengths = [*rng.integers(1, 101, 300), *[1, 2, 3] * 8] * 2
    x = rng.standard_normal([sum(lengths) if k == axis else n for k, n in enumerate(model.inputs[0].shape)], np.float32)
    whole, chunks = model(x), np.split(x, np.cumsum(lengths)[:-1], axis)
    outputs = [stream(chunk) for chunk in chunks[: len(chunks) // 2]]
    builds, build = [], Compiler._build
    monkeypatch.setattr(Compiler, "_build", lambda *arguments: builds.append(1) or build(*arguments))
    outputs += [stream(chunk) for chunk in chunks[len(chunks) // 2 :]]
    assert len(builds) <= 3
    np.testing.assert_allclose(np.concatenate(outputs, 1) if whole.ndim == 3 else outputs[-1], whole, atol=1e-4)
