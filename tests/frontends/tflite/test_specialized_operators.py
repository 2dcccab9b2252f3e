"""Detection, indexing, 3-D convolution and StableHLO operators against LiteRT or their definitions."""

import itertools
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import armrt
from armrt.testing.flatbuffer_writer import write_flexbuffer
from helpers.support import TOO_LARGE
from helpers.tflite_writer import (
    GraphWriter,
    Spec,
    assert_like_litert,
    constant,
    invoke_litert,
    litert_interpreter,
    one_operator,
    run_armrt,
    run_litert,
)

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)
shapes = st.lists(st.integers(1, 5), min_size=2, max_size=4).map(tuple)
paddings = st.sampled_from(["same", "valid"])


def spec(array):
    return Spec(array.shape, array.dtype)


def values(rng, shape, dtype=np.float32):
    """Few enough that some are equal."""
    return rng.integers(-9, 9, shape).astype(dtype)


def tuples(rng, count, lengths, dtype=np.int32):
    return np.stack([rng.integers(0, length, count) for length in lengths], -1).astype(dtype)


@given(generators, shapes, st.sampled_from([np.float32, np.int8, np.int64]), st.sampled_from([np.int32, np.int64]))
def test_gather_nd(rng, shape, dtype, index_type):
    x, indices = values(rng, shape, dtype), tuples(rng, (2, 3), shape[: rng.integers(1, len(shape) + 1)], index_type)
    assert_like_litert(one_operator("GATHER_ND", [spec(x), spec(indices)], Spec((), dtype)), x, indices)
    assert_like_litert(one_operator("GATHER_ND", [spec(x), indices], Spec((), dtype)), x)


@given(generators, shapes, st.sampled_from([np.float32, np.int8, np.uint8, np.int32, np.int64, np.bool_]))
def test_scatter_nd_adds_repeats(rng, shape, dtype):
    depth = rng.integers(1, len(shape) + 1)
    indices, updates = tuples(rng, 6, shape[:depth]), values(rng, (6, *shape[depth:]), dtype)
    data = one_operator("SCATTER_ND", [spec(indices), spec(updates), np.int32(shape)], Spec(shape, dtype))
    assert_like_litert(data, indices, updates)


@given(generators, shapes, st.booleans())
def test_sparse_to_dense(rng, shape, is_one_value):
    indices, x = tuples(rng, 4, shape), values(rng, () if is_one_value else 4)
    data = one_operator("SPARSE_TO_DENSE", [spec(indices), np.int32(shape), spec(x), np.float32(0.5)], Spec(shape))
    assert_like_litert(data, indices, x)


@given(generators, shapes, st.sampled_from(["SUM", "PROD", "MAX", "MIN"]), st.sampled_from([np.float32, np.int32]))
def test_segments(rng, shape, kind, dtype):
    x, ids = values(rng, shape, dtype), rng.integers(-2, 4, shape[: rng.integers(1, 3)], np.int32)
    data = one_operator(f"UNSORTED_SEGMENT_{kind}", [spec(x), spec(ids), np.int32([5])], Spec((), dtype))
    assert_like_litert(data, x, ids)
    ascending = np.cumsum([0, *rng.integers(0, 2, len(x) - 1)], dtype=np.int32)
    assert_like_litert(one_operator("SEGMENT_SUM", [spec(x), ascending], Spec((), dtype)), x)


@given(generators, st.integers(1, 70), st.sampled_from([np.float32, np.int8, np.uint8, np.int32, np.int64]))
def test_top_k_orders_ties_as_litert_does(rng, length, dtype):
    x, k = values(rng, (2, length), dtype), np.int32(rng.integers(1, length + 1))
    assert_like_litert(one_operator("TOPK_V2", [spec(x), k], [Spec((), dtype), Spec((), np.int32)]), x)


@given(generators, shapes, st.sampled_from([np.float32, np.uint8, np.int64]))
def test_reverse_sequence(rng, shape, dtype):
    time, batch = rng.permutation(len(shape))[:2]
    x, lengths = values(rng, shape, dtype), rng.integers(0, shape[time] + 1, shape[batch], np.int32)
    data = one_operator("REVERSE_SEQUENCE", [spec(x), spec(lengths)], spec(x), seq_dim=time, batch_dim=batch)
    assert_like_litert(data, x, lengths)


@given(generators, shapes, st.sampled_from([np.float32, np.int32, np.int64]), st.booleans(), st.booleans())
def test_cumsum(rng, shape, dtype, exclusive, reverse):
    x, axis = values(rng, shape, dtype), np.int32(rng.integers(-len(shape), len(shape)))
    assert_like_litert(one_operator("CUMSUM", [spec(x), axis], spec(x), exclusive=exclusive, reverse=reverse), x)


@given(generators, shapes, st.sampled_from([np.float32, np.int32]))
def test_diagonals_buckets_and_where(rng, shape, dtype):
    x, diagonals = values(rng, shape, dtype), values(rng, (*shape[:-2], min(shape[-2:])), dtype)
    assert_like_litert(one_operator("MATRIX_DIAG", [spec(x)], Spec((), dtype)), x)
    assert_like_litert(one_operator("MATRIX_SET_DIAG", [spec(x), spec(diagonals)], spec(x)), x, diagonals)
    boundaries = np.sort(values(rng, rng.integers(1, 6)))
    assert_like_litert(one_operator("BUCKETIZE", [spec(x)], Spec(shape, np.int32), boundaries=boundaries), x)
    graph = GraphWriter()
    positions = graph.add("WHERE", [x >= x.max()], Spec((), np.int64))
    assert_like_litert(graph.finish(graph.add("GATHER_ND", [graph.input(spec(x)), positions], Spec((), dtype))), x)


@given(generators, paddings, st.sampled_from(["none", "relu6"]), st.booleans())
def test_convolution_3d(rng, padding, activation, has_bias):
    weights = rng.standard_normal(rng.integers(1, 4, 5), np.float32)
    x = rng.standard_normal((2, *rng.integers(5, 8, 3), weights.shape[3]), np.float32)
    options = {f"{name}_{axis}": rng.integers(1, 3) for name in ("stride", "dilation") for axis in "dhw"}
    inputs = [spec(x), weights, *[values(rng, weights.shape[4])] * has_bias]
    data = one_operator("CONV_3D", inputs, Spec(), padding=padding, activation=activation, **options)
    assert_like_litert(data, x, kernels="reference")


@given(generators, paddings, st.booleans())
def test_mediapipes_transposed_convolution(rng, padding, windows_overlap):
    strides, size = rng.integers(1, 4, 2), rng.integers(1, 6, 2)
    taps = strides + windows_overlap * rng.integers(0, 3, 2)
    x, weights, bias = values(rng, (1, *size, 3)), values(rng, (2, *taps, 3)), values(rng, 2)
    options = struct.pack("<3i", 1 if padding == "same" else 2, strides[1], strides[0])

    def model(size):
        output = size * strides if padding == "same" else (size - 1) * strides + taps
        inputs = [Spec((1, *size, 3), signature=(1, -1, -1, 3)), weights, bias]
        return one_operator("Convolution2DTransposeBias", inputs, Spec((1, *output, 2)), custom_options=options)

    assert_like_litert(model(size), x)
    np.testing.assert_array_equal(run_armrt(model(size + 1), x), run_armrt(model(size), x))


@given(generators, paddings, st.booleans())
def test_transposed_convolution_3d(rng, padding, has_bias):
    weights, size = values(rng, rng.integers(1, 4, 5)), rng.integers(5, 9, 3)
    strides, dilations = rng.integers(1, 4, 3), rng.integers(1, 3, 3)
    reach = size if padding == "same" else size - (np.array(weights.shape[:3]) - 1) * dilations
    x = values(rng, (2, *-(-reach // strides), weights.shape[4]))
    options = dict(zip([f"{name}_{axis}" for name in ("stride", "dilation") for axis in "dhw"], [*strides, *dilations]))
    inputs = [np.int32([2, *size, weights.shape[3]]), weights, spec(x), *[values(rng, weights.shape[3])] * has_bias]
    data = one_operator("CONV_3D_TRANSPOSE", inputs, Spec(), padding=padding, **options)
    assert_like_litert(data, x, kernels="reference")


def assert_streams_like_litert(data, calls, tolerance):
    stream, interpreter = armrt.load(data).stream(), litert_interpreter(data)
    for x in calls:
        (expected,) = invoke_litert(interpreter, x)
        actual = stream(x)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(actual.astype(float), expected, rtol=0, atol=tolerance)


def cell_weights(rng, shape, is_hybrid):
    stored = rng.integers(-127, 128, shape, np.int8)
    return constant(stored, 1 / 512) if is_hybrid else np.float32(stored) / 512


@given(generators, st.sampled_from([None, False, True]), st.sampled_from(["tanh", "relu", "none"]), st.booleans())
def test_plain_rnn(rng, time_major, activation, is_hybrid):
    shape = {None: (2, 5), False: (2, 3, 5), True: (3, 2, 5)}[time_major]
    weights = [cell_weights(rng, (4, width), is_hybrid) for width in (5, 4)]
    inputs = [Spec(shape), *weights, values(rng, 4) / 20, Spec((2, 4), variable=True)]
    name, options = ("RNN", {}) if time_major is None else ("UNIDIRECTIONAL_SEQUENCE_RNN", {"time_major": time_major})
    data = one_operator(name, inputs, Spec(), activation=activation, **options)
    # A hybrid product rounds each input to 8 bits, which LiteRT does without a zero point.
    assert_streams_like_litert(data, values(rng, (3, *shape)) / 9, 0.02 if is_hybrid else 1e-5)


@given(generators, st.integers(1, 3), st.integers(1, 4), st.booleans(), st.booleans())
def test_svdf(rng, rank, memory, has_bias, is_hybrid):
    weights = [cell_weights(rng, (4 * rank, width), is_hybrid) for width in (5, memory)]
    state = Spec((2, 4 * rank * memory), variable=True)
    inputs = [Spec((2, 5)), *weights, values(rng, 4) / 20 if has_bias else None, state]
    data = one_operator("SVDF", inputs, Spec(), rank=rank, activation="relu")
    assert_streams_like_litert(data, values(rng, (6, 2, 5)) / 9, 0.01 if is_hybrid else 1e-5)


@given(generators, st.integers(1, 2), st.integers(1, 4))
def test_int8_svdf(rng, rank, memory):
    time_weights = constant(rng.integers(-(2**13), 2**13, (4 * rank, memory), np.int16), 2**-14)
    bias = constant(rng.integers(-(2**24), 2**24, 4, np.int32), 2**-26)
    state = Spec((2, 4 * rank * memory), np.int16, 2**-12, variable=True)
    inputs = [Spec((2, 5), np.int8, 0.01, 3), cell_weights(rng, (4 * rank, 5), True), time_weights, bias, state]
    data = one_operator("SVDF", inputs, Spec((), np.int8, 0.006, -9), rank=rank, activation="relu")
    assert_streams_like_litert(data, rng.integers(-128, 128, (6, 2, 5), np.int8), 1)


def reduce_window(x, body_operator, initial, **options):
    graph = GraphWriter()
    body, scalar = graph.subgraph(), Spec((), x.dtype)
    body.returns(body.add(body_operator, [body.input(scalar), body.input(scalar)], scalar))
    inputs = [graph.input(spec(x)), np.array(initial, x.dtype)]
    return graph.finish(graph.add("STABLEHLO_REDUCE_WINDOW", inputs, scalar, body_subgraph_index=1, **options))


@given(
    generators,
    st.integers(1, 5),
    st.sampled_from(
        [("ADD", 0), ("ADD", 2), ("MAXIMUM", -np.inf), ("MAXIMUM", -3), ("MINIMUM", np.inf), ("MULTIPLY", 1)]
    ),
    st.integers(1, 2),
    st.sampled_from([(0, 1), (0, 2), (-1, 3)]),
)
def test_reduce_window_follows_its_definition(rng, rank, body, most_dilation, pad_range):
    (name, initial), x = body, rng.uniform(-1.2, 1.2, rng.integers(5, 7, rank)).astype(np.float32)
    x = x - 2 if name == "MAXIMUM" else x
    sizes, strides = rng.integers(1, 3, rank), rng.choice([1, 2, 7], rank)
    dilations, pads = rng.integers(1, most_dilation + 1, rank), rng.integers(*pad_range, (rank, 2))
    padded = np.pad(x, pads.clip(0), constant_values=initial)
    padded = padded[tuple(slice(max(-a, 0), length + min(b, 0)) for (a, b), length in zip(pads, padded.shape))]
    ends = padded.shape - (sizes - 1) * dilations
    taps = [padded[tuple(map(slice, at * dilations, at * dilations + ends, strides))] for at in np.ndindex(*sizes)]
    combine = {"ADD": np.add, "MAXIMUM": np.maximum, "MINIMUM": np.minimum, "MULTIPLY": np.multiply}[name]
    options = {"window_dimensions": sizes, "window_strides": strides, "window_dilations": dilations}
    (actual,) = run_armrt(reduce_window(x, f"STABLEHLO_{name}", initial, padding=pads.ravel(), **options), x)
    assert actual.shape == taps[0].shape
    np.testing.assert_allclose(actual, combine.reduce(taps, initial=initial), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("name", ["ADD", "MAXIMUM"])
def test_reduce_window_pads_with_its_initial_value_as_litert_does(name, dtype):
    x = values(np.random.default_rng(0), (2, 5, 6), dtype)
    options = {"window_dimensions": [1, 3, 2], "window_strides": [1, 2, 1], "padding": [0, 0, 1, 2, -1, 1]}
    data = reduce_window(x, f"STABLEHLO_{name}", 3, base_dilations=[1] * 3, window_dilations=[1] * 3, **options)
    assert_like_litert(data, x)


def test_a_composite_runs_its_subgraph():
    graph, x = GraphWriter(), np.float32([1, -2, 3])
    inner = graph.subgraph()
    left, right = inner.input((3,)), inner.input((3,))
    inner.returns(
        inner.add("SUB", [left, right], Spec((3,))), inner.add("STABLEHLO_MULTIPLY", [left, right], Spec((3,)))
    )
    inputs = [graph.input((3,)), np.float32([4, 5, 6])]
    data = graph.finish(*graph.add("STABLEHLO_COMPOSITE", inputs, [Spec((3,))] * 2, decomposition_subgraph_index=1))
    np.testing.assert_array_equal(run_armrt(data, x), [[-3, -7, -3], [4, -10, 18]])


def flex_options(name, **integers):
    def field(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    entries = [field(5, field(1, key.encode()) + field(2, bytes([3 << 3, value]))) for key, value in integers.items()]
    return write_flexbuffer([name, b"".join(entries)])


def test_flex_strided_slice():
    x = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
    masks = {"begin_mask": 8, "end_mask": 8, "ellipsis_mask": 4, "new_axis_mask": 2, "shrink_axis_mask": 1}
    inputs = [spec(x), np.int32([1, 0, 0, 0]), np.int32([2, 0, 0, 0]), np.int32([1, 1, 1, -2])]
    data = one_operator("FlexStridedSlice", inputs, Spec(), custom_options=flex_options("StridedSlice", **masks))
    np.testing.assert_array_equal(run_armrt(data, x), [x[1, None, ..., ::-2]])


def test_flex_space_to_batch_and_back():
    x, block, margins = values(np.random.default_rng(0), (1, 3, 2, 5, 2)), np.int32([2, 1, 3]), np.int32([[1, 0]] * 3)
    graph = GraphWriter()
    batches = graph.add("FlexSpaceToBatchND", [graph.input(spec(x)), block, margins], Spec())
    batches, back = run_armrt(
        graph.finish(batches, graph.add("FlexBatchToSpaceND", [batches, block, margins], Spec())), x
    )
    padded = np.pad(x[0], [(1, 0), (1, 0), (1, 0), (0, 0)])
    np.testing.assert_array_equal(batches, [padded[i::2, :, k::3] for i, k in itertools.product(range(2), range(3))])
    np.testing.assert_array_equal(back, x)


def detector(encodings, scores, anchors, **changes):
    options = {"max_detections": 6, "max_classes_per_detection": 1, "num_classes": 3}
    options |= {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.4}
    options |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0, **changes}
    inputs = [encodings, scores, anchors]
    return one_operator("TFLite_Detection_PostProcess", inputs, [Spec()] * 4, custom_options=write_flexbuffer(options))


@given(generators, st.booleans(), st.booleans(), st.integers(1, 4), st.integers(0, 1), st.sampled_from([4, 6]))
def test_detection(rng, is_quantized, is_regular, per_box, background, width):
    count, most = int(rng.integers(1, 60)), int(rng.integers(1, 20))
    encodings, anchors = rng.integers(0, 256, (1, count, width), np.uint8), rng.integers(60, 256, (count, 4), np.uint8)
    # Boxes tie with one another. The classes of one box do not, as LiteRT leaves their order open.
    scores = np.uint8([[rng.permutation(8)[: 3 + background] * 32 for _ in range(count)]])
    inputs = [
        Spec(encodings.shape, np.uint8, 0.02, 130),
        Spec(scores.shape, np.uint8, 1 / 256),
        constant(anchors, 0.004),
    ]
    if not is_quantized:
        encodings, scores = np.float32(encodings) / 50 - 2.6, np.float32(scores) / 256
        inputs = [spec(encodings), spec(scores), np.float32(anchors) / 250]
    options = {"max_detections": most, "max_classes_per_detection": per_box, "use_regular_nms": is_regular}
    data = detector(*inputs, detections_per_class=int(rng.integers(1, 9)), **options)
    *expected, (found,) = run_litert(data, encodings, scores)
    # LiteRT does not write the other rows.
    rows = np.arange(most * per_box)
    is_used = rows < found if is_regular else (rows // per_box < found) & (rows % per_box < 3)
    for backend in armrt.backends():
        *actual, count_found = run_armrt(data, encodings, scores, backend=backend)
        assert count_found.tolist() == [found]
        for got, wanted in zip(actual, expected):
            assert got.shape == wanted.shape and not got[0, ~is_used].any()
            np.testing.assert_allclose(got[0, is_used], wanted[0, is_used], rtol=0, atol=1e-6)


@given(generators, st.sampled_from([0, 0.25, 0.5, 1]), st.sampled_from([-np.inf, 0, 0.5]), st.booleans())
def test_non_max_suppression(rng, overlap, least_score, is_v5):
    # Every box has an area: LiteRT chooses one without again and again.
    corners = rng.integers(0, 4, (30, 2))
    boxes = np.float32(np.hstack([corners, corners + rng.choice([-2, 1, 2], (30, 2))]))
    scores = np.float32(rng.permutation(30) - 15) / 4
    inputs = [
        spec(boxes),
        spec(scores),
        np.int32(rng.integers(1, 20)),
        *np.float32([overlap, least_score, 0][: 2 + is_v5]),
    ]
    outputs = [Spec((), np.int32), *[Spec()] * is_v5, Spec((), np.int32)]
    assert_like_litert(one_operator(f"NON_MAX_SUPPRESSION_V{4 + is_v5}", inputs, outputs), boxes, scores)


@pytest.mark.parametrize(
    "change",
    [
        {"max_detections": -1},
        {"max_detections": 2**30},
        {"max_detections": "six"},
        {"max_classes_per_detection": 0},
        {"max_classes_per_detection": 2**30},
        {"num_classes": 0},
        {"num_classes": 5},
        {"nms_iou_threshold": 0.0},
        {"nms_score_threshold": float("nan")},
        {"h_scale": 0.0},
        {"use_regular_nms": True, "detections_per_class": 0},
    ],
    ids=str,
)
def test_bad_detection_options_are_refused(change):
    with pytest.raises(armrt.ModelError, match="TFLite_Detection_PostProcess"):
        armrt.load(detector(Spec((1, 5, 4)), Spec((1, 5, 4)), np.ones((5, 4), np.float32), **change))


X = np.ones((2, 3), np.float32)
REFUSED = {
    "at least 4 values": lambda: one_operator("TOPK_V2", [spec(X), np.int32(4)], [Spec(), Spec((), np.int32)]),
    "a value outside": lambda: one_operator("GATHER_ND", [spec(X), np.int32([[0, -1]])], Spec()),
    "tuples that index": lambda: one_operator("GATHER_ND", [spec(X), np.int32([[0, 0, 0]])], Spec()),
    TOO_LARGE: lambda: one_operator("SCATTER_ND", [np.int32([[0], [1]]), spec(X), np.int32([2**30, 3])], Spec()),
    "indices has a value": lambda: one_operator("UNSORTED_SEGMENT_SUM", [spec(X), np.int32([0, 2]), 2], Spec()),
    "expected two axes": lambda: one_operator("REVERSE_SEQUENCE", [spec(X), np.int32([1, 1])], Spec()),
    "the body is not": lambda: reduce_window(X, "SUB", 0),
    "positive integers": lambda: reduce_window(X, "ADD", 0, window_strides=[1, 0]),
    "base_dilations": lambda: reduce_window(X, "ADD", 0, base_dilations=[1, 2]),
    "REDUCE_WINDOW": lambda: reduce_window(X, "ADD", 0, padding=[0, 2**62, 0, 0]),
    "calls itself": lambda: one_operator("STABLEHLO_COMPOSITE", [spec(X)], Spec()),
    "have 0 bytes": lambda: one_operator("Convolution2DTransposeBias", [spec(X), X, X], Spec()),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(message):
    with pytest.raises(armrt.ModelError, match=message):
        run_armrt(REFUSED[message](), X)
