"""Piper's flow and decoder in float16 on a modelled board, beside onnxruntime's float32: the time, and the sound.

They are cut from the published voice, so that both runtimes are given the same frames. On the emulated board, this is
`piper_float16.py PACKAGE FOLDER`, which runs the cut model on the folder's frames and leaves its sound there.
"""

from __future__ import annotations

import importlib
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import meters
import numpy as np
from onnx_sessions import one_thread_session
from tables import markdown, rounded

_FRAMES, _MASK, _SOUND = "/Add_output_0", "/Cast_2_output_0", "output"  # the flow's inputs, and the voice's output
_PHONEMES = "ðə kˈɛɾəl hɐz bˈɔɪld."
_WINDOW, _HOP, _BANDS, _RANGE_DB = 1024, 256, 80, 80


def float16_table(voice: Path, board: meters.Target) -> str:
    config = json.loads(Path(f"{voice}.json").read_text("utf-8"))
    packages, rate = ("armrt.onnxruntime", "onnxruntime"), config["audio"]["sample_rate"]
    with tempfile.TemporaryDirectory() as scratch:
        _write_cut_model_and_frames(voice, config, Path(scratch))
        arguments = "--warm", "0", "--sample", "6", Path(__file__)
        ours, theirs = (board.figures(*arguments, package, scratch)["call"]["us"] for package in packages)
        sound, expected = (np.load(Path(scratch, f"{package}.npy")) for package in packages)
    row = [f"{len(sound) / rate:.2f} s of sound", f"{rounded(ours / 1000)} ({theirs / ours:.2f}×)"]
    header = ["Piper's flow and decoder, float16", f"{board.heading}, ms", "Log-mel distance, dB"]
    return markdown(header, [[*row, f"{_mel_distance(sound, expected, rate):.3f}"]])


def _write_cut_model_and_frames(voice: Path, config: dict[str, Any], folder: Path) -> None:
    onnx, runtime = importlib.import_module("onnx"), importlib.import_module("onnxruntime")
    whole = onnx.load(voice)
    for name, channels in ((_FRAMES, "channels"), (_MASK, 1)):
        declared = onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, channels, "frames"])
        whole.graph.value_info.append(declared)
    extractor = onnx.utils.Extractor(whole)
    onnx.save(extractor.extract_model([_FRAMES, _MASK], [_SOUND]), folder / "model.onnx")

    ids = [config["phoneme_id_map"][symbol][0] for symbol in f"^_{'_'.join(_PHONEMES)}_$"]
    scales = [config["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")]
    feed = {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": np.float32(scales)}
    runtime.set_seed(1)
    front = runtime.InferenceSession(extractor.extract_model(list(feed), [_FRAMES]).SerializeToString())
    np.save(folder / "frames.npy", front.run(None, feed)[0])


def _mel_distance(sound: np.ndarray, expected: np.ndarray, rate: int) -> float:
    """The mean difference in decibels. What is far below the loudest band counts as equally quiet."""
    ours, theirs = _mel_decibels(sound, rate), _mel_decibels(expected, rate)
    floor = theirs.max() - _RANGE_DB
    return float(np.abs(np.maximum(ours, floor) - np.maximum(theirs, floor)).mean())


def _mel_decibels(sound: np.ndarray, rate: int) -> np.ndarray:
    frames = np.lib.stride_tricks.sliding_window_view(sound, _WINDOW)[::_HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(_WINDOW))) ** 2
    hertz = np.fft.rfftfreq(_WINDOW, 1 / rate)
    # Slaney's scale: even steps up to 1 kHz, and even ratios above. Each band gives its mean power.
    mels = 15 * np.minimum(hertz / 1000, 1) + 27 * np.log(np.maximum(hertz / 1000, 1)) / np.log(6.4)
    spacing = mels[-1] / (_BANDS + 1)
    triangles = np.maximum(1 - np.abs(mels[:, None] / spacing - np.arange(1, _BANDS + 1)), 0)
    return 10 * np.log10(power @ triangles / triangles.sum(0) + 1e-20)


def _warm_call(package: str, folder: Path) -> Callable[[], Any]:
    precision = {} if package == "onnxruntime" else {"precision": "float16"}
    session = one_thread_session(package, folder / "model.onnx", **precision)
    frames = np.load(folder / "frames.npy")
    feed = {_FRAMES: frames, _MASK: np.ones_like(frames[:, :1])}
    np.save(folder / f"{package}.npy", session.run(None, feed)[0].ravel())
    return lambda: session.run(None, feed)


if __name__ == "<run_path>":  # on an emulated board
    bench_call = _warm_call(sys.argv[1], Path(sys.argv[2]))
