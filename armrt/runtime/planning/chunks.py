"""Traces a model for a stream of chunks, and follows the time axis through it."""

from __future__ import annotations

import numpy as np

from armrt.core.errors import ModelError
from armrt.core.sizes import Tape, spelled
from armrt.core.tensor import DataType, TensorInfo
from armrt.frontends.source import Source, Trace, TraceRequest
from armrt.graph.budget import Budget
from armrt.graph.cells.chains import join_chains
from armrt.graph.cells.fusion import recognise_cells
from armrt.graph.descriptor_cache import DescriptorCache
from armrt.graph.ir import Graph, SizeValue, State
from armrt.graph.passes.simplify import simplify
from armrt.graph.rewriter import Rewriter
from armrt.graph.streaming.analysis import Analysis
from armrt.graph.streaming.stream_state import feed_back
from armrt.graph.streaming.tracker import BACKWARDS
from armrt.ops.math.unary import Unary
from armrt.program.stream_timing import POSITION, AxisReport
from armrt.runtime.request import Request


def find_timing(source: Source, request: Request, memory_limit: int) -> AxisReport:
    """Whether the model streams along the request's time axes."""
    try:
        return _analysed(source, request, Budget(memory_limit), DescriptorCache())[1].report
    except (ValueError, TypeError, ArithmeticError, LookupError, MemoryError) as error:
        return AxisReport(None, str(error), is_traced=False)


def trace_chunk(source: Source, request: Request, budget: Budget, descriptors: DescriptorCache) -> Trace:
    """The graph for the request's chunk, whose position is an open size."""
    trace, analysis = _analysed(source, request, budget, descriptors)
    if not analysis.report.timing or request.chunk is None:
        raise ModelError(analysis.report.refusal)
    return trace._replace(graph=chunk_graph(analysis, request))


def chunk_graph(analysis: Analysis, request: Request) -> Graph:
    assert analysis.report.timing and request.chunk
    position, steps, _ = request.chunk
    schedule = analysis.report.timing.schedule(*request.chunk)
    graph = analysis.chunk_graph(schedule if request.opened else schedule.pinned())
    info = TensorInfo((1,), DataType.SIGNED64)
    before, after = SizeValue(info, [position]), SizeValue(info, [position + steps])
    graph.states.append(State(POSITION, np.zeros(1, np.int64), before, after))
    return graph


def _analysed(
    source: Source, request: Request, budget: Budget, descriptors: DescriptorCache, finds_cells: bool = True
) -> tuple[Trace, Analysis]:
    """It does not depend on the model's options, so neither do the names and shapes of the states."""
    tape, is_dynamic = Tape(), request.has_dynamic_length
    shapes = request.with_length(tape.input(request.length, 1)).shapes if is_dynamic else request.shapes
    wanted = TraceRequest(request.subgraph, shapes, True, (), request.selectors, True, request.length == 1)
    try:
        trace = source.trace(wanted, budget, descriptors)
        feed_back(trace.graph, request.feedback, budget)
    except ModelError as error:
        raise ModelError(spelled(str(error), tape.values)) from None
    graph = trace.graph
    given = [position for position in range(len(shapes)) if all(position != fed for _, fed in request.feedback)]
    time_axes = {graph.inputs[given.index(position)]: axis for position, axis in request.time_axes}
    # An unrolled cell can run past the file's length only once it is a cell again.
    has_gates = any(isinstance(x.operation, Unary) and x.operation.function == "logistic" for x in graph.nodes)
    finds_cells = finds_cells and has_gates and not is_dynamic and request.length > 1
    for function in (simplify, recognise_cells, join_chains) if finds_cells else ():
        function(Rewriter(graph, budget, descriptors))
    analysis = Analysis(graph, time_axes, budget, descriptors)
    report = analysis.report
    if finds_cells and not report.timing and BACKWARDS not in report.refusal:
        unfused = _analysed(source, request, budget, descriptors, finds_cells=False)
        if unfused[1].report.timing:
            return unfused
    return trace, analysis
