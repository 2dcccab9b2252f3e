"""Models: files that are prepared and ready to call."""

from __future__ import annotations

import collections
import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from armrt.backends import choose_backend, usable_threads
from armrt.core import limits
from armrt.core.arguments import integer
from armrt.core.errors import LimitError, ModelError
from armrt.core.lazy import late_import
from armrt.core.tensor import TensorInfo
from armrt.frontends.files import checked_memory_limit, read_model_file
from armrt.runtime.model.runner_pool import RunnerPool
from armrt.runtime.model.segment_chain import ChainPool, SegmentChain, Step
from armrt.runtime.model.summary import OperatorTime, Summary
from armrt.runtime.planning.planner import CacheFolder, Planner, cache_path
from armrt.runtime.ports import Port, arrange_arguments, source_defaults, source_ports, subgraph_ports
from armrt.runtime.precision.choice import Precision, as_option, choose_precision
from armrt.runtime.request import Options, Request

if TYPE_CHECKING:
    from armrt.runtime.model.pieces import Pieces, TailStreams
    from armrt.runtime.stream.inputs import Feedback, TimeAxis
    from armrt.runtime.stream.stream import Stream


class _StoredShapes(NamedTuple):
    """What a plan for the stored shapes showed."""

    outputs: tuple[TensorInfo, ...]
    runs: bool
    is_in_segments: bool


class Model(RunnerPool):
    """What `load` returns. Call it with the inputs, by position or name, from any thread.

    Each call starts from the initial state, and returns a new array, or a tuple of them for several outputs.
    `inputs` and `outputs` hold a `TensorInfo` for each, and `input_names` and `output_names` their names.
    """

    __module__ = "armrt"  # the path that pickles hold

    def __init__(
        self,
        source: str | os.PathLike[str] | bytes,
        backend: str | None = None,
        threads: int = 1,
        *,
        optimize: bool = True,
        memory_limit: int = limits.MEMORY,
        signature: str | None = None,
        precision: Precision = None,
        cache: CacheFolder = None,
    ) -> None:
        self._options: dict[str, Any] = dict(
            backend=backend, threads=threads, optimize=optimize, memory_limit=memory_limit, signature=signature
        )
        if cache is not None:
            self._options["cache"] = cache_path(cache) or False
        # It changes the answers, so a pickle keeps it even if the environment chose it.
        self.precision = self._options["precision"] = choose_precision(precision)
        self.backend, self.threads = choose_backend(backend), usable_threads(threads)
        memory_limit = checked_memory_limit(memory_limit)
        options = Options(self.backend, self.threads, bool(optimize), memory_limit, as_option(self.precision))
        super().__init__(Planner(read_model_file(source, memory_limit), options, cache))
        self._subgraph, inputs, outputs = self._planner.query(source_ports, signature)
        self._take_inputs(inputs)
        self._output_ports = [Port(*fields) for fields in outputs]
        self._output_positions: tuple[int, ...] | None = None  # of those that it computes, if not all
        self.output_names = tuple(port.names[0] for port in self._output_ports)
        self._heads = ChainPool(self._planner, in_pieces=True)
        self._tails: TailStreams | None = None
        self._stored: _StoredShapes | None = None
        # A dynamic length is stored as 1, which few calls have, so the first call makes the plan. But a decoder that
        # selects between a prompt and a step has it in every step, and those should decide how its weights are packed.
        waits_for_a_call = any(port.has_dynamic_length for port in self._input_ports) and not self._selectors
        if waits_for_a_call:
            self._planner.plan_before_a_fork(self._request())
        self._planner.expects_new_lengths = waits_for_a_call or self._plan_stored_shapes().is_in_segments

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        """Their shapes are those for the stored inputs, or the declared ones where that does not decide them."""
        return self._plan_stored_shapes().outputs

    def stream(
        self,
        feedback: Feedback | None = None,
        *,
        time_axis: TimeAxis = None,
        chunks: bool | None = None,
        hop: int | None = None,
    ) -> Stream:
        """A stream in the initial state. `feedback` maps outputs to the inputs that they become in the next call.

        Its calls are chunks of one sequence along `time_axis`, which is an axis or a dict of them by input.
        With `chunks=False` each runs the model as written. With `hop`, the model answers the last window of its own
        length once in that many steps. The graph decides what is not given.
        """
        with late_import():
            from armrt.runtime.stream.stream import Stream
        return Stream(self, feedback, time_axis=time_axis, chunks=chunks, hop=hop)

    def pieces(self, /, *arrays: Any, **named: Any) -> Pieces:
        """An iterator over the output, piece by piece along its time axis. Each is computed when it is asked for.

        Joined along the iterator's `axis`, they are what a call returns. A model that cannot be cut gives one piece.
        """
        if (model := self._taking(named)) is not self:
            return model.pieces(*arrays, **named)
        arguments = self._arguments(arrays, named)
        head = self._heads.run(self._request(arguments), arguments, self._lengths_of_time)
        if self._tails is None:
            with late_import():
                from armrt.runtime.model.pieces import TailStreams
            self._tails = TailStreams(self._planner)
        return self._tails.pieces(head)

    def intermediates(
        self, /, *arrays: Any, tensors: Iterable[str | int] | str | int | None = None, **named: Any
    ) -> dict[str, np.ndarray]:
        """Runs once, and returns tensors by name: those named or numbered in `tensors`, or else all computed ones."""
        if (model := self._taking(named)) is not self:
            return model.intermediates(*arrays, tensors=tensors, **named)
        arguments = self._arguments(arrays, named)
        names = self._planner.source.tensor_names(self._subgraph)
        if tensors is None:
            wanted = self._planner.source.computed_tensors(self._subgraph)
        else:
            wanted = [_tensor_index(names, key) for key in _listed(tensors)]
        request = self._request(arguments)._replace(kept=tuple(wanted))
        plan, _, results = SegmentChain(self._planner, is_exact=True).run(request, arguments)
        if tensors is not None and (missing := set(wanted) - set(plan.kept)):
            raise ValueError(f"tensor {names[min(missing)]!r} is a handle or is never written, so it has no values")
        return {names[index]: array for index, array in zip(plan.kept, results[len(self.output_names) :])}

    def profile(self, /, *arrays: Any, repeats: int = 10, **named: Any) -> list[OperatorTime]:
        """Each operator's median time for one call, in running order. Those that cost nothing are left out."""
        if (model := self._taking(named)) is not self:
            return model.profile(*arrays, repeats=repeats, **named)
        repeats, arguments = integer("repeats", repeats, 1), self._arguments(arrays, named)
        totals: dict[str, float] = collections.defaultdict(float)
        for plan, inputs, outputs in self._exact_steps(arguments):
            runner = plan.bind(inputs, [np.empty_like(output) for output in outputs])
            runner.execute()
            runs = [runner._profile() for _ in range(repeats)]
            for instruction, *times in zip(plan.program.instructions, *runs):
                totals[instruction.label or "copying outputs"] += sorted(times)[repeats // 2]
        return [OperatorTime(*entry) for entry in totals.items()]

    def summary(self, /, *arrays: Any, **named: Any) -> Summary:
        """Its operators, fused cells, state and memory, for the shapes of these inputs or else the stored ones.

        If a shape depends on the data, this runs the model. Without inputs, it covers only what comes before that.
        """
        if (model := self._taking(named)) is not self:
            return model.summary(*arrays, **named)
        arguments = self._arguments(arrays, named) if arrays or named else None
        request = self._request(arguments)
        plan, source = self._planner.plan(request), self._planner.source
        plans = [step.plan for step in self._exact_steps(arguments)] if plan.handover and arguments else [plan]
        carrying = request._replace(carries_variables=True)
        chunking = self._likely_chunking(request)
        if chunking:
            states = dict(chunking.timing.memory)
        else:
            carried = self._planner.plan(carrying).states if plan.could_carry else {}
            states = {name: state.info for name, state in carried.items()}
        summary = Summary(
            dict(sorted(source.operator_counts(self._subgraph).items())),
            tuple(port.dynamic_axes for port in self._input_ports),
            states,
            [cell for plan in plans for cell in plan.fused],
            [loop for plan in plans for loop in plan.loops],
            [loop for plan in plans for loop in plan.unrolled],
            max(plan.program.arena_bytes for plan in plans),
            sum(plan.program.constant_bytes for plan in plans),
            source.size,
        )
        if chunking:
            _, time_axis = chunking.request.time_axes[0]
            return summary._replace(time_axis=time_axis, stride=chunking.timing.stride, delay=chunking.timing.delay)
        return summary

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Model, **self._options), (self._planner.file_bytes(),)

    def __repr__(self) -> str:
        # Planning takes time and may fail, so until then these are the declared ones.
        outputs = self._stored.outputs if self._stored else [port.info for port in self._output_ports]
        return f"Model({list(self.inputs)} -> {list(outputs)}, backend={self.backend!r})"

    @property
    def _runs_at_stored_shapes(self) -> bool:
        return self._plan_stored_shapes().runs

    def _plan_stored_shapes(self) -> _StoredShapes:
        if self._stored is None:
            declared = tuple(port.info for port in self._output_ports)
            try:
                plan = self._planner.plan(self._request())
                self._stored = _StoredShapes(declared if plan.handover else plan.outputs, True, bool(plan.handover))
            except ModelError as error:
                # A stored 1 may be too short for the operators.
                is_fixed = not any(port.dynamic_axes or port.has_any_rank for port in self._input_ports)
                if is_fixed or isinstance(error, LimitError):
                    raise
                self._stored = _StoredShapes(declared, False, False)
        return self._stored

    def _take_inputs(self, inputs: Sequence[tuple[Any, ...]]) -> None:
        self._input_ports = [Port(*fields) for fields in inputs]
        self._selectors = [position for position, port in enumerate(self._input_ports) if port.selects_plan]
        self._dynamic_lengths = _dynamic_lengths(self._input_ports)
        self.inputs = tuple(port.info for port in self._input_ports)
        self.input_names = tuple(port.names[0] for port in self._input_ports)
        self._with_more_inputs: dict[int, Model] = {}  # by subgraph. Replaced and never changed, so it needs no lock

    @functools.cached_property
    def _default_bits(self) -> dict[str, int]:
        return {name: bit for bit, name in enumerate(self._planner.query(source_defaults))}

    def _taking(self, names: Iterable[str]) -> Model:
        """The model to call with these inputs, some of which may replace the file's defaults."""
        extra = [name for name in names if name not in self.input_names and name in self._default_bits]
        if not extra:
            return self
        subgraph = self._subgraph + sum(1 << self._default_bits[name] for name in extra)
        model = self._with_more_inputs.get(subgraph)
        if model is None:
            model = self._with_outputs(self._output_positions)
            model._subgraph, model._heads, model._tails = subgraph, ChainPool(self._planner, in_pieces=True), None
            model._take_inputs(self._planner.query(subgraph_ports, subgraph)[0])
            vars(model).pop("_lengths_of_time", None)
            kept = list(self._with_more_inputs.items())[1 - limits.CACHED_PLANS :]
            self._with_more_inputs = dict([*kept, (subgraph, model)])
        return model

    def _with_outputs(self, positions: tuple[int, ...] | None) -> Model:
        """A model to call, which computes only these outputs. It shares this one's weights and recent plans."""
        model = Model.__new__(Model)
        vars(model).update(vars(self), _output_positions=positions, _with_more_inputs={})
        RunnerPool.__init__(model, self._planner)
        return model

    @functools.cached_property
    def _lengths_of_time(self) -> list[bool]:
        """Which of the inputs' lengths may be time: the dynamic ones, or else those that a stream would take."""
        is_dynamic = any(port.has_dynamic_length or port.has_any_rank for port in self._input_ports)
        if is_dynamic or self._planner.expects_new_lengths:
            return self._dynamic_lengths
        chunking = self._likely_chunking(self._request())
        axes = chunking.request.time_axes if chunking else ()
        return [(position, axis) in axes for position, x in enumerate(self.inputs) for axis in range(len(x.shape))]

    def _likely_chunking(self, request: Request) -> Any:
        with late_import():
            from armrt.runtime.stream.inputs import StreamInputs
        return StreamInputs(self, {}).likely_chunking(request._replace(carries_variables=True))

    def _likely_to_vary(self, request: Request) -> Sequence[bool]:
        if 0 in request.sizes:  # an empty input is usually a cache that each call lengthens, as a decoder's past is
            self._planner.expects_new_lengths = True
        return self._dynamic_lengths if self._planner.expects_new_lengths else ()

    def _exact_steps(self, arguments: tuple[np.ndarray, ...]) -> Iterator[Step]:
        return SegmentChain(self._planner, is_exact=True).steps(self._request(arguments), arguments)

    def _arguments(self, arrays: Sequence[Any], named: Mapping[str, Any]) -> tuple[np.ndarray, ...]:
        arguments = arrange_arguments(self._input_ports, arrays, named)
        for port, array in zip(self._input_ports, arguments):
            if not port.accepts(array.shape):
                raise port.wrong_shape(array.shape)
        return arguments

    def _request(self, arguments: Sequence[np.ndarray] | None = None) -> Request:
        """For these arguments, or else for the stored shapes."""
        if arguments is None:
            return Request(tuple([info.shape for info in self.inputs]), self._subgraph)
        selectors = tuple([(position, int(arguments[position].item())) for position in self._selectors])
        shapes = tuple([array.shape for array in arguments])
        return Request(shapes, self._subgraph, selectors=selectors, outputs=self._output_positions)

    def _call_slowly(self, arrays: Sequence[Any], named: Mapping[str, Any]) -> Any:
        """Converts the arguments, and plans for their shapes if no runner takes them."""
        if named and (model := self._taking(named)) is not self:
            return model._call_slowly(arrays, named)
        arguments = self._arguments(arrays, named)
        results = self._call_ready(arguments)
        if results is NotImplemented:
            results = self._call_for(self._request(arguments), arguments)
        return results


def load(
    source: str | os.PathLike[str] | bytes,
    backend: str | None = None,
    threads: int = 1,
    *,
    optimize: bool = True,
    memory_limit: int = limits.MEMORY,
    signature: str | None = None,
    precision: Precision = None,
    cache: CacheFolder = None,
) -> Model:
    """Prepares a .tflite or ONNX file, given as a path or as its bytes. Raises ModelError if it cannot run.

    `backend` is one of `backends()`, and `threads` the most that a call uses. `optimize` turns the graph's passes on.
    `memory_limit` is in bytes. `signature` names the entry point, in a file that has several.

    `precision` is a `Calibration` or its path, "float16" or "int8". The default is ARMRT_PRECISION, or float32.
    `cache` is a folder in which prepared plans are kept for later processes. The default is ARMRT_CACHE, or else none.
    """
    return Model(
        source,
        backend,
        threads,
        optimize=optimize,
        memory_limit=memory_limit,
        signature=signature,
        precision=precision,
        cache=cache,
    )


def _dynamic_lengths(ports: Sequence[Port]) -> list[bool]:
    """Empty if the file does not say how many lengths there are."""
    if any(port.has_any_rank for port in ports):
        return []
    return [axis in port.dynamic_axes for port in ports for axis in range(len(port.info.shape))]


def _listed(keys: Any) -> Iterable[Any]:
    return keys if isinstance(keys, Iterable) and not isinstance(keys, str) else [keys]


def _tensor_index(names: list[str], key: Any) -> int:
    if not isinstance(key, str):
        return integer("a tensor's number", key, 0, len(names) - 1)
    if key not in names:
        raise ValueError(f"the model has no tensor named {key!r}")
    return names.index(key)
