"""The likelihood ratio test of a convex hypothesis, such as an ordering.

Given the faces on which the two fits lie, the statistic is chi-square on the difference in their
dimensions (Wollan and Dykstra 1986). With some chance the fits coincide, and nothing is rejected.
The p-value allows for that chance where it is least, at the apex, so that the size is the nominal one.
"""

from math import asin, inf, pi
from typing import TYPE_CHECKING, Any

import numpy as np

from cigopt.errors import Infeasible
from cigopt.fitting.rules import variance_factor
from cigopt.inference import laws
from cigopt.inference.results import TestResult
from cigopt.smooth.dimension import face_dimension
from cigopt.smooth.reading import Reading
from cigopt.solvers.records import Options
from cigopt.util.frozen import FrozenMap
from cigopt.util.linalg import Quadratic, cholesky
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.fitting.fit import Fit

NULL = "hypothesis"
# With more rows than this, the chance that none is broken is negligible.
MOST_ROWS = 100


def test_constraint(fit: "Fit", constraint: Any, options: Options) -> TestResult:
    """`constraint` is a callable, or the name of one that the fit has, which is then lifted."""
    wide, held = fit.unpenalized(options), dict(fit.problem.constraints)
    if isinstance(constraint, str) and constraint in held:
        name, constraint = constraint, held.pop(constraint)
        wide = wide.problem._replace(constraints=FrozenMap(held)).solve_with(options)
    else:
        name = NULL
    problem = wide.problem.subject_to(constraint)
    try:
        narrow = problem.solve_with(options)
    except Infeasible:
        statistic, df, pvalue = inf, 1, 0.0
    else:
        statistic, df, pvalue = _compare(wide, narrow, constraint, options)
    rule = "chi-square" if wide.likelihood.dispersion is None else "F"
    rule += " on face degrees of freedom"
    rule += f", scaled since {wide.misspecification}" if wide.misspecification else ""
    rule += "" if wide.problem.penalty is fit.problem.penalty else ", with no penalty"
    return TestResult(
        name=name, null=None, statistic=statistic, pvalue=pvalue, df=df, calibration=rule
    )


def _compare(
    wide: "Fit", narrow: "Fit", constraint: Any, options: Options
) -> tuple[float, int, float]:
    statistic, residual_df = max(2 * (wide.value - narrow.value), 0.0), inf
    if (dispersion := wide.likelihood.dispersion) is not None:
        rise, residual_df = max(narrow.deviance - wide.deviance, 0.0), dispersion.df
        statistic = rise / wide.dispersion if wide.dispersion else inf * (rise > 0 or np.nan)
    if not statistic > 10 * options.tolerance:
        return 0.0, 0, 1.0
    wide_size, narrow_size = (face_dimension(one.face, one.duals) for one in (wide, narrow))
    df = max(wide_size - narrow_size, 1) + (narrow.exists and not wide.exists)
    scaled = statistic / variance_factor(wide) if wide.misspecification else statistic
    tail = float(laws.pvalue(scaled, df, residual_df))
    return statistic, df, tail * (1 - _chance_of_coinciding(wide, narrow, constraint))


def _chance_of_coinciding(wide: "Fit", narrow: "Fit", constraint: Any) -> float:
    """For inequalities against no others, or equalities against inequalities; otherwise 0."""
    if not (wide.exists and narrow.exists) or narrow.face.curved:
        return 0.0
    problem, scale = wide.existence.problem, narrow.face.scale
    tested, kept = (
        Reading(problem._replace(constraints=one), narrow.point).rows
        for one in ({NULL: constraint}, problem.constraints)
    )
    if tested is None or kept is None:
        return 0.0
    own = tested.matrix[~tested.equal]
    others = kept.matrix[kept.active(narrow.point, 1e-3 * scale) & ~kept.equal]
    if bool(len(own)) == bool(len(others)):
        return 0.0
    free = wide.face.basis(one_sided=False)
    equalities = free.shape[1] - narrow.face.basis(one_sided=False).shape[1]
    with np.errstate(all="ignore"):
        rows = problem.likelihood.derivatives(narrow.point).root @ free
    basis = free @ Quadratic.from_rows(free[0], rows, np.ones(len(rows))).basis
    normals = (own if len(own) else others) @ basis
    covariance = normals @ normals.T
    if len(own):
        return 0.0 if equalities else orthant(covariance)
    # The wider fit is at the apex when the data lie in the polar cone.
    is_apex = equalities == len(others) == free.shape[1] - narrow.face.basis().shape[1]
    return (
        orthant(np.linalg.inv(covariance))
        if is_apex and cholesky(covariance, 1e-6) is not None
        else 0.0
    )


def orthant(covariance: Array) -> float:
    """The chance that a centred normal vector has no positive entry."""
    size, errors = len(covariance), np.sqrt(covariance.diagonal())
    if size > MOST_ROWS or not errors.all():
        return 0.0
    correlation = (covariance / np.outer(errors, errors)).clip(-1, 1)
    if size <= 3:
        angles = sum(map(asin, correlation[np.triu_indices(size, 1)]))
        return max(0.5**size + angles / (2 ** (size - 1) * pi), 0.0)
    from scipy import special, stats

    # A fixed lattice of points, so that the answer is the same every time.
    points = special.ndtri(stats.qmc.Sobol(size, scramble=False).random_base2(12) + 2.0**-13)
    values, vectors = np.linalg.eigh(correlation)
    return float(((points * np.sqrt(values.clip(0))) @ vectors.T <= 0).all(axis=1).mean())
