"""The onnx package's own test cases, for every operator that armrt lists, in the types that it holds."""

import collections
import functools
import re
import warnings

import numpy as np
import pytest

import armrt
from armrt.frontends.onnx.file import HELD_TYPES
from armrt.frontends.onnx.operators import entries
from armrt.frontends.onnx.reader import read
from armrt.frontends.onnx.support import OPSETS

pytest.importorskip("onnx.helper")
import onnx  # noqa: E402

# The only cases that may be refused: a pattern for their names, and the reason that armrt must give.
REFUSED = {
    "training": "training mode",
    "dilations_large_count_include_pad_is_1_ceil_mode_is_True": "overhangs the padding",
    "scatter.*mean": "reduction is 'mean'",
    "expanded": "Cast to uint32",
}
FEWEST_COMPARED = 500  # older releases of onnx have fewer cases


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def is_in_scope(case):
    """An "expanded" case spells an operator out in others. It is left out if its own rounding is past its tolerance."""
    if re.search("(small_log_probability|attention.*fp16).*expanded|bernoulli", case.name):  # the last is random
        return False
    graph = read(case.model.SerializeToString()).graph
    is_listed = all(operator.name in entries() for operator in graph.walk())
    return is_listed and all(port.type in HELD_TYPES for port in (*graph.inputs, *graph.outputs))


@functools.cache
def cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return [case for case in collect_testcases(None) if case.model and is_in_scope(case)]


def with_constants(model, inputs, names):
    """The file, with these inputs as initialisers. An operator that has not changed since before opset 9 is in it."""
    changed = onnx.ModelProto()
    changed.CopyFrom(model)
    changed.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(inputs[name]), name) for name in names)
    for opset in changed.opset_import:
        schemas = (onnx.defs.get_schema(node.op_type, OPSETS[0]) for node in model.graph.node)
        if not opset.domain and opset.version < OPSETS[0] and all(x.since_version <= opset.version for x in schemas):
            opset.version = OPSETS[0]
    return changed.SerializeToString()


def load_with_few_constants(model, inputs):
    """The cases pass even shapes and weights as inputs. Those that armrt asks for become constants."""
    names = set()
    while True:
        try:
            return armrt.load(with_constants(model, inputs, names))
        except armrt.ModelError as error:
            named = {name for name in inputs if f"{name!r}, depends on the data" in str(error)}
            if "depends on the data" in str(error) and not named:
                named = {name for name, array in inputs.items() if array.dtype.kind in "ib" or not array.shape}
            if named <= names:
                raise
            names |= named


def compare(case, model, inputs, expected):
    outputs = model(*(inputs[name] for name in model.input_names))
    for found, wanted in zip(outputs if isinstance(outputs, tuple) else [outputs], expected):
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.kind == "f":
            # A transform's zeros are differences of its largest values, so float32 leaves a rounding of those in them.
            rounding = np.spacing(abs(wanted).max()) if re.match("test_(dft|stft)", case.name) else 0
            np.testing.assert_allclose(found, wanted, case.rtol, case.atol + rounding)
        else:
            np.testing.assert_array_equal(found, wanted)


def run_case(case):
    """On the kernels, and again with every input constant, which folds most operators in numpy."""
    for arrays, expected in case.data_sets:
        inputs = {port.name: np.asarray(as_array(array)) for port, array in zip(case.model.graph.input, arrays)}
        expected = [np.asarray(as_array(array)) for array in expected]
        compare(case, load_with_few_constants(case.model, inputs), inputs, expected)
        compare(case, armrt.load(with_constants(case.model, inputs, inputs)), inputs, expected)


def test_each_case_is_right_or_is_refused_for_a_listed_reason():
    compared, refused, failures = collections.Counter(), collections.Counter(), []
    for case in cases():
        try:
            run_case(case)
        except armrt.ModelError as error:
            reasons = [
                text for pattern, text in REFUSED.items() if re.search(pattern, case.name) and text in str(error)
            ]
            refused.update(reasons[:1])
            if not reasons:
                failures.append(f"{case.name} is refused: {error}")
        except AssertionError as error:
            failures.append(f"{case.name} is wrong: {error}")
        else:
            compared.update(["cases", *{node.op_type for node in case.model.graph.node}])
    print(f"onnx {onnx.__version__}: {compared['cases']} of {len(cases())} cases compared; refused: {dict(refused)}")
    print("operators without a case:", *sorted(set(entries()) - set(compared)))
    assert not failures, "\n".join(failures)
    assert compared["cases"] >= FEWEST_COMPARED
