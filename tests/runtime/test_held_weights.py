"""A model holds its weights once, and can still give its file back and prepare new shapes."""

import gc
import hashlib
import itertools
import pickle
import tracemalloc

import numpy as np
import pytest

import armrt
from helpers import onnx_writer
from helpers.recurrent_models import GruCell, LstmCell, PaperGruCell, looped, op, random_input, sequence_model
from helpers.tflite_writer import GraphWriter, Spec, constant, one_operator

STRIDES = {"stride_h": 1, "stride_w": 1}


def random_weights(shape, dtype):
    rng = np.random.default_rng(shape)
    if np.dtype(dtype).kind == "f":
        return (rng.standard_normal(shape) / 30).astype(dtype)
    return constant(rng.integers(dtype == "int8" and -127, 128, shape).astype(dtype), 0.01, 60 * (dtype == "uint8"))


def layer(name, weights_shape, input_shape, dtype, **options):
    scale = None if dtype == "float32" else 0.5
    source, weights = (
        Spec((1, *input_shape), dtype, scale, signature=(-1, *input_shape)),
        random_weights(weights_shape, dtype),
    )
    inputs = [source, weights] if name == "BATCH_MATMUL" else [source, weights, None]
    return one_operator(name, inputs, Spec((), dtype, scale and 9), **options)


def transposed(dtype):
    scale = None if dtype == "float32" else 0.5
    inputs = [np.int32([1, 4, 6, 250]), random_weights((250, 3, 2, 400), dtype), Spec((1, 2, 2, 400), dtype, scale)]
    return one_operator("TRANSPOSE_CONV", inputs, Spec((), dtype, scale and 9), stride_h=2, stride_w=3, padding="same")


def widened(weights):
    def layers(graph, x):
        return op(graph, "FULLY_CONNECTED", x, op(graph, "DEQUANTIZE", weights), None)

    return sequence_model((1, weights.shape[1]), layers, (-1, weights.shape[1]))


def loop(cell):
    return sequence_model((1, 2, cell.features), lambda g, x: looped(g, x, cell), (-1, -1, cell.features))


def fused_lstm(dtype):
    """With a projection."""
    scale = None if dtype == "float32" else 0.01
    rng = np.random.default_rng(0)

    def matrix(*shape):
        values = rng.integers(-127, 128, shape, np.int8)
        return constant(values, 1e-3) if scale else np.float32(values / 1000)

    gates = [matrix(500, columns) for columns in (150, 300) for _ in range(4)]
    biases = [constant(np.zeros(500, np.int32), 1e-5) if scale else np.zeros(500, np.float32)] * 4
    cell = Spec((1, 500), "int16", 2**-11, variable=True) if scale else Spec((1, 500), variable=True)
    states = [Spec((1, 300), dtype, scale, variable=True), cell]
    source = Spec((1, 2, 150), dtype, scale, signature=(-1, 2, 150))
    inputs = [source, *gates, None, None, None, *biases, matrix(300, 500), None, *states]
    inner = [*[Spec((0,))] * 4, Spec((0,), dtype, scale)] if scale else []
    name, output = "UNIDIRECTIONAL_SEQUENCE_LSTM", Spec((), dtype, scale)
    return one_operator(name, inputs, output, intermediates=inner, activation="tanh")


LAYERS = {
    "dense": lambda dtype: layer("FULLY_CONNECTED", (500, 1021), (1021,), dtype),
    "convolution": lambda dtype: layer("CONV_2D", (512, 2, 2, 256), (2, 2, 256), dtype, **STRIDES),
    "grouped": lambda dtype: layer("CONV_2D", (500, 2, 2, 255), (2, 2, 510), dtype, **STRIDES),
    "transposed": transposed,
}
# Each with the bytes that a packed weight takes for a byte of the file.
MODELS = {
    **{f"{name} {x}": (lambda f=f, x=x: f(x), 1) for name, f in LAYERS.items() for x in ("float32", "int8", "uint8")},
    "float16": (lambda: widened(random_weights((500, 500), "float16")), 2),
    "matmul": (lambda: layer("BATCH_MATMUL", (300, 500), (2, 300), "float32"), 1),
    "looped lstm": (lambda: loop(LstmCell(150, 250)), 1),
    "joined lstm": (lambda: loop(LstmCell(150, 250, joined=True)), 1),
    "hybrid lstm": (lambda: loop(LstmCell(300, 500, hybrid=True)), 1),
    "looped gru": (lambda: loop(GruCell(150, 250)), 1),
    "joined gru": (lambda: loop(GruCell(150, 250, joined=True)), 1),
    "fused lstm float32": (lambda: fused_lstm("float32"), 1),
    "fused lstm int8": (lambda: fused_lstm("int8"), 1),
}


def batch_for(model):
    """Of two, if the batch is free, which needs a new plan."""
    (info,), (free_axes,) = model.inputs, model.summary().free_axes
    return info.quantize(random_input((2 if free_axes else 1, *info.shape[1:])))


def assert_nothing_is_lost(model, data):
    x = batch_for(model)
    np.testing.assert_allclose(model(x)[:1], armrt.load(data, "reference")(x[:1]), rtol=0, atol=2e-3)
    assert data in pickle.dumps(model)


def load_and_measure(data, folder, make_input):
    """A model after one call, and the bytes that such a model holds.

    They are counted as they are freed, since the process's own tables may grow by any amount while a model loads.
    """
    path = folder / "model.tflite"
    path.write_bytes(data)
    x = make_input(armrt.load(path, "portable"))

    def called_model():
        model = armrt.load(path, "portable")
        model(x)
        return model

    called_model()  # which imports what planning needs
    gc.collect()  # or the model to be measured would share the first one's weights
    tracemalloc.start()
    try:
        model = called_model()
        spare = room_for_longer_calls(model)
        gc.collect()
        with_model = tracemalloc.get_traced_memory()[0]
        del model
        gc.collect()
        left_behind = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    held = with_model - left_behind - spare
    assert held > len(data)  # or the weights outlived the model
    assert left_behind < 0.4 * len(data)  # or a further copy did
    return called_model(), held


def room_for_longer_calls(model):
    resizable = [entry for entry in model._entries.values() if entry.capacity]
    return sum(entry.capacity.arena_bytes - entry.plan.program.arena_bytes for entry in resizable)


def dense_model(name, dtype):
    shape = (512, 1024) if name == "FULLY_CONNECTED" else (512, 2, 2, 256)
    values = np.random.default_rng(0).integers(0, 100, shape).astype(dtype)
    scale, options = None if dtype == "float32" else 0.5, {} if len(shape) == 2 else {"stride_h": 1, "stride_w": 1}
    source = Spec((1, *shape[1:]), dtype, scale, signature=(-1, *shape[1:]))
    return one_operator(name, [source, constant(values, scale), None], Spec((), dtype, scale and 900), **options)


@pytest.mark.parametrize("name", ["FULLY_CONNECTED", "CONV_2D"])
@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8"])
def test_whole_number_weights_are_held_once_and_give_exact_sums(name, dtype, tmp_path):
    def ones(model):
        return np.ones((2, *model.inputs[0].shape[1:]))

    data = dense_model(name, dtype)
    model, held = load_and_measure(data, tmp_path, ones)
    assert held < 1.4 * len(data)
    x = ones(model)
    np.testing.assert_array_equal(model(x)[:1], armrt.load(data, "reference")(x[:1]))
    assert data in pickle.dumps(model)


@pytest.mark.parametrize("name", MODELS)
def test_weights_are_held_once(name, tmp_path):
    make, packed_bytes = MODELS[name]
    data = make()
    model, held = load_and_measure(data, tmp_path, batch_for)
    assert held < (packed_bytes + 0.4) * len(data)
    assert_nothing_is_lost(model, data)


def packed_weights_of(program):
    kernels = [x for x in program.instructions if x.kernel.startswith("depthwise.")]
    return [program.constants[kernel.params["weights"].position] for kernel in kernels]


@pytest.mark.parametrize("backend", armrt.backends())
@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8"])
def test_plans_share_one_packing_of_depthwise_weights(dtype, backend):
    data = layer("DEPTHWISE_CONV_2D", (1, 3, 3, 203), (3, 3, 203), dtype, depth_multiplier=1, **STRIDES)
    model = armrt.load(data, backend)
    assert_nothing_is_lost(model, data)
    first, second = (packed_weights_of(plan.program) for plan in model._planner._plans.values())
    assert len(first) == (backend != "reference") and list(map(id, first)) == list(map(id, second))
    assert [x.is_released for x in model._planner.source.file.content.buffers.values() if x.size] == [True]


def test_gates_that_start_alike_are_told_apart():
    cell = LstmCell(20, 24)
    cell.w[:, :-1] = cell.u[:, :-1] = 0
    data = loop(cell)
    assert_nothing_is_lost(armrt.load(data), data)


def test_a_gate_that_is_negated_keeps_the_files_copy():
    data = loop(PaperGruCell(20, 24))
    assert_nothing_is_lost(armrt.load(data), data)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_odd_floats_keep_their_bits(dtype):
    weights = random_weights((1, 3, 3, 64), dtype)
    bits = weights.view(f"u{weights.itemsize}").reshape(-1)
    weights.flat[:2] = -0.0, np.inf
    bits[2] = bits[1] + 1  # a signalling NaN

    def layers(graph, x):
        stored = op(graph, "DEQUANTIZE", weights) if dtype == "float16" else weights
        return op(graph, "DEPTHWISE_CONV_2D", x, stored, None, depth_multiplier=1, **STRIDES)

    data = sequence_model((1, 3, 3, 64), layers)
    assert data in pickle.dumps(armrt.load(data))


def layers_that_share_a_matrix(dtype, count, width):
    graph, scale = GraphWriter(), None if dtype == "float32" else 0.5
    x = graph.input((1, width), dtype, scale)
    weights = graph.tensor(random_weights((width, width), dtype))
    outputs = []
    for number in range(count):
        values = np.full(width, 100 * number, np.int32)
        bias = constant(values, 0.005) if scale else np.float32(values / 1000)
        outputs.append(graph.add("FULLY_CONNECTED", [x, weights, bias], Spec((1, width), dtype, scale)))
    return graph.finish(*outputs)


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("dtype", "width"), [("float32", 512), ("int8", 1024), ("uint8", 1024)])
def test_a_matrix_that_200_layers_share_is_packed_once(dtype, width):
    data = layers_that_share_a_matrix(dtype, 200, width)
    assert peak_bytes(lambda: armrt.load(data, "portable", memory_limit=8 * 2**20)) < 16 * 2**20
    model = armrt.load(data, "portable", memory_limit=8 * 2**20)
    assert model.summary().weight_bytes < 3 * 2**20
    x = model.inputs[0].quantize(random_input((1, width)))
    first_layers = armrt.load(layers_that_share_a_matrix(dtype, 3, width), "reference")
    np.testing.assert_allclose(model(x)[:3], first_layers(x), rtol=0, atol=1e-3)


def test_packed_weights_count_against_the_memory_limit():
    data = layer("FULLY_CONNECTED", (4, 20_000), (20_000,), "float32")  # four channels are padded to a whole panel
    needed = armrt.load(data, "portable").summary().weight_bytes
    assert needed > 3 * len(data)
    with pytest.raises(armrt.ModelError, match="FULLY_CONNECTED.*packed weights.*memory_limit"):
        armrt.load(data, "portable", memory_limit=needed - 1)
    armrt.load(data, "portable", memory_limit=needed)


def test_cells_that_stack_shared_gates_in_many_orders_are_refused_before_the_memory_is_taken():
    graph, units = GraphWriter(), 128
    gates = [graph.tensor(random_weights((units, units), "float32") + number) for number in range(4)]
    x = graph.input((1, 1, units))
    for order in itertools.product(gates, repeat=4):
        states = [Spec((1, units), variable=True) for _ in range(2)]
        inputs = [x, *order, *order, None, None, None, *[np.zeros(units, np.float32)] * 4, None, None, *states]
        x = graph.add("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, Spec((1, 1, units)), activation="tanh")
    data = graph.finish(x)

    def load():
        with pytest.raises(armrt.ModelError, match="weights.*memory_limit"):
            armrt.load(data, memory_limit=8 * 2**20)

    assert peak_bytes(load) < 16 * 2**20


@pytest.mark.parametrize("fate", ["overwritten", "truncated", "deleted"])
def test_a_model_does_not_depend_on_its_file_once_loaded(fate, tmp_path):
    data, path = loop(LstmCell(20, 24)), tmp_path / "model.tflite"
    path.write_bytes(data)
    model = armrt.load(path)
    if fate == "deleted":
        path.unlink()
    else:
        path.write_bytes(bytes(len(data)) if fate == "overwritten" else data[:100])
    assert_nothing_is_lost(model, data)
    assert model._planner.source.fingerprint() == hashlib.sha256(data).hexdigest()


def peak_of_loading(path):
    armrt.load(path)  # the imports
    gc.collect()
    tracemalloc.start()
    try:
        model = armrt.load(path)
        return model, tracemalloc.get_traced_memory()[1] / path.stat().st_size
    finally:
        tracemalloc.stop()


def test_lookup_tables_are_never_copied(tmp_path):
    graph, tables = GraphWriter(), [random_weights((rows, 256), "float32") for rows in (2000, 2001, 2002)]
    indices = graph.input((2,), "int32")
    data = graph.finish(*[graph.add("GATHER", [table, indices], Spec((2, 256))) for table in tables])
    (tmp_path / "tables.tflite").write_bytes(data)
    model, peak = peak_of_loading(tmp_path / "tables.tflite")
    assert peak < 1.1
    assert [rows.tobytes() for rows in model(np.int32([7, 0]))] == [table[[7, 0]].tobytes() for table in tables]
    assert model._planner.file_bytes() == data


def tied_tflite(table):
    graph = GraphWriter()
    tokens, weights = graph.input((1,), "int32", signature=(-1,)), graph.tensor(table)
    rows = graph.add("GATHER", [weights, tokens], Spec((1, table.shape[1])))
    return graph.finish(graph.add("FULLY_CONNECTED", [rows, weights, None], Spec((1, len(table)))))


def tied_onnx(table):
    graph = onnx_writer.Graph()
    tokens, weights = graph.input(("n",), "int32"), graph.name_of(table)
    return graph.finish(graph.add("MatMul", graph.add("Gather", weights, tokens), graph.add("Transpose", weights)))


@pytest.mark.parametrize("write", [tied_tflite, tied_onnx])
def test_plans_share_a_table_that_is_also_the_output_layer(write):
    table = random_weights((2000, 64), "float32")
    data = write(table)
    model = armrt.load(data)
    for count in range(1, 6):
        tokens = np.arange(count, dtype=np.int32)
        model.summary(tokens)  # which makes a plan for this very shape
        np.testing.assert_allclose(model(tokens), table[tokens] @ table.T, rtol=0, atol=1e-5)
    plans = model._planner._plans.values()
    large = {x.ctypes.data for plan in plans for x in plan.program.constants if x.nbytes >= table.nbytes}
    assert len(plans) >= 5 and len(large) == 2  # as it is looked up, and packed
    assert model._planner.file_bytes() == data


def test_float16_weights_are_widened_one_layer_at_a_time(tmp_path):
    graph = GraphWriter()
    rows = graph.input((1, 400))
    for width in range(400, 416):
        weights = graph.add("DEQUANTIZE", [random_weights((width + 1, width), "float16")], Spec((width + 1, width)))
        rows = graph.add("FULLY_CONNECTED", [rows, weights, None], Spec((1, width + 1)))
    (tmp_path / "float16.tflite").write_bytes(graph.finish(rows))
    assert peak_of_loading(tmp_path / "float16.tflite")[1] < 3.5  # the file, and the weights as float32
