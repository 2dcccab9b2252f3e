"""Followers, joins in place and bands change where and when values are computed, and never the values."""

import collections

import numpy as np
import pytest

import armrt
from armrt.runtime.planning.compiler import Compiler
from armrt.runtime.request import Options, Request
from helpers.networks import FloatNetwork, byte_network, fuse_everything
from helpers.onnx_writer import Graph
from helpers.resizing import count_model_resizes, guarded_copy
from helpers.support import NATIVE_BACKENDS, guarded_bytes

FASTEST = NATIVE_BACKENDS[0]


def planned(data, x, backend=FASTEST, threads=1):
    return Compiler(data, Options(backend, threads)).compile(Request((x.shape,)))


def answer(plan, x):
    return plan.new_runner(allocate=guarded_bytes)._call((guarded_copy(x, x.shape),))


def unfused_answer(data, x, backend=FASTEST):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("armrt.program.traversal._FEWEST_BYTES", 2**40)
        patch.setattr("armrt.program.fusion.bands.run_in_bands", lambda *_: 0)
        return answer(planned(data, x, backend), x)


def census(plan):
    """Counts the kernels, the chains, and the loops that follow another kernel."""
    counts = collections.Counter()
    for instruction in plan.program.instructions:
        counts[instruction.kernel or instruction.opcode] += 1
        followers = (instruction.params or {}).get("followers")
        if followers and instruction.kernel != "elementwise.pixels":
            counts.update(loop["loop"] for loop in followers.fields["loops"])
    return counts


@pytest.mark.parametrize("rank", [1, 2])
def test_random_networks_give_the_same_bits(rank, monkeypatch, eager_sharing):
    seen = collections.Counter()
    for seed in range(16):
        network, backend = FloatNetwork(seed, rank), NATIVE_BACKENDS[seed % len(NATIVE_BACKENDS)]
        x = network.input(9 + seed if rank == 2 else 50 + 9 * seed, 5 + seed % 7, images=3 if seed % 5 == 4 else 1)
        expected = unfused_answer(network.data, x, backend)
        assert np.isfinite(expected).all()
        fuse_everything(monkeypatch, cache=2 ** (10 + seed % 4 * 2))
        plan = planned(network.data, x, backend, threads=1 + seed % 3)
        np.testing.assert_array_equal(answer(plan, x), expected, f"seed {seed}")
        seen += census(plan)
    assert seen["bands"] >= 16
    assert min(seen[loop] for loop in ("silu", "prelu", "add", "hard_swish", "mul", "sub")) >= 8


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("channels", [16, 21])
@pytest.mark.parametrize("backend", NATIVE_BACKENDS)
def test_tables_and_sums_of_bytes_give_the_reference_answer(dtype, channels, backend, monkeypatch, eager_sharing):
    fuse_everything(monkeypatch, cache=2**12)
    x = np.random.default_rng(0).integers(0, 256, (1, 13, 7, channels)).astype(dtype)
    data = byte_network(0, x.shape, dtype)
    plan = planned(data, x, backend, threads=2)
    np.testing.assert_array_equal(answer(plan, x), armrt.load(data, "reference")(x))
    counts = census(plan)
    assert (counts["byte_table"], counts[f"add_{dtype}"]) == (2, 1)
    assert counts["bands"]


@pytest.mark.parametrize("rank", [1, 2])
def test_a_plan_in_bands_is_resized(rank, monkeypatch, eager_sharing):
    fuse_everything(monkeypatch)
    counts = []
    for seed in range(4):
        network = FloatNetwork(20 + seed, rank, blocks=2)
        x = network.input(*[12 if rank == 2 else 40] * 2)
        ways = [((0, 2), (0, 3))[:rank], ((0, 1 + rank),)][seed % 2 :][:1]
        counts.append(count_model_resizes(network.data, [x], FASTEST, 1 + seed % 3, ways, is_tame=True))
    assert sum(counts) >= 12


def test_a_split_and_its_concatenation_copy_nothing():
    network = FloatNetwork(0, 2, widths=(16,), blocks=0)
    x, _ = network.convolved((network.graph.outputs[0][0], 16), 32)
    first, second = network.graph.add("Split", x, [16, 16], outputs=2, axis=1)
    third, _ = network.added((second, 16), network.convolved((second, 16), 16))
    y, _ = network.convolved((network.graph.add("Concat", first, second, third, axis=1), 48), 8)
    data, image = network.graph.finish(y), network.input(12, 12)
    plan = planned(data, image)
    assert not [step.label for step in plan.program.instructions if "Split" in step.label or "Concat" in step.label]
    np.testing.assert_array_equal(answer(plan, image), unfused_answer(data, image))


def test_a_loop_keeps_what_it_carries(monkeypatch):
    network = FloatNetwork(0, 2, widths=(16,), blocks=0)
    outer, start = network.graph, network.graph.outputs[0][0]
    body = network.graph = Graph("body")
    _, going, carried = body.input((), "int64"), body.input((), "bool"), body.input()
    body.returns(going, network.added(network.shortcuts(network.inverted((carried, 16))), (start, 16))[0])
    three = outer.add("ReduceMax", outer.add("Clip", start, np.float32(3), np.float32(3)), keepdims=0)
    data = outer.finish(outer.add("Loop", outer.add("Cast", three, to=7), np.array(True), start, body=body))
    image = network.input(9, 6)
    expected = unfused_answer(data, image)
    fuse_everything(monkeypatch)
    plan = planned(data, image)
    assert census(plan)["bands"] and census(plan)["jump"]
    np.testing.assert_array_equal(answer(plan, image), expected)


def test_a_long_sound_needs_no_memory_between_its_layers():
    network = FloatNetwork(0, 1, widths=(1,), blocks=0)
    wide = network.convolved((network.graph.outputs[0][0], 1), 32, 3)
    data = network.graph.finish(network.convolved(network.shortcuts(network.shortcuts(wide)), 1, 3)[0])
    steps = 2**20
    arena_bytes = Compiler(data, Options(FASTEST, 1)).compile(Request(((1, 1, steps),))).program.arena_bytes
    assert arena_bytes < 4 * 32 * steps // 8


def test_a_profile_times_each_stage(monkeypatch):
    fuse_everything(monkeypatch)
    network = FloatNetwork(1, 2)
    times = armrt.load(network.data).profile(network.input(12, 12), repeats=1)
    assert len(times) >= 8
    assert all(entry.seconds > 0 for entry in times)
