"""Float16 between the layers: its answers, and the second run that guards its range."""

import numpy as np
import pytest

import armrt
from armrt.lowering.float16 import has_arithmetic
from armrt.runtime.planning.compiler import Compiler
from armrt.runtime.request import Options, Request
from helpers.networks import FloatNetwork, fuse_everything
from helpers.onnx_writer import Graph
from helpers.support import NATIVE_BACKENDS, guarded_bytes

BACKEND = NATIVE_BACKENDS[0]
pytestmark = pytest.mark.skipif(not has_arithmetic(BACKEND), reason="this CPU has no float16 arithmetic")


def run(data, x, threads=1):
    """The answer, and whether the float16 attempt was good enough to give it."""
    plan = Compiler(data, Options(BACKEND, threads, precision="float16")).compile(Request((x.shape,)))
    y = plan.new_runner(allocate=guarded_bytes)._call((x,))
    (jump,) = [index for index, step in enumerate(plan.program.instructions) if step.opcode == "jump"]
    seconds = plan.bind([x], [np.empty_like(y)])._profile()
    return y, not any(seconds[jump + 1 : plan.program.instructions[jump].target])


def error(y, data, x):
    expected = armrt.load(data, BACKEND, precision="float32")(x)
    return np.abs(y - expected).max() / np.abs(expected).max()


@pytest.fixture(autouse=True)
def any_size(monkeypatch):
    monkeypatch.setattr("armrt.graph.passes.float16._FEWEST_VALUES", 0)


@pytest.mark.parametrize("seed", range(8))
def test_random_networks_are_close_whatever_the_bands(seed, monkeypatch, eager_sharing):
    network = FloatNetwork(seed, rank=1 + seed % 2, widths=(8, 16, 24), blocks=3)
    x = network.input(*[(70,), (11, 9)][seed % 2])
    y, is_kept = run(network.data, x)
    assert is_kept
    assert error(y, network.data, x) < 5e-3
    fuse_everything(monkeypatch, cache=2**12)
    np.testing.assert_array_equal(run(network.data, x, threads=3)[0], y)


@pytest.mark.parametrize(
    ("lengths", "taps", "dilation"), [((14, 13), 3, 1), ((6, 7), 3, 1), ((50,), 3, 2), ((45,), 5, 1), ((77,), 7, 3)]
)
def test_winograd_is_close(lengths, taps, dilation):
    network = FloatNetwork(0, len(lengths), widths=(40,), blocks=0)
    value = network.convolved((network.graph.outputs[0][0], 40), 40, taps, dilation=dilation)
    data, x = network.graph.finish(value[0]), network.input(*lengths)
    plan = Compiler(data, Options(BACKEND, 1, precision="float16")).compile(Request((x.shape,)))
    assert any(step.kernel.startswith("gemm_float16.winograd") for step in plan.program.instructions)
    y, is_kept = run(data, x)
    assert is_kept
    assert error(y, data, x) < 6e-3


def test_a_resized_plan_equals_a_fresh_one(monkeypatch):
    fuse_everything(monkeypatch)
    network = FloatNetwork(0, 1, widths=(16,), blocks=0)
    value = network.shortcuts(network.inverted((network.graph.outputs[0][0], 16)))
    data = network.graph.finish(network.convolved(value, 8)[0])
    compiler = Compiler(data, Options(BACKEND, 1, precision="float16"))
    plan = compiler.record(Request(((1, 16, 50),), opened=(None, None, 0)))
    for length in 41, 130:
        x = network.input(length)
        resized = plan.new_runner(capacity=plan.capacity(Request((x.shape,)), 2**26))
        np.testing.assert_array_equal(resized._call((x,)), run(data, x)[0])


def stack(middle, first_gain=1.0, second_gain=1.0, groups=1):
    """Two layers with no bias, and `middle` between them."""
    graph, rng = Graph(), np.random.default_rng(0)
    first, second = (np.float32(rng.standard_normal((16, depth, 3, 3)) / 8) for depth in (16 // groups, 16))
    x = graph.add("Conv", graph.input((1, 16, 8, 8)), first * np.float32(first_gain), pads=[1] * 4, group=groups)
    return graph.finish(graph.add("Conv", middle(graph, x), second * np.float32(second_gain)))


MIDDLES = {
    "relu": lambda graph, x: graph.add("Relu", x),
    "silu": lambda graph, x: graph.add("Mul", x, graph.add("Sigmoid", x)),
    "clamped sum": lambda graph, x: graph.add("Relu", graph.add("Add", x, x)),
    "pool": lambda graph, x: graph.add("MaxPool", x, kernel_shape=[2, 2]),
}
IMAGE = np.random.default_rng(1).standard_normal((1, 16, 8, 8), np.float32)


@pytest.mark.parametrize("middle", MIDDLES)
@pytest.mark.parametrize(
    ("scale", "gain", "fits"), [(1, 1, True), (1e6, 1, False), (1e-7, 1, False), (300, 900, False)]
)
def test_values_of_any_size_are_right(middle, scale, gain, fits):
    data, x = stack(MIDDLES[middle], gain), IMAGE * np.float32(scale)
    y, is_kept = run(data, x)
    assert is_kept == fits
    assert error(y, data, x) < 5e-3


@pytest.mark.parametrize(("taps", "groups"), [(1, 1), (3, 1), (3, 2)])
def test_a_transposed_convolution_whose_phases_differ(taps, groups):
    graph, rng = Graph(), np.random.default_rng(2)
    shapes = (16, 16, 1, 1), (16, 16 // groups, taps, taps), (16,)
    mixer, weights, bias = (rng.standard_normal(shape, np.float32) / 4 for shape in shapes)
    x = graph.add("Conv", graph.input(IMAGE.shape), mixer)
    x = graph.add("ConvTranspose", x, weights, bias, strides=[2, 2], group=groups)
    data = graph.finish(graph.add("Conv", x, mixer))
    y, is_kept = run(data, IMAGE)
    assert is_kept
    assert error(y, data, IMAGE) < 5e-3


@pytest.mark.parametrize("groups", [1, 16])
def test_a_clamp_does_not_hide_an_overflow(groups):
    data = stack(lambda graph, x: graph.add("Clip", x, np.float32(0), np.float32(6)), 2000, groups=groups)
    assert run(data, IMAGE)[1]
    assert not run(data, IMAGE * 300)[1]


def test_a_tensor_that_is_tiny_only_between_layers_is_noticed():
    def shrunk_and_grown(graph, x):
        for factor in 1e-4, 1e-3, 1e4, 1e3:
            x = graph.add("Mul", x, np.float32(factor))
        return x

    data = stack(shrunk_and_grown)
    y, is_kept = run(data, IMAGE)
    assert not is_kept
    assert error(y, data, IMAGE) < 5e-3


@pytest.mark.parametrize("middle", [MIDDLES["silu"], lambda graph, x: graph.add("HardSwish", x)])
def test_an_activation_over_float16s_range(middle):
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    x = np.float32(np.where(np.abs(values) < 1000, values, 0)).reshape(1, 8, 64, 128)
    graph, identity = Graph(), np.eye(8, dtype=np.float32).reshape(8, 8, 1, 1)
    data = graph.finish(graph.add("Conv", middle(graph, graph.add("Conv", graph.input(x.shape), identity)), identity))
    y, is_kept = run(data, x)
    assert is_kept
    np.testing.assert_allclose(y, armrt.load(data, BACKEND, precision="float32")(x), rtol=2e-3, atol=4e-4)
