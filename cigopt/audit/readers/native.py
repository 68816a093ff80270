"""cigopt's own fits."""

import numpy as np

from cigopt.audit.claim import Claim
from cigopt.audit.readers.rebuild import cannot_rebuild
from cigopt.errors import InputError
from cigopt.fitting.fit import Fit
from cigopt.models.dispersion import KNOWN
from cigopt.util.validation import Array


def read(fit: Fit) -> Claim:
    """A fit, with the Wald intervals of its default standard errors."""
    model = fit.problem.model
    if model.default_penalty is not None:
        why = (
            "its coefficients mean nothing singly. Use fit.goodness_of_fit() and cg.stability(fit)"
        )
        raise cannot_rebuild(f"a fit of {type(model).__name__}", why)
    return Claim(
        source=repr(model) + f", with {fit.problem.penalty!r}" * (fit.problem.penalty is not None),
        fit=fit,
        estimate=fit.alpha,
        errors=standard_errors(fit),
        df=(fit.likelihood.dispersion or KNOWN).df,
        rows=model.rows.labels,
        dropped=model.dropped,
    )


def standard_errors(fit: Fit, kind: str = "auto") -> Array:
    """Those of `fit`, or NaN if it has none."""
    try:
        return fit.standard_errors(kind)
    except InputError:
        return np.full(fit.alpha.size, np.nan)
