"""Published speech and embedding models beside onnxruntime, with a new length at every call.

The files are not in this repository. `benchmarks/run --speech FOLDER` takes those of WORKS that the folder has:

    minilm/     huggingface.co/Xenova/all-MiniLM-L6-v2
    moonshine/  huggingface.co/onnx-community/moonshine-tiny-ONNX
    piper/      huggingface.co/rhasspy/piper-voices
    whisper/    huggingface.co/Xenova/whisper-tiny

As a script, it does one work in a process of its own, so that loading and peak memory are that work's alone.
"""

from __future__ import annotations

import compileall
import importlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Generator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import meters
import numpy as np
from onnx_sessions import one_thread_session
from piper_float16 import float16_table
from tables import markdown, rounded

_PACKAGES = ("armrt.onnxruntime", "onnxruntime")
_ROUNDS = 5
_TOKENS = 32  # that a decoder gives for each utterance

# Yields the output names and the feed of each call, and is sent its outputs.
Calls = Generator[tuple[list[str], dict[str, np.ndarray]], list[np.ndarray], None]


class Work(NamedTuple):
    name: str
    file: str
    calls: Callable[[Any, np.random.Generator], Calls]  # takes the session
    tolerance: float  # for the first output: the distance from onnxruntime's, over its size
    counts_loading: bool = False
    typical_call: Callable[[Any, np.random.Generator], Calls] | None = None  # the first is modelled on boards


def sentences(lengths: Sequence[int], session: Any, rng: np.random.Generator) -> Calls:
    for length in lengths:
        ids = rng.integers(2000, 12000, (1, length))
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        yield ["last_hidden_state"], feed


def phonemes(lengths: Sequence[int], session: Any, rng: np.random.Generator) -> Calls:
    """Piper has a pause after each. The noise is off, so that both runtimes make the same sound."""
    for length in lengths:
        ids = np.array([[1, 0, *(x for letter in rng.integers(14, 39, length) for x in (letter, 0)), 2]])
        yield ["output"], {"input": ids, "input_lengths": np.array(ids.shape[1:]), "scales": np.float32([0, 1, 0])}


def clips(name: str, shapes: Sequence[tuple[int, ...]], session: Any, rng: np.random.Generator) -> Calls:
    for shape in shapes:
        yield ["last_hidden_state"], {name: rng.standard_normal(shape, np.float32) / 10}


def _decoder_feed(session: Any, rng: np.random.Generator, frames: int, past: int) -> dict[str, np.ndarray]:
    """For a merged decoder that has given `past` tokens."""
    feed = {"input_ids": rng.integers(100, 3000, (1, 1)), "use_cache_branch": np.array([past > 0])}
    for port in session.get_inputs():
        if port.name.startswith("past"):
            _, heads, _, width = port.shape
            length = frames if past and "encoder" in port.name else past
            feed[port.name] = rng.standard_normal((1, heads, length, width), np.float32)
    return {**feed, "encoder_hidden_states": rng.standard_normal((1, frames, heads * width), np.float32)}


def utterances(frame_counts: Sequence[int], prompt_length: int, session: Any, rng: np.random.Generator) -> Calls:
    """The tokens are given, so that both runtimes decode the same ones."""
    for frames in frame_counts:
        feed = {**_decoder_feed(session, rng, frames, 0), "input_ids": rng.integers(100, 3000, (1, prompt_length))}
        updated = [name for name in feed if name.startswith("past")]
        for _ in range(_TOKENS):
            _, *present = yield ["logits", *(name.replace("past_key_values", "present") for name in updated)], feed
            feed.update(zip(updated, present))
            feed.update(input_ids=rng.integers(100, 3000, (1, 1)), use_cache_branch=np.array([True]))
            updated = [name for name in updated if "decoder" in name]  # only the first call gives the encoder's


def one_step(frames: int, session: Any, rng: np.random.Generator) -> Calls:
    names = [port.name for port in session.get_outputs() if port.name.startswith("present") and "decoder" in port.name]
    yield ["logits", *names], _decoder_feed(session, rng, frames, 20)


def _works(kind: str, suffix: str, tolerance: float) -> list[Work]:
    def work(name: str, file: str, calls: Any, typical: Any = None, counts_loading: bool = False) -> Work:
        return Work(f"{name}, {kind}", f"{file}{suffix}.onnx", calls, tolerance, counts_loading, typical)

    texts, text = partial(sentences, [6 + 17 * index % 41 for index in range(150)]), partial(sentences, [24])
    sounds = partial(clips, "input_values", [(1, samples) for samples in (80_000, 52_000, 113_000, 67_000, 91_000)])
    spectra = partial(clips, "input_features", [(1, 80, 3000)] * 2)
    short, long = partial(utterances, [207, 134, 293, 173, 236], 1), partial(utterances, [1500] * 5, 4)
    return [
        work("Loading MiniLM, and 150 sentences", "minilm/onnx/model", texts, text, counts_loading=True),
        work("Loading Moonshine's encoder, and 5 clips", "moonshine/onnx/encoder_model", sounds, counts_loading=True),
        work("Moonshine, decoding 5 clips", "moonshine/onnx/decoder_model_merged", short, partial(one_step, 300)),
        work("Loading Whisper's encoder, and 2 clips", "whisper/onnx/encoder_model", spectra, counts_loading=True),
        work("Whisper, decoding 5 clips", "whisper/onnx/decoder_model_merged", long, partial(one_step, 1500)),
    ]


_PIPER = Work(
    "Loading Piper, and 20 sentences",
    "piper/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    partial(phonemes, [30 + 37 * index % 91 for index in range(20)]),
    1e-4,
    counts_loading=True,
)
# A rounding that falls the other way changes every later one, so 8-bit answers agree only to their own noise.
WORKS = {work.name: work for work in (_PIPER, *_works("float", "", 1e-4), *_works("int8", "_quantized", 0.2))}


def _do_work(package: str, folder: Path, work: Work, results: Path) -> None:
    """Saves the seconds of loading and of the calls, the peak memory, and a part of each call's first output."""
    importlib.import_module(package)
    start = time.process_time()
    session = one_thread_session(package, folder / work.file)
    loading, calling, answers = time.process_time() - start, 0.0, []
    calls, outputs = work.calls(session, np.random.default_rng(0)), None
    while call := _next_call(calls, outputs):
        start = time.process_time()
        outputs = session.run(*call)
        calling += time.process_time() - start
        answers.append(outputs[0].ravel()[:4096].copy())
    # Unlike getrusage, this does not count the parent's memory from before the exec.
    (kibibytes,) = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
    np.savez(results, loading=loading, calling=calling, peak=int(kibibytes) / 1024, answers=np.concatenate(answers))


def _next_call(calls: Calls, outputs: Any) -> Any:
    try:
        return calls.send(outputs)
    except StopIteration:
        return None


def _measured(package: str, folder: Path, work: Work) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch, "results.npz")
        command = [sys.executable, __file__, package, str(folder), work.name, str(results)]
        subprocess.run(command, check=True, env={**os.environ, "ORT_DISABLE_TELEMETRY": "1"})
        with np.load(results) as saved:
            return dict(saved)


def _host_row(folder: Path, work: Work) -> list[str]:
    rounds = [[_measured(package, folder, work) for package in _PACKAGES] for _ in range(_ROUNDS)]
    ours, theirs = ({key: np.median([run[key] for run in runs], 0) for key in runs[0]} for runs in zip(*rounds))
    distance = np.linalg.norm(ours["answers"] - theirs["answers"]) / np.linalg.norm(theirs["answers"])
    if not distance <= work.tolerance:
        raise SystemExit(f"{work.name}: armrt's answers are {distance:.3g} from onnxruntime's, past {work.tolerance}")
    our_time, their_time = (x["calling"] + work.counts_loading * x["loading"] for x in (ours, theirs))
    cells = [f"{rounded(float(ours[key]))} / {rounded(float(theirs[key]))}" for key in ("loading", "calling", "peak")]
    return [work.name, f"{their_time / our_time:.2f}", *cells, f"{distance:.1e}"]


def _modelled_cell(board: meters.Target, folder: Path, work: Work) -> str:
    ours, theirs = (board.costs(Path(__file__), package, folder, work.name, warm_calls=0) for package in _PACKAGES)
    return f"{rounded(ours['call'] / 1000)} ({theirs['call'] / ours['call']:.2f}×)"


def speech_tables(folder: Path, pattern: str, boards: Sequence[meters.Target], on_host: bool) -> str:
    works = [work for work in WORKS.values() if re.search(pattern, f"speech {work.name}", re.IGNORECASE)]
    works = [work for work in works if (folder / work.file).exists()]
    if not works:
        return f"{folder} has none of the models that {Path(__file__).name} lists for this pattern.\n"
    tables = []
    if on_host:
        compileall.compile_dir(meters.PROJECT / "armrt", quiet=1)  # as an install does
        header = ["Host time: armrt / onnxruntime", "Speed-up", "Loading, s", "Calls, s", "Peak, MiB", "Distance"]
        tables.append(markdown(header, [_host_row(folder, work) for work in works]))
    if boards:
        typical = [work for work in works if work.typical_call]
        rows = [[work.file, *(_modelled_cell(board, folder, work) for board in boards)] for work in typical]
        tables.append(markdown(["One call", *(f"{board.heading}, ms" for board in boards)], rows))
    if _PIPER in works:
        tables += [float16_table(folder / _PIPER.file, board) for board in boards if board.name == "pi5"]
    return "\n".join(tables)


def _typical_call(package: str, folder: Path, work: Work) -> Callable[[], Any]:
    assert work.typical_call
    session = one_thread_session(package, folder / work.file)
    call = partial(session.run, *next(work.typical_call(session, np.random.default_rng(0))))
    for _ in range(2):  # a session starts to look for overlap in the second
        call()
    return call


if __name__ == "__main__":
    _do_work(sys.argv[1], Path(sys.argv[2]), WORKS[sys.argv[3]], Path(sys.argv[4]))
elif __name__ == "<run_path>":  # on an emulated board
    bench_call = _typical_call(sys.argv[1], Path(sys.argv[2]), WORKS[sys.argv[3]])
