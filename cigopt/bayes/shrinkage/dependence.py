"""How a unit's prior depends on its standard error and its covariates.

Unit i is null with probability 1 - share_i, and otherwise has the common prior with its slab moved
by shift_i and scaled by stretch_i, as in Chen's CLOSE. The three regressions come from a small
working model. They only propose: the common prior is then refitted, by a convex problem, and it is
that likelihood which decides whether they are kept.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy
from scipy import special

from cigopt.bayes.shrinkage.panel import Panel
from cigopt.util.validation import Array

PARTS = ("null share", "location", "scale")
# The working slab is a normal law and one this much wider, beside a trace of Cauchy for outliers.
WIDE, OUTLIERS = 3.0, 1e-4
# The sd of a normal penalty on each part's intercept and slopes, which keeps them finite.
INTERCEPT_SD, SLOPE_SD = np.array([3.0, 30.0, 2.0]), np.array([2.0, 10.0, 0.7])
# The log of an error is taken to be at most this many sds from the usual one.
FURTHEST = 4.0


@dataclass(frozen=True)
class Placement:
    """Each row's `share`, `shift` and `stretch`, and the sd of that shift's estimate, `doubt`."""

    share: Array
    shift: Array
    stretch: Array
    doubt: Array


@dataclass(frozen=True)
class Terms:
    """Standardised regressors: the covariates, and `degree` powers of the log of the error."""

    names: tuple[Hashable, ...] = ()
    covariates: bool = False
    degree: int = 0
    usual: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, panel: Panel, names: tuple[Hashable, ...], degree: int) -> "Terms":
        log = np.log(panel.error)
        low, usual, high = panel.quantile(log, [0.1, 0.5, 0.9])
        spread = max((high - low) / 2.56, np.ptp(log) / 20) or 1.0
        powers = ("log error", "log error squared")[:degree]
        return cls((*names, *powers), bool(names), degree, usual, spread)

    def design(self, panel: Panel) -> Array:
        """A row for the intercept and for each term, and a column for each of the panel's rows."""
        log = np.clip((np.log(panel.error) - self.usual) / self.spread, -FURTHEST, FURTHEST)
        powers = [np.ones(log.size), log, (log**2 - 1) / 2][: self.degree + 1]
        return np.vstack([powers[0], *(panel.covariates.T if self.covariates else ()), *powers[1:]])


@dataclass(frozen=True)
class Dependence:
    """The three regressions.

    Attributes:
        origin, unit: Where the null value is on the stabilised scale, and a length on it.
        coefficients: A row for each of `PARTS`: the log odds of not being null, the shift in
            units, and the log of the stretch in units.
        varying: Which parts have slopes.
        loglik: The working model's, less its penalty.
        root: A square root of the covariance of the shift's coefficients.
        top: The greatest probability of not being null, at which `share` is 1.
    """

    origin: float
    unit: float
    terms: Terms
    coefficients: Array
    varying: tuple[bool, ...] = (False, False, False)
    wide: float = -2.0
    loglik: float = np.nan
    root: Array | None = None
    top: float = 0.5

    @classmethod
    def none(cls, panel: Panel, origin: float) -> "Dependence":
        """The same prior for every unit, about the null value."""
        low, middle, high = panel.quantile(panel.position, [0.1, 0.5, 0.9])
        unit = max(panel.quantile(panel.error, 0.5), (high - low) / 2.56, abs(middle - origin) / 30)
        return cls(origin, float(unit), Terms(), np.zeros((3, 1)))

    @property
    def slopes(self) -> int:
        """How many slopes were fitted."""
        return sum(self.varying) * len(self.terms.names)

    def at(self, panel: Panel) -> Placement:
        """The placement of each row."""
        design = self.terms.design(panel)
        odds, shift, scale = self.coefficients @ design
        doubt = np.zeros(odds.size) if self.root is None else np.hypot.reduce(self.root @ design)
        share = np.minimum(special.expit(odds) / self.top, 1)
        stretch = np.exp(scale.clip(-30, 30))
        return Placement(
            share, self.origin + self.unit * shift, self.unit * stretch, self.unit * doubt
        )

    def fitted(self, panel: Panel, terms: Terms, varying: tuple[bool, ...]) -> "Dependence":
        """The working model's maximum, with slopes in the `varying` parts, from this start."""
        seen = panel.take(panel.counts > 0)
        design = terms.design(seen)
        free = np.c_[list(varying)] | (np.arange(len(design)) == 0)
        model = _WorkingModel(
            (seen.position - self.origin) / self.unit,
            np.square(seen.error / self.unit),
            seen.counts,
            design,
            free,
        )
        start = np.zeros(free.shape)
        start[:, 0] = model.intercepts() if self.root is None else self.coefficients[:, 0]
        point, loss = model.minimise(np.append(start[free], self.wide))
        coefficients, location = model.unpack(point), np.append(np.nonzero(free)[0] == 1, False)
        covariance = np.linalg.inv(model.information(point))[np.ix_(location, location)]
        root = np.zeros((len(covariance), len(design)))
        root[:, free[1]] = np.linalg.cholesky(covariance).T
        top = float(special.expit(coefficients[0] @ design).max())
        found = {"coefficients": coefficients, "root": root, "top": top, "loglik": -loss}
        return replace(self, terms=terms, varying=varying, wide=point[-1], **found)  # type: ignore[arg-type]


@dataclass(frozen=True)
class _WorkingModel:
    """x ~ (1 - p) N(0, v) + p [(1 - r) N(m, v + s^2) + r N(m, v + (WIDE s)^2)].

    logit p, m and log s are linear in the design. The last parameter is logit r.
    """

    x: Array
    variance: Array
    counts: Array
    design: Array
    free: Array

    @cached_property
    def _null(self) -> Array:
        return np.exp(-0.5 * self.x**2 / self.variance) / np.sqrt(self.variance)

    @cached_property
    def _outliers(self) -> Array:
        width = np.sqrt(1 + self.variance)
        return OUTLIERS / (width + self.x**2 / width)

    @cached_property
    def _precision(self) -> Array:
        sd = np.where(np.arange(len(self.design)) == 0, np.c_[INTERCEPT_SD], np.c_[SLOPE_SD])
        return np.append(sd[self.free], 2.0) ** -2.0

    def intercepts(self) -> Array:
        """A start: the median of the units that look least null."""
        weights = self.counts * np.minimum(self.x**2 / self.variance, 9) / (1 + self.variance)
        order = np.argsort(self.x)
        passed = weights[order].cumsum()
        return np.array([0, self.x[order[np.searchsorted(passed, passed[-1] / 2)]], 0])

    def unpack(self, point: Array) -> Array:
        coefficients = np.zeros(self.free.shape)
        coefficients[self.free] = point[:-1]
        return coefficients

    def minimise(self, start: Array) -> tuple[Array, float]:
        """Quasi-Newton steps, in coordinates that make the information at `start` the identity."""
        basis = np.linalg.inv(np.linalg.cholesky(self.information(start))).T

        def loss(step: Array) -> tuple[float, Array]:
            point = start + basis @ step
            density, scores = self._scores(point)
            scores *= self.counts
            slope = np.append((scores[:3] @ self.design.T)[self.free], scores[3].sum())
            pull = self._precision * point
            return pull @ point / 2 - self.counts @ np.log(density), (pull - slope) @ basis

        options = {"gtol": 1e-2, "ftol": 0, "maxiter": 100}
        found = scipy.optimize.minimize(
            loss, 0 * start, jac=True, method="L-BFGS-B", options=options
        )
        return start + basis @ found.x, float(found.fun)

    def information(self, point: Array) -> Array:
        """The outer product of the scores, with the penalty's curvature."""
        scores, (parts, terms) = self._scores(point)[1], np.nonzero(self.free)
        each = np.vstack([scores[parts] * self.design[terms], scores[3]])
        information = (each * self.counts) @ each.T + np.diag(self._precision)
        return information + 1e-10 * np.diag(information.diagonal())

    def _scores(self, point: Array) -> tuple[Array, Array]:
        """Each row's density, and its log's derivatives in logit p, m, log s and logit r."""
        odds, mean, scale = self.unpack(point) @ self.design
        p, r = 1 / (1 + np.exp(-odds.clip(-30, 30))), special.expit(point[-1])
        own = np.exp(2 * scale.clip(-30, 30)) * np.c_[[1, WIDE**2]]
        inverse, residual = 1 / (own + self.variance), self.x - mean
        squares = residual**2 * inverse
        parts = np.exp(-0.5 * np.minimum(squares, 600)) * np.sqrt(inverse) * p * np.c_[[1 - r, r]]
        density = parts[0] + parts[1] + (1 - p) * self._null + self._outliers
        parts /= density
        slab, weighted = parts[0] + parts[1], parts * inverse
        return density, np.array(
            [
                (1 - p) * (slab - p * self._null / density),
                residual * (weighted[0] + weighted[1]),
                (weighted * own * (squares - 1)).sum(axis=0),
                parts[1] - r * slab,
            ]
        )
