"""A regression's rows in standard units, and the polynomials along which their laws can change."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from cigopt.data import design
from cigopt.errors import InputError
from cigopt.fitting.fit import Fit
from cigopt.inference.target import Target
from cigopt.models.families.exponential import ExponentialFamily
from cigopt.models.links import LINKS
from cigopt.models.responses import ResponseLikelihood
from cigopt.solvers.records import Options
from cigopt.util.validation import Array

# The step over which a variance function is differenced, as a share of the means' size.
STEP = 1e-3
# Below this, a polynomial's variance is the rounding of those differences.
NO_ROOM = 1e-6
# The points that stand for a row's law.
NODES = 5


@dataclass(frozen=True)
class Polynomial:
    """One polynomial of each row's residual: its `values`, and its moments under the model."""

    values: Array
    variance: Array
    third: Array


@dataclass(frozen=True)
class Residuals:
    """The rows that carry information. To first order, alpha errs by  basis velocity' (f z).

    Attributes:
        rows: Their positions among the responses.
        mean: Each response's expectation, and `sd` its standard deviation.
        z: Pearson's residuals.
        frequencies: f, how many observations each row stands for.
        velocity: Each row's standardised mean, differentiated along `basis`.
        basis: Directions of alpha along which the information is 1.
        skewness: That of each row's law, V' / sqrt(V).
        bend: V'' / 2, for the variance V as a function of the mean.
    """

    rows: Array
    mean: Array
    sd: Array
    z: Array
    frequencies: Array
    velocity: design.Design
    basis: design.Design
    skewness: Array
    bend: Array

    @classmethod
    def of(cls, fit: Fit) -> Self:
        """Those of a regression on a one-parameter exponential family, linear or not."""
        likelihood, reduction = live_part(fit)
        if not has_moments(fit):
            raise InputError(
                "fit must be a regression with independent normal, Poisson, binomial or gamma responses"
            )
        point = reduction @ fit.point
        if likelihood.dispersion is not None and likelihood.dispersion.shortfall < 1:
            raise InputError("fit is exact, so it has no residuals to test the model with")
        family, link, eta = likelihood.family, likelihood.link, likelihood.predictor(point)
        precision, basis = likelihood.precision, fit.expansion.axes
        with np.errstate(all="ignore"):
            mean, sd = link.mean(eta), np.sqrt(family.variance(link, eta) / precision)
            first, second = _variance_slopes(family, mean)
            z, skewness = (likelihood.y - family.expectation(mean)) / sd, first / (precision * sd)
            slopes = sd * precision * family.natural_derivatives(link, eta)[0]
        # A mean at the end of its range has no variance, and its law cannot change.
        live = np.isfinite(z + skewness + slopes)
        velocity = likelihood.jacobian(point) @ (reduction @ basis)
        return cls(
            np.arange(likelihood.response.size)[likelihood.rows],
            family.expectation(mean),
            np.where(live, sd, 0.0),
            np.where(live, z, 0.0),
            likelihood.frequencies,
            design.scale_rows(velocity, np.where(live, slopes, 0.0)),
            basis,
            np.where(live, skewness, 0.0),
            np.where(live, second / (2 * precision), -1.0),
        )

    @cached_property
    def leverage(self) -> Array:
        """Each observation's share in its own fitted value."""
        return np.minimum(design.lengths(self.velocity, 1) ** 2, 1.0)

    def loadings(self, contrasts: Array) -> Array:
        """a, with a row per contrast: its estimate errs by  sum_i f_i a_i z_i."""
        return contrasts @ self.basis @ self.velocity.T

    # These follow from the three-term recurrence of Morris (1982), for a quadratic V.

    @cached_property
    def quadratic(self) -> Polynomial:
        """q = z^2 - 1 - skewness z,  the part of the square that leaves the mean alone."""
        variance = _unless_rounding(2 + 2 * self.bend)
        values = (self.z**2 - 1 - self.skewness * self.z) * (variance > 0)
        return Polynomial(values, variance, variance * (2 * self.skewness**2 + 4 + 8 * self.bend))

    @cached_property
    def cubic(self) -> Polynomial:
        """The part of the cube that leaves the mean and the variance alone."""
        square, skewness = self.quadratic, self.skewness
        variance = square.variance * _unless_rounding(3 + 6 * self.bend)
        values = (self.z - 2 * skewness) * square.values - square.variance * self.z
        third = variance * 6 * skewness * (skewness**2 + 6 + 18 * self.bend)
        return Polynomial(values * (variance > 0), variance, third)

    def quadrature(self) -> tuple[Array, Array]:
        """Gauss's points and masses for each row's z, by the method of Golub and Welsch (1969)."""
        order, jacobi = np.arange(NODES), np.zeros((self.z.size, NODES, NODES))
        jacobi[:, order, order] = self.skewness[:, None] * order
        links = _unless_rounding(order[1:] * (1 + order[:-1] * self.bend[:, None]))
        jacobi[:, order[1:], order[:-1]] = np.sqrt(links)
        points, vectors = np.linalg.eigh(jacobi)
        return points, vectors[:, 0] ** 2


def live_part(fit: Fit) -> tuple[Any, Array]:
    """The likelihood of the rows that no limit fixes, and the matrix that takes alpha to its own."""
    likelihood: Any = fit.expansion.likelihood
    if fit.exists:
        return likelihood, design.identity(fit.point.size, fit.expansion.quadratic.axes)
    if fit.existence.evidence == "probe" or likelihood.reduced is None:
        raise InputError("the estimate does not exist, and the limit leaves no row with a residual")
    return likelihood.reduced, likelihood.reduction


def has_moments(fit: Fit) -> bool:
    """Whether each case is one response from a one-parameter family. A multinomial's cell is not."""
    likelihood, reduction = live_part(fit)
    if not isinstance(likelihood, ResponseLikelihood):
        return False
    with np.errstate(all="ignore"):
        cases = likelihood.cases(reduction @ fit.point)
    return cases is not None and np.array_equal(cases.frequencies, likelihood.frequencies)


def gradient_of(fit: Fit, target: Any, options: Options) -> tuple[Target, Array]:
    """One target, and its slopes in the parameters of `fit.identified`."""
    if target is None and len(fit.names) > 1:
        shown = ", ".join(map(repr, fit.names[:20]))
        raise InputError(f"target must say which parameter is meant, such as one of {shown}")
    read = fit.read_target(0 if target is None else target, options)
    if len(read) > 1:
        raise InputError(f"target must be one number; {read.name} is {len(read)}")
    if fit.aliased and np.isnan(fit.limit(read)):
        raise InputError(f"the design cannot identify {read.name}")
    if not fit.exists and not np.isfinite(fit.limit(read)):
        raise InputError(
            f"the estimate of {read.name} does not exist, so it has no variance to be sensitive to; "
            f"fit.interval gives its one-sided interval"
        )
    errors = fit.expansion.quadratic.scale
    gradient = read.scaled(errors).jacobian(fit.point)[0]
    if not (np.isfinite(gradient).all() and gradient.any()):
        raise InputError(f"{read.name} must be finite at the estimate, with a slope that is not 0")
    return read, gradient


def row_labels(fit: Fit, size: int) -> Any:
    """The pandas index of the responses, or else their positions."""
    labels = fit.problem.model.rows.labels
    return np.arange(size) if labels is None or len(labels) != size else labels


def _unless_rounding(variance: Array) -> Array:
    return np.where(variance > NO_ROOM, variance, 0.0)


def _variance_slopes(family: ExponentialFamily, mean: Array) -> tuple[Array, Array]:
    """V' and V'' in E(y), from a parabola through three means: exact wherever V is one."""
    low, high = family.bounds
    if high - low < np.inf:
        step = STEP * np.where(mean - low < high - mean, high - low, low - high)
    else:
        step = STEP * ((np.abs(mean) + np.abs(mean).mean()) + (not mean.any()))
    means = [mean + count * step for count in range(3)]
    x, y = (
        np.array([read(one) for one in means])
        for read in (family.expectation, lambda one: family.variance(LINKS["identity"], one))
    )
    slopes = np.diff(y, axis=0) / np.diff(x, axis=0)
    half = (slopes[1] - slopes[0]) / (x[2] - x[0])
    return slopes[0] - half * (x[1] - x[0]), 2 * half
