"""Whether the responses vary as the model says, and so which intervals must be robust."""

from dataclasses import dataclass, replace

import numpy as np

from cigopt.audit.claim import Claim
from cigopt.audit.findings import p_is
from cigopt.errors import InputError
from cigopt.fitting.fit import Fit
from cigopt.models.responses import ResponseLikelihood
from cigopt.sensitivity.any_likelihood import screen_by_cases
from cigopt.sensitivity.screen import Screen, screen
from cigopt.util.validation import Array

# The chance, under a true model, that each of the two tests finds fault: that of a common
# dispersion, and that of the parameters' sensitive directions taken together.
SIZE = 0.02
# A parameter whose variance looks too small at this level gets a robust interval as a precaution.
# Waiting for proof would leave intervals short wherever the test lacks power.
PRECAUTION = 0.2
# Up to this many parameters all are tested, so that the verdict is the same whichever are reported.
ALL_TESTED = 200


@dataclass(frozen=True)
class Variance:
    """The evidence on the model's variances.

    Attributes:
        robust: A mask of the parameters whose intervals are to be robust.
        fault: What is wrong, in words, if that is established.
        value: The dispersion, or the greatest ratio of a robust error to the model's.
        pvalues: The unadjusted test of each parameter's variance, where one was made.
        unchecked: Why no test could be made, if none could.
    """

    robust: Array
    fault: str | None = None
    value: float = np.nan
    pvalues: Array | None = None
    unchecked: str | None = None


def assess(claim: Claim, fit: Fit, wanted: Array) -> Variance:
    """From `fit`, the claim's fit without its penalty, whose parameters at `wanted` are reported."""
    size = fit.alpha.size
    tested = wanted if size > ALL_TESTED and wanted.size else np.arange(min(size, ALL_TESTED))
    everywhere = np.ones(size, dtype=bool)
    if not claim.assumes_variance:
        return Variance(everywhere)
    forced = everywhere & bool(claim.robust or fit.misspecification)
    try:
        found = _screen(fit, 1.0 * (tested[:, None] == np.arange(size)))
    except InputError as error:
        return Variance(forced, fit.misspecification, unchecked=str(error))
    (ratios, each), common = np.full((2, size), np.nan), found.dispersion_pvalue
    with np.errstate(all="ignore"):
        ratios[tested], each[tested] = found.errors[:, 2] / found.errors[:, 0], found.score_pvalue
    least = np.fmin.reduce(each, initial=1.0) * max(np.count_nonzero(np.isfinite(each)), 1)
    worst = float(ratios[np.nan_to_num(np.abs(np.log(ratios + 1e-300))).argmax()])
    if fit.misspecification:
        return Variance(everywhere, fit.misspecification, worst)
    if common < SIZE and fit.likelihood.dispersion is None:
        way = "over" if found.dispersion > 1 else "under"
        fault = (
            f"the responses are {way}-dispersed, with {found.dispersion:.3g} times the variance "
            f"that the model allows ({p_is(common)})"
        )
        return Variance(everywhere, fault, found.dispersion)
    if common < SIZE:
        fault = f"the responses' spread does not have the family's shape ({p_is(common)})"
        return Variance(everywhere, fault, worst)
    if least < SIZE:
        fault = (
            f"the responses that matter to the estimates do not have its variance ({p_is(least)})"
        )
        return Variance(everywhere, fault, worst)
    if common < PRECAUTION and fit.likelihood.dispersion is not None:
        # r* takes the likeliest shape, which heavy tails part from the one that the errors use.
        return Variance(everywhere, None, worst, np.full(size, common))
    pvalues = np.fmin(each, common if found.dispersion > 1 else np.nan)
    return Variance(forced | ((pvalues < PRECAUTION) & (ratios > 1.1)), None, worst, pvalues)


def _screen(fit: Fit, contrasts: Array) -> Screen:
    if isinstance(fit.expansion.likelihood, ResponseLikelihood):
        if fit.df <= 0:
            raise InputError("the model is saturated, so it leaves no residuals")
        return screen(fit, contrasts)
    each = [screen_by_cases(fit, contrast) for contrast in contrasts]
    errors, pvalues = zip(*((one.errors, one.score_pvalue) for one in each), strict=True)
    return replace(each[0], errors=np.vstack(errors), score_pvalue=np.concatenate(pvalues))
