"""Lets operators with equal arguments share one descriptor, within a plan and from one plan to the next."""

from __future__ import annotations

import weakref
from collections.abc import Callable, MutableMapping
from typing import Any, TypeVar

import numpy as np

from armrt import _runner
from armrt.core.lazy import late_import
from armrt.core.sizes import Size
from armrt.core.tensor import TensorHandle, TensorInfo
from armrt.graph.budget import Budget
from armrt.graph.deferred import DeferredHandle, DeferredValue
from armrt.ops.descriptor import Descriptor
from armrt.program.pool import Weights, recording_weights

Made = TypeVar("Made", bound=Descriptor)

_MOST_UNHASHED_BYTES = 4096  # a bias, say, which is its own identity

# What each descriptor was remade from, if they share their weights. A later plan asks for the original first.
_originals: weakref.WeakKeyDictionary[Descriptor, Descriptor] = weakref.WeakKeyDictionary()


def _plain(argument: Any) -> Any:
    """A descriptor that is shared outlives the recording, so any open size among its arguments is pinned."""
    if isinstance(argument, Size):
        return int(argument)
    return tuple(map(_plain, argument)) if type(argument) is tuple else argument


def _digest(array: np.ndarray) -> bytes:
    if array.nbytes <= _MOST_UNHASHED_BYTES:
        return array.tobytes()
    with late_import():
        import hashlib
    return hashlib.blake2b(array.data, digest_size=16).digest()


class DescriptorCache:
    """Serves one plan. `shared` outlives it, and holds no weights but those that the descriptors refer to."""

    def __init__(self, shared: MutableMapping[Any, Any] | None = None, budget: Budget | None = None) -> None:
        self.new: set[Descriptor] = set()  # those that no earlier plan holds
        self._shared = {} if shared is None else shared
        self._budget = budget or Budget()
        self._arguments: dict[Descriptor, dict[str, Any]] = {}
        # By address and size. Holding each array keeps its address from being used again.
        self._identities: dict[tuple[int, int], tuple[object, np.ndarray]] = {}
        self._weights: set[Weights] = set()
        self._weight_bytes = 0

    def make(self, kind: Callable[..., Made], **arguments: Any) -> Made:
        """`kind(**arguments)`, or the one made earlier from equal arguments. Weights are given as handles."""
        arguments = {name: _plain(argument) for name, argument in arguments.items()}
        argument_keys = [(name, self.key(argument)) for name, argument in sorted(arguments.items())]
        key = (kind, *argument_keys)
        descriptor = self._shared.get(key)
        if descriptor is None:
            values = {name: x.read() if isinstance(x, DeferredHandle) else x for name, x in arguments.items()}
            with recording_weights() as weights:
                descriptor = kind(**values)
            self._count(weights)
            self._shared[key] = descriptor
            self.new.add(descriptor)
        self._arguments[descriptor] = arguments
        return descriptor

    def remake(self, descriptor: Made, **changes: Any) -> Made | None:
        """One like `descriptor` but for `changes`, or None if it was not made here."""
        arguments = self._arguments.get(descriptor)
        if arguments is None:
            return None
        count = len(self.new)
        changed = self.make(type(descriptor), **{**arguments, **changes})
        if len(self.new) > count and "weights" not in changes:
            _originals[changed] = descriptor
        return changed

    def arguments(self, descriptor: Descriptor) -> dict[str, Any] | None:
        """A copy of those that it was made from, or None if it was not made here."""
        return dict(self._arguments[descriptor]) if descriptor in self._arguments else None

    def deferred(self, info: TensorInfo, identity: object, read: Callable[[], Any]) -> DeferredValue:
        """A constant of the file that `identity` stands for in every plan."""
        return DeferredValue(info, identity, read, self._shared)

    def identify(self, array: np.ndarray, identity: object) -> None:
        """Says that `identity` stands for these bytes in every plan, which saves hashing them."""
        self._identities[_runner.address(array), array.nbytes] = identity, array

    def _count(self, weights: set[Weights]) -> None:
        """A small file can ask for much: each cell makes its own matrix from gates that all the cells share."""
        for uncounted in weights - self._weights:
            self._weights.add(uncounted)
            self._weight_bytes += uncounted.nbytes
        self._budget.check_memory("holding the weights", self._weight_bytes)

    def key(self, argument: Any) -> Any:
        """What stands for the argument in every plan."""
        if isinstance(argument, DeferredHandle):
            return argument.info, argument.value.identity
        if isinstance(argument, TensorHandle):
            return argument.info, self._identity(argument.array)
        return argument

    def _identity(self, array: np.ndarray) -> object:
        memory = _runner.address(array), array.nbytes
        if memory not in self._identities:
            self.identify(array, _digest(array))
        identity, _ = self._identities[memory]
        return identity
