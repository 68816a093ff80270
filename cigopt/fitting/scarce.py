"""An sd or shape for a penalized fit whose parameters leave too few residual degrees of freedom.

Generalized cross-validation picks a fit from the penalty's whole path and from a standardised
lasso's. The estimate is Pearson's sum of squares there, over n less the fit's effective parameters.
So it does not depend on the strength that the user chose, and one path has one dispersion.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil, inf
from operator import itemgetter
from typing import cast

import numpy as np

from cigopt.data import design
from cigopt.existence.verdict import Existence
from cigopt.fitting.dispersion import with_dispersion
from cigopt.fitting.information import Expansion
from cigopt.fitting.strengths import along, penalty_of, strongest
from cigopt.models.parts import need
from cigopt.models.responses import ResponseLikelihood
from cigopt.smooth.wide import WideProblem
from cigopt.solvers.records import Options
from cigopt.terms.penalties import Lasso
from cigopt.util.validation import Array

# The unpenalized fit is used if it leaves this many degrees of freedom, or a tenth of the cases.
ENOUGH = 10
# Kim and Gu's (2004) charge for a parameter, which keeps the criterion from choosing to interpolate.
CHARGE = 1.4
# Each strength tried is this share of the one before, until the criterion has doubled.
STEP = 0.7
MAX_STEPS = 80


def with_any_dispersion(problem: WideProblem, spared: Array, options: Options) -> WideProblem:
    """`with_dispersion`, however many parameters there are. `spared` masks the unpenalized ones."""
    likelihood = problem.likelihood
    if problem.penalty is not None and likelihood.dispersion is not None:
        cases, rows = likelihood.saturated_df, _distinct_rows(problem)
        if rows - len(likelihood.names) < min(ENOUGH, rows / 10):
            own, rivals = Options(deadline=options.deadline), _rivals(problem, spared)
            if pilots := [one for rival in rivals for one in _pilots(rival, rows, own)]:
                _, alpha, used = min(pilots, key=itemgetter(0))
                dimension = min(ceil(used * cases / rows - 1e-2), ceil(cases) - 1)
                with np.errstate(all="ignore"):
                    return problem._replace(likelihood=likelihood.with_dispersion(alpha, dimension))
    return with_dispersion(problem, options)


def _distinct_rows(problem: WideProblem) -> int:
    """Their number, unless it is ample. A fit passes through all copies of a row as through one."""
    likelihood = cast(ResponseLikelihood, problem.likelihood)
    y, width = likelihood.y, len(likelihood.names)
    if (seen := np.unique(y[: 2 * (width + ENOUGH)]).size) >= width + ENOUGH:
        return seen
    with np.errstate(all="ignore"):
        rows = likelihood.jacobian(problem.sparse_start)
    sizes = design.lengths(rows, 0)
    mix = np.random.default_rng(0).normal(size=width) / np.where(sizes > 0, sizes, 1.0)
    # BLAS would round equal rows differently, according to their places.
    return np.unique(y + 1j * design.scale_columns(rows, mix).sum(axis=1)).size


def effective_parameters(found: Existence) -> float:
    """The trace of  (I + s'')^-1 I  on the fit's face: the degrees of freedom of its fitted values."""
    problem, alpha = found.problem, found.point
    form = need(problem.likelihood.exponential, "exponential", "effective parameters")
    if isinstance(problem, WideProblem) and problem.elastic is not None:
        absolute, squared = problem.elastic
        active = (alpha != 0) | (absolute == 0)
        if not squared[active].any():
            return float(active.sum())
        return _ridge_trace(problem.information_rows(alpha, active), squared[active])
    face = problem.face(alpha, found.answer.gap, found.answer.binding)
    face = replace(face, restrictions=tuple(r for r in face.restrictions if r.normals is not None))
    if not (free := face.basis()).size:
        return 0.0
    rows = form.information_root(alpha) @ free
    bend = Expansion(problem.likelihood, problem.penalty, alpha, face).penalty_derivatives[1]
    information = rows.T @ rows
    total = information + free.T @ bend @ free
    unit = np.sqrt(np.outer(total.diagonal(), total.diagonal())).clip(1e-300)
    return float(np.linalg.lstsq(total / unit, information / unit, 1e-12)[0].trace())


def _ridge_trace(rows: Array, ridge: Array) -> float:
    """From the smaller of the two cross-products, once the columns with no ridge are taken out."""
    flat = np.linalg.qr(rows[:, ridge == 0])[0]
    spread = rows[:, ridge > 0] / np.sqrt(ridge[ridge > 0])
    spread = spread - flat @ (flat.T @ spread)
    spread = spread.T if len(spread) < spread.shape[1] else spread
    values = np.linalg.eigvalsh(spread.T @ spread).clip(0)
    return float(flat.shape[1] + (values / (1 + values)).sum())


def _pilots(
    problem: WideProblem, rows: int, options: Options
) -> Iterator[tuple[float, Array, float]]:
    """The criterion, the estimate and its effective parameters, as the penalty weakens."""
    least, strengths = inf, strongest(problem, options) * STEP ** np.arange(MAX_STEPS)
    for found in along(problem, strengths, options):
        if CHARGE * (used := effective_parameters(found)) >= rows:
            return
        score = problem.likelihood.deviance(found.point) / (rows - CHARGE * used) ** 2
        if score > 2 * (least := min(least, score)):
            return
        yield score, found.point, used


def _rivals(problem: WideProblem, spared: Array) -> Iterator[WideProblem]:
    """A ridge takes a few large effects for noise, and a bare expression has no parameter count."""
    penalty, likelihood = penalty_of(problem), problem.likelihood
    if is_counted := penalty.provides("gradient", "hessian"):
        yield problem
    if likelihood.convex or not is_counted:
        free = spared if (mask := penalty.unpenalized(spared.size)) is None else mask
        lasso = problem._replace(penalty=Lasso(1, 1.0 * ~free), constraints={})
        scale = lasso.face(lasso.sparse_start, 0.0, ()).scale
        weights = np.where((scale > 0) & (scale < inf), 1 / scale.clip(1e-300), 1.0)
        yield problem._replace(penalty=Lasso(1, weights * ~free))
