"""The data movement descriptors against their references."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import armrt
from armrt import DataType, Permute, TensorHandle, TensorInfo, Transpose
from armrt.ops.movement.concatenation import Concatenation
from armrt.ops.movement.dynamic_slicing import DynamicSlice, DynamicStridedSlice, DynamicUpdateSlice
from armrt.ops.movement.gather import Gather
from armrt.ops.movement.pad import MirrorPad, Pad, PadWithInput
from armrt.ops.movement.reshape import BroadcastTo, Reshape, Tile
from armrt.ops.movement.slicing import Slice, Window
from armrt.ops.movement.space_to_depth import BatchToSpace, DepthToSpace, SpaceToBatch, SpaceToDepth
from helpers.support import assert_matches_reference, random_handle, run_guarded

dtypes = st.sampled_from(list(DataType))
index_types = st.sampled_from([np.int32, np.int64])


def shapes(fewest=0, most=4, lengths=(1, 2, 3, 4, 7, 18, 37, 0)):
    drawn = st.lists(st.sampled_from(lengths), min_size=fewest, max_size=most)
    return drawn.filter(lambda shape: math.prod(shape) < 5000).map(tuple)


def tensor(shape, dtype, seed=0):
    return random_handle(np.random.default_rng(seed), TensorInfo(shape, dtype, 0.5, 1))


def indices(values, dtype=np.int32):
    array = np.array(values, dtype)
    return TensorHandle(TensorInfo(array.shape, dtype), array)


def check(descriptor, *inputs):
    assert_matches_reference(descriptor, inputs, tolerance=0)
    if hasattr(descriptor, "view_offset") and (offset := descriptor.view_offset(inputs[0].info)) is not None:
        (expected,) = run_guarded(descriptor, inputs, backend="reference")
        assert inputs[0].array.tobytes()[offset : offset + expected.nbytes] == expected.tobytes()


def each(data, shape, strategy_for):
    return [data.draw(strategy_for(length)) for length in shape]


@given(st.data(), shapes(most=6), dtypes)
def test_transpose(data, shape, dtype):
    check(Transpose(data.draw(st.permutations(range(len(shape))))), tensor(shape, dtype))


def test_the_two_conventions_are_inverses(backend):
    image = tensor((2, 5, 7, 3), "float32").array
    planes = image.transpose(0, 3, 1, 2)
    for descriptor in (Transpose((0, 3, 1, 2)), Transpose(np.array([0, -1, 1, 2])), Permute((0, 2, 3, 1))):
        np.testing.assert_array_equal(armrt.run(descriptor, image, backend=backend), planes)
    np.testing.assert_array_equal(armrt.run(Permute((0, 3, 1, 2)), planes, backend=backend), image)
    assert Permute((0, 2, 3, 1)).mappings == Transpose((0, 2, 3, 1)).permutation == (0, 2, 3, 1)


def test_transposes_onto_its_own_input_and_at_high_rank(backend):
    square = tensor((20, 20), "int16")
    expected = square.array.T.copy()
    armrt.run(Transpose((1, 0)), square, outputs=[square], backend=backend)
    np.testing.assert_array_equal(square.array, expected)
    check(Transpose(range(12)[::-1]), tensor((2,) * 12, "int8"))


def test_scales_follow_their_axis():
    info = TensorInfo((2, 3, 4), "QSYMMS8", [1, 2, 3], axis=1)
    assert Permute((1, 2, 0)).resolve([info]) == [TensorInfo((4, 2, 3), "QSYMMS8", [1, 2, 3], axis=2)]
    assert Reshape((1, 2, 3, 2, 2)).resolve([info])[0].axis == 2
    for descriptor in (Reshape((3, 8)), Slice.along(info.shape, 1, range(2, -1, -1))):
        with pytest.raises(ValueError, match="scale"):
            descriptor.resolve([info])


@pytest.mark.parametrize("kind", [Transpose, Permute])
def test_bad_permutations(kind):
    for order, message in (((0, 0), "once"), ((0, 2), "is 2"), ((0.0, 1), "integer"), (1, "sequence")):
        with pytest.raises((ValueError, TypeError), match=message):
            kind(order)
    assert "2 dimensions" in armrt.WorkloadFactory().is_supported(kind((1, 0)), [TensorInfo(3, "int8")]).reason


@given(st.data(), shapes(), dtypes)
def test_slice(data, shape, dtype):
    parts = each(data, shape, lambda length: st.one_of(st.just(slice(None)), st.slices(length)))
    check(Slice([range(length)[part] for length, part in zip(shape, parts)]), tensor(shape, dtype))


def test_contiguous_slices_are_views():
    info = TensorInfo((1, 5, 6), "float32")
    assert Slice.along(info.shape, 1, range(3, 4), drop_axis=True).view_offset(info) == 3 * 6 * 4
    assert Transpose((1, 0, 2)).view_offset(info) == 0
    assert Slice.along(info.shape, 2, range(3)).view_offset(info) is None


@given(st.data(), shapes(most=3), dtypes)
def test_repeating(data, shape, dtype):
    check(BroadcastTo((2, *shape)), tensor(each(data, shape, lambda length: st.sampled_from([1, length])), dtype))
    check(Tile(each(data, shape, lambda _: st.sampled_from([1, 2, 3, 0]))), tensor(shape, dtype))


@given(st.data(), shapes(), dtypes)
def test_pad(data, shape, dtype):
    pads = each(data, shape, lambda _: st.tuples(st.integers(0, 2), st.integers(0, 2)))
    check(Pad(pads, 1), tensor(shape, dtype))
    check(PadWithInput(pads), tensor(shape, dtype), tensor((), dtype, 1))


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("pads", [[(0, 0), (1, 2), (0, 1), (0, 0)], [(1, 0), (0, 0), (2, 2), (1, 3)]])
def test_pad_fills_only_the_borders_of_a_large_image(dtype, pads):
    check(Pad(pads, -5), tensor((2, 9, 11, 35), dtype))


@given(st.data(), shapes(lengths=(1, 2, 3, 7, 37)), dtypes, st.sampled_from(["reflect", "symmetric"]))
def test_mirror_pad(data, shape, dtype, mode):
    pads = each(data, shape, lambda length: st.tuples(*[st.integers(0, length - (mode == "reflect"))] * 2))
    check(MirrorPad(pads, mode), tensor(shape, dtype))


@given(st.data(), shapes(1), dtypes, st.lists(st.sampled_from([1, 1, 2, 9, 0]), min_size=1, max_size=5))
def test_concatenation(data, shape, dtype, lengths):
    axis = data.draw(st.integers(0, len(shape) - 1))
    parts = [tensor((*shape[:axis], n, *shape[axis + 1 :]), dtype, seed) for seed, n in enumerate(lengths)]
    check(Concatenation(axis, len(parts)), *parts)


@pytest.mark.parametrize("count", [2, 3, 5])
def test_concatenation_of_single_channels(count):
    for dtype in ("int8", "float32"):
        check(Concatenation(2, count), *(tensor((7, 9, 1), dtype, seed) for seed in range(count)))


@given(st.data(), shapes(1, lengths=(1, 2, 3, 4, 9, 37)), dtypes, st.sampled_from([(), (1,), (2, 3), (300,), (0,)]))
def test_gather(data, shape, dtype, picked):
    axis = data.draw(st.integers(0, len(shape) - 1))
    batch_dims = data.draw(st.integers(0, axis))
    picks = np.random.default_rng(0).integers(0, shape[axis], (*shape[:batch_dims], *picked))
    index_type = data.draw(st.sampled_from([np.int16, np.int32, np.int64]))
    check(Gather(axis, batch_dims), tensor(shape, dtype), indices(picks, index_type))


@pytest.mark.parametrize(("index", "dtype"), [(3, np.int16), (-1, np.int32), (2**32, np.int64), (-(2**63), np.int64)])
def test_positions_out_of_range_fail_at_run_time(index, dtype, backend):
    with pytest.raises(armrt.ModelError, match="outside axis 0"):
        run_guarded(Gather(), [tensor((3, 2), "int8"), indices([0] * 299 + [index], dtype)], backend=backend)
    starts = indices([index, 0], np.promote_types(dtype, np.int32))
    with pytest.raises(armrt.ModelError, match="computed position"):
        run_guarded(DynamicSlice((1, 2)), [tensor((3, 2), "int8"), starts], backend=backend)


@given(st.data(), shapes(), dtypes, index_types)
def test_dynamic_slices(data, shape, dtype, index_type):
    sizes = each(data, shape, lambda length: st.integers(min(length, 1), length))
    starts = [data.draw(st.integers(0, length - size)) for length, size in zip(shape, sizes)]
    check(DynamicSlice(sizes), tensor(shape, dtype), indices(starts, index_type))
    limits = np.iinfo(index_type)
    anywhere = each(data, shape, lambda n: st.integers(-2, n + 2) | st.sampled_from([limits.min, limits.max]))
    check(DynamicUpdateSlice(), tensor(shape, dtype), tensor(sizes, dtype, 1), indices(anywhere, index_type))


@pytest.mark.parametrize("step", [1, 2, -1, -3])
@pytest.mark.parametrize("masked", [(0, 0), (None, 0), (0, None)])
def test_computed_ranges_follow_python(step, masked, backend):
    source, start, stop = np.arange(5, dtype=np.int8), indices([0]), indices([0])
    descriptor = DynamicStridedSlice([Window(2, "range", *masked, step)], (2,))
    workload = armrt.WorkloadFactory(backend).create_workload(descriptor, [source, start, stop])
    for bounds in np.ndindex(15, 15):
        start.array[0], stop.array[0] = bounds = np.subtract(bounds, 7)
        expected = source[slice(*(None if entry is None else n for entry, n in zip(masked, bounds)), step)]
        if len(expected) == 2:
            workload.execute()
            np.testing.assert_array_equal(workload.outputs[0].array, expected)
        else:
            with pytest.raises(armrt.ModelError):
                workload.execute()


def test_update_in_place(backend):
    whole = TensorHandle(TensorInfo((3, 2), "int32"))
    armrt.run(DynamicUpdateSlice(), whole, np.int32([[4, 5]]), np.int32([1, 0]), outputs=[whole], backend=backend)
    assert whole.array.tolist() == [[0, 0], [4, 5], [0, 0]]


@given(shapes(4, lengths=(1, 2, 3, 9, 0)), dtypes, st.integers(1, 3))
def test_depth_blocks(shape, dtype, block):
    batch, height, width, channels = shape
    check(SpaceToDepth(block), tensor((batch, height * block, width * block, channels), dtype))
    check(DepthToSpace(block), tensor((batch, height, width, channels * block**2), dtype))


@given(st.data(), shapes(3, lengths=(2, 3, 9)), dtypes)
def test_batch_blocks(data, shape, dtype):
    block = data.draw(st.lists(st.integers(1, 3), min_size=1, max_size=len(shape) - 1))
    margins = each(data, block, lambda _: st.tuples(st.integers(0, 1), st.integers(0, 1)))
    batched = tensor((shape[0] * math.prod(block), *shape[1:]), dtype)
    check(BatchToSpace(block, margins), batched)
    (spatial,) = BatchToSpace(block, margins).resolve([batched.info])
    check(SpaceToBatch(block, margins, 1), tensor(spatial.shape, dtype))
