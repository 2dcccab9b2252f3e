"""Runs the passes in order. Each waits for a graph with operators that it rewrites, and only then is imported."""

from __future__ import annotations

import os
from collections.abc import Callable

from armrt.core.lazy import lazy_import
from armrt.graph.budget import Budget
from armrt.graph.cells import chains, projections
from armrt.graph.cells import fusion as cell_fusion
from armrt.graph.descriptor_cache import DescriptorCache
from armrt.graph.ir import Graph, Loop, Node, inner_graphs, is_cell
from armrt.graph.passes import dead_code, fusion, layout, loops, padding, repeats, tables
from armrt.graph.passes.simplify import simplify
from armrt.graph.rewriter import Rewriter


def optimize(graph: Graph, budget: Budget, descriptors: DescriptorCache) -> None:
    log = lazy_import("armrt.graph.printer").PassLog(graph) if os.environ.get("ARMRT_PRINT_GRAPH") else None

    def run(function: Callable[[Rewriter], None]) -> None:
        function(Rewriter(graph, budget, descriptors))
        if log:
            log.after(function.__name__)

    def count(*class_names: str) -> int:
        """By name, so that asking for an operator does not import it."""
        kinds = [type(node.operation).__name__ for node in graph.nodes]
        return sum(map(kinds.count, class_names))

    if count("Transpose") > 1:
        run(layout.cancel_transposes)
    may_be_recurrent = any(map(_may_be_recurrent, graph.nodes))
    if count("Loop"):
        run(projections.sink_projections)
        run(dead_code.prune_loops)
    for node in graph.nodes:
        for inner in inner_graphs(node):
            optimize(inner, budget, descriptors)
    if may_be_recurrent:
        run(simplify)
        run(cell_fusion.recognise_cells)
        if sum(map(is_cell, graph.nodes)) > 1:
            run(chains.join_chains)
    if count("Loop"):
        run(loops.lift_loops)
    if count("Concatenation"):
        run(repeats.merge_repeats)
    run(simplify)
    if count("Pad"):
        run(padding.fold_padding)
    if count("Binary", "Unary"):
        run(fusion.fuse_epilogues)
    if any(map(_may_start_a_table, graph.nodes)):
        run(tables.fold_tables)


def _may_be_recurrent(node: Node) -> bool:
    is_gate = getattr(node.operation, "function", None) == "logistic" and node.outputs[0].info.dtype.is_float
    return is_gate or isinstance(node.operation, Loop) or (is_cell(node) and len(node.inputs[0].shape) == 2)


def _may_start_a_table(node: Node) -> bool:
    is_elementwise = getattr(node.operation, "is_elementwise", False)
    return is_elementwise and any(value.info.dtype.numpy.itemsize == 1 for value in node.inputs)
