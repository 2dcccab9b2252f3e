"""Shapes that depend on the data: the model is cut into segments, and each count is a size of the next."""

import concurrent.futures
import functools
import pickle

import numpy as np
import pytest

import armrt
import armrt.onnxruntime
from armrt.core import limits
from armrt.runtime.plan import Plan
from helpers import onnx_models, segmented_models
from helpers.onnx_writer import Graph
from helpers.segmented_models import ZERO
from helpers.support import guarded_bytes

ONE = np.float32(1)


def tables(count, seed=0):
    rng = np.random.default_rng(seed)
    return [np.float32(rng.standard_normal((rng.integers(40), 3)) + rng.uniform(-3, 3)) for _ in range(count)]


def segment_count(model):
    (chain,) = model._chains.users
    return len(chain._links)


def assert_finds_positives(results, x):
    doubled, positions, total = results
    assert doubled.tolist() == (2 * x[x > 0]).tolist()
    assert positions.tolist() == np.argwhere(x > 0).T.tolist() and positions.dtype == np.int64
    np.testing.assert_allclose(total, x.sum(), atol=1e-4)


@pytest.mark.parametrize("backend", armrt.backends())
def test_outputs_have_the_length_that_the_data_gives(backend):
    model, inputs = armrt.load(segmented_models.positives(), backend), tables(30)
    for x in inputs + [np.float32(np.arange(12).reshape(4, 3) < count) for count in range(4)]:
        assert_finds_positives(model(x), x)


def test_a_new_count_costs_no_plan(builds):
    model = armrt.load(segmented_models.positives())
    for x in tables(300):
        assert_finds_positives(model(x), x)
    assert len(builds) <= 12  # each segment has its own for lengths of 0 and 1


@pytest.mark.parametrize("at_end", [True, False])
def test_resized_segments_stay_inside_their_memory(monkeypatch, at_end):
    guarded = functools.partialmethod(Plan.new_runner, allocate=lambda nbytes: guarded_bytes(nbytes, at_end))
    monkeypatch.setattr(Plan, "new_runner", guarded)
    model = armrt.load(segmented_models.positives())
    for x in tables(60):
        fenced = guarded_bytes(x.nbytes, at_end).view(np.float32).reshape(x.shape)
        fenced[...] = x
        assert_finds_positives(model(fenced), x)


def test_threads_share_a_model():
    model, inputs = armrt.load(segmented_models.positives(), threads=2), tables(200)
    with concurrent.futures.ThreadPoolExecutor(12) as pool:
        for results, x in zip(pool.map(model, inputs), inputs):
            assert_finds_positives(results, x)
    assert len(model._chains.users) <= limits.ARENAS


def test_the_cache_holds_every_segment(tmp_path, builds):
    for _ in range(2):
        builds.clear()
        model = armrt.load(segmented_models.positives(), cache=tmp_path)
        for x in tables(30):
            assert_finds_positives(model(x), x)
    assert not builds and model._planner._compiler is None
    assert_finds_positives(pickle.loads(pickle.dumps(model))(x), x)


def test_a_session_gives_the_outputs_that_are_named():
    session = armrt.onnxruntime.InferenceSession(segmented_models.positives())
    names = [output.name for output in session.get_outputs()]
    for x in tables(5):
        assert_finds_positives(session.run(None, {"x0": x}), x)
        assert_finds_positives([session.run([name], {"x0": x})[0] for name in names], x)


def test_the_tools_see_every_segment():
    model, x = armrt.load(segmented_models.positives()), np.float32([[1, -2, 3], [-4, 5, -6]])
    tensors = model.intermediates(x)
    assert len(tensors) == 6 and tensors["y1_0"].tolist() == (x > 0).tolist() and tensors["y4_0"].tolist() == [1, 3, 5]
    assert {"0 ReduceSum", "2 NonZero", "5 Mul"} <= {entry.operator for entry in model.profile(x, repeats=1)}
    assert model.summary(x).weight_bytes > model.summary().weight_bytes


X = np.arange(24, dtype=np.float32).reshape(2, 12)


def as_vector(graph, n):
    return graph.add("Unsqueeze", n, [0])


def as_float(graph, n):
    return graph.add("Cast", n, to=1)


# Each takes X and a computed integer.
COMPUTED_SHAPES = {
    "Range": (lambda g, x, n: g.add("Range", 1, n, 2), lambda n: np.arange(1, n, 2, np.int64)),
    "Range of whole floats": (
        lambda g, x, n: g.add("Range", ONE, as_float(g, n), ONE),
        lambda n: np.arange(1, n, dtype=np.float32),
    ),
    "Range of fractions": (
        lambda g, x, n: g.add("Range", ZERO, g.add("Sqrt", as_float(g, n)), np.float32(0.75)),
        lambda n: np.arange(0, n**0.5, 0.75, dtype=np.float32),
    ),
    "Slice": (
        lambda g, x, n: g.add("Slice", x, as_vector(g, g.add("Div", n, 2)), as_vector(g, n), [1]),
        lambda n: X[:, n // 2 : n],
    ),
    "Slice from the end": (
        lambda g, x, n: g.add("Slice", x, as_vector(g, g.add("Neg", n)), [2**63 - 1], [1]),
        lambda n: X[:, -n:],
    ),
    "Reshape": (
        lambda g, x, n: g.add("Reshape", g.add("Tile", x, [1, 1155]), g.add("Concat", as_vector(g, n), [-1], axis=0)),
        lambda n: np.tile(X, (1, 1155)).reshape(n or 2, -1),
    ),
    "Expand": (
        lambda g, x, n: g.add("Expand", x, g.add("Concat", as_vector(g, n), [1, 1], axis=0)),
        lambda n: np.broadcast_to(X, (n, 2, 12)),
    ),
    "ConstantOfShape": (lambda g, x, n: g.add("ConstantOfShape", as_vector(g, n)), lambda n: np.zeros(n, np.float32)),
    "TopK": (lambda g, x, n: g.add("TopK", x, as_vector(g, n), outputs=2)[0], lambda n: X[:, ::-1][:, :n]),
    "Pad": (
        lambda g, x, n: g.add("Pad", x, g.add("Concat", [0, 0, 0], as_vector(g, n), axis=0)),
        lambda n: np.pad(X, [(0, 0), (0, n)]),
    ),
}


@pytest.mark.parametrize("name", COMPUTED_SHAPES)
def test_computed_shapes(name, builds):
    graph, (add, expected) = Graph(), COMPUTED_SHAPES[name]
    x, real = graph.input(X.shape), graph.input(())
    model = armrt.load(graph.finish(add(graph, x, graph.add("Cast", graph.add("Round", real), to=7))))
    for n in (7, 0, 5, 1, 12, 2, 3, 4, 6, 8, 9, 10, 11):
        found, wanted = model(X, np.float32(n)), expected(n)
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype) and (found == wanted).all()
    assert len(builds) <= 11, "a plan for each value"


def test_what_crosses_a_cut():
    """Shapes, a sequence, a folded constant, an input that is handed straight on, and an early output."""
    graph = Graph()
    x, other = graph.input(("n",)), graph.input((2, "m"))
    shape, early = graph.add("Shape", other), graph.add("Neg", x)
    sequence, weights = graph.add("SequenceConstruct", x, early), graph.add("Exp", np.float32([0, 0]))
    positions = graph.add("NonZero", x)
    again = graph.add("NonZero", graph.add("Sub", graph.add("SequenceAt", sequence, 1), ONE))
    flat = graph.add("Reshape", graph.add("MatMul", weights, other), graph.add("Slice", shape, [1], [2]))
    model = armrt.load(graph.finish(positions, again, flat, early, other, weights))
    for n in (3, 6, 0, 1, 5):
        values, table = np.arange(n, dtype=np.float32) - 1, np.ones((2, n + 1), np.float32)
        expected = [values.nonzero(), (values + 1).nonzero(), table.sum(0), -values, table, [1, 1]]
        results = model(values, table)
        assert [y.tolist() for y in results] == [np.array(y).tolist() for y in expected]
        assert not np.shares_memory(results[4], table)
    assert segment_count(model) == 3


def test_the_counts_of_other_classes_do_not_multiply_the_plans(builds):
    graph = Graph()
    rows = graph.add("Split", graph.input((8, 4)), outputs=8, axis=0, num_outputs=8)
    model = armrt.load(graph.finish(*[graph.add("NonZero", row) for row in rows]))
    rng = np.random.default_rng(0)
    for _ in range(100):
        x = np.float32(rng.random((8, 4)) < 0.3)
        assert [y[1].tolist() for y in model(x)] == [row.nonzero()[0].tolist() for row in x]
    assert sum(request.cut.position < 8 for request in builds if request.cut) <= 7 * 4


def test_a_mask_is_counted_once():
    graph = Graph()
    x = graph.input((5,))
    model = armrt.load(graph.finish(*[graph.add("NonZero", x) for _ in range(4)]))
    assert [y.tolist() for y in model(np.float32([0, 1, 0, np.nan, -0.0]))] == [[[1, 3]]] * 4
    assert segment_count(model) == 2


def test_a_value_that_follows_from_shapes_makes_no_cut():
    graph = Graph()
    x = graph.input(("n",))
    half = graph.add("Floor", graph.add("Mul", as_float(graph, graph.add("Shape", x)), np.float32(0.5)))
    model = armrt.load(graph.finish(graph.add("Slice", x, [0], graph.add("Cast", half, to=7))))
    assert [len(model(np.zeros(n, np.float32))) for n in range(2, 12)] == [n // 2 for n in range(2, 12)]
    assert not model._chains.users


def test_branches_may_differ_in_shape_and_count_for_themselves():
    graph = Graph()
    x = graph.input((4,))

    def negatives(branch):
        return branch.add("Cast", branch.add("NonZero", branch.add("Less", x, ZERO)), to=1)

    is_positive = graph.add("Greater", graph.add("ReduceSum", x, keepdims=0), ZERO)
    model = armrt.load(graph.finish(onnx_models.branches(graph, is_positive, negatives, lambda b: b.add("Neg", x))))
    inputs = np.float32([[9, -1, 0, -2], [-9, 1, 2, 3], [1, 1, 1, 1]])
    assert [model(x).tolist() for x in inputs] == [[[1, 3]], [9, -1, -2, -3], [[]]]


def test_a_loop_may_run_as_often_as_the_data_says():
    graph, (body, _, goes_on) = Graph(), onnx_models.loop_body()
    doubled = body.add("Mul", body.input(()), np.float32(2))
    body.returns(body.add("Identity", goes_on), doubled, body.add("Identity", doubled))
    model = armrt.load(graph.finish(graph.add("Loop", graph.input((), "int64"), None, ONE, outputs=2, body=body)[1]))
    for count in (3, 5, 0, 1, 9):
        assert model(count).tolist() == [2 ** (k + 1) for k in range(count)]


@pytest.mark.parametrize("grows", [False, True])
def test_a_loop_cannot_be_cut(grows):
    graph, (body, _, goes_on) = Graph(), onnx_models.loop_body()
    x = body.input(("n",))
    found = body.add("Cast", body.add("Squeeze", body.add("NonZero", x), [0]), to=1)
    body.returns(body.add("Identity", goes_on), body.add("Concat", x, found, axis=0) if grows else found)
    with pytest.raises(armrt.ModelError, match="NonZero: the output's length depends on the data.*inside a loop"):
        armrt.load(graph.finish(graph.add("Loop", 3, None, graph.input((4,)), body=body)))


def test_a_branch_that_draws_random_numbers_cannot_be_cut():
    graph = Graph()
    x = graph.input((4,))

    def drawn(branch):
        return branch.add("NonZero", branch.add("Less", branch.add("RandomUniformLike", x), x))

    with pytest.raises(armrt.ModelError, match="its branch draws random numbers"):
        armrt.load(graph.finish(onnx_models.branches(graph, np.array(True), drawn, drawn)))


@pytest.mark.parametrize("options", [{"time_axis": 0}, {"chunks": False}])
def test_a_stream_cannot_be_cut(options):
    model = armrt.load(segmented_models.positives())
    with pytest.raises(ValueError, match="NonZero: the output's length depends on the data.*this is a stream"):
        model.stream(**options)(np.ones((4, 3), np.float32))


@pytest.mark.parametrize("count", [2**18 + 1, 2**31 - 1, 2**31, 2**62, -1, -5, -(2**63)])
def test_a_count_is_held_to_the_limits(count):
    model = armrt.load(segmented_models.fills(), memory_limit=2**20)
    assert [model([n]).tolist() for n in (3, 4)] == [[1] * 3, [1] * 4]
    with pytest.raises(armrt.ModelError, match="operator 0 ConstantOfShape"):
        model([count])
    assert model([2**17]).sum() == 2**17


def test_what_waits_for_later_segments_is_held_to_the_limit():
    graph = Graph()
    count = graph.input((1,), "int64")
    parts = [
        graph.add("ConstantOfShape", graph.add("Abs", graph.add("Cast", as_float(graph, count), to=7)))
        for _ in range(20)
    ]
    model = armrt.load(graph.finish(*parts), memory_limit=2**20)
    assert len(model([2**12])) == 20
    with pytest.raises(armrt.ModelError, match="waiting for it needs .* the limit is 1048576"):
        model([2**16])


def test_the_segments_are_held_to_the_limits_together(monkeypatch):
    graph = Graph()
    x = graph.input((3,))
    for _ in range(5):
        ramp = graph.add("Range", ZERO, np.float32(2**15), ONE)
        x = graph.add("Gather", ramp, graph.add("NonZero", graph.add("Reshape", x, [-1])))
    data = graph.finish(x)
    with pytest.raises(armrt.ModelError, match="holding the packed weights needs"):
        armrt.load(data, memory_limit=2**19)(np.ones(3, np.float32))
    for name, limit, message in [("SEGMENTS", 5, "more places than the limit"), ("OPERATORS", 22, "all its segments")]:
        model = armrt.load(data)
        with monkeypatch.context() as patch, pytest.raises(armrt.ModelError, match=message):
            patch.setattr(limits, name, limit)
            model(np.ones(3, np.float32))


def test_variables_cross_a_cut_and_start_afresh_in_each_call():
    model = armrt.load(segmented_models.tflite_counter())
    for count in (2, 0, 3):
        assert [y.tolist() for y in model([count])] == [[11] * count, 11 + 11 * count]
