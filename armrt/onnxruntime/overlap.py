"""Lets a session take the short way for inputs that overlap those of a recent call."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from armrt.core import limits
from armrt.core.lazy import late_import
from armrt.runtime.model.model import Model

if TYPE_CHECKING:
    from armrt.runtime.sliding.finder import OverlapFinder

_UNSEEN: Any = object()


class WatchedModel:
    """Called like its model, from any thread. It looks for overlap in shapes that have come twice in a row."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._last_shapes: tuple[Any, ...] = ()
        self.finders: dict[tuple[Any, ...], OverlapFinder | None] = {}  # replaced and never changed

    def __call__(self, *arrays: Any) -> Any:
        shapes = tuple([getattr(array, "shape", None) for array in arrays])
        finder = self.finders.get(shapes, _UNSEEN)
        if finder is _UNSEEN:
            results = self._model(*arrays)
            if shapes == self._last_shapes and None not in shapes:
                self._watch(shapes, arrays)
            self._last_shapes = shapes
            return results

        if finder is None:
            return self._model(*arrays)
        results = finder.run(arrays)
        if results is NotImplemented:
            arrays = self._model._arguments(arrays, {})
            results = finder.run(arrays)
        return tuple(results) if isinstance(results, list) else self._model(*arrays)

    def _watch(self, shapes: tuple[Any, ...], arrays: tuple[Any, ...]) -> None:
        planner, arguments = self._model._planner, self._model._arguments(arrays, {})
        request, finder = self._model._request(arguments), None
        plan = planner.plan_for_call(request)
        if plan.sliding_axes != ():
            with late_import():
                from armrt.runtime.sliding.finder import finder_for
            finder = finder_for(planner, request, plan)
        if finder:
            finder.run(arguments)
        if shapes not in self.finders:  # another thread may have come first
            self.finders = {**dict(list(self.finders.items())[-limits.CACHED_PLANS :]), shapes: finder}


def watched(model: Model) -> Callable[..., Any]:
    """The model itself, if it is sure not to gain."""
    if model._selectors:
        return model
    has_fixed_length = not any(x.has_dynamic_length for x in model._input_ports) and model._runs_at_stored_shapes
    if has_fixed_length and not model._planner.plan(model._request()._replace(outputs=None)).sliding_axes:
        return model
    return WatchedModel(model)
