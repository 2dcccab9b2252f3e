"""Questions about the nodes that are fused recurrent cells."""

from __future__ import annotations

from armrt.graph.ir import Node
from armrt.ops.recurrent.cell import RecurrentDescriptor


def cell_of(node: Node) -> RecurrentDescriptor:
    return node.operation_as(RecurrentDescriptor)


def time_step_count(node: Node) -> int:
    _, time_steps = cell_of(node).extent(node.inputs[0].shape)
    return time_steps


def describe_cell(node: Node) -> str:
    cell, count = cell_of(node), time_step_count(node)
    direction = " backwards" if cell.reverse else ""
    sizes = f"{node.inputs[0].shape[-1]} inputs, {node.inputs[-1].shape[-1]} units"
    length = "1 step" if count == 1 else f"{count} steps"
    return f"{node.label}: {type(cell).__name__}{direction}, {sizes}, {length}"
