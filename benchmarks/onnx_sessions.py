"""The published ONNX files as calls of `InferenceSession.run`. As a script, it is what the emulated machine runs."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = Path(__file__).resolve().parents[2] / "shared/models/onnx/real"


def one_thread_session(package: str, path: Path, **extras: Any) -> Any:
    runtime = importlib.import_module(package)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return runtime.InferenceSession(str(path), options, **extras)


def session_call(package: str, name: str) -> Callable[[], Any]:
    """A call on the recorded inputs and one thread, once it has given the recorded outputs."""
    session = one_thread_session(package, FOLDER / f"{name}.onnx")
    record = np.load(FOLDER / f"{name}.npz")
    feed = {port.name: record[f"in_{port.name}"] for port in session.get_inputs()}
    call = functools.partial(session.run, None, feed)
    for port, output in zip(session.get_outputs(), call()):
        expected = record[f"out_{port.name}"]
        np.testing.assert_allclose(output, expected, 0, 1e-4 * max(np.ptp(expected), 1), err_msg=f"{name}, {package}")
    return call


if __name__ == "<run_path>":
    globals().update({f"bench_{name}": session_call(sys.argv[1], name) for name in sys.argv[2:]})
