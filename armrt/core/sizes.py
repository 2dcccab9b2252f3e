"""Lengths that are left open while a model is planned, so that one plan serves many shapes.

A `Size` computes like the integer that it is now. Its arithmetic goes on a tape, and each comparison leaves a guard
there. The plan is right for any other lengths at which all the guards hold.

No use may escape the tape. So a `Size` is no `int`, and cannot be hashed: whatever needs a plain number, as `range`
and numpy do, pins it to the value that it has now.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from armrt.core import polynomials
from armrt.core.polynomials import Polynomial

LONGEST_AXIS = 2**31 - 1
LARGEST = 2**62 - 1  # the runner refuses a tape on which any value passes this
_MOST_TERMS, _HIGHEST_DEGREE = 64, 8  # a larger product is not multiplied out
_IN_TEXT = re.compile("⟨([0-9]+)⟩")

Step = tuple[str, int, int]  # an operation of `_runner.TAPE_OPERATIONS`, and two numbers or earlier steps


class Guard(NamedTuple):
    """`size` must pass a test: "zero", "nonzero" or "nonnegative"."""

    size: Size
    test: str
    label: str  # of the operator that compared it
    is_requirement: bool  # where it fails the model cannot run at all, as opposed to running another way


class Unknown(NamedTuple):
    """What a polynomial cannot express: an input, a quotient, an extreme or a very large product."""

    operation: str
    operands: tuple[int, ...]
    value: int
    low: int
    high: int


class Tape:
    """Serves one recording. Equal polynomials are one `Size`, so the layers of a model share their steps."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.values: list[int] = []  # of each step, at the lengths of this recording
        self.inputs: list[Size] = []
        self.guards: list[Guard] = []
        self.unknowns: dict[int, Unknown] = {}  # by step
        self.label = ""
        self.value_tests: list[str] = []  # the labels of the operators that compared sizes as a tensor's values
        self.is_finished = False
        self._sizes: dict[Polynomial, Size] = {}
        self._numbers: dict[Step, int] = {}
        self._guarded: set[tuple[int, str, bool]] = set()
        self._results: dict[tuple[Any, ...], int] = {}

    def input(self, value: int, low: int = 0, high: int = LONGEST_AXIS) -> int:
        step = self._step("input", len(self.inputs), 0, value)
        self.unknowns[step] = Unknown("input", (), value, low, high)
        size = self._size(polynomials.unknown(step))
        assert isinstance(size, Size)
        self.inputs.append(size)
        for room in (size - low, high - size):
            self._step("nonnegative", self.step_of(room), 0, 0)
        return size

    def step_of(self, number: int) -> int:
        """The step that computes it."""
        if not isinstance(number, Size):
            return self._step("constant", number, 0, number)
        if number.step is None:
            terms = [self._term(monomial, coefficient) for monomial, coefficient in reversed(number.terms)]
            number.step = self._folded("add", operator.add, terms)
        return number.step

    def guard(self, size: Size, test: str, is_requirement: bool = False) -> None:
        key = id(size), test, is_requirement
        if key not in self._guarded:
            self._guarded.add(key)
            self.guards.append(Guard(size, test, self.label, is_requirement))
            self._step(test, self.step_of(size), 0, 0)

    def computed(self, function: Callable[[Tape, int, int], int], left: int, right: int) -> int:
        """`function(self, left, right)`, which most layers ask for again."""
        key = function, identity(left), identity(right)
        result = self._results.get(key)
        if result is None:
            if any(isinstance(x, Size) and x.tape is not self for x in (left, right)):
                raise TypeError("sizes of two recordings were combined")
            result = self._results[key] = function(self, left, right)
        return result

    def sum(self, left: int, right: int) -> int:
        return self._size(polynomials.total(_terms(left) + _terms(right)))

    def difference(self, left: int, right: int) -> int:
        return self.sum(left, right * -1)

    def product(self, left: int, right: int) -> int:
        first, second = _terms(left), _terms(right)
        is_short = min(len(first), len(second)) <= 1 or len(first) * len(second) <= _MOST_TERMS
        if is_short and polynomials.degree(first) + polynomials.degree(second) <= _HIGHEST_DEGREE:
            return self._size(polynomials.product(first, second))
        return self._unknown("multiply", left, right, concrete(left) * concrete(right), *_spread(left, right))

    def quotient(self, left: int, right: int) -> int:
        """Rounded down."""
        if right < 0:
            return -left // -right
        if right == 0:
            raise ZeroDivisionError("integer division or modulo by zero")
        if isinstance(right, Size):
            exact = polynomials.exact_quotient(_terms(left), right.terms)
            if exact is not None:
                return self._size(exact)
            low, high = bounds(left)
            return self._unknown("divide", left, right, concrete(left) // right.value, min(low, 0), max(high, 0))
        whole, remainder = polynomials.divided(_terms(left), right)
        common = math.gcd(right, *(coefficient for monomial, coefficient in remainder if monomial))
        rest, right = self._size(polynomials.divided(remainder, common)[0]), right // common
        low, high = (bound // right for bound in bounds(rest))
        return self._size(whole) + self._unknown("divide", rest, right, concrete(rest) // right, low, high)

    def larger(self, left: int, right: int) -> int:
        low, high = bounds(left - right)
        if low >= 0 or high <= 0:
            return left if low >= 0 else right
        low, high = map(max, bounds(left), bounds(right))
        return self._unknown("maximum", left, right, max(concrete(left), concrete(right)), low, high)

    def _unknown(self, operation: str, left: int, right: int, value: int, low: int, high: int) -> int:
        if low == high:
            return low
        step = self._step(operation, self.step_of(left), self.step_of(right), value)
        self.unknowns[step] = Unknown(operation, (left, right), value, low, high)
        return self._size(polynomials.unknown(step))

    def _size(self, terms: Polynomial) -> int:
        number = polynomials.as_constant(terms)
        if number is not None:
            return number
        if terms not in self._sizes:
            value = low = high = 0
            for monomial, coefficient in terms:
                ends = [coefficient, coefficient]
                for unknown in map(self.unknowns.__getitem__, monomial):
                    coefficient *= unknown.value
                    ends = [end * bound for end in (min(ends), max(ends)) for bound in (unknown.low, unknown.high)]
                value, low, high = value + coefficient, low + min(ends), high + max(ends)
            self._sizes[terms] = Size(self, terms, value, low, high)
        return self._sizes[terms]

    def _term(self, monomial: Sequence[int], coefficient: int) -> int:
        factors = monomial if monomial and coefficient == 1 else [*monomial, self.step_of(coefficient)]
        return self._folded("multiply", operator.mul, factors)

    def _folded(self, operation: str, function: Callable[[int, int], int], steps: Sequence[int]) -> int:
        result = steps[0]
        for step in steps[1:]:
            result = self._step(operation, result, step, function(self.values[result], self.values[step]))
        return result

    def _step(self, operation: str, left: int, right: int, value: int) -> int:
        step = operation, left, right
        if step not in self._numbers:
            if self.is_finished:
                raise TypeError("a size was used after its recording had ended")
            if abs(value) > LARGEST:
                raise OverflowError("a size is too large for the tape")
            self._numbers[step] = len(self.steps)
            self.steps.append(step)
            self.values.append(value)
        return self._numbers[step]


def _arithmetic(on_tape: Callable[[Tape, int, int], int], plain: Callable[[Any, Any], Any], swaps: bool = False) -> Any:
    def apply(size: Size, other: Any) -> Any:
        if type(other) is not int and type(other) is not Size:
            if isinstance(other, (float, np.floating, np.ndarray)):
                return plain(other, int(size)) if swaps else plain(int(size), other)
            if not isinstance(other, (int, np.integer, np.bool_)):
                return NotImplemented
            other = int(other)
        return size.tape.computed(on_tape, other, size) if swaps else size.tape.computed(on_tape, size, other)

    return apply


def _comparison(on_difference: Callable[[int], bool], plain: Callable[[Any, Any], Any]) -> Any:
    def compare(size: Size, other: Any) -> Any:
        if isinstance(other, (float, np.floating, np.ndarray)):
            return plain(int(size), other)
        return on_difference(size - other) if isinstance(other, (Size, int, np.integer)) else NotImplemented

    return compare


def _is_zero(number: int, is_requirement: bool = False) -> bool:
    if not isinstance(number, Size):
        return number == 0
    if number.low <= 0 <= number.high:
        number.tape.guard(number, "nonzero" if number.value else "zero", is_requirement and not number.value)
    return number.value == 0


def _is_nonnegative(number: int, is_requirement: bool = False) -> bool:
    if not isinstance(number, Size):
        return number >= 0
    if number.low < 0 <= number.high:
        held: Any = number if number.value >= 0 else -1 - number
        number.tape.guard(held, "nonnegative", is_requirement and number.value >= 0)
    return number.value >= 0


# Type checkers take it for an int, so that shapes need no other annotation.
class Size(int if TYPE_CHECKING else object):  # type: ignore[misc]
    """A polynomial of the tape's unknowns. It is `value` in this recording, and always within `low` and `high`."""

    __slots__ = ("tape", "terms", "value", "low", "high", "step")
    __array_ufunc__ = None  # so that numpy's scalars leave the arithmetic to this class
    __hash__: Any = None

    def __init__(self, tape: Tape, terms: Polynomial, value: int, low: int, high: int) -> None:
        self.tape, self.terms, self.value, self.low, self.high = tape, terms, value, low, high
        self.step: int | None = None

    __add__ = __radd__ = _arithmetic(Tape.sum, operator.add)
    __mul__ = __rmul__ = _arithmetic(Tape.product, operator.mul)
    __sub__ = _arithmetic(Tape.difference, operator.sub)
    __rsub__ = _arithmetic(Tape.difference, operator.sub, swaps=True)
    __floordiv__ = _arithmetic(Tape.quotient, operator.floordiv)
    __rfloordiv__ = _arithmetic(Tape.quotient, operator.floordiv, swaps=True)
    __eq__ = _comparison(_is_zero, operator.eq)
    __ne__ = _comparison(lambda difference: not _is_zero(difference), operator.ne)
    __ge__ = _comparison(_is_nonnegative, operator.ge)
    __gt__ = _comparison(lambda difference: _is_nonnegative(difference - 1), operator.gt)
    __le__ = _comparison(lambda difference: _is_nonnegative(-difference), operator.le)
    __lt__ = _comparison(lambda difference: not _is_nonnegative(difference), operator.lt)

    def __mod__(self, other: int) -> int:
        return self - self // other * other

    def __rmod__(self, other: int) -> int:
        return other - other // self * self

    def __divmod__(self, other: int) -> tuple[int, int]:
        return self // other, self % other

    def __rdivmod__(self, other: int) -> tuple[int, int]:
        return other // self, other % self

    def __truediv__(self, other: Any) -> Any:
        return int(self) / other

    def __rtruediv__(self, other: Any) -> Any:
        return other / int(self)

    def __neg__(self) -> int:
        return self * -1

    def __abs__(self) -> int:
        return self if self >= 0 else -self

    def __bool__(self) -> bool:
        return not _is_zero(self)

    def __index__(self) -> int:
        _is_zero(self - self.value)
        return self.value

    def bit_length(self) -> int:
        length = self.value.bit_length()
        lowest = 2**length // 2
        return length if lowest <= self < 2**length else int(self).bit_length()

    def __repr__(self) -> str:
        """A message that quotes it gets the value of the run that fails, from `spelled`."""
        return f"⟨{self.tape.step_of(self)}⟩"


def is_open(*numbers: Any) -> bool:
    return Size in map(type, numbers)


def concrete(number: int) -> int:
    """Its value in this recording, without a guard: only for a choice that is right at every size, either way."""
    return number.value if isinstance(number, Size) else number


def bounds(number: int) -> tuple[int, int]:
    return (number.low, number.high) if isinstance(number, Size) else (number, number)


def larger(left: int, right: int) -> int:
    """`max`, without a guard."""
    size = left if isinstance(left, Size) else right
    return size.tape.computed(Tape.larger, left, right) if isinstance(size, Size) else max(left, right)


def smaller(left: int, right: int) -> int:
    """`min`, without a guard."""
    return -larger(-left, -right)


def at_least(number: int, bound: int) -> int:
    """1 if it is, and otherwise 0, without a guard."""
    return smaller(larger(number - bound + 1, 0), 1)


def chosen(condition: int, if_one: int, if_zero: int) -> int:
    """For a condition from `at_least`."""
    return if_zero + (if_one - if_zero) * condition


def known_factor(number: int) -> int:
    """The largest number that is sure to divide it."""
    return math.gcd(*(coefficient for _, coefficient in _terms(number)))


def may_be_nonzero(*numbers: int) -> bool:
    """`any`, without a guard. For work that does no harm where they are all zero."""
    return is_open(*numbers) or any(numbers)


def are_same(left: int, right: int) -> bool:
    """Whether they are equal at every size. For a shortcut that may be passed up, and so needs no guard."""
    return left is right if type(left) is Size or type(right) is Size else left == right


def are_same_shapes(left: Sequence[int], right: Sequence[int]) -> bool:
    if not is_open(*left, *right):
        return tuple(left) == tuple(right)
    return len(left) == len(right) and all(map(are_same, left, right))


def scaled(number: int, factor: float) -> int:
    """About their product, for an estimate."""
    return number * round(factor * 64) // 64


def largest_product(size: int, shape: Sequence[int]) -> int:
    """The size of a tensor. For an empty one, that of its other axes, which still size loops and index tables."""
    return size if not are_same(size, 0) else math.prod(length for length in shape if not are_same(length, 0))


def fits(number: int, limit: int) -> bool:
    """`number <= limit`, for a check that raises if not."""
    size = number if type(number) is Size else limit
    if type(size) is not Size:
        return number <= limit
    if type(limit) is int and size.high <= limit:
        return True
    return bool(size.tape.computed(_fits, number, limit))


def _fits(tape: Tape, number: int, limit: int) -> bool:
    # The difference from a limit on the address space could be too large for the tape.
    return _is_nonnegative((limit if is_open(limit) else min(limit, LARGEST // 2)) - number, is_requirement=True)


def match(left: Sequence[int], right: Sequence[int]) -> bool:
    """`left == right`, for a check that raises if not."""
    if not is_open(*left, *right):
        return tuple(left) == tuple(right)
    return len(left) == len(right) and all(_is_zero(a - b, is_requirement=True) for a, b in zip(left, right))


def spelled(text: str, values: Sequence[int] | np.ndarray) -> str:
    """A message, with the sizes in it as the tape's steps now have them."""
    return _IN_TEXT.sub(lambda found: str(values[int(found[1])]), text)


class SizeArray(NamedTuple):
    """An array of integers, some of them open. A runner has its own copy, which follows the tape."""

    entries: np.ndarray  # of objects
    dtype: np.dtype

    def concrete(self) -> np.ndarray:
        return np.array([concrete(x) for x in self.entries.flat], self.dtype).reshape(self.entries.shape)


def array_of(numbers: Iterable[Any], dtype: Any) -> Any:
    """An ndarray of nested sequences of integers, or a `SizeArray` if any of them is open."""
    entries = np.array(numbers, object)
    return SizeArray(entries, np.dtype(dtype)) if is_open(*entries.flat) else entries.astype(dtype)


def _terms(number: int) -> Polynomial:
    return number.terms if isinstance(number, Size) else polynomials.constant(number)


def identity(number: int) -> Any:
    """A key that two numbers share only if they are equal at every size. Their tape keeps the ids apart."""
    return (id(number),) if isinstance(number, Size) else number


def _spread(left: int, right: int) -> tuple[int, int]:
    """The bounds of their product, as far as a tape can hold it."""
    products = [a * b for a in bounds(left) for b in bounds(right)]
    return max(min(products), -LARGEST), min(max(products), LARGEST)
