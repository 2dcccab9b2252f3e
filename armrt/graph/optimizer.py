"""Runs the passes in order."""

from __future__ import annotations

import os
from collections.abc import Callable

from armrt.core.lazy import late_import
from armrt.graph.budget import Budget
from armrt.graph.cells.nodes import may_be_recurrent
from armrt.graph.descriptor_cache import DescriptorCache
from armrt.graph.ir import Graph, Loop, inner_graphs
from armrt.graph.passes.activations import recognise_activations
from armrt.graph.passes.dead_code import prune_loops
from armrt.graph.passes.fills import simplify_fills
from armrt.graph.passes.fusion import fuse_epilogues
from armrt.graph.passes.layout import cancel_transposes
from armrt.graph.passes.normalization import recognise_layer_norms
from armrt.graph.passes.padding import fold_padding
from armrt.graph.passes.products import fuse_into_products
from armrt.graph.passes.repeats import merge_repeats
from armrt.graph.passes.rescaling import fuse_rescaling
from armrt.graph.passes.simplify import simplify
from armrt.graph.passes.tables import fold_tables
from armrt.graph.printer import PassLog
from armrt.graph.rewriter import Rewriter


def optimize(graph: Graph, budget: Budget, descriptors: DescriptorCache) -> None:
    log = PassLog(graph) if os.environ.get("ARMRT_PRINT_GRAPH") else None

    def run(*passes: Callable[[Rewriter], None]) -> None:
        for function in passes:
            function(Rewriter(graph, budget, descriptors))
            if log:
                log.after(function.__name__)

    run(simplify_fills, cancel_transposes, fuse_rescaling)
    if graph.count(Loop):
        with late_import():
            from armrt.graph.cells.projections import sink_projections
        run(sink_projections)
    run(prune_loops)
    for node in graph.nodes:
        for inner in inner_graphs(node):
            optimize(inner, budget, descriptors)
    if may_be_recurrent(graph):
        with late_import():
            from armrt.graph.cells.chains import join_chains
            from armrt.graph.cells.fusion import recognise_cells
            from armrt.graph.passes.loops import lift_loops
        run(simplify, recognise_cells, join_chains, lift_loops)
    run(recognise_layer_norms, merge_repeats, simplify, fold_padding, recognise_activations, fuse_epilogues)
    run(fold_tables, fuse_into_products)
