"""Float constants that a file stores as integers and scales. Lookups and layers use the integers instead."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from armrt.core.lazy import late_import
from armrt.core.tensor import DataType, TensorInfo, as_handle
from armrt.graph.deferred import DeferredHandle, DeferredValue
from armrt.graph.ir import Value
from armrt.ops.descriptor import Descriptor
from armrt.ops.movement.transpose import Transpose

Move = Callable[[np.ndarray], np.ndarray]


class DequantizedValue(DeferredValue):
    """(stored - zero_points) * scales, in float32. Both arrays have the rank of `stored`, and broadcast against it."""

    __slots__ = ("stored", "scales", "zero_points")

    def __init__(self, stored: DeferredValue, scales: np.ndarray, zero_points: np.ndarray) -> None:
        self.stored, self.scales, self.zero_points = stored, _collapsed(scales), _collapsed(zero_points)
        parameters = [(array.shape, array.tobytes()) for array in (self.scales, self.zero_points)]
        identity: Hashable = stored.identity, stored.info, *parameters
        info = TensorInfo(stored.shape, DataType.FLOAT32)
        read = functools.partial(_shared_floats, identity, stored, self.scales, self.zero_points)
        super().__init__(info, identity, read, stored._shared, stored._steps)

    def view(self, info: TensorInfo, start: int) -> Value:
        if info.size != self.info.size:
            return super().view(info, start)
        stored = self.stored.view(self.stored.info.with_shape(info.shape), 0)
        return self._moved(stored, lambda array: array.reshape(info.shape)) or super().view(info, start)

    def folded(self, descriptor: Descriptor, info: TensorInfo) -> Value | None:
        if not isinstance(descriptor, Transpose):
            return super().folded(descriptor, info)
        stored, order = self.stored.folded(descriptor, self.stored.info.with_shape(info.shape)), descriptor.permutation
        return self._moved(stored, lambda array: array.transpose(order)) or super().folded(descriptor, info)

    def arranged(self, form: Hashable, arrange: Move) -> Value:
        return self._moved(self.stored.arranged(form, arrange), arrange) or super().arranged(form, arrange)

    def _moved(self, stored: Value | None, move: Move) -> DequantizedValue | None:
        """For integers that have been moved in this way, whose scales and zero points must follow them."""
        if not isinstance(stored, DeferredValue):
            return None
        scales, zero_points = (move(np.broadcast_to(array, self.shape)) for array in (self.scales, self.zero_points))
        return DequantizedValue(stored, scales, zero_points)


def with_stored_weights(kind: Any, arguments: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The class and the arguments of a float layer, changed to hold its weights in 8 bits if the file has them so."""
    handle = arguments.get("weights")
    weights = handle.value if isinstance(handle, DeferredHandle) else None
    if not isinstance(weights, DequantizedValue):
        return kind, arguments
    with late_import():
        from armrt.ops.layers.weight_only import WEIGHT_ONLY_KINDS
    if kind not in WEIGHT_ONLY_KINDS:
        return kind, arguments
    axis, parameters = WEIGHT_ONLY_KINDS[kind].output_axis, (weights.scales, weights.zero_points)
    varies_within_a_channel = any(array.size != array.shape[axis] for array in parameters)
    if varies_within_a_channel or weights.stored.info.dtype.numpy.itemsize > 1:
        return kind, arguments
    scales, zero_points = (as_handle("weights", array.ravel()) for array in parameters)
    stored = {"weights": weights.stored.handle, "scales": scales, "zero_points": zero_points}
    return WEIGHT_ONLY_KINDS[kind], {**arguments, **stored}


def _shared_floats(
    identity: Hashable, stored: DeferredValue, scales: np.ndarray, zero_points: np.ndarray
) -> np.ndarray:
    floats: np.ndarray | None = stored._shared.get(identity)
    if floats is None:
        floats = stored._shared[identity] = np.array(stored.read(), np.float32, order="C")
        with np.errstate(all="ignore"):
            floats -= zero_points
            floats *= scales
    return floats


def _collapsed(parameters: np.ndarray) -> np.ndarray:
    """As float32, with a length of 1 on each axis along which they do not change."""
    parameters = parameters[(*(slice(None if stride else 1) for stride in parameters.strides), ...)]
    for axis in range(parameters.ndim):
        first = parameters.take([0], axis)
        if (parameters == first).all():
            parameters = first
    return np.array(parameters, np.float32, order="C")
