"""An estimate and its standard error, read against Student's law."""

from dataclasses import dataclass
from math import inf, sqrt
from typing import Any

import numpy as np

from cigopt.inference import laws
from cigopt.inference.calibrations.base import Calibration
from cigopt.inference.curve import Curve
from cigopt.util.validation import Array


@dataclass(frozen=True)
class Estimate:
    """A target's estimate and covariance, with the degrees of freedom of that covariance."""

    value: Array
    covariance: Array
    df: float = inf


class Wald(Calibration):
    """For a rule that gives an `Estimate` of its own, and has no use for the likelihood ratio."""

    def __init__(self, estimate: Estimate, rule: str) -> None:
        self.estimate, self.rule = estimate, rule

    def pvalue(self, curve: Curve, value: Any) -> float:
        """Several numbers take Hotelling's law."""
        estimate, miss = self.estimate, self.estimate.value - value
        size, errors = miss.size, np.sqrt(estimate.covariance.diagonal())
        if (errors == inf).any():
            return 1.0
        if not errors.all():
            return float(not miss.any())
        correlation = estimate.covariance / np.outer(errors, errors)
        statistic = (miss / errors) @ np.linalg.lstsq(correlation, miss / errors)[0]
        if estimate.df == inf:
            return float(laws.pvalue(statistic, size))
        left = max(estimate.df - size + 1, 1.0)
        return float(laws.pvalue(statistic * left / (left + size - 1), size, left))

    def ends(self, curve: Curve, level: float) -> tuple[float, float]:
        centre = self.estimate.value.item()
        half = sqrt(laws.cutoff(level, 1, self.estimate.df) * self.estimate.covariance.item())
        return centre - half, centre + half

    def describe(self, curve: Curve) -> str:
        return self.rule
