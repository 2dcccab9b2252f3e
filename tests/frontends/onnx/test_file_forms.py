"""Functions, inputs with a default or without a rank, unused operators, and unsigned and sparse constants."""

import pickle

import numpy as np
import pytest

import armrt
from armrt import ModelError, onnxruntime
from helpers.onnx_writer import Graph, Input, Reference, Sparse, encode, one_operator
from helpers.support import TOO_LARGE

X = np.float32([-2, 4])


def leaky():
    """It gives its result twice, and its input too."""
    body = Graph()
    x = body.input()
    y = body.add("LeakyRelu", body.add("Clip", x, None, body.input()), alpha=Reference("slope"))
    return body.returns(y, y, x).as_function("Leaky", slope=0.25)


def test_a_function_takes_attributes_defaults_and_optional_inputs():
    outer = Graph()
    outer.returns(outer.add("local.Leaky", outer.input(), slope=Reference("gain")))
    graph = Graph()
    x = graph.input((2,))
    results = [graph.add("local.Outer", x, gain=0.5), graph.add("local.Outer", x)]
    results += graph.add("local.Leaky", x, np.float32(3), outputs=3, slope=2.0)
    model = armrt.load(graph.finish(*results, functions=[outer.as_function("Outer"), leaky()]))
    assert [y.tolist() for y in model(X)] == [[-1, 4], [-0.5, 4], [-4, 3], [-4, 3], [-2, 4]]
    assert model.summary().operators == {"Clip": 3, "Identity": 2, "LeakyRelu": 3}


def test_a_branch_inside_a_function_reads_its_inputs_and_calls_another():
    body, positive, negative = Graph(), Graph("positive"), Graph("negative")
    flag, x = body.input(), body.input()
    positive.returns(positive.add("local.Leaky", x, slope=Reference("slope")))
    negative.returns(negative.add("Mul", x, np.float32(10)))
    body.returns(body.add("If", flag, then_branch=positive, else_branch=negative))
    graph = Graph()
    x = graph.input((2,))
    flag = graph.add("Greater", graph.add("ReduceSum", x, keepdims=0), np.float32(0))
    y = graph.add("local.Choose", flag, graph.add("local.Choose", flag, x, slope=3.0), slope=0.5)
    model = armrt.load(graph.finish(y, functions=[body.as_function("Choose"), leaky()]))
    assert (model(X).tolist(), model(-X).tolist()) == ([-3, 4], [200, -400])


@pytest.mark.parametrize(("last", "message"), [("local.F0", "call one another"), ("Neg", "functions written out")])
def test_functions_without_end_are_refused(last, message, monkeypatch):
    monkeypatch.setattr("armrt.core.limits.OPERATORS", 2000)
    functions = []
    for level in range(40):
        body, callee = Graph(), f"local.F{level + 1}" if level < 39 else last
        functions.append(body.returns(body.add(callee, body.add(callee, body.input()))).as_function(f"F{level}"))
    graph = Graph()
    with pytest.raises(ModelError, match=message):
        armrt.load(graph.finish(graph.add("local.F0", graph.input((2,))), functions=functions))


def with_defaults():
    graph = Graph()
    y = graph.add("Add", graph.add("MatMul", graph.input((2,), name="x"), np.eye(2, dtype="f")), np.float32([1]))
    graph.input((2, 2), name="c0"), graph.input(("n",), name="c1")
    return graph.finish(y)


@pytest.mark.parametrize("is_cached", [False, True])
def test_a_default_may_be_replaced(is_cached, tmp_path):
    for _ in range(1 + is_cached):
        model = pickle.loads(pickle.dumps(armrt.load(with_defaults(), cache=is_cached and tmp_path)))
        for _ in range(2):
            assert model(X).tolist() == [-1, 5]
            assert model(X, c1=[10, 20]).tolist() == [8, 24]
            assert model(c0=[[0, 1], [1, 0]], x=X).tolist() == [5, -1]
            assert model(X, c1=[7], c0=np.ones((2, 2))).tolist() == [9, 9]
    assert [piece.tolist() for piece in model.pieces(X, c1=[7])] == [[5, 11]]
    assert model.intermediates(X, c0=np.ones((2, 2)))["y0_0"].tolist() == [2, 2]
    with pytest.raises(ValueError, match="input 'c0' has shape"):
        model(X, c0=X)
    with pytest.raises(TypeError, match="none is named 'c2'"):
        model(X, c2=X)


def test_a_session_replaces_a_default():
    session = onnxruntime.InferenceSession(with_defaults())
    assert [port.name for port in session.get_overridable_initializers()] == ["c0", "c1"]
    for _ in range(2):
        assert session.run(None, {"x": X, "c1": X})[0].tolist() == [-4, 8]
        assert session.run(None, {"x": X})[0].tolist() == [-1, 5]
    with pytest.raises(Exception, match="the inputs are"):
        session.run(None, {"x": X, "c1": X, "c2": X})


def test_an_input_without_a_rank():
    graph = Graph()
    x = graph.input(None)
    data = graph.finish(graph.add("MatMul", x, np.float32([[1], [2]])), graph.add("Shape", x))
    model = armrt.load(data)
    for shape in [(2,), (3, 2), (4, 2), (5, 2), (1, 5, 2), (2,), (6, 2), (2, 2, 2, 2)]:
        y, found = model(np.ones(shape, np.float32))
        assert y.shape == (*shape[:-1], 1) and (y == 3).all() and tuple(found) == shape
    with pytest.raises(ModelError, match="MatMul"):
        model(np.ones(3))
    with pytest.raises(ValueError, match="number of dimensions"):
        model.stream()(X)
    graph = Graph()
    x = graph.input(None)
    model = armrt.load(graph.finish(graph.add("NonZero", x)))
    for values in ([0, 3], [[1, 0], [0, 1]], [5, 0, 5], [[0, 0, 1]] * 3):
        assert model(values).tolist() == next(model.pieces(values)).tolist() == np.array(np.nonzero(values)).tolist()
    session = onnxruntime.InferenceSession(graph.finish(graph.add("Neg", x)))
    assert session.run(None, {"x0": X[:1]})[0].tolist() == [2]


def test_what_no_output_needs_may_be_anything():
    graph, branch = Graph(), Graph("inner")
    x = graph.input((2,))
    graph.add("Relu", graph.add("com.example.Magic", x, encode(1, [1]) + encode(2, 8) + encode(6, "text")))
    graph.add("Reshape", x, [5])
    branch.add("Det", x)
    branch.returns(branch.add("Neg", x))
    y = graph.add("If", np.array(True), then_branch=branch, else_branch=branch)
    assert armrt.load(graph.finish(y))(X).tolist() == [2, -4]


@pytest.mark.parametrize(("dtype", "number", "field"), [("uint16", 4, 5), ("uint32", 12, 11), ("uint64", 13, 11)])
def test_an_unsigned_table(dtype, number, field):
    values = [0, 7, min(np.iinfo(dtype).max, 2**63 - 1)]
    for table in (np.array(values, dtype), encode(1, [3]) + encode(2, number) + encode(field, values)):
        graph = Graph()
        y = graph.add("Cast", graph.add("Gather", table, graph.input((2,), "int64")), to=7)
        assert armrt.load(graph.finish(y))([2, 1]).tolist() == values[:0:-1]


def test_unsigned_weights_are_dequantised():
    data, _ = one_operator("DequantizeLinear", np.uint16([0, 65535]), np.float32(0.5), np.uint16(32768))
    assert armrt.load(data)().tolist() == [-16384, 16383.5]


@pytest.mark.parametrize(
    ("operands", "message"),
    [
        (("Sub", np.uint32(1), np.uint32(2)), "Sub on uint32"),
        (("Identity", np.uint16(1)), "an output of type uint16"),
        (("Equal", np.uint64(2**63), np.uint64(0)), "a uint64 that int64 can hold"),
        (("Neg", Sparse(X, np.int64([0, 6]), (2, 3))), "an index within"),
        (("Neg", Sparse(X, np.int64([[0, 1], [-1, 0]]), (2, 3))), "an index within"),
        (("Neg", Sparse(X, np.int64([0]), (2, 3))), "an index within"),
        (("Neg", Sparse(X, X, (2, 3))), "an index within"),
        (("Neg", Sparse(X, np.int64([0, 1]), (2**20, 2**20))), TOO_LARGE),
    ],
)
def test_constants_that_are_refused(operands, message):
    with pytest.raises(ModelError, match=message):
        armrt.load(one_operator(*operands)[0])


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_constants(indices):
    graph, sparse = Graph(), Sparse(X, np.int64(indices), (2, 3))
    y = graph.add("Add", graph.add("MatMul", graph.input((2,)), sparse), graph.add("Constant", sparse_value=sparse))
    assert armrt.load(graph.finish(y))([1, 10]).tolist() == [[0, -4, 40], [0, -2, 44]]


def test_a_tree_ensemble_is_refused_by_its_name_and_not_for_its_opset():
    data, _ = one_operator("ai.onnx.ml.TreeEnsembleRegressor", Input(X))
    data = data.removesuffix(encode(8, encode(2, 19))) + encode(8, encode(1, "ai.onnx.ml") + encode(2, 1))
    with pytest.raises(ModelError, match="support:\n  the operator ai.onnx.ml.TreeEnsembleRegressor$"):
        armrt.load(data)


def test_an_ort_file_is_refused_by_its_name(tmp_path):
    peer = pytest.importorskip("onnxruntime")
    options = peer.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "model.ort"), 4
    peer.InferenceSession(one_operator("Neg", Input(X))[0], options)
    with pytest.raises(ModelError, match=r"it is an ONNX Runtime \.ort model"):
        armrt.load(tmp_path / "model.ort")
