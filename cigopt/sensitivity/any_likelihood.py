"""The screen of a likelihood that gives each case's score, but not the moments of its responses."""

import numpy as np
from scipy import special

from cigopt.data import design
from cigopt.fitting.fit import Fit
from cigopt.fitting.satterthwaite import Jackknife
from cigopt.models.parts import need
from cigopt.sensitivity.residuals import live_part
from cigopt.sensitivity.screen import Screen, asymmetry
from cigopt.util.validation import Array


def screen_by_cases(fit: Fit, contrast: Array) -> Screen:
    """White's (1982) comparison of the sandwich with the information, along one contrast.

    Its null law comes from the cases themselves. That is sound only on the side that matters, where
    the model's variance is too small, so the other side is not tested.
    """
    basis, absent = fit.expansion.basis, np.full(1, np.nan)
    with np.errstate(all="ignore"):
        cases = need(fit.expansion.likelihood.cases(fit.point), "cases", "a sensitivity analysis")
        counts, row = cases.frequencies, contrast @ basis
        influence = design.dense(cases.scores @ basis) @ row
        variance, squares = row @ row, influence**2
        robust = (
            Jackknife(cases, basis, None).covariance(row[None])[0].item() if variance else np.nan
        )
        plain = counts @ squares
        spread = np.sqrt(counts @ (squares - plain / counts.sum()) ** 2) / plain
        pvalue = np.minimum(2 * special.ndtr(-np.log([plain / variance]) / spread), 1.0)
        rows = live_part(fit)[0].rows
        shares = np.zeros((1, counts.size if isinstance(rows, slice) else len(fit.fitted)))
        shares[0, rows] = counts * squares / plain
        return Screen(
            dispersion=1.0,
            dispersion_df=np.inf,
            dispersion_pvalue=np.nan,
            errors=np.sqrt([[variance, variance, robust if robust < np.inf else np.nan]]),
            score_pvalue=pvalue,
            direction_pvalue=pvalue,
            cubic_pvalue=absent,
            asymmetry_pvalue=asymmetry(influence[None], counts),
            shares=shares,
            expected_shares=np.nan * shares,
            influence=influence[None],
        )
