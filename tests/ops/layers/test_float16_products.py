"""The float16 kernels against the reference, on every backend. Only some Arm cores have float16 arithmetic."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import armrt
from armrt.backends import kernel_family
from armrt.core.tensor import as_handle
from armrt.ops.layers.transpose_convolution import TransposeConvolution2d
from armrt.program.builder import Builder
from armrt.reference.precision import rounded_to_float16
from helpers.support import NATIVE_BACKENDS, run_guarded

ROWS = st.integers(1, 3) | st.integers(4, 38)  # few rows take another kernel
WITH_ARITHMETIC = [name for name in NATIVE_BACKENDS if kernel_family(name, "gemm_float16").HAS_ARITHMETIC]
needs_arithmetic = pytest.mark.skipif(not WITH_ARITHMETIC, reason="this CPU has no float16 arithmetic")


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def run(layer, x, backend, precision="float16", **options):
    return run_guarded(layer, [as_handle("x", x)], backend=backend, precision=precision, **options)[0]


def routine(layer, x, backend, precision="float16"):
    """The family and name of the product that the layer calls."""
    builder, info = Builder(backend, precision=precision), as_handle("x", x).info
    layer.emit(builder, [builder.external(info)], [builder.external(layer.resolve([info])[0])])
    return ".".join(builder.finish().instructions[-1].params["matrix"]["multiply"])


def assert_near_reference(layer, x):
    """Errors are measured against each image's largest output."""
    expected = run(layer, x, "reference")
    peaks = np.abs(expected).max(axis=tuple(range(1, x.ndim)), keepdims=True)
    for backend in NATIVE_BACKENDS:
        for at_end in (True, False):
            error = np.abs(run(layer, x, backend, at_end=at_end) - expected)
            assert (error <= (3e-3 if backend in WITH_ARITHMETIC else 1e-5) * peaks).all(), backend


@given(ROWS, st.integers(33, 150), st.integers(32, 900), st.sampled_from(["none", "relu6"]))
def test_dense(rows, channels, depth, activation):
    layer = armrt.FullyConnected(normal(depth, channels, depth) / depth, normal(0, channels), activation)
    assert_near_reference(layer.in_precision("float16"), normal(rows, rows, depth))


@given(st.integers(1, 5), st.integers(1, 3), st.integers(17, 50), st.integers(1, 2), st.integers(1, 2), st.data())
def test_convolution(size, width, depth, dilation, groups, data):
    weights = normal(depth, 44 * groups, 3, width, depth)
    layer = armrt.Convolution2d(weights, normal(0, len(weights)), data.draw(st.integers(1, 2)), "same", dilation)
    assert_near_reference(layer.in_precision("float16"), normal(size, 2, size, size, depth * groups))


@pytest.mark.parametrize("stride", [2, 5])  # at 5, some outputs are the bias alone
def test_transposed_convolution(stride):
    layer = TransposeConvolution2d(normal(0, 40, 4, 4, 30), normal(2, 40), stride, crop=[(1, 1), (1, 1)])
    assert_near_reference(layer.in_precision("float16"), normal(1, 2, 4, 4, 30))


@pytest.mark.parametrize("input_scale", [1e-25, 1e-6, 7e4, 1e20])
@pytest.mark.parametrize("weight_scale", [1e-8, 1, 1e6])
def test_values_beyond_the_range_of_float16(input_scale, weight_scale):
    """Only one of the rows, and one of the images, is scaled."""
    scales = np.float32([input_scale, 1])
    dense = armrt.FullyConnected(normal(0, 50, 200) * np.float32(weight_scale)).in_precision("float16")
    assert_near_reference(dense, normal(1, 2, 200) * scales[:, None])
    convolution = armrt.Convolution2d(normal(0, 32, 3, 3, 8) * np.float32(weight_scale)).in_precision("float16")
    assert_near_reference(convolution, normal(1, 2, 5, 5, 8) * scales[:, None, None, None])


@pytest.mark.parametrize("depth", [384, 4000, 20000])
@pytest.mark.parametrize("value", [0.3, 511, 60000])
def test_long_sums_of_equal_terms_neither_overflow_nor_drift(depth, value):
    weights = np.linspace(1, 2, 32, dtype=np.float32)[:, None].repeat(depth, 1)
    layer, x = armrt.FullyConnected(weights).in_precision("float16"), np.full((5, depth), value, np.float32)
    for backend in NATIVE_BACKENDS:
        np.testing.assert_allclose(run(layer, x, backend), x.astype(float) @ weights.T, rtol=0.01)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_shows_in_its_own_row(value):
    layer, x = armrt.FullyConnected(normal(0, 50, 200)).in_precision("float16"), normal(1, 3, 200)
    x[1, 199] = value
    for backend in NATIVE_BACKENDS:
        assert np.isfinite(run(layer, x, backend)).sum(axis=1).tolist() == [50, 0, 50]


@pytest.mark.parametrize("backend", NATIVE_BACKENDS)
def test_a_row_does_not_depend_on_its_batch(backend):
    """Without float16 arithmetic, this compares the widening kernel with the float32 one."""
    layer, x = armrt.FullyConnected(normal(0, 83, 403), normal(1, 83)).in_precision("float16"), normal(2, 9, 403)
    assert routine(layer, x[:1], backend).startswith("gemm_float16.")
    alone = np.concatenate([run(layer, row[None], backend) for row in x])
    np.testing.assert_array_equal(alone, run(layer, x, backend))


@pytest.mark.parametrize("backend", NATIVE_BACKENDS)
def test_float16_weights_stay_so_by_default_with_the_same_answers(backend):
    weights, x = np.float16(normal(0, 2070, 513) / 30), normal(1, 9, 513)
    layer = armrt.FullyConnected(weights, normal(2, 2070))
    has_conversion = kernel_family(backend, "gemm_float16").HAS_CONVERSION
    assert routine(layer, x[:1], backend, "float32") == ("gemm_float16" if has_conversion else "gemm_float") + ".floats"
    assert routine(layer, x[:8], backend, "float32") == routine(layer, x[:1], backend, "float32")  # no second form
    assert routine(layer, x, backend, "float32") == "gemm_float.floats"
    np.testing.assert_array_equal(run(layer, x[:1], backend, "float32"), run(layer, x, backend, "float32")[:1])
    assert layer.weights.array.tobytes() == np.float32(weights).tobytes()


@needs_arithmetic
def test_arithmetic_runs_only_when_asked_for():
    dense = armrt.FullyConnected(normal(0, 64, 64)).in_precision("float16")
    convolution = armrt.Convolution2d(normal(0, 32, 3, 3, 16), stride=2).in_precision("float16")
    for layer, x, name in (dense, normal(1, 8, 64), "narrowing"), (convolution, normal(1, 1, 8, 8, 16), "narrowed"):
        assert routine(layer, x, WITH_ARITHMETIC[0]) == f"gemm_float16.{name}_floats"
        assert not routine(layer, x, WITH_ARITHMETIC[0], "float32").startswith("gemm_float16.")


def test_rounding_is_that_of_float16_within_its_range():
    weights = np.float32(np.arange(1, 2**14).reshape(3, -1) / 2**13)
    np.testing.assert_array_equal(rounded_to_float16(weights), np.float16(weights))


@pytest.mark.parametrize("precision", ["float16", "int8"])
@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e30])
def test_weights_that_cannot_be_made_smaller_stay_float(precision, value):
    weights = normal(0, 64, 64)
    assert armrt.FullyConnected(weights).in_precision(precision)
    weights[3, 5] = value
    assert armrt.FullyConnected(weights).in_precision(precision) is None


def test_a_weight_that_dwarfs_its_channel_keeps_the_layer_float32():
    weights = normal(0, 64, 64)
    weights[3, 5] = 1e9
    assert armrt.FullyConnected(weights).in_precision("float16") is None
