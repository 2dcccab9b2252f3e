"""The forms that a file may take, its external data, and what is refused."""

import os
import pickle
import struct

import numpy as np
import pytest

import armrt
from armrt import ModelError
from armrt.cli import main
from armrt.frontends.foreign import may_have_external_data
from helpers import onnx_models
from helpers.onnx_writer import TYPE_NUMBERS, External, Graph, Input, encode, one_operator, varint

WEIGHTS = np.random.default_rng(0).standard_normal((32, 16)).astype(np.float32)
ROW = np.ones((1, 32), np.float32)


def constant(dtype, shape, fields):
    """A model that gives one constant, whose values are in these fields."""
    return one_operator("Identity", encode(1, shape) + encode(2, TYPE_NUMBERS[dtype]) + fields)[0]


@pytest.mark.parametrize("parts", ["one", "several", "unpacked"])
@pytest.mark.parametrize(
    ("dtype", "field", "values"),
    [
        ("float32", 4, [1.5, -2.0, 3e38]),
        ("float16", 5, [1.5, -2.0, 65504]),
        ("int8", 5, [-128, 0, 127]),
        ("uint8", 5, [0, 128, 255]),
        ("int32", 5, [-(2**31), 300, 2**31 - 1]),
        ("int64", 7, [-(2**63), 2**40, 2**63 - 1]),
        ("bool", 5, [1, 0, 1]),
    ],
)
def test_values_in_typed_fields(dtype, field, values, parts):
    expected = np.array(values, dtype)
    numbers = expected.view(np.uint16).tolist() if dtype == "float16" else values
    packed = [struct.pack("<f", number) if field == 4 else varint(number) for number in numbers]
    fields = encode(field, {"one": b"".join(packed), "several": packed, "unpacked": numbers}[parts])
    found = armrt.load(constant(dtype, [3], fields))()
    assert (found.dtype, found.tolist()) == (expected.dtype, expected.tolist())


def test_operators_out_of_order_and_initialisers_among_the_inputs():
    graph = Graph()
    y = graph.add("Neg", graph.add("Add", graph.input((2,), name="input:0"), np.float32([1, 2])))
    graph.nodes.reverse()
    graph.input((2,), name="c0")
    model = armrt.load(graph.finish(y))
    assert model.input_names == ("input:0",)
    assert model(**{"input:0": [1, 1]}).tolist() == [-2, -3]


@pytest.mark.parametrize("length", ["batch", "", -1])
def test_dynamic_axes(length):
    model = armrt.load(one_operator("MatMul", Input(ROW, (length, 32)), WEIGHTS)[0])
    assert model.summary().free_axes == ((0,),)
    np.testing.assert_allclose(model(np.ones((3, 32))), [WEIGHTS.sum(0)] * 3, atol=1e-5)


def test_intermediates_profile_and_summary():
    graph = Graph()
    y = graph.add("Relu", graph.add("MatMul", graph.input((1, 32)), WEIGHTS))
    model = armrt.load(graph.finish(y))
    tensors = model.intermediates(ROW)
    assert list(tensors) == ["y0_0", "y1_0"]
    np.testing.assert_allclose(tensors["y0_0"][0], WEIGHTS.sum(0), atol=1e-5)
    np.testing.assert_array_equal(model.intermediates(ROW, tensors="c0")["c0"], WEIGHTS)
    assert model.summary().operators == {"MatMul": 1, "Relu": 1}
    assert "MatMul" in model.profile(ROW, repeats=1)[0].operator


@pytest.mark.parametrize(
    "data",
    [
        one_operator("MatMul", Input(ROW), WEIGHTS)[0],
        one_operator("Conv", Input(ROW.reshape(1, 8, 2, 2)), WEIGHTS.reshape(16, 8, 2, 2))[0],
        one_operator("Conv", Input(WEIGHTS[None]), WEIGHTS[:, None], group=32)[0],
        one_operator("LSTM", Input(ROW.reshape(2, 1, 16)), *[np.tile(WEIGHTS, (1, 2, 1))] * 2)[0],
    ],
    ids=["dense", "convolution", "depthwise", "lstm"],
)
def test_a_pickle_holds_the_very_file_after_its_weights_are_packed(data):
    model = armrt.load(data)
    assert all(tensor.buffer.is_released for tensor in model._planner.source.file.tensors)
    assert data in pickle.dumps(model)


def with_external_data(folder, location="weights.data", weights=WEIGHTS, **entries):
    folder.mkdir(exist_ok=True)
    (folder / "weights.data").write_bytes(bytes(100) + weights.tobytes())
    external = External(weights, {"location": location, "offset": 100, **entries})
    (folder / "model.onnx").write_bytes(one_operator("MatMul", Input(ROW), external)[0])
    return folder / "model.onnx"


def test_external_data_is_part_of_a_pickle_and_of_saved_state(tmp_path):
    model = armrt.load(with_external_data(tmp_path))
    other = armrt.load(with_external_data(tmp_path, weights=-WEIGHTS))
    (tmp_path / "weights.data").unlink()
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(copy(ROW)[0], WEIGHTS.sum(0), atol=1e-5)
    copy.stream().load_state(model.stream().save_state())
    with pytest.raises(ValueError, match="another model"):
        other.stream().load_state(model.stream().save_state())


@pytest.mark.parametrize("position", range(3))
def test_external_data_is_found_beside_large_weights_in_the_file(tmp_path, position):
    matrices = list(np.random.default_rng(1).standard_normal((3, 160, 160)).astype(np.float32) / 12)
    (tmp_path / "weights.data").write_bytes(matrices[position].tobytes())
    graph = Graph()
    value = graph.input((1, 160))
    for number, matrix in enumerate(matrices):
        value = graph.add(
            "MatMul", value, External(matrix, {"location": "weights.data"}) if number == position else matrix
        )
    (tmp_path / "model.onnx").write_bytes(graph.finish(value))
    x = np.ones((1, 160), np.float32)
    np.testing.assert_allclose(armrt.load(tmp_path / "model.onnx")(x), np.linalg.multi_dot([x, *matrices]), atol=1e-4)


def test_large_weights_are_not_searched_for_external_data():
    weights = np.frombuffer(b"location" * 2**14, np.float32).reshape(32, -1)
    assert not may_have_external_data(one_operator("MatMul", Input(ROW), weights)[0])


def test_a_cached_plan_follows_the_external_data(tmp_path):
    first = armrt.load(with_external_data(tmp_path), cache=tmp_path / "cache")(ROW)
    second = armrt.load(with_external_data(tmp_path, weights=-WEIGHTS), cache=tmp_path / "cache")(ROW)
    np.testing.assert_array_equal(first, -second)


def test_the_command_line_finds_external_data(tmp_path, monkeypatch, capsys):
    with_external_data(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert main(["info", "model.onnx"]) == 0
    assert "MatMul:1" in capsys.readouterr().out


@pytest.mark.parametrize("way", ["parent", "absolute", "link", "linked folder", "longer name"])
def test_external_data_stays_inside_the_model_s_folder(tmp_path, way):
    outside = with_external_data(tmp_path / "model-other").with_name("weights.data")
    locations = {"parent": "../model-other/weights.data", "absolute": outside, "link": "link"}
    locations.update({"linked folder": "folder/weights.data", "longer name": "./../model/../model-other/weights.data"})
    path = with_external_data(tmp_path / "model", locations[way])
    path.with_name("link").symlink_to(outside)
    path.with_name("folder").symlink_to(outside.parent)
    with pytest.raises(ModelError, match="inside the model's own folder"):
        armrt.load(path)


def test_a_model_and_its_data_may_be_links_into_one_folder(tmp_path):
    with_external_data(tmp_path / "store")
    for name in ("model.onnx", "weights.data"):
        (tmp_path / "store" / name).rename(tmp_path / "store" / name[0])
        (tmp_path / "view").mkdir(exist_ok=True)
        (tmp_path / "view" / name).symlink_to(f"../store/{name[0]}")
    np.testing.assert_allclose(armrt.load(tmp_path / "view/model.onnx")(ROW)[0], WEIGHTS.sum(0), atol=1e-5)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "absent"}, "expected that file beside it"),
        ({"location": "pipe"}, "expected that file beside it"),
        ({"location": ""}, "expected that file beside it"),
        ({"location": "a\0b"}, "own folder"),
        ({"offset": 101}, "expects at least 2149"),
        ({"offset": -1}, "external bytes"),
        ({"length": 4}, "external bytes"),
    ],
)
def test_bad_external_data(tmp_path, entries, message):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ModelError, match=message):
        armrt.load(with_external_data(tmp_path, **entries))


def test_external_data_needs_a_path_and_counts_against_the_limit(tmp_path):
    path = with_external_data(tmp_path)
    with pytest.raises(ModelError, match="load it by its path"):
        armrt.load(path.read_bytes())
    with pytest.raises(ModelError, match="with its external data is larger"):
        armrt.load(path, memory_limit=2000)


def test_one_error_lists_all_that_is_missing():
    graph = Graph()
    x = graph.input((2,))
    graph.input((2,), "string")
    inner = onnx_models.branches(
        graph, np.array(True), lambda x_: x_.add("TfIdfVectorizer", x), lambda x_: x_.add("Det", x)
    )
    others = [graph.add("com.example.Magic", x), graph.add("Relu", x, slope=2.0), graph.add("Add", x)]
    with pytest.raises(ModelError) as caught:
        armrt.load(graph.finish(inner, *others, graph.add("Cast", np.complex64(1), to=12), opset=6))
    assert str(caught.value).split("\n  ")[1:] == [
        "opset 6 (opsets 7 to 29 run)",
        "the operator TfIdfVectorizer",
        "the operator Det",
        "the operator com.example.Magic",
        "Relu with the attribute slope",
        "Add with 1 inputs",
        "Cast to uint32",
        "a constant of type complex64",
        "an input of type string",
    ]


def wired(*nodes):
    graph = Graph()
    graph.input((1,), name="x")
    for source, target in nodes:
        graph.add("Neg", source)
        graph.nodes[-1].outputs = [target]
    return graph.finish("y")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (wired("zy"), "'z' is read, but never written"),
        (wired("xy", "xy"), "'y' is written twice"),
        (wired("zy", "yz"), "cycle"),
        (constant("float32", [3], encode(9, bytes(8))), "has 8 bytes; expected 12"),
        (constant("int64", [1], encode(7, b"\x80")), "no end"),
        (constant("float32", [-1], b""), "shape"),
        (one_operator("Reshape", Input(ROW), Input(np.ones(65, np.int64)))[0], "input 1, 'x1', depends on the data"),
        (one_operator("Clip", Input(np.int32([1])), min=np.nan, opset=9)[0], "the bound min is a float"),
        (one_operator("Softmax", Input(ROW), axis=1.0)[0], "the attribute axis is a float"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_inconsistent_files(data, message):
    with pytest.raises(ModelError, match=message):
        armrt.load(data)


def test_a_file_cut_anywhere_is_refused():
    data = onnx_models.by_rate()
    for length in range(len(data)):
        with pytest.raises(ModelError):
            armrt.load(data[:length])


@pytest.mark.parametrize("indices", [np.int64(4), np.int64(-5), np.int64([0, 4]), np.int32([-5, 0])])
def test_an_index_out_of_range_stops_the_call(indices):
    model = armrt.load(one_operator("Gather", np.float32([1, 2, 3, 4]), Input(np.asarray(indices)))[0])
    with pytest.raises(ModelError):
        model(indices)
    assert (model(np.full_like(indices, -1)) == 4).all()
