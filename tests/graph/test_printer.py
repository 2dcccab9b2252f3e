"""A graph as text, by itself and around each pass."""

import numpy as np

from armrt.graph.budget import Budget
from armrt.graph.optimizer import optimize
from armrt.graph.printer import format_graph
from armrt.ops.math.binary import Binary
from armrt.ops.math.unary import Unary
from helpers.graphs import GraphBuilder


def doubled_and_clamped(g, x):
    return g.apply(Unary("relu"), g.apply(Binary("mul"), x, g.literal(np.float32(2))))


def test_a_graph_is_one_node_to_a_line():
    assert format_graph(GraphBuilder((2, 3), doubled_and_clamped).graph).splitlines() == [
        "graph(%0: float32[2, 3]):",
        "  %1: float32[2, 3] = Binary<operation=mul>(%0, 2.0)",
        "  %2: float32[2, 3] = Unary<function=relu, alpha=0.0>(%1)",
        "  return %2",
    ]


def test_the_graph_is_printed_after_each_pass_that_changes_it(monkeypatch, capsys):
    monkeypatch.setenv("ARMRT_PRINT_GRAPH", "1")
    built = GraphBuilder((2, 3), doubled_and_clamped)
    optimize(built.graph, Budget(), built.descriptors)
    before, _, after = capsys.readouterr().err.partition("== after fuse_epilogues\n")
    assert "Unary" in before and "== after simplify: no change" in before
    assert "activation=relu" in after and "Unary" not in after
