"""ConvTranspose in every form, against its definition: each input adds a scaled window to the output."""

import numpy as np
import pytest

import armrt
from helpers.onnx_writer import Graph


def scattered(x, weights, bias, strides, dilations, pads, group):
    rank, (batch, _, *lengths) = len(strides), x.shape
    spans = [(length - 1) * stride + 1 for length, stride in zip(lengths, strides)]
    size = [span + (taps - 1) * gap for span, taps, gap in zip(spans, weights.shape[2:], dilations)]
    y = np.zeros((batch, len(bias), *size))
    for tap in np.ndindex(*weights.shape[2:]):
        places = [slice(k * gap, k * gap + span, step) for k, gap, span, step in zip(tap, dilations, spans, strides)]
        matrices = weights[(..., *tap)].reshape(group, -1, weights.shape[1])
        products = np.einsum("bgi...,gio->bgo...", x.reshape(batch, group, -1, *lengths), matrices)
        y[(..., *places)] += products.reshape(batch, -1, *lengths)
    kept = [slice(before, length - after) for before, after, length in zip(pads, pads[rank:], size)]
    return y[(..., *kept)] + bias.reshape(-1, *[1] * rank)


def random_layer(rng, rank):
    """The model's file, the channels that it takes, and its definition."""
    group, depth, outputs = (int(rng.choice(counts)) for counts in ([1, 1, 3], [1, 5], [1, 2, 17]))
    kernel, strides, dilations = (rng.choice(x, rank).tolist() for x in ([1, 2, 3, 5], [1, 2, 3, 9], [1, 1, 1, 2, 3]))
    attributes = {"strides": strides, "dilations": dilations, "pads": rng.integers(kernel * 2).tolist(), "group": group}
    weights = rng.standard_normal((group * depth, outputs, *kernel), np.float32)
    bias, graph = rng.standard_normal(group * outputs, np.float32), Graph()
    source = graph.input((2, group * depth, "steps", *[5] * (rank - 1)))
    data = graph.finish(graph.add("ConvTranspose", source, weights, bias, **attributes))
    return data, group * depth, lambda x: scattered(x, weights, bias, **attributes)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_an_infinity_reaches_its_own_window_alone(rank, backend):
    for seed in range(30 // rank):
        rng = np.random.default_rng([rank, seed])
        data, channels, define = random_layer(rng, rank)
        model = armrt.load(data, backend)
        for steps in (5, 8):
            x = rng.standard_normal((2, channels, steps, *[5] * (rank - 1)), np.float32)
            x.flat[rng.integers(x.size)] = np.inf
            np.testing.assert_allclose(model(x), define(x), rtol=0, atol=1e-4, err_msg=f"seed {seed}")


@pytest.mark.parametrize("seed", range(30))
def test_every_form_streams(seed):
    rng = np.random.default_rng(seed)
    data, channels, define = random_layer(rng, 1)
    stream, x = armrt.load(data).stream(time_axis=2), rng.standard_normal((2, channels, 19), np.float32)
    outputs = [stream(chunk) for chunk in np.split(x, [1, 7, 9], 2)]
    np.testing.assert_allclose(np.concatenate([*outputs, stream.flush()], 2), define(x), rtol=0, atol=1e-4)
