"""Score tests of a regression's variance assumptions, for many targets at once and with no refit."""

from dataclasses import dataclass

import numpy as np

from cigopt.fitting.fit import Fit
from cigopt.fitting.robust import FULL_LEVERAGE
from cigopt.sensitivity.multiplicity import holm, two_sided
from cigopt.sensitivity.residuals import Polynomial, Residuals, live_part
from cigopt.util.validation import Array

WORKING, DISPERSION = "working model", "common dispersion"
DIRECTION, EMPIRICAL = "sensitive direction", "empirical likelihood"
RUNGS = (WORKING, DISPERSION, DIRECTION, EMPIRICAL)
# Loadings whose squares vary by less than this share point along the common dispersion.
SAME_DIRECTION = 1e-7


@dataclass(frozen=True)
class Screen:
    """Each array has a row per target. A p-value is two-sided, and NaN where there is no test.

    Attributes:
        dispersion: Pearson's statistic per degree of freedom; 1 if the responses have two values.
        dispersion_df: Its degrees of freedom; infinite where there is none to estimate.
        dispersion_pvalue: The test of the model's own dispersion against a common one.
        errors: The standard error under the working model, a common dispersion, and the sensitive
            direction, which is the HC3 sandwich.
        score_pvalue: The test of the working model along the sensitive direction.
        direction_pvalue: The test along that direction, given a common dispersion.
        cubic_pvalue: The test of the working model along the direction that most skews the estimate.
        asymmetry_pvalue: The test, with no model, that the estimate is not skewed.
        shares: Each response's share of the sandwich variance, in the order of the data.
        expected_shares: Its share of the variance under the working model.
        influence: What each observation adds to the estimate, for the rows that carry information.
    """

    dispersion: float
    dispersion_df: float
    dispersion_pvalue: float
    errors: Array
    score_pvalue: Array
    direction_pvalue: Array
    cubic_pvalue: Array
    asymmetry_pvalue: Array
    shares: Array
    expected_shares: Array
    influence: Array

    def pvalues(self, size: float = 0.05) -> Array:
        """A column for each rung above the working model, adjusted for their number.

        They test the working model. Above a rung that is needed at this `size` that model is no
        benchmark, and the tests that do without it take over.
        """
        common = np.full(len(self.errors), self.dispersion_pvalue)
        adjusted = holm(np.column_stack([common, self.score_pvalue, self.cubic_pvalue]))
        dispersed, rejected = adjusted[:, 0] < size, (adjusted[:, :2] < size).any(axis=1)
        further = holm(np.column_stack([self.direction_pvalue, self.asymmetry_pvalue]))
        adjusted[dispersed, 1], adjusted[rejected, 2] = further[dispersed, 0], further[rejected, 1]
        return adjusted

    def needed(self, size: float = 0.05) -> tuple[str, ...]:
        """For each target, the highest of `RUNGS` whose test rejects."""
        heights = ((self.pvalues(size) < size) * np.arange(1, len(RUNGS))).max(axis=1)
        return tuple(RUNGS[height] for height in heights)


def screen(fit: Fit, contrasts: Array | None = None) -> Screen:
    """The tests for each row of `contrasts`; by default for every coefficient of `fit.identified`.

    Raises:
        InputError: The fit runs off, is exact, or is not a regression on an exponential family.
    """
    rows = Residuals.of(fit)
    loadings = rows.loadings(np.eye(fit.point.size) if contrasts is None else contrasts)
    counts, free, squares = rows.frequencies, 1 - rows.leverage, loadings**2
    tests = _Tests(rows)
    with np.errstate(all="ignore"):
        variance = squares @ counts
        weights = squares / variance[:, None]
        alone = rows.leverage > FULL_LEVERAGE
        moves = loadings * (rows.z / np.where(alone, np.inf, free))
        carried = moves**2 * counts
        robust = np.where((weights[:, alone] > 1e-12).any(axis=1), np.nan, carried.sum(axis=1))
        errors = np.sqrt(np.column_stack([variance, tests.dispersion * variance, robust]))
        shares = np.zeros((2, len(loadings), fit.fitted.size))
        shares[:, :, rows.rows] = carried / robust[:, None], weights * counts
        centred, known = tests.centred(weights), fit.likelihood.dispersion is None
        return Screen(
            dispersion=tests.dispersion,
            dispersion_df=tests.df,
            dispersion_pvalue=tests.common() if known else tests.against_likeliest(fit),
            errors=np.where(variance[:, None] > 0, errors, np.nan),
            score_pvalue=tests.along(weights if known else centred, tests.square),
            direction_pvalue=tests.beyond_dispersion(centred),
            cubic_pvalue=tests.along(weights * loadings / errors[:, :1], rows.cubic),
            asymmetry_pvalue=asymmetry(moves, counts),
            shares=shares[0],
            expected_shares=shares[1],
            influence=loadings * rows.z,
        )


def asymmetry(moves: Array, counts: Array) -> Array:
    """The test that each row of `moves` has no third moment, on its own variance."""
    scaled = moves / np.abs(moves).max(axis=1, keepdims=True)
    cubes = scaled * scaled * scaled
    return two_sided(cubes @ counts, cubes**2 @ counts, 0.0)


class _Tests:
    """Sums of weighted polynomials, each row counting as the 1 - h of it that the fit leaves."""

    def __init__(self, rows: Residuals) -> None:
        self.rows, square = rows, rows.quadratic
        self.free = (1 - rows.leverage) * (square.variance > 0)
        self.room = rows.frequencies * self.free
        # Fitting the mean takes this much from each square, as in Dean and Lawless (1989).
        taken = rows.leverage * square.variance / 2
        self.square = Polynomial(square.values + taken, square.variance, square.third)
        pearson, df = rows.frequencies @ rows.z**2, rows.frequencies @ (1 - rows.leverage)
        self.df = round(float(df), 6) if self.room.sum() > 1e-6 else np.inf
        self.dispersion = float(pearson / df) if self.df < np.inf else 1.0
        self._common = 1 / np.where(self.free > 0, square.variance, np.inf)

    def along(self, weights: Array, polynomial: Polynomial) -> Array:
        weights = weights * (self.free > 1 - FULL_LEVERAGE)
        squares = weights**2
        return two_sided(
            weights @ (self.rows.frequencies * polynomial.values),
            squares @ (self.room * polynomial.variance),
            (squares * weights) @ (self.room * polynomial.third),
        )

    def common(self) -> float:
        return float(self.along(self._common, self.square))

    def against_likeliest(self, fit: Fit) -> float:
        """Pearson's dispersion against the likeliest, in a family where the two differ."""
        likelihood, reduction = live_part(fit)
        found = likelihood.likeliest_precision(likelihood.loss(reduction @ fit.point))
        if found is None:
            return np.nan
        (factor, information), rows = found, self.rows
        spread = 2 + 2 * rows.bend / factor
        weights = rows.frequencies / spread
        whole = weights.sum()
        left = whole - whole**2 / (information * factor**2)
        third = weights @ ((2 * rows.skewness**2 + 8 * rows.bend) / factor + 4) / spread.mean()
        score = weights @ (factor * rows.z**2 - 1 - rows.skewness * rows.z)
        return float(
            two_sided(score, left if left > 1e-9 * whole else 0.0, third * (left / whole) ** 1.5)
        )

    def centred(self, weights: Array) -> Array:
        """The part of a direction that a common dispersion does not have."""
        centred = weights - (weights @ self.room / self.room.sum())[:, None]
        differs = centred**2 @ self.room > SAME_DIRECTION**2 * weights**2 @ self.room
        return centred * differs[:, None]

    def beyond_dispersion(self, centred: Array) -> Array:
        """Tails heavier than the model's widen the null law, as in Koenker (1981)."""
        square, counts = self.square, self.rows.frequencies
        excess = (counts @ square.values) / self.room.sum()
        left = (square.values - excess * self.free) / self.dispersion
        widening = max((counts @ left**2) / (self.room @ square.variance), 1.0)
        third = np.maximum(square.third, (counts @ left**3) / self.room.sum())
        return self.along(centred, Polynomial(left, widening * square.variance, third))
