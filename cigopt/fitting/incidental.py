"""Intervals beside a factor whose levels each rest on few rows (Neyman and Scott 1948).

Estimating such levels biases the other coefficients by an amount that more levels do not shrink.
r* takes out most of it. In simulations the share that it leaves is at most (levels / rows)^2, or
levels / rows where the covariances of the scores are only sums over the cases.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from cigopt.data import design
from cigopt.data.levels import FEWEST, Levels, levels_of
from cigopt.errors import InputError
from cigopt.existence.verdict import Existence
from cigopt.fitting.aliases import OnKept, seen_by
from cigopt.inference.calibrations.base import Calibration
from cigopt.inference.calibrations.delegated import Automatic, OnAnother
from cigopt.inference.target import Linear
from cigopt.models.families.binomial import Binomial
from cigopt.models.families.normal import Normal
from cigopt.models.families.poisson import Poisson
from cigopt.models.glm_likelihood import GLMLikelihood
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
# With fewer than five rows to a level, sums over the cases are too rough for r*.
EMPIRICAL_SHARE = 0.2
# The entries of a joint target whose bias is measured.
MOST_CHECKED = 3
ADVICE = (
    "The default rule has no such bias under a binomial's logit link, a Poisson's log link or a "
    "normal's identity link; calibration='r*' answers regardless"
)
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
    count = _observations(glm)
    if levels.block.size < TOLERATED * np.sqrt(count):
        return ()
    return (
        f"Caution: {levels.block.size:,} levels rest on about {count / levels.block.size:.2g} "
        f"observations each, which can bias the other estimates and their errors. interval() "
        f"allows for that, or refuses.",
    )


def given_totals(curve: "FitCurve") -> Calibration | None:
    """For a logistic fit and a target that leaves the levels alone, the rule with no bias at all."""
    fit, rows = curve.fit, curve.target.matrix
    if rows is None or not fit.exists:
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
    kept, constraints = levels.border[span.basic], fit.existence.problem.constraints
    nuisance = np.random.default_rng(0).normal(size=(1, fit.point.size))
    nuisance[:, kept] = 0
    if constraints and seen_by(glm, constraints, nuisance).any():
        return None
    held = {name: OnKept(one, fit.names, kept) for name, one in constraints.items()}
    given = GivenTotals(glm, levels.others[:, span.basic], codes, fit.point[kept])
    problem = PenalizedMLE(given).subject_to(**held) if held else PenalizedMLE(given)
    # It has an estimate exactly when the ordinary fit has.
    existence = Existence("certificate", problem._smooth, problem._smooth.answer(options))
    return problem._fit(existence, options), levels, span


def refuse_bias(curve: "FitCurve", is_corrected: bool) -> None:
    """Refuse a rule that the levels would leave too far off centre, with or without r*."""
    likelihood = curve.fit.likelihood
    if curve.irregularity(faces=False) or (levels := factor_of(likelihood)) is None:
        return
    share, is_exact = levels.block.size / _observations(likelihood), bool(likelihood.exponential)
    lead = f"the {levels.block.size:,} levels of the largest factor have so few rows each that"
    if not is_exact and share > EMPIRICAL_SHARE:
        raise InputError(f"{lead} no rule is known to hold its level for this family. {ADVICE}")
    bias = max(abs(_bias(curve, j)) for j in range(min(curve.df, MOST_CHECKED)))
    left = bias * (share ** (1 + is_exact) if is_corrected else 1)
    if left > TOLERATED:
        rest = f"r* may leave {left:.2g}" if is_corrected else "robust errors leave all of that"
        raise InputError(
            f"{lead} the estimate is biased by about {bias:.2g} standard errors, and {rest}. {ADVICE}"
        )


def _bias(curve: "FitCurve", entry: int) -> float:
    """The shift of r* from the signed root, for one entry of the target."""
    if curve.df > 1:
        row = curve.target.jacobian(curve.alpha)[entry]
        curve = type(curve)(curve.fit, Linear(row), curve.options)
    points = (curve.evaluate(curve.centre + side * curve.unit) for side in (-1, 1))
    statistics, log_gammas = np.transpose([*map(curve.corrected, points)])
    return float(np.diff(log_gammas / np.sqrt(statistics))[0] / 2)


def _observations(glm: Any) -> float:
    if isinstance(glm.family, Binomial):
        return float(glm.weights @ glm.family.expectation(np.ones(glm.y.size)))
    return float(glm.saturated_df)
