"""Damages an ONNX model but keeps it a well-formed file, so that the damage reaches the lowering and the kernels."""

import contextlib

import numpy as np
from mutations import LARGE, REALS, SMALL

from armrt.frontends.onnx.file import HELD_TYPES, FileGraph, FileTensor
from armrt.frontends.onnx.operators import entries
from armrt.frontends.onnx.reader import read
from helpers.onnx_writer import TYPE_NUMBERS, Graph, Node

TEXTS = "SAME_LOWER VALID linear cubic edge wrap reverse bidirectional add align_corners ij,jk ...ii->i".split()  # noqa: SIM905


def mutated(data, random):
    """`data` with one to four changes. `random` is a random.Random."""
    graphs, opset = _editable(data)
    for _ in range(random.choice([1, 1, 1, 2, 2, 3, 4])):
        graph = random.choice(graphs)
        if graph.nodes:
            with np.errstate(all="ignore"):
                random.choice(_MUTATIONS)(graph, random, _integer)
    return graphs[0].finish(opset=random.choice([opset] * 9 + [random.randint(7, 29)]))


def inflated(data, random):
    """`data` with one to three large input lengths, attributes or constants."""
    graphs, opset = _editable(data)
    for _ in range(random.randint(1, 3)):
        graph, change = random.choice(graphs), random.choice([_change_attribute, _change_constant, _change_length])
        if graph.nodes:
            with np.errstate(all="ignore"):
                change(graph, random, lambda random, near=0: int(2 ** random.uniform(7, random.choice([16, 24, 40]))))
    return graphs[0].finish(opset=opset)


def _editable(data):
    """Every graph, with the main one first, and the opset."""
    file, graphs = read(data), []

    def converted(value):
        if isinstance(value, FileTensor):
            with contextlib.suppress(ValueError):
                if value.type in HELD_TYPES and not value.external and value.nbytes < 2**24:  # a sparse one may be vast
                    return np.array(value.values())
            return np.zeros(1)
        if not isinstance(value, FileGraph):
            return 0 if value is None else value
        graph = Graph(outputs=[(port.name, None, None) for port in value.outputs])
        graphs.append(graph)
        graph.inputs = [(x.name, x.type if x.type in TYPE_NUMBERS else None, x.shape) for x in value.inputs]
        graph.constants = {name: converted(tensor) for name, tensor in value.initialisers.items()}
        for operator in value.operators:
            attributes = {name: converted(attribute) for name, attribute in operator.attributes.items()}
            graph.nodes.append(Node(operator.name, operator.inputs, operator.outputs, attributes))
        return graph

    converted(file.graph)
    return graphs, file.opset


def _integer(random, near=0):
    return random.choice([*SMALL, *SMALL, near - 1, near + 1, -near, random.choice([*LARGE, 2**63 - 1, -(2**63)])])


def _changed(value, random, integer):
    if isinstance(value, list):
        position = random.randrange(len(value) + 1)
        entry = _changed(value[position - 1] if value else 0, random, integer)
        return value[:position] + random.choice([[entry], [entry], [entry], []]) + value[position + 1 :]
    if isinstance(value, np.ndarray) and value.size:
        number = integer(random) if value.dtype.kind != "f" or random.random() < 0.5 else random.choice(REALS)
        value.flat[random.randrange(value.size)] = np.array(number).astype(value.dtype)
    elif isinstance(value, int):
        return integer(random, value)
    elif isinstance(value, (float, str)):
        return float(random.choice(REALS)) if isinstance(value, float) else random.choice(TEXTS)
    return value


def _changed_shape(shape, random, integer):
    return [abs(length) for length in _changed([-1 if n == "n" else n for n in shape or ()], random, integer)]


def _change_attribute(graph, random, integer):
    node = random.choice(graph.nodes)
    names = [*node.attributes, *(entries()[node.name].attributes if node.name in entries() else ())]
    if names:
        name = random.choice(names)
        value = node.attributes.pop(name, random.choice([1, 1, 1.0, "", [1], [1, 1], [0, 0, 0, 0]]))
        if random.random() < 0.9:
            node.attributes[name] = _changed(value, random, integer)


def _change_constant(graph, random, integer):
    if graph.constants:
        _changed(random.choice(list(graph.constants.values())), random, integer)


def _change_length(graph, random, integer):
    if graph.inputs:
        name, dtype, shape = graph.inputs[position := random.randrange(len(graph.inputs))]
        graph.inputs[position] = name, dtype, random.choice([_changed_shape(shape, random, integer)] * 5 + [["n"]])


def _reshape_constant(graph, random, integer):
    if graph.constants:
        name = random.choice(list(graph.constants))
        shape = _changed_shape(graph.constants[name].shape, random, lambda random, near=0: random.choice(SMALL))
        if np.prod(shape) < 10_000:
            graph.constants[name] = np.resize(graph.constants[name], shape)


def _change_type(graph, random, integer):
    """Of one input or constant, or of all that share a type."""
    old, new, chance = random.choice(["float32", "int64"]), random.choice(HELD_TYPES), random.choice([0.3, 1])
    graph.inputs = [(name, new if x == old and random.random() < chance else x, s) for name, x, s in graph.inputs]
    for name, array in graph.constants.items():
        if array.dtype == old and random.random() < chance:
            graph.constants[name] = array.astype(new)


def _feed_a_constant(graph, random, integer):
    if graph.constants:
        name = random.choice(list(graph.constants))
        array = graph.constants.pop(name)
        graph.inputs.append((name, array.dtype.name, array.shape))


def _change_operator(graph, random, integer):
    node = random.choice(graph.nodes)
    node.name = random.choice([name for name, entry in entries().items() if entry.inputs[0] <= len(node.inputs)])
    node.attributes = {name: x for name, x in node.attributes.items() if name in entries()[node.name].attributes}


def _rewire(graph, random, integer):
    node = random.choice(graph.nodes)
    names = ["", *graph.constants, *(port[0] for port in graph.inputs), *random.choice(graph.nodes).outputs]
    listed = random.choice([node.inputs, node.inputs, node.inputs, node.outputs])
    position = random.randrange(len(listed) + 1)
    listed[position : position + 1] = random.choice([[random.choice(names)], [random.choice(names)], []])


_MUTATIONS = [
    *[_change_attribute, _change_constant, _change_length] * 3,
    *[_reshape_constant, _change_type, _rewire] * 2,
    *[_feed_a_constant, _change_operator],
]
