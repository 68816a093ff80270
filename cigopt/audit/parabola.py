"""In a large sample, a check that the Wald interval is the likelihood's, in place of a profile."""

import numpy as np
from scipy import special

from cigopt.errors import InputError
from cigopt.fitting.fit import Fit
from cigopt.fitting.incidental import factor_of
from cigopt.fitting.information import hessian_on
from cigopt.inference.calibrations.wald import Estimate, Wald
from cigopt.models.dispersion import KNOWN
from cigopt.util.validation import Array

# With fewer entries in the design than this, profiles are quick enough; and with fewer rows for each
# parameter than this, the check seldom passes.
LARGE_DESIGN, ROWS_EACH = 300_000, 50
# How far, in standard errors, skewness or the other parameters may each move an end.
SLACK = 0.04
RULE = "observed errors, since the log-likelihood is a parabola across the interval"


def parabola(fit: Fit, weights: Array, level: float) -> Wald | None:
    """Wald's rule for a target, if the information hardly changes between the interval's ends.

    A change M in the standardised information moves an end z by at most about z |M| / 6 through the
    profile's skewness, and by tr M / 2z through the determinants in r*. A small M is odd in the step,
    so at the second end it is enough to look at the likelihood.
    """
    likelihood, dispersion = fit.expansion.likelihood, fit.likelihood.dispersion or KNOWN
    problem = fit.existence.problem
    is_plain = problem.penalty is None and not problem.constraints and not fit.face.restrictions
    is_large = likelihood.size >= max(LARGE_DESIGN, ROWS_EACH * fit.point.size**2)
    if not is_large or not is_plain or not fit.exists or dispersion.shortfall < 1:
        return None
    if factor_of(likelihood) is not None:  # Its profile is the quicker, and knows the levels.
        return None
    try:
        basis, z = fit.expansion.observed_basis, special.ndtri((1 + level) / 2)
    except InputError:
        return None
    along = weights @ basis
    step = z * basis @ along / np.linalg.norm(along)
    for end in (fit.point - step, fit.point + step):
        edges = likelihood.domain.near(end)
        if edges is not None and edges.excess(end).max() > 0:
            return None
    with np.errstate(all="ignore"):
        change = hessian_on(likelihood.derivatives(fit.point + step), basis) - np.eye(along.size)
        root = np.sqrt(2 * (likelihood.loss(fit.point - step) - likelihood.loss(fit.point)))
    if not (np.isfinite(change).all() and abs(root - z) <= 2 * SLACK):
        return None
    if max(z * np.abs(np.linalg.eigvalsh(change)).max() / 6, abs(change.trace()) / (2 * z)) > SLACK:
        return None
    variance = np.array([[along @ along]])
    return Wald(Estimate(np.array([weights @ fit.point]), variance, dispersion.df), RULE)
