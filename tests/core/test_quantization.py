import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from armrt.core.quantization import as_float32, round_half_away


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_is_exact_on_both_sides_of_a_tie(dtype):
    powers = [2**exponent for exponent in range(np.finfo(dtype).nmant + 3)]
    wholes = np.array([power + step for power in powers for step in (-1, 0, 1)], dtype)
    ties = wholes + dtype(0.5)
    values = np.concatenate([wholes, ties, np.nextafter(ties, dtype(0)), np.nextafter(ties, dtype(np.inf))])
    expected = [math.floor(Fraction(value) + Fraction(1, 2)) for value in values.tolist()]
    assert round_half_away(values).dtype == dtype
    assert round_half_away(values).tolist() == expected
    assert (-round_half_away(-values)).tolist() == expected


def test_rounding_keeps_what_is_not_finite():
    values = np.array([np.inf, -np.inf, np.nan, np.finfo(np.float32).max], np.float32)
    np.testing.assert_array_equal(round_half_away(values), values)


@given(st.floats(allow_nan=False))
@example(2.0**128 - 2.0**103)
@example(math.nextafter(2.0**128 - 2.0**103, 0))
@example(2.0**-150)
def test_a_number_becomes_the_float32_that_numpy_makes(number):
    with np.errstate(all="ignore"):
        assert as_float32(number) == float(np.float32(number))
