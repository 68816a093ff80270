"""An estimate of one contrast that is nearly unbiased and normal, however many columns a GLM has.

It is one Newton step from a sparse pilot fit, along weights that are nearly orthogonal to every
other column (Javanmard and Montanari 2014). With a few hundred rows that alone covers too seldom,
so three things are added:

- The weights are exactly orthogonal to the columns that predict the response or the contrast's own
  column, as in the double selection of Belloni, Chernozhukov and Hansen (2014).
- The variance is the larger of the model's and HC3's, since effects that the pilot missed are noise.
- It includes the squared bias from the worst single effect that is too small for the pilot to see.

All of it rests on few columns having large effects.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from cigopt.data import design
from cigopt.data.labels import by_name
from cigopt.errors import InputError
from cigopt.fitting.fit import Fit
from cigopt.fitting.score_weights import ScoreWeights
from cigopt.models.glm_likelihood import GLMLikelihood
from cigopt.smooth.wide import WideProblem
from cigopt.solvers.records import Options
from cigopt.terms.penalties import Lasso
from cigopt.util import validation as check
from cigopt.util.validation import Array

# The strengths of three lassos, as shares of the one that keeps out pure noise:
RELAXED = 0.15  # the pilot's, on the columns that it has chosen;
NEIGHBOURS = 0.8  # the one that finds the columns that predict the contrast's;
BALANCE = 0.25  # and the one whose residuals are the weights.
MAX_ROUNDS = 6
MAX_ENTRIES = 50_000_000
# A column with less than this share of its length left is in the span of those taken out.
SPANNED = 1e-8


def debiased(fit: Fit, contrast: ArrayLike, options: Options | None = None) -> tuple[float, float]:
    """The estimate of  contrast' alpha,  and a standard error to use with the normal law.

    The pilot is a lasso of its own on standardised columns. So the fit gives only its data and the
    columns that it leaves unpenalized: neither its penalty's strength nor its constraints matter.
    The error is infinite if the contrast cannot be told from the effects of a few other columns.
    """
    glm, options = fit.likelihood, Options(deadline=(options or Options()).deadline)
    if not isinstance(glm, GLMLikelihood):
        raise InputError("debiasing needs a GLM of normal, Poisson, binomial or gamma responses")
    if not fit.exists:
        raise InputError("debiasing needs finite estimates of the parameters that have no penalty")
    check.within_limit("X", int(np.prod(glm.model.X.shape)), MAX_ENTRIES, "entries to debias")
    weights = by_name("contrast", contrast, fit.names, 0.0)
    if not weights.any():
        raise InputError("contrast is zero")
    X, penalty = design.dense(glm.model.X), fit.problem.penalty
    free = (np.ptp(X, axis=0) == 0) & (X[0] != 0)
    if penalty is not None and (spared := penalty.unpenalized(free.size)) is not None:
        free |= spared
    # In these columns the contrast is coefficient j, and the others are what they were.
    j = int((np.abs(weights) / design.lengths(X, 0).clip(1e-150)).argmax())
    own = X[:, j] / weights[j]
    X = X - np.outer(own, weights)
    X[:, j] = own
    with np.errstate(all="ignore"):
        pilot = _pilot(GLMLikelihood(glm.model._replace(X=X), glm.response), j, free, options)
        return _one_step(pilot, j, options)


@dataclass(frozen=True)
class _Pilot:
    """A fit on the `chosen` columns, as a weighted least squares problem about `alpha`.

    Attributes:
        rows: The design, scaled so that each row's working response has variance `dispersion`.
        residuals: Those of that response.
    """

    alpha: Array
    chosen: Array
    rows: Array
    residuals: Array
    frequencies: Array
    dispersion: float

    @classmethod
    def at(cls, glm: GLMLikelihood, alpha: Array, chosen: Array) -> "_Pilot":
        eta = glm.predictor(alpha)
        roots, cases = np.sqrt(glm.fisher_weights(eta)), glm.saturated_df
        slopes = glm.weights * glm.family.loss_derivatives(glm.y, glm.link, eta)[0]
        rows, residuals = glm.X * roots[:, None], np.where(roots > 0, -slopes / roots, 0.0)
        if chosen.sum() > cases / 2:
            raise InputError(
                f"debiasing needs a sparse model, but {chosen.sum()} columns are unpenalized or have "
                f"clear effects, and there are only {cases:g} cases"
            )
        dispersion = 1.0
        if glm.dispersion is not None:
            left = _without(_span(rows[:, chosen]), residuals)
            dispersion = max(left @ left / (cases - chosen.sum()), 1e-14)
        return cls(alpha, chosen, rows, residuals, glm.frequencies, dispersion)

    @property
    def threshold(self) -> float:
        """How many standard errors pure noise reaches in some column."""
        return float(np.sqrt(2 * np.log(max(self.alpha.size, 2))))


def _pilot(glm: GLMLikelihood, j: int, free: Array, options: Options) -> _Pilot:
    """A relaxed lasso, with its strength and any dispersion found in turn (Sun and Zhang 2012)."""

    def solve(columns: Array, weights: Array, start: Array | None) -> Array:
        part = glm if columns.all() else glm.subset(np.ones(glm.y.size, bool), columns.nonzero()[0])
        begin = None if start is None else start[columns]
        found = WideProblem(part, {}, begin, Lasso(1, weights[columns])).answer(options)
        alpha = np.zeros(columns.size)
        alpha[columns] = found.point["alpha"]
        return alpha

    kept = free | (np.arange(free.size) == j)
    alpha = solve(free, np.zeros(free.size), None) if free.any() else np.zeros(free.size)
    pilot = _Pilot.at(glm, alpha, free)
    for turn in range(MAX_ROUNDS):
        lengths = design.lengths(_without(_span(pilot.rows[:, free]), pilot.rows), 0)
        lengths = np.maximum(lengths, SPANNED * design.lengths(pilot.rows, 0))
        weights = pilot.threshold * np.sqrt(pilot.dispersion) * lengths * ~free
        alpha = solve(np.ones(free.size, bool), np.where(kept, RELAXED, 1) * weights, alpha)
        chosen, before = kept | (alpha != 0), pilot.chosen
        pilot = _Pilot.at(glm, solve(chosen, RELAXED * weights, alpha), chosen)
        if turn and (chosen == before).all():
            break
    return pilot


def _one_step(pilot: _Pilot, j: int, options: Options) -> tuple[float, float]:
    rows, exact = pilot.rows, pilot.chosen & (np.arange(pilot.alpha.size) != j)
    z, tight = _weights(pilot, j, exact, NEIGHBOURS, options)
    z = _weights(pilot, j, exact | tight, BALANCE, options)[0]
    if not z.any():
        return float(pilot.alpha[j]), np.inf
    z = z / (z @ rows[:, j])
    span = _span(rows[:, pilot.chosen])
    leverage = np.square(span).sum(axis=1) / pilot.frequencies
    left = _without(span, pilot.residuals) / (1 - leverage).clip(SPANNED)
    variance = max(pilot.dispersion * z @ z, np.square(z * left) @ (1 / pilot.frequencies))
    # An effect is seen once it is `threshold` standard errors, and each of those is 1 / its length.
    lengths = design.lengths(_without(span, rows), 0)
    seen = lengths > SPANNED * design.lengths(rows, 0)
    bias = pilot.threshold * (np.abs(z @ rows)[seen] / lengths[seen]).max(initial=0)
    error = np.sqrt(variance + pilot.dispersion * bias**2)
    return float(pilot.alpha[j] + z @ pilot.residuals), float(error)


def _weights(
    pilot: _Pilot, j: int, exact: Array, share: float, options: Options
) -> tuple[Array, Array]:
    """Weights that are orthogonal to the `exact` columns, and the other columns whose bound binds."""
    span = _span(pilot.rows[:, exact])
    rows = _without(span, pilot.rows)
    lengths = design.lengths(rows, 0)
    others, tight = lengths > SPANNED * design.lengths(pilot.rows, 0), np.zeros(exact.size, bool)
    if not others[j]:
        return np.zeros(len(rows)), tight
    others[j], z = False, rows[:, j] / lengths[j]
    if not others.any():
        return z, tight
    column, columns = z, rows[:, others] / lengths[others]
    unit = share * pilot.threshold / np.sqrt(pilot.frequencies.sum() - span.shape[1])
    for _ in range(2):  # The bound is in units of the column's own noise, which z estimates.
        bound = unit * float(np.linalg.norm(z))
        z = ScoreWeights(column, columns, bound).answer(options).point["z"]
    tight[others] = np.abs(z @ columns) >= (1 - 1e-6) * bound
    return z, tight


def _span(columns: Array) -> Array:
    """An orthonormal basis of them."""
    return (
        linalg.orth(columns / design.lengths(columns, 0).clip(1e-150)) if columns.size else columns
    )


def _without(span: Array, columns: Array) -> Array:
    return columns - span @ (span.T @ columns)
