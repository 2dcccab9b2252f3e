"""Streams: calls of one model that carry state from each to the next."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from armrt import _runner
from armrt.core.errors import ModelError
from armrt.core.tensor import TensorInfo
from armrt.program.stream_timing import without_steps
from armrt.runtime.plan import Plan
from armrt.runtime.ports import arrange_arguments
from armrt.runtime.request import ChunkCall, Request
from armrt.runtime.stream import saved_state
from armrt.runtime.stream.choice import Chunking
from armrt.runtime.stream.inputs import Feedback, StreamedModel, StreamInputs, TimeAxis
from armrt.runtime.stream.memory import StreamMemory, StreamRunners, layout_of, plan_layout
from armrt.runtime.stream.mode import Mode
from armrt.runtime.stream.resume import (
    FIRST_WINDOW,
    MORE_WINDOWS,
    ONE_WINDOW,
    ResumePoint,
    require_own_axes,
    resume_point,
)
from armrt.runtime.stream.routing import route
from armrt.runtime.stream.windows import SlidingWindows


class Stream(_runner.StreamCaller):
    """Called like its model, whose weights it shares. Calls from several threads take turns.

    Each call is a chunk of one sequence, or else runs the model as written and carries only the model's own state.
    With a hop, a call returns the model's answers for the windows that it completes, stacked on a new first axis.
    """

    __module__ = "armrt"  # the path that pickles hold

    def __init__(
        self,
        model: StreamedModel,
        feedback: Feedback | None = None,
        *,
        time_axis: TimeAxis = None,
        chunks: bool | None = None,
        hop: int | None = None,
    ) -> None:
        self._model, self._planner = model, model._planner
        self._given = StreamInputs(model, feedback or {})
        self._mode = self._given.mode_for(time_axis, chunks, hop)
        fed_outputs = {position for position, _ in self._given.feedback}
        self.inputs = tuple(port.info for port in self._given.ports)
        self.input_names = tuple(port.names[0] for port in self._given.ports)
        self._returned = [position for position in range(len(model.output_names)) if position not in fed_outputs]
        self.output_names = tuple(model.output_names[position] for position in self._returned)
        self._arena = _runner.Arena()  # whose lock also guards everything below
        self._runners = []
        self._memory: StreamMemory | None = None
        self._chunking: Chunking | None = None  # None while the model runs as written
        self._request: Request | None = None  # of the call that gave the state its shapes
        self._first_window: Sequence[np.ndarray] = ()  # the first call's inputs, while its chunking is in doubt
        self._idle: dict[bool, tuple[Chunking | None, StreamMemory]] = {}  # the last with a chunking, and without
        self._windows = self._new_windows(self._mode)  # with a hop, it takes the place of all those
        has_dynamic_length = any(port.has_dynamic_length for port in self._given.ports)
        if not has_dynamic_length and not self._windows and model._runs_at_stored_shapes:
            request = self._stored_request()
            self._adopt(request, None, self._memory_for(None, self._planner.plan(request)))

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        """Those of the model's that are not fed back."""
        return tuple(self._model.outputs[position] for position in self._returned)

    def reset(self) -> None:
        """Returns all state to its initial value."""
        with self._arena:
            if self._windows:
                self._windows.reset()
            if self._memory:
                self._memory.reset()
            self._first_window, self._has_started = (), False

    def flush(self) -> Any:
        """Ends the sequence: returns the outputs that were waiting for later input, and resets the stream."""
        with self._arena:
            if self._windows:
                self._windows.reset()
                return self._windows.no_answers(self.outputs)
            request = self._request or self._stored_request()
            chunking = self._chunking or self._given.likely_chunking(request, self._mode.time_axes)
            if chunking and self._has_started and (self._chunking or self._first_window):
                memory = self._memory if self._memory and self._chunking else self._switch_to(chunking, request)
                shapes = self._given.shapes_in(chunking.request.with_length(0))
                arguments = tuple(np.zeros(shape, info.dtype.numpy) for info, shape in zip(self.inputs, shapes))
                results = self._run_chunk(chunking, memory, arguments, 0, is_final=True)
            else:
                results = self._no_steps(chunking)
            self.reset()
            return results

    def save_state(self) -> bytes:
        """Bytes that `load_state` takes, on any stream of the same file, signature and feedback, in any process."""
        model = self._planner.fingerprint()
        with self._arena:
            request, time_axes, position, arrays = self._windows.saved() if self._windows else self._saved()
            shapes = tuple(self._given.shapes_in(request)) if request else ()
            selectors = request.selectors if request else ()
            progress = saved_state.Progress(self._model._subgraph, self._given.feedback, selectors, time_axes, position)
            return saved_state.encode(saved_state.SavedState(model, shapes, arrays, progress, self._settled_mode()))

    def load_state(self, data: bytes) -> None:
        """Takes the mode too. Raises ValueError for state that is damaged or does not fit, and then changes nothing."""
        if not isinstance(data, (bytes, bytearray, memoryview)):
            raise TypeError(f"the saved state is a {type(data).__name__}; expected bytes")
        saved = saved_state.decode(bytes(data))
        progress = saved.progress
        if saved.model != self._planner.fingerprint():
            raise ValueError("the saved state belongs to another model")
        if progress and progress.subgraph != self._model._subgraph:
            raise ValueError("the saved state is from another signature of the model")
        if progress and progress.feedback != self._given.feedback:
            raise ValueError("the saved state is from a stream with other feedback")
        with self._arena:
            if self._windows or (saved.mode and saved.mode.hop):
                return self._load_windows(saved)
            saved_mode, point = resume_point(self._given, saved)
            mode = self._mode.joined(saved_mode)
            if point:
                self._resume(point)
            else:
                self.reset()
            if mode != self._mode or self._first_window:
                self._mode = mode
                for _, memory in self._idle.values():
                    memory.calls.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, (self._model, dict(self._given.feedback)), self.save_state()

    def __setstate__(self, data: bytes) -> None:
        self.load_state(data)

    def _call_slowly(self, arrays: Sequence[Any], named: Mapping[str, Any]) -> Any:
        arguments = arrange_arguments(self._given.ports, arrays, named)
        with self._arena:
            results = self._call_ready(arguments)
            if results is not NotImplemented:
                return results
            if self._windows:
                self._feeder = None
                try:
                    return self._windows.call(arguments)
                finally:
                    self._feeder = self._windows.feeder
            shapes = [array.shape for array in arguments]
            request = self._given.written_request(shapes, self._given.selectors(arguments))
            mode, chunking, is_in_doubt = route(
                self._given, self._mode, request, shapes, self._chunking, not self._has_started
            )
            if chunking:
                results = self._call_chunk(request, chunking, arguments)
            else:
                request = request._replace(carries_cells=mode.carries_cells)
                results = self._call_as_written(request, arguments, is_in_doubt)
            self._mode, self._has_started = mode, True
            self._first_window = [array.copy() for array in arguments] if is_in_doubt else ()
            return results

    def _new_windows(self, mode: Mode) -> SlidingWindows | None:
        return SlidingWindows(self._given, mode.hop, mode.time_axes, self._arena) if mode.hop else None

    def _settled_mode(self) -> Mode:
        return self._mode._replace(time_axes=self._windows.time_axes) if self._windows else self._mode

    def _load_windows(self, saved: saved_state.SavedState) -> None:
        mode = self._settled_mode().joined(saved.mode or Mode())
        require_own_axes(self._given, saved)
        windows = self._new_windows(mode)
        assert windows
        windows.load(saved)
        self._mode, self._windows, self._feeder, self._runners = mode, windows, None, []

    def _saved(self) -> saved_state.Snapshot:
        arrays = {f"{FIRST_WINDOW}{index}": array for index, array in enumerate(self._first_window)}
        arrays.update(self._memory.arrays if self._memory else {})
        time_axes = self._chunking.request.time_axes if self._chunking else ()
        return saved_state.Snapshot(self._request, time_axes, self._position(), arrays)

    def _position(self) -> int | None:
        """As saved state has it."""
        if not (self._has_started and self._memory):
            return None
        if self._chunking:
            return self._chunking.timing.earliest_like(self._memory.position)
        return ONE_WINDOW if self._first_window else MORE_WINDOWS

    def _stored_request(self) -> Request:
        return self._given.written_request([info.shape for info in self.inputs])

    def _call_as_written(self, request: Request, arguments: tuple[np.ndarray, ...], is_in_doubt: bool) -> Any:
        memory = self._memory_for(None, self._planner.plan_for_call(request))
        if memory is not self._memory:
            self._require_initial_state(request)
            memory.reset()
        # While the chunking is in doubt, every call must come here.
        results = memory.run(self._planner, request, arguments, StreamRunners() if is_in_doubt else memory.calls)
        self._adopt(request, None, memory)
        return results

    def _call_chunk(self, request: Request, chunking: Chunking, arguments: tuple[np.ndarray, ...]) -> Any:
        steps = self._given.steps_in([array.shape for array in arguments], chunking.request.time_axes)
        memory = self._memory if self._memory and chunking == self._chunking else self._switch_to(chunking, request)
        results = self._run_chunk(chunking, memory, arguments, steps)
        self._adopt(request, chunking, memory)
        return results

    def _run_chunk(
        self,
        chunking: Chunking,
        memory: StreamMemory,
        arguments: tuple[np.ndarray, ...],
        steps: int,
        is_final: bool = False,
    ) -> Any:
        chunk = ChunkCall(memory.position, steps, is_final)
        chunking.timing.schedule(*chunk)  # raises if the model cannot go that far
        runners = memory.flushes if is_final else memory.calls
        return memory.run(self._planner, chunking.request._replace(chunk=chunk), arguments, runners)

    def _switch_to(self, chunking: Chunking, request: Request) -> StreamMemory:
        """Memory for this chunking that goes on from where the stream is. The stream's own memory is not changed."""
        timing, old = chunking.timing, self._memory
        memory = self._memory_for(chunking, self._given.idle_plan(chunking))
        memory.reset()
        if not (self._has_started and old and self._request):
            return memory
        if self._chunking and self._chunking.timing.remembers_like(timing):
            memory.write({name: old.arrays[name] for name in self._kept_names(memory)}, old.position)
        elif self._chunking or self._request.shapes != request.shapes:
            if self._chunking or not old.is_initial():
                raise self._other_batch(request)
        elif self._first_window and chunking.answers_a_whole_window:
            self._run_chunk(chunking, memory, tuple(self._first_window), chunking.request.length)
        elif timing.is_step_by_step and all(name in old.arrays for name, _ in timing.memory):
            memory.write({name: old.arrays[name] for name, _ in timing.memory})
        else:
            raise ModelError(
                f"the calls so far had the file's {chunking.request.length} steps and were answered in full, so chunks"
                f" along axis {chunking.axis} cannot go on from them; start again with time_axis={chunking.axis}"
            )
        return memory

    def _kept_names(self, memory: StreamMemory) -> list[str]:
        """Of two chunkings with one timing, the states that both have. Only inputs that do not vary can differ."""
        assert self._memory
        old, new = layout_of(self._memory.arrays), layout_of(memory.arrays)
        return [name for name in new if old.get(name) == new[name]]

    def _memory_for(self, chunking: Chunking | None, plan: Plan) -> StreamMemory:
        """The last memory of this kind if it fits, since its runners are ready."""
        last_chunking, memory = self._idle.get(chunking is None, (None, None))
        if memory and last_chunking == chunking and layout_of(memory.arrays) == plan_layout(plan):
            return memory
        return StreamMemory(plan, self._arena)

    def _adopt(self, request: Request, chunking: Chunking | None, memory: StreamMemory) -> None:
        self._request, self._chunking, self._memory, self._runners = request, chunking, memory, memory.calls.ready
        self._idle[chunking is None] = chunking, memory

    def _require_initial_state(self, request: Request) -> None:
        if self._memory and self._has_started and not self._memory.is_initial():
            raise self._other_batch(request)

    def _other_batch(self, request: Request) -> ValueError:
        assert self._request
        return self._given.other_batch(request, self._request)

    def _no_steps(self, chunking: Chunking | None) -> Any:
        if chunking:
            shapes = [info.shape for info in self._given.idle_plan(chunking).outputs]
        else:
            shapes = [without_steps(info.shape, int(len(info.shape) > 2)) for info in self.outputs]
        results = tuple(np.zeros(shape, info.dtype.numpy) for shape, info in zip(shapes, self.outputs))
        return results[0] if len(results) == 1 else results

    def _resume(self, point: ResumePoint) -> None:
        memory = self._memory_for(point.chunking, point.plan)
        memory.write(point.arrays, point.position if point.chunking else 0)
        self._adopt(point.request, point.chunking, memory)
        self._first_window, self._has_started = point.first_window, True
