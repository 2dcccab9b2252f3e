"""Learns from a model's calls which of its lengths to leave open in the next plan."""

from __future__ import annotations

from collections.abc import Sequence

from armrt.core.sizes import LONGEST_AXIS

SHORTEST_OPEN = 2  # operators broadcast a length of 1 and skip one of 0, so those get plans of their own
_MOST_FAILURES = 3


class SizeHistory:
    """For one family of requests. A length opens once it has varied, and those that were always equal open as one."""

    def __init__(self, sizes: Sequence[int], fixed_plans: int) -> None:
        """The first `fixed_plans` leave nothing open, so that a model which meets few shapes pays nothing."""
        self._first, self._fixed_plans = list(sizes), fixed_plans
        self._has_varied = [False] * len(sizes)
        self._groups = [0] * len(sizes)
        self._failures = 0

    def note(self, sizes: Sequence[int]) -> None:
        self._has_varied = [had or size != first for had, size, first in zip(self._has_varied, sizes, self._first)]
        self._groups = _numbered(list(zip(self._groups, sizes)))

    def expect(self, varying: Sequence[bool]) -> None:
        """These sizes will vary, so a plan that fixed them would be wasted."""
        if any(varying):
            self._has_varied = [had or will for had, will in zip(self._has_varied, varying)]
            self._fixed_plans = 0

    def note_failure(self) -> None:
        """A recording came to nothing, so it only cost time."""
        self._failures += 1

    def next_opened(self, sizes: Sequence[int]) -> tuple[int | None, ...]:
        """`Request.opened` for a new plan of these sizes."""
        self._fixed_plans -= 1
        if self._fixed_plans >= 0 or self._failures >= _MOST_FAILURES:
            return ()
        may_open = [SHORTEST_OPEN <= abs(size) <= LONGEST_AXIS for size in sizes]  # an index from data may be negative
        is_open = [has_varied and may for has_varied, may in zip(self._has_varied, may_open)]
        numbers = iter(_numbered([group for group, opens in zip(self._groups, is_open) if opens]))
        return tuple(next(numbers) if opens else None for opens in is_open)


def _numbered(keys: Sequence[object]) -> list[int]:
    """From 0, in the order in which they first appear."""
    numbers: dict[object, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]
