"""Damages a model but keeps it a well-formed file, so that the damage reaches the lowering, passes and kernels."""

import numpy as np

from armrt.frontends.tflite import schema
from armrt.frontends.tflite.operators import entries
from armrt.frontends.tflite.reader import read
from armrt.testing.tflite_writer import GraphWriter, Ref, Spec

SMALL = [-2, -1, 0, 0, 1, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 64]
LARGE = [127, 128, 255, 256, 257, 4097, 2**15, 2**16, 2**20, 2**24, 2**30, 2**31 - 1, -128, -(2**15), -(2**31)]
REALS = [
    0,
    -0.0,
    1,
    -1,
    0.5,
    1 / 256,
    2**-15,
    1e-6,
    1e-20,
    2e-38,
    1e-44,
    300,
    1e9,
    3e38,
    -3e38,
    np.inf,
    -np.inf,
    np.nan,
]
TYPES = [*schema.DATA_TYPES, "float32", "int8", "int32", "complex64", "resource", "variant"]
STORAGE = {name: dtype.numpy for name, dtype in schema.DATA_TYPES.items()}


def mutated(data, random):
    """`data` with one to four changes. `random` is a random.Random."""
    graphs, signatures = editable(data)
    for _ in range(random.choice([1, 1, 1, 2, 2, 3, 4])):
        graph = random.choice(graphs)
        if graph.tensors and graph.operators:
            random.choice(_MUTATIONS)(graph, random)
    return graphs[0].finish(*graphs[0].outputs, signatures=signatures)


def inflated(data, random):
    """`data` with one to three large input lengths, integer options or short integer constants."""
    graphs, signatures = editable(data)
    for _ in range(random.randint(1, 3)):
        graph, large = random.choice([graphs[0], *graphs]), int(2 ** random.uniform(7, random.choice([16, 24, 31])))
        counts = [(op[5], key) for op in graph.operators for key, value in op[5].items() if type(value) is int]
        sizes = [k for k, x in enumerate(graph.tensors) if x.dtype in ("int32", "int64") and 0 < _values(x).size <= 16]
        kind = random.choice(["input", *["option"][: len(counts)], *["constant"][: len(sizes)]])
        if kind == "option":
            options, key = random.choice(counts)
            options[key] = large
        elif kind == "constant":
            values = _values(graph.tensors[index := random.choice(sizes)])
            values[random.randrange(values.size)] = large
            graph.tensors[index] = graph.tensors[index]._replace(data=values)
        elif graph.inputs:
            shape = list(graph.tensors[index := random.choice(graph.inputs).index].shape or [1])
            shape[random.randrange(len(shape))] = large
            graph.tensors[index] = _reshaped(graph.tensors[index], shape)
    return graphs[0].finish(*graphs[0].outputs, signatures=signatures)


def overwritten(data, random):
    """`data` as a failing disk leaves it: cut short, or with bits flipped or a stretch overwritten."""
    damaged = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 8])):
        position, kind = random.randrange(len(data)), random.random()
        if kind < 0.05:
            return bytes(damaged[:position])
        if kind < 0.6:
            damaged[position] ^= 1 << random.randrange(8)
        else:
            length = min(random.choice([1, 2, 4, 64]), len(data) - position)
            damaged[position : position + length] = bytes([random.choice([0, 1, 127, 128, 255])]) * length
    return bytes(damaged)


def editable(data):
    file, graphs = read(data), []
    for subgraph in file.subgraphs:
        graph = GraphWriter(graphs)
        graph.tensors = list(map(_spec, subgraph.tensors))
        graph.inputs, graph.outputs = _refs(subgraph.inputs), _refs(subgraph.outputs)
        for op in subgraph.operators:
            options = {name: value for name, value in vars(op.options).items() if value is not None}
            lists = map(_refs, (op.inputs, op.outputs, op.intermediates))
            graph.operators.append([op.name, op.version, *lists, options, bytes(op.custom_options)])
    return graphs, {
        key: (graphs[number], *(dict(zip(named, _refs(named.values()))) for named in ports))
        for key, (number, *ports) in file.signatures.items()
    }


def _refs(indices):
    return [Ref(index) for index in indices]


def _spec(tensor):
    return Spec(
        tensor.shape,
        tensor.type if tensor.type in schema.TENSOR_TYPES else "string",
        tensor.scales.copy() if tensor.scales.size else None,
        int(tensor.zero_points[0]) if tensor.zero_points.size else 0,
        tensor.quantized_dimension,
        np.array(tensor.buffer.read()) if tensor.buffer.size else None,
        tensor.shape_signature,
        tensor.is_variable,
    )


def _integer(random, near=0):
    nearby = [near - 1, near + 1, 2 * near, near // 2, -near]
    return min(max(random.choice(random.choice([SMALL, SMALL, nearby, LARGE])), -(2**31)), 2**31 - 1)


def _values(spec):
    storage = STORAGE.get(spec.dtype, np.dtype(np.uint8))
    data = np.zeros(0, np.uint8) if spec.data is None else spec.data.reshape(-1).view(np.uint8)
    return data[: data.size - data.size % storage.itemsize].view(storage).copy()


def _reshaped(spec, shape):
    """A constant's data follows, unless it would be huge."""
    count = int(np.prod(shape, dtype=object))
    data = np.resize(_values(spec), count) if spec.data is not None and 0 <= count <= 2**16 else spec.data
    scale = spec.scale
    if np.size(scale) > 1 and 0 <= spec.axis < len(shape) and 0 < shape[spec.axis] <= 2**16:
        scale = np.resize(scale, shape[spec.axis])
    return spec._replace(shape=tuple(shape), signature=None, data=data, scale=scale)


def _retyped(spec, dtype):
    with np.errstate(all="ignore"):
        data = None if spec.data is None else _values(spec).astype(STORAGE.get(dtype, np.uint8))
    needs_scale = spec.scale is None and dtype in ("int8", "uint8", "int16")
    return spec._replace(dtype=dtype, data=data, scale=0.05 if needs_scale else spec.scale)


def _of_one_tensor(change):
    def mutation(graph, random):
        index = random.randrange(len(graph.tensors))
        graph.tensors[index] = change(graph.tensors[index], random)

    return mutation


@_of_one_tensor
def _change_shape(spec, random):
    shape, axis = list(spec.shape), random.randrange(len(spec.shape) + 1)
    old = shape[axis] if axis < len(shape) else 1
    shape[axis : axis + 1] = random.choice([[_integer(random, old)]] * 3 + [[], [1, old]])
    return _reshaped(spec, shape)


@_of_one_tensor
def _change_type(spec, random):
    return _retyped(spec, random.choice(TYPES))


@_of_one_tensor
def _change_quantization(spec, random):
    scales = np.array(1.0 if spec.scale is None else spec.scale, np.float32, ndmin=1)
    scales[random.randrange(scales.size)] = random.choice([*REALS, *(2.0 ** random.uniform(-40, 40) for _ in REALS)])
    per_channel = np.resize(scales, min(max(spec.shape[-1:] + (1,)), 999))
    return random.choice(
        [
            *[spec._replace(scale=scales)] * 3,
            spec._replace(scale=None),
            spec._replace(scale=per_channel, axis=len(spec.shape) - 1),
            spec._replace(zero_point=_integer(random, spec.zero_point)),
            spec._replace(axis=_integer(random)),
        ]
    )


@_of_one_tensor
def _change_role(spec, random):
    free = tuple(random.choice([length, -1]) for length in spec.shape)
    filled = _reshaped(spec._replace(data=np.arange(8, dtype=np.uint8)), spec.shape)
    return random.choice(
        [spec._replace(variable=not spec.variable), spec._replace(data=None), spec._replace(signature=free), filled]
    )


def _change_constant(graph, random):
    """Prefers the short ones: axes, sizes, paddings and loop bounds."""
    constants = [index for index, spec in enumerate(graph.tensors) if _values(spec).size]
    if constants:
        index = min(random.choices(constants, k=2), key=lambda index: graph.tensors[index].data.size)
        values = _values(graph.tensors[index])
        position = random.randrange(values.size)
        value = random.choice(REALS) if values.dtype.kind == "f" else _integer(random, int(values[position]))
        if values.dtype == np.int64 and random.random() < 0.2:
            value = random.choice([2**32, 2**32 + 1, 2**62, 2**63 - 1, -(2**63)])
        with np.errstate(all="ignore"):
            values[position if random.random() < 0.8 else ...] = np.array(value).astype(values.dtype)
        graph.tensors[index] = graph.tensors[index]._replace(data=values)


def _feed_a_constant(graph, random):
    constants = [index for index, spec in enumerate(graph.tensors) if spec.data is not None]
    if constants:
        index = random.choice(constants)
        graph.tensors[index] = graph.tensors[index]._replace(data=None)
        graph.inputs.append(Ref(index))


def _change_a_length_everywhere(graph, random):
    """Tensors still agree with each other, so the model usually runs."""
    old = random.choice(random.choice(graph.tensors).shape or (1,))
    new = abs(_integer(random, old)) % 2**31
    for each in graph.graphs:
        each.tensors = [
            _reshaped(spec, [new if length == old else length for length in spec.shape]) if old in spec.shape else spec
            for spec in each.tensors
        ]


def _change_a_type_everywhere(graph, random):
    old, new = random.choice(graph.tensors).dtype, random.choice(TYPES)
    for each in graph.graphs:
        each.tensors = [_retyped(spec, new) if spec.dtype == old else spec for spec in each.tensors]


def _with_one_changed(values, random, choices):
    values = list(values) if isinstance(values, (list, tuple)) else []
    position = random.randrange(len(values) + 1)
    values[position : position + 1] = [random.choice(choices)]
    return values


def _change_option(graph, random):
    name, *_, options, custom = operator = random.choice(graph.operators)
    if custom:
        operator[-1] = overwritten(custom, random)
    elif fields := schema.options_of(name)[1]:
        _, field, kind, _ = random.choice(fields)
        candidates = {
            **schema.ENUMS,
            "bool": [not options.get(field)],
            "float": REALS,
            "text": ["", "other"],
            "ints": [[_integer(random) for _ in range(random.randrange(4))]],
            "longs": [_with_one_changed(options.get(field, ()), random, [_integer(random), 2**62, -(2**63)])],
            "floats": [_with_one_changed(options.get(field, ()), random, REALS)],
        }
        options[field] = random.choice(candidates.get(kind) or [_integer(random, options.get(field, 0))])


def _change_operator(graph, random):
    operator = random.choice(graph.operators)
    fitting = [name for name, entry in entries().items() if entry.inputs[0] == len(operator[2])]
    old_name, new_name = operator[0], random.choice(fitting or list(entries()))
    shared = {field for field, _ in _option_kinds(old_name) & _option_kinds(new_name)}
    operator[:2] = new_name, 1
    operator[5] = {field: value for field, value in operator[5].items() if field in shared}


def _option_kinds(name):
    return {(field, kind) for _, field, kind, _ in schema.options_of(name)[1]}


def _rewire(graph, random):
    inputs, outputs, intermediates = random.choice(graph.operators)[2:5]
    refs = random.choice([inputs, inputs, inputs, outputs, intermediates, graph.inputs, graph.outputs])
    position, other = random.randrange(len(refs) + 1), Ref(random.randrange(-1, len(graph.tensors)))
    refs[position : position + 1] = random.choice([[other], [other], refs[:1], [], [Ref(-1)]])


def _reorder(graph, random):
    operator = graph.operators.pop(random.randrange(len(graph.operators)))
    for _ in range(random.randrange(3)):
        graph.operators.insert(random.randrange(len(graph.operators) + 1), operator)


_MUTATIONS = [
    *[_change_shape, _change_constant, _change_option, _change_quantization, _change_a_length_everywhere] * 3,
    *[_change_type, _change_a_type_everywhere, _change_role, _feed_a_constant],
    *[_change_operator, _rewire, _rewire, _reorder],
]
