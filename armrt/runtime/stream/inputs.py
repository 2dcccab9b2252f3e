"""The inputs that a stream's caller gives, and what their shapes ask for: a chunk, or the model as written."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol, Union

import numpy as np

from armrt.core.arguments import flag, integer
from armrt.core.errors import ModelError
from armrt.core.tensor import TensorInfo
from armrt.runtime.plan import Plan
from armrt.runtime.planning.planner import Planner
from armrt.runtime.ports import Port, position_of
from armrt.runtime.request import ChunkCall, Pairs, Request
from armrt.runtime.stream.choice import CANNOT_STREAM, Candidate, Choice, Chunking, choose
from armrt.runtime.stream.mode import Mode

Shapes = Sequence[tuple[int, ...]]
Feedback = Mapping[Union[str, int], Union[str, int]]
TimeAxis = Union[int, Mapping[Union[str, int], int], None]

# A dynamic axis needs some length to be traced with. These leave room for ever longer windows and strides.
_TRACED_LENGTHS = (24, 960, 76_800)


class StreamedModel(Protocol):
    """What a stream shares with its `Model`."""

    inputs: tuple[TensorInfo, ...]
    output_names: tuple[str, ...]
    _planner: Planner
    _subgraph: int
    _input_ports: list[Port]
    _output_ports: list[Port]

    @property
    def outputs(self) -> tuple[TensorInfo, ...]: ...

    @property
    def _runs_at_stored_shapes(self) -> bool: ...


class StreamInputs:
    """The model's inputs that are not fed back. The stream's lock guards it."""

    def __init__(self, model: StreamedModel, feedback: Feedback) -> None:
        self._model, self.planner = model, model._planner
        self.feedback = _feedback_positions(model, feedback)
        fed = {position for _, position in self.feedback}
        self.positions = [position for position in range(len(model.inputs)) if position not in fed]
        self.ports = [model._input_ports[position] for position in self.positions]
        self._by_position = dict(zip(self.positions, self.ports))

    def mode_for(self, time_axis: TimeAxis, chunks: bool | None, hop: int | None = None) -> Mode:
        """From the arguments of `Model.stream`."""
        if hop is not None:
            if chunks is not None:
                raise ValueError("hop and chunks were both given, and each asks for a mode; expected one of the two")
            return Mode(time_axes=self.mode_for(time_axis, None).time_axes, hop=integer("hop", hop, 1))
        chunks = None if chunks is None else flag("chunks", chunks)
        if time_axis is None:
            return Mode(chunks)
        if chunks is False:
            raise ValueError("time_axis was given with chunks=False, which has no use for it; expected one of the two")
        if not isinstance(time_axis, Mapping):
            rank = max((len(port.info.shape) for port in self.ports), default=0)
            if not rank:
                raise ValueError("time_axis was given, but no input has an axis")
            return Mode(True, self._axes_at(integer("time_axis", time_axis, -rank, rank - 1) % rank))
        pairs = {}
        for key, axis in time_axis.items():
            position = self.positions[position_of("input", self.ports, key)]
            rank = len(self._by_position[position].info.shape)
            pairs[position] = integer(f"time_axis of input {key!r}", axis, -rank, rank - 1) % rank
        if not pairs:
            raise ValueError("time_axis is empty; expected an axis for each input that is a sequence")
        return Mode(True, tuple(sorted(pairs.items())))

    def shapes_in(self, request: Request) -> list[tuple[int, ...]]:
        return [request.shapes[position] for position in self.positions]

    def selectors(self, arguments: Sequence[np.ndarray]) -> Pairs:
        ports = zip(self.positions, self.ports, arguments)
        return tuple((position, int(array.item())) for position, port, array in ports if port.selects_plan)

    def has_axes(self, pairs: Pairs) -> bool:
        return all(k in self._by_position and axis < len(self._by_position[k].info.shape) for k, axis in pairs)

    def changed_axes(self, shapes: Shapes) -> Pairs:
        """The fixed axes on which a call has other lengths than the file."""
        ports = zip(self.positions, self.ports, shapes)
        return tuple((position, axis) for position, port, shape in ports for axis in port.changed_axes(shape))

    def wrong_shape(self, shapes: Shapes, position: int, detail: str) -> ValueError:
        index = self.positions.index(position)
        return self.ports[index].wrong_shape(shapes[index], detail, ModelError)

    def steps_in(self, shapes: Shapes, time_axes: Pairs) -> int:
        """Raises ValueError if the sequences of a call differ in length."""
        lengths = {shapes[self.positions.index(position)][axis] for position, axis in time_axes}
        if len(lengths) > 1:
            raise ValueError(f"the inputs have {sorted(lengths)} steps; expected one number of steps in all of them")
        return max(lengths, default=0)

    def other_batch(self, request: Request, earlier: Request) -> ValueError:
        new, old = self.shapes_in(request), self.shapes_in(earlier)
        return ValueError(
            f"the inputs have shapes {new}, but the state is that of {old}; call reset() before changing the batch"
        )

    def fixed_axes(self) -> list[Pairs]:
        """For each axis of a fixed length, the inputs that have it."""
        rank = max((len(port.info.shape) for port in self.ports), default=0)
        return [pairs for pairs in map(self._axes_at, range(rank)) if not self._is_dynamic(pairs)]

    def written_request(self, shapes: Shapes, selectors: Pairs = ()) -> Request:
        """For the model as written, on these shapes or on the file's, of which they are a chunk."""
        stored = [port.info.shape for port in self._model._input_ports]
        for position, port, shape in zip(self.positions, self.ports, shapes):
            changed = port.changed_axes(shape)
            if len(shape) != len(port.info.shape) or len(changed) > 1:
                raise port.wrong_shape(shape)
            stored[position] = tuple(port.info.shape[k] if k in changed else n for k, n in enumerate(shape))
        request = Request(tuple(stored), self._model._subgraph, True, feedback=self.feedback, selectors=selectors)
        return self._with_fed_batch(request, 0)

    def choice(self, request: Request, wants_chunks: bool = False) -> Choice:
        rank = max((len(port.info.shape) for port in self.ports), default=0)
        groups = [self._axes_at(axis) for axis in range(rank)]
        candidates = [self.follow(request, pairs) for pairs in groups if self._is_dynamic(pairs)]
        if not any(candidate.is_dynamic_time for candidate in candidates):
            candidates += [self.follow(request, pairs) for pairs in self.fixed_axes()]
        # A batch is often declared dynamic in a model that runs with one size alone.
        candidates = [x for x in candidates if x.report.is_traced or not x.may_be_batch]
        has_own_state = bool(self.feedback) or any(candidate.report.own_states for candidate in candidates)
        return choose(candidates, has_own_state, wants_chunks)

    def likely_chunking(self, request: Request, time_axes: Pairs = ()) -> Chunking | None:
        """For describing a stream before any chunk shows its axis."""
        if time_axes:
            candidate = self.follow(request, time_axes)
            return candidate.chunking if candidate.report.timing else None
        choice = self.choice(request._replace(carries_cells=False), wants_chunks=True)
        chunkings = () if choice.refusal else choice.chunkings
        return next((x for x in chunkings if x.axis or x.timing.memory), None)

    def follow(self, request: Request, time_axes: Pairs) -> Candidate:
        """For a dynamic length, the candidate's request has a length that the model can be traced with."""
        request = self.along(request, time_axes)
        if not request.has_dynamic_length:
            return Candidate(request, self.planner.axis_report(request))
        for length in (*_TRACED_LENGTHS, 2 * max(request.length, 1)):
            traced = request.with_length(length)
            report = self.planner.axis_report(traced)
            if report.is_traced:
                break
        return Candidate(traced, report)

    def chunking(self, request: Request, time_axes: Pairs) -> Chunking:
        """Raises ModelError if the model does not stream along these axes."""
        candidate = self.follow(request, time_axes)
        if not candidate.report.timing:
            raise ModelError(f"{CANNOT_STREAM} along axis {candidate.axis}: {candidate.report.refusal}")
        return candidate.chunking

    def along(self, request: Request, time_axes: Pairs) -> Request:
        request = request._replace(time_axes=time_axes, has_dynamic_length=self._is_dynamic(time_axes))
        return self._with_fed_batch(request, 1) if time_axes[0][1] == 0 else request

    def idle_plan(self, chunking: Chunking) -> Plan:
        """That of an empty chunk. It has the states of every other."""
        return self.planner.plan(chunking.request._replace(chunk=ChunkCall(0, 0)))

    def _is_dynamic(self, pairs: Pairs) -> bool:
        return all(axis in self._by_position[position].dynamic_axes for position, axis in pairs)

    def _axes_at(self, axis: int) -> Pairs:
        """The inputs in which this axis is dynamic, or else those that match the main one up to that axis."""
        dynamic = tuple((position, axis) for position, port in self._by_position.items() if axis in port.dynamic_axes)
        main = max((port.info.shape for port in self.ports), key=len)[: axis + 1]
        return dynamic or tuple((k, axis) for k, x in self._by_position.items() if x.info.shape[: axis + 1] == main)

    def _with_fed_batch(self, request: Request, batch_axis: int) -> Request:
        """A dynamic axis of an input that is fed back takes the batch of the others."""
        shapes = list(request.shapes)
        batches = [shapes[k][batch_axis] for k, port in self._by_position.items() if batch_axis in port.dynamic_axes]
        for _, position in self.feedback:
            port = self._model._input_ports[position]
            shape = list(port.info.shape)
            if batches and port.dynamic_axes:
                shape[port.dynamic_axes[0]] = batches[0]
            shapes[position] = tuple(shape)
        return request._replace(shapes=tuple(shapes))


def _feedback_positions(model: StreamedModel, feedback: Feedback) -> Pairs:
    if not isinstance(feedback, Mapping):
        raise TypeError(f"feedback is a {type(feedback).__name__}; expected a dict from outputs to inputs")
    pairs = [
        (position_of("output", model._output_ports, output), position_of("input", model._input_ports, target))
        for output, target in feedback.items()
    ]
    if len({target for _, target in pairs}) != len(pairs):
        raise ValueError(f"feedback is {feedback}; expected one output for each input that is fed")
    for _, target in pairs:
        if model._input_ports[target].selects_plan:
            raise ValueError(f"input {model._input_ports[target]} chooses what the model computes, and cannot be fed")
    return tuple(sorted(pairs))
