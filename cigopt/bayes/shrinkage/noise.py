"""The kernel that the arguments of `shrink` describe."""

from typing import Any

import numpy as np
import scipy
from scipy import special

from cigopt.bayes.mixture.kernels import Kernel, NormalKernel
from cigopt.errors import InputError
from cigopt.models.families.normal import Normal
from cigopt.util.validation import Array

# With more degrees of freedom than this, a t law is taken as normal.
MOST_DF = 1e4


class LocationKernel(NormalKernel):
    """(x - theta) / sd has a given `law`: anything with `logpdf` and `cdf`."""

    is_normal = False

    def __init__(self, family: Normal, law: Any) -> None:
        if not all(callable(getattr(law, name, None)) for name in ("logpdf", "cdf")):
            raise InputError(
                f"with se, kernel is the law of (x - effect) / se, and needs logpdf and cdf as "
                f"scipy.stats.laplace() has; got {law!r}. For counts, leave se out"
            )
        self.family, self.law = family, law

    def log_density(self, x: Array, argument: Any, theta: Array) -> Array:
        z = (x - theta) / argument
        log = np.asarray(self.law.logpdf(z), dtype=float)
        if log.shape != z.shape or not (log < np.inf).all():
            raise InputError(
                "kernel's logpdf must give a number or -inf for each entry of an array"
            )
        return log - np.log(argument)

    def log_tails(self, edge: Array, argument: Any, theta: Array) -> tuple[Array, Array]:
        below = self.law.cdf((edge - theta) / argument)
        return np.log(below), np.log1p(-below)


class StudentT:
    """The t law. scipy's is ten times slower, for checks that are not needed here."""

    def __init__(self, df: float) -> None:
        self.df = df

    def logpdf(self, z: Array) -> Array:
        constant = -special.betaln(self.df / 2, 0.5) - np.log(self.df) / 2
        return constant - (self.df + 1) / 2 * np.log1p(z * z / self.df)

    def cdf(self, z: Array) -> Array:
        return special.stdtr(self.df, z)


def moderated(se: Array, df: float) -> tuple[Kernel, Array, float]:
    """The kernel for errors that were estimated on `df` degrees of freedom, its scales and its df.

    Given its own estimated error, a unit's t statistic does not have the t law: a small error is
    more often an underestimate. It does once the variances are shrunk toward each other (Smyth
    2004; Lu and Stephens 2019). Errors that vary less than their estimation alone would make them
    are not independent estimates, as with one pooled variance, and are left as they are.
    """
    log = 2 * np.log(se) - special.digamma(df / 2) + np.log(df / 2)
    own = float(special.polygamma(1, df / 2))
    spread = log.var(ddof=1) if se.size > 2 else 0.0
    if spread > own / 2:
        # The variance of a variance keeps few units from being pooled completely.
        excess = max(spread - own, own / np.sqrt(se.size))
        half = scipy.optimize.brentq(
            lambda a: special.polygamma(1, a) - excess, 1e-8, 2 + 2 / excess
        )
        common = np.exp(log.mean() + special.digamma(half) - np.log(half))
        se, df = np.sqrt((2 * half * common + df * se**2) / (2 * half + df)), df + 2 * half
    family = Normal(sd=se)
    return NormalKernel(family) if df > MOST_DF else LocationKernel(family, StudentT(df)), se, df
