"""The drop-ins give a whole call's answers, whatever they find in the inputs, and take the short way where they can."""

import collections
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import armrt
from armrt import _runner
from armrt.interpreter import Interpreter
from armrt.onnxruntime import InferenceSession
from armrt.runtime.sliding.finder import OverlapFinder
from helpers import onnx_sequence_layers as onnx_layers
from helpers.onnx_writer import Graph
from helpers.outside_data import shared_file
from helpers.random_layers import pick
from helpers.recurrent_models import op, random_input, sequence_model
from helpers.sequence_layers import conv, pool
from helpers.sliding_models import RANDOM_MODELS, Case, assert_same_answer, float_images, float_onnx, slide_at_any_cost
from helpers.tflite_writer import GraphWriter, Spec

EXAMPLES = max(int(os.environ.get("ARMRT_TEST_EXAMPLES", 60)), 60) // 2  # fewer would not reach the floors


@pytest.fixture
def eager(monkeypatch):
    slide_at_any_cost(monkeypatch)


class Interpreted:
    def __init__(self, data, **options):
        self.interpreter = Interpreter(model_content=data, **options)
        self.interpreter.allocate_tensors()

    def __call__(self, *arrays):
        for details, array in zip(self.interpreter.get_input_details(), arrays):
            self.interpreter.set_tensor(details["index"], array)
        self.interpreter.invoke()
        return self.interpreter.get_tensor(self.interpreter.get_output_details()[0]["index"])

    @property
    def short_runs(self):
        runner = self.interpreter._main.runner
        return 0 if isinstance(runner, _runner.Runner) else runner.finder.short_runs


class InSession:
    def __init__(self, data):
        self.session = InferenceSession(data)

    def __call__(self, x):
        return self.session.run(None, {"x": x})[0]

    @property
    def short_runs(self):
        finders = [getattr(x.call, "finders", {}) for x in self.session._selections.recent.values()]
        return sum(finder.short_runs for by_shapes in finders for finder in by_shapes.values() if finder)


def assert_like_whole_calls(run, data, windows):
    model = armrt.load(data)
    for window in windows:
        assert_same_answer(run(window), model(window))


def windows_of(case, hop, count, seed=0):
    readings = case.readings(np.random.default_rng(seed), case.shape[case.axis] + hop * count)
    return [case.window(readings, hop * k) for k in range(count)]


def tflite_case(steps=64, features=8):
    def layers(g, x):
        x = pool(g, op(g, "RELU", conv(g, x, features, 3)), "MAX", 2, 2)
        return op(g, "MEAN", conv(g, x, features, 3, seed=2), [1])

    return Case(sequence_model((1, steps, features), layers), (1, steps, features), 1)


def onnx_case(declared=(1, 64, 8)):
    def layers(g, x):
        return g.add("Flatten", onnx_layers.conv(g, g.add("Relu", onnx_layers.conv(g, x, 8, 3)), 8, 3, seed=1))

    return Case(onnx_layers.sequence_model(declared, layers), (1, 64, 8), 1)


def with_events(case, rng, count):
    """Yields (what happened, window). Most windows are the last one moved by one hop."""
    length, hop, start = case.shape[case.axis], pick(rng, 1, 2, 3, 4, 6, 12), 0
    readings = case.readings(rng, 4 * length * count)
    for _ in range(count):
        event = pick(rng, *["overlap"] * 20, "jump", "repeat", "old value", "other hop", "back")
        start = abs(start + {"jump": 2 * length, "repeat": 0, "other hop": 2 * hop, "back": -hop}.get(event, hop))
        if event == "old value":
            place = [rng.integers(n) for n in case.shape]
            place[case.axis] = start + pick(rng, 0, length - hop - 1, rng.integers(length - hop))
            readings[tuple(place)] = -3 if readings[tuple(place)] > 0 else 3
        yield event, case.window(readings, start)


@pytest.mark.parametrize("make", RANDOM_MODELS)
def test_random_graphs_on_windows_that_overlap_jump_repeat_or_differ_in_one_old_value(make, eager):
    events, short, models_that_slid = collections.Counter(), collections.Counter(), 0
    for seed in range(EXAMPLES):
        rng = np.random.default_rng(seed)
        case = make(rng)
        model, run = armrt.load(case.data), (InSession if make is float_onnx else Interpreted)(case.data)
        for event, window in with_events(case, rng, 48):
            before = run.short_runs
            assert_same_answer(run(window), model(window))
            events[event] += 1
            short[event] += run.short_runs - before
        models_that_slid += run.short_runs > 0

    assert min(events.values()) >= EXAMPLES
    assert short["jump"] == short["repeat"] == short["old value"] == 0
    assert short["overlap"] >= 0.4 * events["overlap"], (short, events)
    assert models_that_slid >= 0.5 * EXAMPLES


@pytest.mark.parametrize(("hop", "whole_calls"), [(8, 3), (16, 3), (4, 4), (1, 10)])
def test_an_embedding_network_slides_with_the_default_settings(hop, whole_calls):
    """A hop that the strides do not divide shares steps with an earlier window than the last."""
    case = Case(shared_file("models/streaming/sliding_embedding.tflite").read_bytes(), (1, 76, 32, 1), 1)
    run = Interpreted(case.data)
    assert_like_whole_calls(run, case.data, windows_of(case, hop, whole_calls + 3))
    assert run.short_runs == 3


@pytest.mark.parametrize("make", [tflite_case, onnx_case])
def test_unrelated_inputs_are_seldom_looked_at_and_later_overlap_is_still_found(make, eager, monkeypatch):
    case, looks, start_lane = make(), [], OverlapFinder._start_lane
    monkeypatch.setattr(OverlapFinder, "_start_lane", lambda *arguments: looks.append(1) or start_lane(*arguments))
    run = (InSession if make is onnx_case else Interpreted)(case.data)
    assert_like_whole_calls(run, case.data, windows_of(case, 64, 500))
    assert 12 <= len(looks) <= 55 and run.short_runs == 0
    assert_like_whole_calls(run, case.data, windows_of(case, 4, 200, seed=1))
    assert run.short_runs >= 70


def test_one_window_again_and_again_is_seldom_compared_and_later_overlap_is_still_found(eager, monkeypatch):
    case, looks, plans_for = tflite_case(), [], OverlapFinder._plans_for
    monkeypatch.setattr(OverlapFinder, "_plans_for", lambda *arguments: looks.append(1) or plans_for(*arguments))
    run = Interpreted(case.data)
    assert_like_whole_calls(run, case.data, windows_of(case, 0, 300))
    assert len(looks) == 3
    assert_like_whole_calls(run, case.data, windows_of(case, 4, 200, seed=1))
    assert run.short_runs >= 70


def test_layers_that_run_fused_or_in_bands_count_as_shared_work():
    def layers(g, x):
        for seed in range(3):
            x = op(g, "MAXIMUM", op(g, "LEAKY_RELU", conv(g, x, 32, 3, seed=seed), alpha=0.2), np.float32(-0.4))
        return x

    case = Case(sequence_model((1, 4096, 32), layers), (1, 4096, 32), 1)
    run = Interpreted(case.data)
    assert_like_whole_calls(run, case.data, windows_of(case, 64, 5))
    assert run.short_runs == 2


def test_a_large_model_slides_and_a_small_or_dense_one_is_not_even_watched():
    large = tflite_case(512, 128)
    run = Interpreted(large.data)
    assert_like_whole_calls(run, large.data, windows_of(large, 16, 6))
    assert run.short_runs == 3

    def dense(g, x):
        return op(g, "FULLY_CONNECTED", op(g, "RESHAPE", x, [1, -1]), random_input((4096, 4096)), None)

    for data in (tflite_case().data, sequence_model((1, 64, 64), dense)):
        assert isinstance(Interpreted(data).interpreter._main.runner, _runner.Runner)
    session = InSession(onnx_case().data)
    session(random_input((1, 64, 8)))
    assert isinstance(session.session._selections.recent[()].call, armrt.Model)


def test_silence_slides_unless_the_model_pads_and_has_never_been_seen_to_slide(eager):
    case, zeros = tflite_case(), np.zeros((1, 64, 8), np.float32)
    readings = np.concatenate([zeros, zeros[:, :10], random_input((1, 10, 8))], 1)
    run = Interpreted(case.data)
    assert_like_whole_calls(run, case.data, [case.window(readings, 2 * k) for k in range(11)])
    assert run.short_runs == 8

    padded = sequence_model(zeros.shape, lambda g, x: conv(g, x, 8, 3, padding="same"))
    run = Interpreted(padded)
    assert_like_whole_calls(run, padded, [zeros] * 8)
    assert run.short_runs == 0


def test_hops_that_vary_go_on_from_each_other(eager):
    case = tflite_case()
    readings, run = case.readings(np.random.default_rng(0), 400), Interpreted(case.data)
    starts = np.cumsum([2, 4, 6] * 20)
    assert_like_whole_calls(run, case.data, [case.window(readings, start) for start in starts[:30]])
    before = run.short_runs
    assert_like_whole_calls(run, case.data, [case.window(readings, start) for start in starts[30:]])
    assert run.short_runs - before == 30


def test_a_sign_of_zero_or_a_nan_is_compared_by_its_bytes(eager):
    data = sequence_model((1, 64, 8), lambda g, x: op(g, "DIV", np.float32(1), op(g, "NEG", x)))
    case, run = Case(data, (1, 64, 8), 1), Interpreted(data)
    readings = random_input((1, 100, 8))
    readings[0, 40, :2] = 0.0, np.nan
    for start in range(12):
        readings[0, 40, 0] = -0.0 if start >= 8 else 0.0
        window = case.window(readings, start)
        np.testing.assert_array_equal(run(window), armrt.load(data)(window))
    assert run.short_runs == 7


def test_interleaved_sequences_and_threads_each_slide(eager):
    case = onnx_case()
    sequences = [windows_of(case, 4, 30, seed) for seed in range(3)]
    run = InSession(case.data)
    assert_like_whole_calls(run, case.data, [window for windows in zip(*sequences) for window in windows])
    assert run.short_runs >= 3 * 26

    run = InSession(case.data)
    run(sequences[0][0])
    with ThreadPoolExecutor(3) as pool_of_threads:
        list(pool_of_threads.map(lambda windows: assert_like_whole_calls(run, case.data, windows), sequences))
    assert run.short_runs >= 60


def test_a_session_slides_on_strided_arrays_and_a_dynamic_length(eager):
    case = onnx_case(("batch", "time", 8))
    readings, run = random_input((1, 8, 200)).astype(np.float64).transpose(0, 2, 1), InSession(case.data)
    assert_like_whole_calls(run, case.data, [readings[:, :length] for length in (20, 30, 40)])  # opens the length
    assert_like_whole_calls(run, case.data, [readings[:, start : start + 64] for start in range(0, 40, 4)])
    assert run.short_runs == 6
    with pytest.raises(ValueError, match="expected"):
        run(readings[:, :64, :7])


def test_other_inputs_may_change_while_the_windows_slide(eager):
    graph = GraphWriter()
    first, second, gain = graph.input((1, 64, 8)), graph.input((1, 64, 8)), graph.input((1, 8))
    both = conv(graph, op(graph, "ADD", conv(graph, first, 8, 3), conv(graph, second, 8, 3, seed=4)), 8, 2)
    data = graph.finish(op(graph, "MUL", both, gain))
    model, run, case = armrt.load(data), Interpreted(data), Case(data, (1, 64, 8), 1)
    others = windows_of(case, 4, 12, seed=1)
    others[8] = others[8] + 1
    for k, windows in enumerate(zip(windows_of(case, 4, 12), others)):
        assert_same_answer(run(*windows, random_input((1, 8), k)), model(*windows, random_input((1, 8), k)))
    assert run.short_runs == 6


def test_a_models_own_state_and_kept_tensors_are_as_in_whole_calls(monkeypatch):
    graph = GraphWriter()
    features = op(graph, "MEAN", conv(graph, graph.input((1, 64, 8)), 8, 3), [1])
    weights, state = (random_input((8, 8), seed) / 4 for seed in (1, 2)), Spec((1, 8), variable=True)
    data = graph.finish(op(graph, "RNN", features, *weights, random_input((8,)), state, activation="tanh"))
    whole = Interpreted(data, experimental_preserve_all_tensors=True)
    slide_at_any_cost(monkeypatch)
    run = Interpreted(data, experimental_preserve_all_tensors=True)
    for k, window in enumerate(windows_of(Case(data, (1, 64, 8), 1), 4, 10)):
        if k == 6:
            run.interpreter.reset_all_variables()
            whole.interpreter.reset_all_variables()
        assert_same_answer(run(window), whole(window))
        assert_same_answer(run.interpreter.get_tensor(features.index), whole.interpreter.get_tensor(features.index))
    assert (run.short_runs, whole.short_runs) == (7, 0)


def test_a_call_that_fails_leaves_nothing_stale(eager):
    graph = Graph()
    rows = graph.add("Gather", random_input((10, 8)), graph.input((1, 16), "int64", "x"))
    data = graph.finish(onnx_layers.conv(graph, rows, 8, 3))
    model, run = armrt.load(data), InSession(data)
    tokens = np.random.default_rng(0).integers(10, size=(1, 100))
    tokens[0, 40] = 10
    for start in range(0, 60, 2):
        window = tokens[:, start : start + 16]
        if start <= 40 < start + 16:
            with pytest.raises(armrt.ModelError, match="Gather"):
                run(window)
        else:
            assert_same_answer(run(window), model(window))
    assert run.short_runs == 17


@pytest.mark.parametrize("make", [float_images, float_onnx])
def test_floats_that_lead_to_an_integer_have_a_whole_calls_bits(make, eager, native_backend, monkeypatch):
    monkeypatch.setenv("ARMRT_BACKEND", native_backend)
    models_that_slid = 0
    for seed in range(EXAMPLES // 2):
        case = make(np.random.default_rng(seed), with_integers=True)
        model, run = armrt.load(case.data), (InSession if make is float_onnx else Interpreted)(case.data)
        for window in windows_of(case, 1 + seed % 3, 9):
            np.testing.assert_array_equal(run(window), model(window)[0], f"seed {seed}")
        models_that_slid += run.short_runs > 0
    assert models_that_slid >= EXAMPLES // 10


@pytest.mark.parametrize(("precision", "slides"), [("float16", True), ("int8", False)])
def test_smaller_weights_give_a_whole_calls_answer(eager, precision, slides):
    """With int8 weights, a convolution takes its scale from the whole window."""
    data = sequence_model((1, 64, 64), lambda g, x: conv(g, conv(g, x, 64, 3, padding="same"), 64, 3, seed=2))
    model, run = armrt.load(data, precision=precision), Interpreted(data, precision=precision)
    for window in windows_of(Case(data, (1, 64, 64), 1), 4, 6):
        assert_same_answer(run(window), model(window))
    assert (run.short_runs > 0) == slides


def test_a_cached_start_slides_without_compiling(eager, tmp_path):
    case = tflite_case()
    for _ in range(2):
        run = Interpreted(case.data, cache=tmp_path)
        assert_like_whole_calls(run, case.data, windows_of(case, 4, 6))
        assert run.short_runs == 3
    assert run.interpreter._planner._compiler is None
