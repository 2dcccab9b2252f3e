"""Measures how far a model's outputs are from the float model's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armrt.runtime.calibration.samples import Check, real_outputs
from armrt.runtime.model.model import Model

_UNSEEN_ALLOWANCE = 1.5  # times the tolerance


class Errors(NamedTuple):
    """For each output, the RMS error over the RMS value."""

    measured: list[float]
    upper: list[float]  # what other samples could give, going by how these vary

    @property
    def against_tolerance(self) -> float:
        """Where a few samples hold most of the error, their mean is no safe guide to unseen inputs."""
        return max([*self.measured, *(error / _UNSEEN_ALLOWANCE for error in self.upper)], default=0.0)


def measure_errors(model: Model, checks: Sequence[Check]) -> Errors:
    squared_errors, squared_values = np.zeros((2, len(checks), len(model.output_names)))
    with np.errstate(all="ignore"):
        for row, (arguments, expected) in enumerate(checks):
            for column, (found, wanted) in enumerate(zip(real_outputs(model, arguments), expected)):
                squared_errors[row, column] = np.square(found - wanted, dtype=np.float64).sum()
                squared_values[row, column] = np.square(wanted, dtype=np.float64).sum()
        mean = squared_errors.mean(0)
        standard_errors = 3 + 30 / len(checks)  # the tail is heavy, so few samples understate their own spread
        upper = mean + standard_errors * squared_errors.std(0, ddof=1) / np.sqrt(len(checks))
        relative = [np.where(mean == 0, 0, np.sqrt(squares / squared_values.mean(0))) for squares in (mean, upper)]
    return Errors(*(np.where(np.isnan(errors), np.inf, errors).tolist() for errors in relative))
