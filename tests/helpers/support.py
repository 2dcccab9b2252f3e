"""Helpers that many test files share."""

import ctypes
import mmap
import sys
from pathlib import Path

import numpy as np

import armrt
from armrt import TensorHandle, TensorInfo
from armrt.program.builder import Builder
from armrt.program.link import link

ROOT = Path(__file__).resolve().parents[2]
NATIVE_BACKENDS = [name for name in armrt.backends() if name != "reference"]
# Why a tensor of many gigabytes is refused. With 32 bits, it never gets as far as the memory limit.
TOO_LARGE = "the limit is" if sys.maxsize > 2**32 else "too large for this machine's address space"

_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def case_handle(tensor):
    """A handle for one tensor of a conformance case."""
    handle = TensorHandle(TensorInfo(tensor["shape"], tensor["dtype"], tensor["scale"], tensor["zero_point"]))
    if tensor["data"] is not None:
        values = handle.info.quantize(tensor["data"]) if handle.info.dtype.is_float else tensor["data"]
        handle.array.reshape(-1)[:] = values
    return handle


def random_handle(rng, info):
    """Integers over the type's whole range, or floats around 1."""
    if info.dtype.is_float:
        return TensorHandle(info, info.quantize(rng.standard_normal(info.shape)))
    if info.dtype is armrt.DataType.BOOLEAN:
        return TensorHandle(info, np.asarray(rng.random(info.shape) < 0.5))
    limits = np.iinfo(info.dtype.numpy)
    return TensorHandle(info, rng.integers(limits.min, limits.max, info.shape, info.dtype.numpy, endpoint=True))


def guarded_bytes(nbytes, at_end=True):
    """Memory that ends, or starts, at a page that kills the process when touched. Filled with NaN bits."""
    page = mmap.PAGESIZE
    inner = -(-nbytes // page) * page
    block = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    block[:] = 0xFF
    for start in (0, page + inner):
        assert _mprotect(block.ctypes.data + start, page, 0) == 0
    start = page + inner - nbytes if at_end else page
    return block[start : start + nbytes]


def run_guarded(descriptor, inputs, outputs=None, *, backend, at_end=True, threads=1, shift=0, precision="float32"):
    """Runs with every tensor, temporary and scratch block against a guard page. Returns the output arrays.

    A tensor that ends at a page starts wherever its size puts it. `shift` leaves that many elements before a tensor,
    which then starts off any vector boundary unless `at_end`.
    """
    outputs = descriptor.resolve([handle.info for handle in inputs], outputs)
    infos = [*(handle.info for handle in inputs), *outputs]
    blocks = [guarded_bytes((shift + info.size) * info.dtype.numpy.itemsize, at_end) for info in infos]
    arrays = [block.view(info.dtype.numpy)[shift:].reshape(info.shape) for block, info in zip(blocks, infos)]
    for array, handle in zip(arrays, inputs):
        array[...] = handle.array
    builder = Builder(backend, threads, precision=precision)
    tensors = [builder.external(info) for info in infos]
    descriptor.emit(builder, tensors[: len(inputs)], tensors[len(inputs) :])
    link(builder.finish()).bind(arrays, allocate=lambda nbytes: guarded_bytes(nbytes, at_end)).execute()
    for array, handle in zip(arrays, inputs):
        assert array.tobytes() == handle.array.tobytes(), "the kernel wrote to an input"
    return [array.copy() for array in arrays[len(inputs) :]]


def assert_close(actual, expected, info, tolerance):
    """Integers are identical. Floats agree to `tolerance`, absolute and relative, plus one step of a 16-bit type."""
    if not info.dtype.is_float:
        np.testing.assert_array_equal(actual, expected)
        return
    step = {"FLOAT64": 0, "FLOAT32": 0, "FLOAT16": 2**-10, "BFLOAT16": 2**-7}[info.dtype.name]
    np.testing.assert_allclose(info.dequantize(actual), info.dequantize(expected), tolerance + step, tolerance)


def assert_matches_reference(descriptor, inputs, outputs=None, *, tolerance=1e-5):
    """Every native backend gives the reference's answer, against guard pages at both ends."""
    infos = descriptor.resolve([handle.info for handle in inputs], outputs)
    expected = run_guarded(descriptor, inputs, outputs, backend="reference")
    for backend in NATIVE_BACKENDS:
        for at_end in (True, False):
            actual = run_guarded(descriptor, inputs, outputs, backend=backend, at_end=at_end)
            for got, wanted, info in zip(actual, expected, infos):
                assert_close(got, wanted, info, tolerance)


def share_every_step(monkeypatch):
    """Programs that are built from now on split even the smallest kernel over their threads, as if on 8 cores."""
    monkeypatch.setattr("armrt.program.threads._LEAST_INSTRUCTION_COST", 0)
    monkeypatch.setattr("armrt.program.threads._LEAST_PROGRAM_COST", 0)
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(8))
