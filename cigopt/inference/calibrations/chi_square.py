"""The first-order cut-off, and Bartlett's correction of it."""

from typing import Any

import numpy as np

from cigopt.inference import laws
from cigopt.inference.calibrations.base import Calibration
from cigopt.inference.curve import Curve
from cigopt.util.validation import Array


class ChiSquare(Calibration):
    """Wilks's law, or F where a dispersion was estimated."""

    def pvalue(self, curve: Curve, value: Any) -> float:
        statistic = curve.at(value).statistic / self.factor(curve)
        return float(laws.pvalue(statistic, curve.df, curve.residual_df))

    def ends(self, curve: Curve, level: float) -> tuple[float, float]:
        return curve.ends(self.factor(curve) * laws.cutoff(level, 1, curve.residual_df))

    def sweep(self, curve: Curve, grid: Array) -> Array:
        statistics = curve.statistics(grid)
        return np.array(
            [statistics, laws.pvalue(statistics / self.factor(curve), 1, curve.residual_df)]
        )

    def factor(self, curve: Curve) -> float:
        """What the law is scaled by."""
        return 1.0

    def describe(self, curve: Curve) -> str:
        law = laws.law_name(curve.df, curve.residual_df)
        return f"{law}, approximate ({'; '.join(curve.caveats)})" if curve.caveats else law


class Bartlett(ChiSquare):
    """The chi-square law, scaled to have the statistic's mean."""

    def factor(self, curve: Curve) -> float:
        return curve.bartlett_factor()

    def describe(self, curve: Curve) -> str:
        return f"{super().describe(curve)} times the Bartlett factor {self.factor(curve):.4g}"
