"""One function for each reader. It takes any bytes, and raises unless they are used or refused as promised."""

import contextlib
import functools
import hashlib
import json
import tracemalloc
import warnings
from unittest import mock

import numpy as np
import pytest

import armrt
from armrt import ModelError
from armrt.core import limits
from armrt.frontends.foreign import is_tflite
from armrt.frontends.formats import parse_model
from armrt.frontends.tflite.flex import read_attributes
from armrt.frontends.tflite.reader import read
from armrt.graph.streaming import pieces
from armrt.interpreter import Interpreter
from armrt.program.link import Binding
from armrt.runtime.planning import planner
from armrt.runtime.precision import file as calibration_file
from helpers import onnx_models, small_models
from helpers.resizing import count_model_resizes, ways_to_open
from helpers.support import share_every_step

# Low limits keep each case short, and are met far more often than the real ones.
MEMORY_LIMIT = 2**22
MOST_MEMORY = 5 * MEMORY_LIMIT
LOW_LIMITS = {"OPERATORS": 3000, "LOOP_ITERATIONS": 300}


@contextlib.contextmanager
def _refusable(*errors):
    """A warning is a leak too, and running out of memory means that a limit came too late."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            yield
        except errors as error:
            if isinstance(error.__cause__, MemoryError):
                raise error.__cause__ from None


@contextlib.contextmanager
def _separate_buffers():
    """Each temporary gets a block of its own, full of NaN, so that a sanitizer sees what an arena would hide."""
    bind = Binding.__init__

    def bind_apart(binding, linked, externals, arena=None, allocate=None):
        bind(binding, linked, externals, arena, allocate or (lambda nbytes: np.full(nbytes, 0xFF, np.uint8)))

    with mock.patch.object(Binding, "__init__", bind_apart):
        yield


def _inputs(infos, rng):
    """Half the time, integers are small enough to be valid indices and floats are all finite."""
    arrays, is_tame = [], rng.random() < 0.5
    for info in infos:
        if info.size > MEMORY_LIMIT:  # a model with a free length loads whatever its stored shapes
            raise ModelError("too large to try")
        if info.dtype.is_quantized or (not is_tame and info.dtype.name != "BOOLEAN"):
            array = np.frombuffer(rng.bytes(info.nbytes), info.dtype.numpy).reshape(info.shape)
        else:
            array = info.quantize(rng.standard_normal(info.shape) if info.dtype.is_float else rng.random(info.shape))
        arrays.append(array.copy())
    return arrays


def _answers(model, arrays):
    outputs = model(*arrays)
    return [(y.shape, y.dtype, y.tobytes()) for y in (outputs if isinstance(outputs, tuple) else [outputs])]


def _resized(array, axes, rng):
    return np.resize(array, [rng.integers(4) if axis in axes else n for axis, n in enumerate(array.shape)])


def _use_a_stream(model, arrays, rng):
    stream = model.stream()
    stream(*arrays)
    stream.load_state(stream.save_state())
    stream.reset()
    with _refusable(ValueError):
        stream(*(_resized(array, [rng.integers(3)], rng) for array in arrays))


def _use_an_interpreter(data, arrays, rng):
    interpreter = Interpreter(model_content=data, memory_limit=MEMORY_LIMIT, experimental_preserve_all_tensors=True)
    interpreter.get_tensor_details()
    with _refusable(RuntimeError):
        for details, array in zip(interpreter.get_input_details(), arrays):
            interpreter.resize_tensor_input(details["index"], _resized(array, [rng.integers(6)], rng).shape)
        interpreter.allocate_tensors()
        interpreter.invoke()


def _use_other_data(model, rng):
    """New counts resize the later segments, and the pieces have the length of the whole."""
    for _ in range(3):
        arrays = _inputs(model.inputs, rng)
        lengths = [2 + rng.integers(40) if is_dynamic else None for is_dynamic in model._dynamic_lengths]
        for position, array in enumerate(arrays):
            arrays[position] = np.resize(array, [lengths.pop(0) or length for length in array.shape])
        with _refusable(ModelError):
            whole, found = model(*arrays), model.pieces(*arrays)
            if not isinstance(whole, tuple) and len(parts := list(found)) > 1:
                assert np.concatenate(parts, found.axis).shape == whole.shape


def _operators(data):
    return sorted(parse_model(data).operator_counts())


def _is_all_integers(data):
    if not is_tflite(data):
        return False  # an ONNX file does not list its tensors' types
    return not any("float" in tensor.type for graph in read(data).subgraphs for tensor in graph.tensors)


@mock.patch("os.urandom", bytes)  # so that every load draws the same noise
def model(data):
    """Returns whether it ran. If so, a shared arena and three threads must give the very same bytes.

    So must the reference backend, unless there are floats.
    """
    rng = np.random.default_rng(list(hashlib.sha256(data).digest()))
    options = {"memory_limit": MEMORY_LIMIT, "optimize": rng.random() < 0.8}
    same_draws = mock.patch.object(planner, "new_generator", lambda: np.zeros(2, np.int64))
    with mock.patch.multiple(limits, **LOW_LIMITS), same_draws, _refusable(ModelError):
        with _separate_buffers():
            loaded = armrt.load(data, **options)
            arrays = _inputs(loaded.inputs, rng)
            expected = _answers(loaded, arrays)
            with _refusable(ModelError):
                use = rng.integers(5)
                if use == 0:
                    _use_a_stream(loaded, arrays, rng)
                elif use == 1 and is_tflite(data):
                    _use_an_interpreter(data, arrays, rng)
                elif use == 2:
                    free_axes = loaded.summary().free_axes
                    loaded(*(_resized(array, axes, rng) for array, axes in zip(arrays, free_axes)))
                elif use == 3:
                    ways = ways_to_open([array.shape for array in arrays])
                    ways = [ways[rng.integers(len(ways))]] if ways else []
                    count_model_resizes(data, arrays, loaded.backend, 1, ways, MEMORY_LIMIT, is_tame=False)
                elif use == 4:
                    with mock.patch.multiple(pieces, FEWEST_STEPS=3, FEWEST_ELEMENTS=1):
                        _use_other_data(loaded, rng)
        with pytest.MonkeyPatch.context() as patch:
            share_every_step(patch)
            assert _answers(armrt.load(data, threads=3, **options), arrays) == expected, "three threads differ"
        if _is_all_integers(data) and sum(array.size for array in arrays) < 10_000:
            reference = armrt.load(data, "reference", **options)
            assert _answers(reference, arrays) == expected, f"the reference differs: {_operators(data)}"
        return True
    return False


def model_size(data):
    """Whatever sizes a small file names, loading or refusing it takes memory in proportion to the limit."""
    tracemalloc.start()
    try:
        with mock.patch.multiple(limits, **LOW_LIMITS), _refusable(ModelError):
            return bool(armrt.load(data, memory_limit=MEMORY_LIMIT))
        return False
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < MOST_MEMORY, f"loading took too much memory: {_operators(data)}"


def flex_options(data):
    with _refusable(ModelError):
        return isinstance(read_attributes(data), dict)
    return False


@functools.cache
def stateful_models():
    return [armrt.load(data) for data in (small_models.fused_lstm(), small_models.running_total())]


def saved_state(data):
    """The checksum is made right, so that the damage gets past it. A refusal must leave the stream as it was."""
    was_used = False
    for each in stateful_models():
        stream, arrays = each.stream(), [np.ones(info.shape, np.float32) for info in each.inputs]
        stream(*arrays)
        before = stream.save_state()
        with _refusable(ValueError):
            stream.load_state(data + hashlib.sha256(data).digest())
            before = None
        assert before in (None, stream.save_state())
        was_used |= before is None
        stream(*arrays)
    return was_used


def debug_dump(data):
    with _refusable(ValueError):
        # The first characters tell read_dump that this is text, not a path.
        return armrt.read_dump('{ "' + data[3:].decode(errors="replace")).dtype == np.float32
    return False


def calibration(data):
    """The checksum is made right again, so that the damage gets past it."""
    with _refusable(ValueError):
        fields = json.loads(data)
        if isinstance(fields, dict):
            fields["checksum"] = calibration_file._checksum(fields)
        precision = armrt.Calibration(json.dumps(fields))
        str(precision)
        calibrated = armrt.load(onnx_models.convolution_and_lstm(), precision=precision)
        calibrated(*calibration_sample(0))
        return True
    return False


def calibration_sample(seed):
    ports, rng = armrt.load(onnx_models.convolution_and_lstm())._input_ports, np.random.default_rng(seed)
    shapes = [[9 if axis in port.dynamic_axes else n for axis, n in enumerate(port.info.shape)] for port in ports]
    return tuple(rng.standard_normal(shape, np.float32) for shape in shapes)


TARGETS = {
    target.__name__: target for target in (model, model_size, flex_options, saved_state, debug_dump, calibration)
}
TARGETS.update(onnx=model, onnx_size=model_size)
