"""What operators say about themselves to the graph's passes."""

import numpy as np
import pytest

from armrt.core.tensor import TensorInfo
from armrt.ops.descriptor import NEEDS_EVERY_STEP, STEP_BY_STEP, TimeRule
from armrt.ops.layers.convolution import Convolution2d
from armrt.ops.layers.pooling import Pooling2d
from armrt.ops.math.binary import Binary
from armrt.ops.math.matmul import MatMul
from armrt.ops.math.normalization import Softmax
from armrt.ops.math.reduce import Reduce
from armrt.ops.math.select import Select
from armrt.ops.math.unary import Unary
from armrt.ops.movement.concatenation import Concatenation
from armrt.ops.movement.dynamic_slicing import DynamicStridedSlice
from armrt.ops.movement.gather import Gather
from armrt.ops.movement.pad import Pad
from armrt.ops.movement.slicing import Window

IMAGE = (1, 8, 6, 2)


@pytest.mark.parametrize(
    ("descriptor", "shapes", "varying", "rule"),
    [
        (Unary("tanh"), [IMAGE], [0], STEP_BY_STEP),
        (Binary("add"), [IMAGE, (2,)], [0], STEP_BY_STEP),
        (Binary("add"), [IMAGE, (8, 1, 1)], [0], "combines each position in the sequence with a value of its own"),
        (Select(), [IMAGE] * 3, [0, 1, 2], STEP_BY_STEP),
        (Softmax(), [IMAGE], [0], STEP_BY_STEP),
        (Softmax(), [(1, 8)], [0], NEEDS_EVERY_STEP),
        (Reduce("mean", [2]), [IMAGE], [0], STEP_BY_STEP),
        (Reduce("mean", [1]), [IMAGE], [0], NEEDS_EVERY_STEP),
        (Reduce("mean", [0]), [IMAGE], [0], TimeRule(output_axis=0)),
        (Pooling2d("max", 3, 2, "same"), [IMAGE], [0], TimeRule(3, 2, 0, 2, depends_on_length=True)),
        (Pooling2d("max", 2, 2, "same"), [IMAGE], [0], TimeRule(2, 2, 0, 1)),
        (MatMul(), [IMAGE, (2, 5)], [0], STEP_BY_STEP),
        (Concatenation(2, 2), [IMAGE] * 2, [0, 1], STEP_BY_STEP),
        (Gather(), [(9, 4), (1, 8)], [1], STEP_BY_STEP),
        (Pad([(0, 0), (2, 0), (0, 0), (0, 0)]), [IMAGE], [0], TimeRule(before=2, fill=0)),
        (Pooling2d("max", 2), [IMAGE], [0], TimeRule(2, 2)),
        (Convolution2d(np.ones((3, 3, 1, 2), np.float32), dilation=(2, 1)), [IMAGE], [0], TimeRule(5)),
    ],
)
def test_rule_along_axis_1(descriptor, shapes, varying, rule):
    assert descriptor.time_rule([TensorInfo(shape, np.float32) for shape in shapes], varying, 1) == rule


def test_layout_rule():
    softmax, tanh = Softmax(), Unary("tanh")
    assert tanh.in_layout((0, 2, 1)) is tanh and softmax.in_layout((1, 0, 2)) is softmax
    assert softmax.in_layout((0, 2, 1)) is None


def test_a_slice_whose_start_is_clamped_is_no_walk():
    """It would not move evenly with a loop's counter."""
    two_items = DynamicStridedSlice([Window(2, "range", 0, 0)], (2,))
    assert two_items.as_walk_at((5,), [[-4], [3]]).offset == 1
    assert two_items.as_walk_at((5,), [[-9], [2]]) is None
