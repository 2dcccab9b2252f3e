"""Fourier transforms, complex values, spectrograms and MFCCs in .tflite files."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import armrt
from armrt.testing.flatbuffer_writer import write_flexbuffer
from helpers.support import TOO_LARGE
from helpers.tflite_writer import GraphWriter, Spec, assert_like_litert, constant, one_operator, run_armrt

COMPLEX = Spec(dtype="complex64")
MFCC = {
    "lower_frequency_limit": 20,
    "upper_frequency_limit": 4000,
    "filterbank_channel_count": 40,
    "dct_coefficient_count": 13,
}


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def with_parts(graph, value):
    return graph.finish(*(graph.add(name, [value], Spec()) for name in ("REAL", "IMAG", "COMPLEX_ABS")))


def assert_parts(data, x, expected):
    for backend in armrt.backends():
        for actual, part in zip(run_armrt(data, x, backend=backend), (np.real, np.imag, np.abs)):
            assert actual.shape == expected.shape
            np.testing.assert_allclose(actual, part(expected), rtol=0, atol=1e-5 * np.abs(expected).max(initial=1))


def transform(shape, lengths):
    graph = GraphWriter()
    return graph, graph.add("RFFT2D", [graph.input(shape), list(lengths)], COMPLEX)


SHAPES = st.tuples(st.integers(1, 3), st.integers(1, 9), st.integers(1, 70))


@given(shape=SHAPES, lengths=st.tuples(st.sampled_from([1, 2, 4, 8]), st.sampled_from([2, 8, 32, 128])))
def test_rfft2d_like_litert(shape, lengths):
    assert_like_litert(with_parts(*transform(shape, lengths)), noise(shape))


@given(shape=SHAPES, lengths=st.tuples(st.integers(1, 19), st.integers(1, 90)))
def test_rfft2d_at_any_length(shape, lengths):
    x = noise(shape)
    assert_parts(with_parts(*transform(shape, lengths)), x, np.fft.rfft2(x.astype(float), lengths))


@given(width=st.integers(1, 60), length=st.integers(1, 60))
def test_irfft(width, length):
    x = noise((2, 1, width))
    graph, spectrum = transform(x.shape, (1, width))
    data = graph.finish(graph.add("FlexIRFFT", [spectrum, [length]], Spec()))
    for backend in armrt.backends():
        np.testing.assert_allclose(
            run_armrt(data, x, backend=backend)[0], np.fft.irfft(np.fft.rfft(x), length), atol=2e-5
        )


FACTORS = (noise(5, 1) + 1j * noise(5, 2)).astype(np.complex64)
Z = object()  # stands for the spectrum, of shape (2, 1, 5)
# By name: the inputs, the options, and the same in numpy.
ON_COMPLEX = {
    "ADD": ([Z, FACTORS], {}, lambda z: z + FACTORS),
    "SUB": ([FACTORS, Z], {}, lambda z: FACTORS - z),
    "MUL": ([Z, FACTORS], {}, lambda z: z * FACTORS),
    "NEG": ([Z], {}, lambda z: -z),
    "SUM": ([Z, [0]], {}, lambda z: z.sum(0)),
    "CAST": ([Z], {}, lambda z: z),
    "RESHAPE": ([Z, [5, 2]], {}, lambda z: z.reshape(5, 2)),
    "SQUEEZE": ([Z], {}, lambda z: z[:, 0]),
    "EXPAND_DIMS": ([Z, 0], {}, lambda z: z[None]),
    "TRANSPOSE": ([Z, [2, 0, 1]], {}, lambda z: z.transpose(2, 0, 1)),
    "SLICE": ([Z, [1, 0, 1], [1, 1, 3]], {}, lambda z: z[1:, :, 1:4]),
    "STRIDED_SLICE": ([Z, [0, 0, 0], [2, 1, 5], [1, 1, 2]], {}, lambda z: z[..., ::2]),
    "REVERSE_V2": ([Z, [2]], {}, lambda z: z[..., ::-1]),
    "GATHER": ([Z, [4, 0, 1]], {"axis": 2}, lambda z: z[..., [4, 0, 1]]),
    "PAD": ([Z, [[0, 0], [1, 0], [0, 2]]], {}, lambda z: np.pad(z, [(0, 0), (1, 0), (0, 2)])),
    "PADV2": ([Z, [[0, 0], [0, 0], [0, 1]], FACTORS[:1]], {}, lambda z: np.insert(z, 5, FACTORS[0], 2)),
    "MIRROR_PAD": ([Z, [[0, 0], [0, 0], [0, 1]]], {}, lambda z: z[..., [0, 1, 2, 3, 4, 3]]),
    "TILE": ([Z, [1, 2, 2]], {}, lambda z: np.tile(z, (1, 2, 2))),
    "BROADCAST_TO": ([Z, [2, 3, 5]], {}, lambda z: z.repeat(3, 1)),
    "CONCATENATION": ([Z, FACTORS[None, None]], {}, lambda z: np.concatenate([z, FACTORS[None, None]])),
    "PACK": ([Z, Z], {"axis": 1, "values_count": 2}, lambda z: np.stack([z, z], 1)),
    "ZEROS_LIKE": ([Z], {}, np.zeros_like),
}


@pytest.mark.parametrize("name", ON_COMPLEX)
def test_operators_on_complex_values(name):
    (inputs, options, expected), x = ON_COMPLEX[name], noise((2, 1, 8))
    graph, spectrum = transform(x.shape, (1, 8))
    result = graph.add(name, [spectrum if entry is Z else entry for entry in inputs], COMPLEX, **options)
    assert_parts(with_parts(graph, result), x, expected(np.fft.rfft(x)))


@pytest.mark.parametrize("name", ["SPLIT", "SPLIT_V", "UNPACK"])
def test_splitting_complex_values(name):
    x = noise((2, 1, 8))
    graph, z = transform(x.shape, (1, 8))
    _, second = graph.add(name, {"SPLIT": [0, z], "SPLIT_V": [z, [1, 1], 0], "UNPACK": [z]}[name], [COMPLEX] * 2)
    assert_parts(with_parts(graph, second), x, np.fft.rfft(x[1] if name == "UNPACK" else x[1:]))


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_casts_and_shapes(dtype):
    x = noise((2, 1, 8))
    graph, z = transform(x.shape, (1, 8))
    real = graph.add("CAST", [z], Spec(dtype=dtype))
    again = graph.add("CAST", [real], COMPLEX)
    products = [graph.add("MUL", pair, COMPLEX) for pair in ([z, again], [again, z], [again, again])]
    parts = [graph.add(name, [value], Spec()) for value in (again, *products) for name in ("REAL", "IMAG")]
    assert_like_litert(graph.finish(real, graph.add("SHAPE", [z], Spec(dtype="int32"), out_type="int32"), *parts), x)


@pytest.mark.parametrize(
    ("name", "inputs", "output", "message"),
    [
        ("DIV", [Z, Z], COMPLEX, "DIV on complex64"),
        ("MUL", [Z, 2.0], COMPLEX, "input 1 has type float32; expected complex64"),
        ("CONCATENATION", [Z, noise((2, 1, 5))], COMPLEX, "expected complex64 values"),
        ("RESHAPE", [Z, [10]], Spec(), "has type float32; expected complex64"),
        ("RESHAPE", [[1, 2], [2]], COMPLEX, "expected complex64 values"),
        ("ADD", [Z, Spec((9,), "complex64", data=FACTORS)], COMPLEX, "holds 40 bytes; expected 72"),
        ("ADD", [Z, Spec((5,), "complex64")], COMPLEX, "read before it is written|has type complex64"),
        ("FlexIRFFT", [Z, [0]], Spec(), "length is 0"),
        ("FlexIRFFT", [Z, [8, 8]], Spec(), "has 2 entries"),
        ("RFFT2D", [noise(8), [1, 8]], COMPLEX, "at least two axes"),
        ("RFFT2D", [noise((1, 8)), [-1, 8]], COMPLEX, "length is -1"),
        ("RFFT2D", [noise((1, 8)), [1, 2**31 - 1]], COMPLEX, "length is 2147483647"),
        ("RFFT2D", [noise((1, 8)), [2**20, 2**20]], COMPLEX, TOO_LARGE),
    ],
)
def test_refusals(name, inputs, output, message):
    graph, z = transform((2, 1, 8), (1, 8))
    graph.add(name, [z if entry is Z else entry for entry in inputs], output)
    with pytest.raises(armrt.ModelError, match=message):
        run_armrt(with_parts(graph, z), noise((2, 1, 8)))


def test_a_complex_output_is_refused():
    graph, z = transform((1, 8), (1, 8))
    with pytest.raises(armrt.ModelError, match="an input or output of type complex64"):
        armrt.load(graph.finish(z))


@given(length=st.integers(4, 40), window=st.integers(1, 4), stride=st.integers(1, 5), change=st.integers(0, 2))
def test_gathering_frames(length, window, stride, change):
    indices = np.arange(0, length - window + 1, stride, np.int32)[:, None] + np.arange(window, dtype=np.int32)
    if change == 1:
        indices[-1, -1] = 0
    elif change == 2 and len(indices) > 1:
        indices = indices[:-1]
    x = noise((2, length, 3))
    (frames,) = run_armrt(one_operator("GATHER", [Spec(x.shape), indices], Spec(), axis=1), x)
    np.testing.assert_array_equal(frames, x[:, indices])


def spectrogram(shape, **options):
    return one_operator("AudioSpectrogram", [Spec(shape)], Spec(), custom_options=write_flexbuffer(options))


@given(
    shape=st.tuples(st.integers(1, 700), st.integers(1, 3)),
    window=st.integers(2, 300),
    stride=st.integers(1, 320),
    is_squared=st.booleans(),
)
def test_audio_spectrogram(shape, window, stride, is_squared):
    shape = shape[0] + window - 1, shape[1]
    data = spectrogram(shape, window_size=window, stride=stride, magnitude_squared=is_squared)
    assert_like_litert(data, noise(shape))


def test_audio_shorter_than_the_window_has_no_frames():
    assert run_armrt(spectrogram((5, 2), window_size=8, stride=1), noise((5, 2)))[0].shape == (2, 0, 5)


def mfcc(shape, rate, **changes):
    return one_operator("Mfcc", [Spec(shape), rate], Spec(), custom_options=write_flexbuffer({**MFCC, **changes}))


@given(
    bins=st.sampled_from([33, 129, 201, 257]),
    rate=st.sampled_from([8000, 16000, 22050, 44100]),
    low=st.sampled_from([0, 20, 125, 300.5]),
    high=st.sampled_from([2500, 3800, 4000]),
    bands=st.integers(1, 48),
    count=st.integers(1, 48),
    is_rate_an_input=st.booleans(),
)
def test_mfcc(bins, rate, low, high, bands, count, is_rate_an_input):
    powers = noise((2, 3, bins)) ** 2
    powers[0, 0] = 0
    options = dict(zip(MFCC, (low, high, bands, min(count, bands))))
    data = mfcc(powers.shape, Spec((1,), "int32") if is_rate_an_input else constant([rate]), **options)
    assert_like_litert(data, powers, *[np.int32([rate])] * is_rate_an_input, tolerance=1e-4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: spectrogram((64, 1), window_size=1, stride=1), "window_size is 1"),
        (lambda: spectrogram((64, 1), window_size=2**40, stride=1), "window_size is"),
        (lambda: spectrogram((64, 1), window_size=8), "stride is 0"),
        (lambda: spectrogram((64, 1), window_size="wide", stride=1), "window_size is b'wide'"),
        (lambda: spectrogram((64,), window_size=8, stride=1), "samples, channels"),
        (lambda: one_operator("AudioSpectrogram", [Spec((64, 1))], Spec()), "AudioSpectrogram"),
        (lambda: mfcc((1, 2, 33), 0), "sample rate is 0"),
        (lambda: mfcc((1, 2, 33), 6000), "sample rate is 6000"),
        (lambda: mfcc((1, 2, 33), 16000.0), "expected one int32"),
        (lambda: mfcc((1, 2, 1), 16000), "at least two bins"),
        (lambda: mfcc((1, 2, 33), 16000, lower_frequency_limit=-1), "lower_frequency_limit"),
        (lambda: mfcc((1, 2, 33), 16000, upper_frequency_limit=20), "upper_frequency_limit"),
        (lambda: mfcc((1, 2, 33), 16000, upper_frequency_limit=float("nan")), "finite"),
        (lambda: mfcc((1, 2, 33), 16000, filterbank_channel_count=2**30), "filterbank_channel_count"),
        (lambda: mfcc((1, 2, 33), 16000, dct_coefficient_count=41), "dct_coefficient_count"),
    ],
)
def test_hostile_options(make, message):
    with pytest.raises(armrt.ModelError, match=message):
        armrt.load(make()).summary()
