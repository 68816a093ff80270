"""Intervals beside a factor whose levels each rest on few rows (Neyman and Scott 1948).

Estimating such levels biases the other coefficients by an amount that more levels do not shrink.
r* takes out the first order of that bias, and what is left is about its share p / n (Sartori 2003).
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from cigopt.data import design
from cigopt.data.levels import FEWEST, Levels, levels_of
from cigopt.errors import InputError
from cigopt.existence.verdict import Existence
from cigopt.inference.calibrations.base import Calibration
from cigopt.inference.calibrations.delegated import Automatic, OnAnother
from cigopt.inference.target import Linear
from cigopt.models.families.binomial import Binomial
from cigopt.models.families.normal import Normal
from cigopt.models.families.poisson import Poisson
from cigopt.models.glm import GLMLikelihood
from cigopt.models.regression import RegressionLikelihood
from cigopt.models.responses import is_whole
from cigopt.models.within import GivenTotals
from cigopt.solvers.records import Options

if TYPE_CHECKING:
    from cigopt.fitting.curves import FitCurve
    from cigopt.fitting.fit import Fit

# A bias of this many standard errors takes the coverage of a 95% interval down to 92%.
TOLERATED = 0.5
# Levels are conditioned on once r* could leave a bias of this many, with a strong effect.
CONDITIONED = 0.1
GIVEN_TOTALS = "{}, given the total of each level of the largest factor"


def factor_of(likelihood: Any) -> Levels | None:
    """The large factor of a regression, even if its design is held as an array."""
    if (
        not isinstance(likelihood, GLMLikelihood | RegressionLikelihood)
        or len(likelihood.names) < FEWEST
    ):
        return None
    X = likelihood.X
    if not sparse.issparse(X):
        X = sparse.csr_array(X) if np.count_nonzero(X[:100]) < 0.75 * X[:100].size else X
    return levels_of(X)


def cautions(fit: "Fit") -> tuple[str, ...]:
    """What a reader of the estimates needs to know. Two likelihoods are free of the bias."""
    glm: Any = fit.likelihood
    if (levels := factor_of(glm)) is None or fit.problem.penalty is not None:
        return ()
    is_poisson = isinstance(glm.family, Poisson) and not glm.family.truncated
    if (is_poisson or isinstance(glm.family, Normal)) and glm.uncurved:
        return ()
    count = (
        glm.weights @ glm.family.expectation(np.ones(glm.y.size))
        if isinstance(glm.family, Binomial)
        else glm.saturated_df
    )
    if levels.block.size < TOLERATED * np.sqrt(count):
        return ()
    return (
        f"Caution: {levels.block.size:,} levels rest on about {count / levels.block.size:.2g} observations "
        f"each, which can bias the other estimates and their errors. interval() allows for that, or refuses.",
    )


def given_totals(curve: "FitCurve") -> Calibration | None:
    """For a logistic fit and a target that leaves the levels alone, the rule with no bias at all."""
    fit, rows = curve.fit, curve.target.matrix
    if rows is None or curve.problem.constraints or not fit.exists:
        return None
    if "given totals" not in fit._kept:
        fit._kept["given totals"] = _conditional_fit(fit, curve.options)
    if (found := fit._kept["given totals"]) is None:
        return None
    conditional, levels, span = found
    if rows[:, levels.block].any() or not span.contains(rows[:, levels.border]).all():
        return None
    target = Linear(rows[:, levels.border[span.basic]], curve.target.name)
    within = conditional.curve(target, curve.options)
    return OnAnother(within, Automatic(), GIVEN_TOTALS)


def _conditional_fit(fit: "Fit", options: Options) -> tuple["Fit", Levels, design.Span] | None:
    from cigopt.fitting.penalized import PenalizedMLE  # It makes the fits.

    glm = fit.likelihood
    if not (isinstance(glm, GLMLikelihood) and isinstance(glm.family, Binomial) and glm.uncurved):
        return None
    if (levels := factor_of(glm)) is None or np.ptp(levels.members.data) or not levels.border.size:
        return None
    codes = np.unique(levels.codes, return_inverse=True)[1]
    trials = glm.weights * glm.family.expectation(np.ones(codes.size))
    sizes = np.bincount(codes, trials)
    if (1 / sizes).sum() < CONDITIONED * np.sqrt(sizes.sum()) or not is_whole(
        np.append(trials, glm.weights * glm.y)
    ):
        return None
    # The rows with no level are one more, if some column is their intercept.
    first = np.unique(codes, return_index=True)[1]
    span = design.Span(levels.others - levels.others[first[codes]])
    if span.others.size != sizes.size - levels.block.size or not span.basic.size:
        return None
    given = GivenTotals(
        glm, levels.others[:, span.basic], codes, fit.point[levels.border[span.basic]]
    )
    problem = PenalizedMLE(given)
    # It has an estimate exactly when the ordinary fit has.
    existence = Existence("certificate", problem._smooth, problem._smooth.answer(options))
    return problem._fit(existence, options), levels, span


def refuse_bias(curve: "FitCurve", is_corrected: bool) -> None:
    """Refuse a rule that the levels would leave too far off centre, with or without r*."""
    likelihood = curve.problem.likelihood
    if curve.df > 1 or curve.irregularity() or (levels := factor_of(likelihood)) is None:
        return
    shifts = []
    for side in (-1, 1):
        statistic, log_gamma = curve.corrected(curve.evaluate(curve.centre + side * curve.unit))
        shifts.append(side * log_gamma / np.sqrt(statistic))
    bias = abs(np.mean(shifts))
    left = bias * (levels.block.size / likelihood.saturated_df if is_corrected else 1)
    if left > TOLERATED:
        remedy = "r* would leave about {:.2g}" if is_corrected else "robust errors leave all {:.2g}"
        raise InputError(
            f"the {levels.block.size:,} levels of the largest factor have so few rows each that the "
            f"estimate is biased by about {bias:.2g} standard errors, and {remedy.format(left)}. "
            f"The default rule has no such bias under a binomial's logit link, a Poisson's log link "
            f"or a normal's identity; calibration='r*' gives its interval regardless"
        )
