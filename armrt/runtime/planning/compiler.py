"""Makes a model's plans, by tracing, optimising and linking it. A process that finds them cached never imports this."""

from __future__ import annotations

import functools
import itertools
import weakref
from typing import Any

import numpy as np

from armrt.core.errors import ModelError
from armrt.core.lazy import late_import
from armrt.core.sizes import LONGEST_AXIS, Tape, spelled
from armrt.core.tensor import TensorHandle
from armrt.frontends.formats import parse_model
from armrt.frontends.source import Trace, TraceRequest
from armrt.graph.budget import Budget
from armrt.graph.cells import nodes as cell_nodes
from armrt.graph.descriptor_cache import DescriptorCache
from armrt.graph.emit import build_program
from armrt.graph.ir import Graph, Loop, Operation, is_cell
from armrt.graph.optimizer import optimize
from armrt.graph.passes import dead_code
from armrt.graph.passes.precision import reduce_precision
from armrt.graph.rewriter import Rewriter
from armrt.graph.size_folding import has_open_options
from armrt.lowering.float16 import has_arithmetic
from armrt.ops.descriptor import Descriptor
from armrt.program.builder import Builder
from armrt.program.link import link
from armrt.program.program import Program
from armrt.program.sliding import KeptPart, SlidingAxis, is_worth_watching
from armrt.runtime.plan import Plan, tape_values
from armrt.runtime.planning.size_history import SHORTEST_OPEN
from armrt.runtime.request import UNREAD, Options, Request

_FURTHEST_POSITION = 2**48  # steps: 186 years of sound
_PLANNING_ERRORS = (ValueError, TypeError, ArithmeticError, LookupError)


class _OpenBatchError(Exception):
    """Pieces need these of the tape's inputs to be fixed."""

    def __init__(self, inputs: list[int]) -> None:
        self.inputs = inputs


class Compiler:
    """One parsed file. Its owner lets one thread at a time use it."""

    def __init__(self, data: bytes, options: Options, generator: np.ndarray | None = None) -> None:
        self._generator = generator
        self.source = parse_model(data)
        self._precision, self._calibrated = "float32", None
        if isinstance(options.precision, str):
            self._precision = options.precision
        elif options.optimizes:
            with late_import():
                from armrt.runtime.precision.source import CalibratedSource
            self.source = self._calibrated = CalibratedSource(self.source, options.precision)
        else:
            raise ValueError("a calibration is made for the optimised model; expected optimize=True with it")
        self.options = options
        self._descriptors: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()
        self._smaller_layers: weakref.WeakKeyDictionary[Descriptor, Descriptor | None] = weakref.WeakKeyDictionary()

    def compile(self, request: Request) -> Plan:
        """A plan for the request's very shapes. That of a chunk serves every position at which it is right."""
        tape = Tape()
        try:
            return self._build(request, tape)
        except ModelError as error:
            error.args = (spelled(str(error), tape.values),)
            raise
        except MemoryError as error:
            raise ModelError("there is not enough memory to prepare the model") from error
        except _PLANNING_ERRORS as error:
            raise ModelError(f"the model is inconsistent: {spelled(str(error), tape.values)}") from error

    def record(self, request: Request) -> Plan | None:
        """A resizable plan. None if an operator needs its sizes as plain numbers, or if the model cannot run."""
        try:
            plan = self._build(request, Tape())
        except _OpenBatchError as error:
            return self.record(request.opening([None if x in error.inputs else x for x in request.opened]))
        except (*_PLANNING_ERRORS, AttributeError, MemoryError, RecursionError):
            return None
        return plan if tape_values(plan.program, request, request) is not None else None

    def _build(self, request: Request, tape: Tape) -> Plan:
        budget = Budget(self.options.memory_limit)
        trace, renamed_states = self._trace(_on_tape(request, tape), budget)
        graph = trace.graph
        check_constants = functools.partial(budget.check_memory, "holding the packed weights")
        nodes = list(graph.walk())
        cells = list(filter(is_cell, nodes))
        backend, threads, precision = self.options.backend, self.options.threads, self._precision
        if precision != "float32":
            reduce_precision(graph, precision, self._smaller_layers)
        kept_parts: tuple[KeptPart, ...] = ()
        if request.slide:
            with late_import():
                from armrt.graph.sliding.graphs import sliding_graph
            graph, kept_parts = sliding_graph(graph, request.slide, budget)
        if precision == "float16" and self.options.optimizes and has_arithmetic(backend):
            with late_import():
                from armrt.graph.passes.float16 import keep_float16
            keep_float16(graph)
        open_tape = tape if tape.inputs else None
        program = build_program(
            functools.partial(Builder, backend, threads, check_constants, precision, open_tape), graph
        )
        infos = iter(program.externals)  # which hold plain numbers
        inputs, outputs = (tuple(itertools.islice(infos, len(side))) for side in (graph.inputs, graph.outputs))
        external_bytes = sum(info.nbytes for info in program.externals)
        budget.check_memory("the model", program.arena_bytes + external_bytes)
        is_whole_call = not (request.slide or request.cut or request.in_pieces or trace.handover)
        return Plan(
            _ignoring_unread(request, trace.reads),
            link(program, self._generator),
            inputs,
            outputs,
            states={state.name: TensorHandle(info, state.initial) for state, info in zip(graph.states, infos)},
            kept=trace.kept,
            fused=[] if tape.inputs else [cell_nodes.describe_cell(cell) for cell in cells],
            loops=[node.label for node in nodes if isinstance(node.operation, Loop)],
            unrolled=trace.unrolled_loops,
            renamed_states=renamed_states,
            could_carry=trace.has_variables or bool(cells),
            descriptors=[node.operation for node in nodes if _may_be_shared(node.operation)],
            handover=trace.handover,
            reads=trace.reads,
            piece_layout=trace.piece_layout,
            operator_count=budget.operators,
            sliding_axes=_sliding_axes(graph, program) if is_whole_call else (),
            kept_parts=kept_parts,
        )

    def _trace(self, request: Request, budget: Budget) -> tuple[Trace, dict[str, str]]:
        """Its own function, so that the file's copies of the weights are gone before those are packed."""
        descriptors = DescriptorCache(self._descriptors, budget)
        carries_cells = False
        if request.in_pieces:
            trace = self._trace_for_pieces(request, budget, descriptors)
        elif request.chunk:
            with late_import():
                from armrt.runtime.planning.chunks import trace_chunk
            trace = trace_chunk(self.source, request, budget, descriptors)
        else:
            wanted = TraceRequest(
                request.subgraph, request.shapes, request.carries_variables, request.kept, request.selectors
            )
            wanted = wanted._replace(may_cut=not request.feedback, cut=request.cut)
            trace = self.source.trace(wanted, budget, descriptors)
            if request.feedback:
                with late_import():
                    from armrt.graph.streaming.stream_state import feed_back
                feed_back(trace.graph, request.feedback, budget)
            carries_cells = request.carries_cells and (trace.carries_cells_with_feedback or not request.feedback)
        graph = trace.graph
        if request.outputs is not None and not trace.handover:
            graph.outputs = [graph.outputs[position] for position in request.outputs]
            dead_code.remove_dead_nodes(Rewriter(graph, budget))
        if self.options.optimizes:
            optimize(graph, budget, descriptors)
        else:
            dead_code.remove_dead_nodes(Rewriter(graph, budget))
        renamed_states = {}
        if carries_cells:
            with late_import():
                from armrt.graph.streaming.stream_state import carry_cells
            renamed_states = carry_cells(graph)
        if self._calibrated:
            self._calibrated.quantize_cells(graph, budget, descriptors)
        layers = dict.fromkeys(node.operation for node in graph.walk() if isinstance(node.operation, Descriptor))
        trace.release_weights([layer for layer in layers if layer in descriptors.new])
        return trace, renamed_states

    def _trace_for_pieces(self, request: Request, budget: Budget, descriptors: DescriptorCache) -> Trace:
        """The head, or a chunk of the tail. The same sizes are open for both, so both find the same split."""
        with late_import():
            from armrt.graph.streaming import pieces
            from armrt.runtime.planning.chunks import chunk_graph
        head = request
        if request.chunk:
            head = _on_tape(request._replace(chunk=None).opening(request.head_opened), Tape())
        wanted = TraceRequest(head.subgraph, head.shapes, selectors=head.selectors, is_for_chunks=True)
        trace = self.source.trace(wanted._replace(may_cut=True, cut=head.cut), budget, descriptors)
        if trace.handover:
            return trace
        if batch := pieces.sizes_beside_time(trace.graph):
            inputs = batch[0].tape.inputs
            raise _OpenBatchError([number for number, size in enumerate(inputs) if any(size is x for x in batch)])
        split = pieces.split_for_pieces(trace.graph, budget, descriptors)
        if request.chunk:
            assert split, "its head was split"
            return trace._replace(graph=chunk_graph(split.tail, request), reads=None)
        return trace._replace(graph=split.head, piece_layout=split.layout) if split else trace


def _may_be_shared(operation: Operation) -> bool:
    """One with open sizes belongs to its recording, and would keep the whole tape in memory."""
    return isinstance(operation, Descriptor) and not has_open_options(operation)


def _ignoring_unread(request: Request, reads: tuple[int, ...] | None) -> Request:
    if reads is None or not request.opened:
        return request
    is_read = [place in reads for place, shape in enumerate(request.shapes) for _ in shape]
    return request._replace(opened=tuple(number if read else UNREAD for number, read in zip(request.opened, is_read)))


def _sliding_axes(graph: Graph, program: Program) -> tuple[SlidingAxis, ...] | None:
    """None if open sizes leave them unknown."""
    if program.resizing:
        return None
    if not is_worth_watching(program):
        return ()
    with late_import():
        from armrt.graph.sliding.survey import sliding_axes
    return sliding_axes(graph, program)


def _on_tape(request: Request, tape: Tape) -> Request:
    """The request, with open sizes in it. The tape's inputs are those, and then a chunk's position."""
    sizes = request.sizes
    for index, number in enumerate(request.opened):
        if number is not None:
            bounds = (SHORTEST_OPEN, LONGEST_AXIS) if sizes[index] > 0 else (-LONGEST_AXIS, -SHORTEST_OPEN)
            sizes[index] = tape.inputs[number] if number < len(tape.inputs) else tape.input(sizes[index], *bounds)
    request = request.with_sizes(sizes)
    if request.chunk:
        position = tape.input(request.chunk.position, high=_FURTHEST_POSITION)
        return request._replace(chunk=request.chunk._replace(position=position))
    return request
