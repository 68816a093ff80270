"""Does the model drive the interval: through its variance, its mean, or its penalty?"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from cigopt.audit.evidence import Evidence
from cigopt.audit.findings import Finding, listed, p_is
from cigopt.audit.readers.native import standard_errors
from cigopt.errors import InputError
from cigopt.fitting.robust import FULL_LEVERAGE
from cigopt.inference.side_by_side import TOO_NARROW
from cigopt.models.glm_likelihood import GLMLikelihood

LINK_TEST_SIZE = 0.005
# A bend in the mean matters once it accounts for this share of the residual variance.
LINK_TEST_SHARE = 0.01
# A penalty matters once it moves an estimate by this many of its unpenalized standard errors.
PULL = 0.5


def variance(evidence: Evidence) -> Iterator[Finding]:
    """What the tests of `audit.variance` mean for the Wald intervals."""
    found, table, robust = evidence.variance, evidence.table, evidence.is_robust
    if found.fault is None:
        if found.unchecked:
            raise InputError(found.unchecked)
        if not evidence.claim.robust and found.pvalues is not None and robust.any():
            least, names = evidence.pick(found.pvalues)[robust].min(), evidence.names(robust)
            message = (
                f"The model's variance may be too small for {listed(names)}, though the evidence "
                f"is weak ({p_is(least)} before allowing for the number of tests)."
            )
            advice = "As a precaution, the interval to report is robust there."
            yield Finding("model", "note", message, advice, float(least), names)
        return
    lead, affected = f"The model fails: {found.fault}.", table.differs
    if not evidence.claim.robust:
        affected = affected | (table.widening > TOO_NARROW)
    affected = affected & robust & np.isfinite(table.estimate)
    if affected.any():
        widening = np.where(affected, table.widening, 1.0)
        with np.errstate(all="ignore"):
            row = np.nan_to_num(np.abs(np.log(widening)), posinf=0).argmax()
        effect = (
            f" The interval for {table.names[row]} should be {widening[row]:.3g} times as wide."
        )
        message = lead + effect * bool(affected[row] and np.isfinite(widening[row]))
        advice = "Report the robust intervals here, or fit a model that has this variance."
        yield Finding("model", "warning", message, advice, found.value, evidence.names(affected))
    elif robust.any():
        message = f"{lead} The Wald intervals are close to robust ones all the same."
        advice = "They can stand, but do not use this model to predict single responses."
        yield Finding("model", "note", message, advice, found.value)
    if (bare := ~robust & ~np.isnan(table.low) & ~evidence.unidentified).any():
        names = evidence.names(bare)
        opening = "" if robust.any() else f"{lead} "
        message = f"{opening}No robust interval can be had for {listed(names)}."
        advice = "The interval here rests on the model's variance, so do not rely on its width."
        yield Finding("model", "warning", message, advice, found.value, names)


def mean(evidence: Evidence) -> Iterator[Finding]:
    """Pregibon's (1980) link test, as a score test of the squared predictor with a robust variance."""
    fit = evidence.core
    likelihood = fit.expansion.likelihood
    cases, axes, leverage = evidence.cases
    if not isinstance(likelihood, GLMLikelihood):
        raise InputError("the link test is for normal, binomial, Poisson and gamma regressions")
    eta, counts = likelihood.predictor(fit.point), cases.frequencies
    scale = np.sqrt(likelihood.fisher_weights(eta) / counts)
    with np.errstate(all="ignore"):
        slopes = (
            likelihood.precision
            * likelihood.family.loss_derivatives(likelihood.y, likelihood.link, eta)[0]
        )
        residuals = np.where(scale > 0, slopes / scale, 0.0)
    square = scale * (eta - np.average(eta, weights=counts)) ** 2
    new = square - cases.roots @ (axes @ ((counts * square) @ cases.roots @ axes))
    free, room = 1 - leverage, counts @ new**2
    if not room > 1e-10 * (counts @ square**2) or np.ptp(eta) <= 1e-9 * np.abs(eta).max():
        return
    terms = np.where(free > 1 - FULL_LEVERAGE, new * residuals, 0.0)
    robust = counts @ (terms / np.maximum(free, 1 - FULL_LEVERAGE)) ** 2
    # Where the rare outcomes have not occurred, squared residuals understate the variance.
    total, spread = counts @ terms, counts @ residuals**2
    with np.errstate(all="ignore"):
        model = room * (spread / (counts @ free) if likelihood.dispersion else 1.0)
        pvalue = float(special.chdtrc(1, total**2 / max(robust, model)))
        share = total**2 / room / spread
    if pvalue < LINK_TEST_SIZE and share > LINK_TEST_SHARE and fit.dispersion != 0:
        message = (
            f"The mean does not follow the model: the residuals bend with the linear predictor "
            f"({p_is(pvalue)}), which accounts for {100 * share:.0f}% of their variance."
        )
        advice = (
            "Try a transformation, an interaction or another link. Until then the coefficients "
            "describe only the nearest such model."
        )
        yield Finding("model", "warning", message, advice, pvalue, evidence.table.names)


def penalty(evidence: Evidence) -> Iterator[Finding]:
    """How far the penalty has moved the estimate from where the data alone put it."""
    fit, plain, table = evidence.fit, evidence.plain, evidence.table
    if plain.existence.problem.penalty is not None:
        raise InputError("the fit without its penalty is not determined")
    if plain is fit:
        return
    with np.errstate(all="ignore"):
        errors = standard_errors(plain)
        pulls = (np.abs(fit.alpha - plain.alpha) / errors)[evidence.chosen]
        shrinkage = (standard_errors(fit) / errors)[evidence.chosen]
    pulls = np.where(np.isfinite(pulls), pulls, 0.0)
    narrowed = (shrinkage * TOO_NARROW < 1) & (pulls > 0)
    if (affected := table.differs & ((pulls > PULL) | narrowed)).any():
        row = (pulls * affected).argmax()
        message = (
            f"The penalty moves {table.names[row]} from {plain.alpha[evidence.chosen[row]]:.4g} to "
            f"{table.estimate[row]:.4g}, which is {pulls[row]:.1f} standard errors"
            + f", and cuts its standard error by {1 - shrinkage[row]:.0%}" * bool(narrowed[row])
            + "."
        )
        advice = (
            "That may help prediction, but a Wald interval about such an estimate does not cover. "
            "Report the intervals here, which need not be centred on it."
        )
        yield Finding("model", "warning", message, advice, pulls[row], evidence.names(affected))
