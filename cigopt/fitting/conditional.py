"""The exact law of a count, a proportion, a ratio of rates, or the odds ratio of 2 x 2 tables."""

from collections.abc import Callable

import numpy as np
from scipy import special

from cigopt.errors import InputError
from cigopt.models.families.binomial import Binomial
from cigopt.models.families.poisson import Poisson
from cigopt.models.glm_likelihood import GLMLikelihood
from cigopt.models.likelihood import Likelihood
from cigopt.util import validation as check
from cigopt.util.linalg import expanded
from cigopt.util.validation import Array

# For one stratum; and for several, whose laws take the square of their length to convolve.
MAX_OUTCOMES, MAX_CONVOLVED = 200_000, 20_000
SCOPE = (
    "an exact calibration takes one count or proportion, or two groups under the canonical link, "
    "with an intercept for each stratum and nothing else"
)
# From the target's value to the chances of less than, just, and more than what was seen.
Tails = Callable[[float], tuple[float, float, float]]


def exact_tails(likelihood: Likelihood, contrast: Array) -> Tails:
    """The law of the statistic that is sufficient for the contrast, given the other statistics."""
    if not isinstance(likelihood, GLMLikelihood) or not likelihood.family.is_discrete:
        raise InputError(f"{SCOPE}; this is no Poisson or binomial GLM")
    X, counts = expanded(likelihood.X), np.rint(likelihood.weights * likelihood.y)
    family = likelihood.family
    is_truncated = isinstance(family, Poisson) and family.truncated
    if is_truncated or not np.allclose(counts, likelihood.weights * likelihood.y, 1e-12, 0):
        raise InputError(f"{SCOPE}; these responses are not plain counts")
    sizes = likelihood.weights * getattr(family, family.argument)
    x, offset = X @ contrast / (contrast @ contrast), likelihood.offset
    if isinstance(family, Poisson) and likelihood.uncurved:
        sizes, offset = sizes * np.exp(offset), np.zeros(x.size)
    if contrast.size == 1 and np.ptp(x) == np.ptp(offset) == 0:
        return _one_sample(likelihood, counts.sum(), sizes.sum(), x[0], offset[0])
    nuisance = X - np.outer(x, contrast)
    rows, strata = np.unique(
        np.round(nuisance / np.abs(X).max(), 9) + 0.0, axis=0, return_inverse=True
    )
    if not likelihood.uncurved or np.ptp(offset) or len(rows) != contrast.size - 1:
        raise InputError(SCOPE)
    strata, least = strata.ravel(), np.full(len(rows), np.inf)
    np.minimum.at(least, strata, x)
    above = x - least[strata]
    treated = above > above.max() / 2
    if not np.allclose(above, treated * above.max(), 0, 1e-9 * above.max()):
        raise InputError(f"{SCOPE}; the target's column takes more than two values in a stratum")
    tables = np.array([np.bincount(strata, w) for w in (counts, sizes * treated, sizes * ~treated)])
    return _two_samples(tables.T, counts @ treated, above.max(), isinstance(family, Binomial))


def _one_sample(
    likelihood: GLMLikelihood, count: float, size: float, x: float, offset: float
) -> Tails:
    def tails(value: float) -> tuple[float, float, float]:
        eta = np.clip([x * value + offset], likelihood.low, likelihood.high)
        with np.errstate(all="ignore"):
            mean = min(float(likelihood.link.mean(eta)[0]), 1e200)
        if isinstance(likelihood.family, Binomial):
            below = special.betaincc(count, size - count + 1, mean) if count else 0.0
            above = special.betainc(count + 1, size - count, mean) if count < size else 0.0
        else:
            below = special.gammaincc(count, size * mean) if count else 0.0
            above = special.gammainc(count + 1, size * mean)
        at = _mass(count, size, mean, isinstance(likelihood.family, Binomial))
        return (below, at, above) if x > 0 else (above, at, below)

    return tails


def _mass(count: float, size: float, mean: float, is_binomial: bool) -> float:
    if is_binomial:
        rest = special.xlog1py(size - count, -mean)
        return float(np.exp(_log_choose(size, count) + special.xlogy(count, mean) + rest))
    return float(
        np.exp(special.xlogy(count, size * mean) - size * mean - special.gammaln(count + 1))
    )


def _two_samples(tables: Array, seen: float, step: float, is_binomial: bool) -> Tails:
    """Each row of `tables` has a stratum's total, and the sizes of its treated and other groups."""
    total, treated, other = tables.T
    low = np.maximum(total - other, 0) if is_binomial else total * (other == 0)
    high = np.minimum(total, treated) if is_binomial else total * (treated > 0)
    advice = "At that size the default calibration is as good."
    most = MAX_CONVOLVED if np.count_nonzero(high > low) > 1 else MAX_OUTCOMES
    check.within_limit("the exact law", (high - low).sum(), most, "outcomes", advice)
    laws = []
    for i in np.flatnonzero(high > low):
        hits = np.arange(low[i], high[i] + 1)
        if is_binomial:
            laws.append(_log_choose(treated[i], hits) + _log_choose(other[i], total[i] - hits))
        else:
            laws.append(_log_choose(total[i], hits) + hits * np.log(treated[i] / other[i]))
    log_weights, position = _convolve(laws or [np.zeros(1)]), round(seen - low.sum())

    def tails(value: float) -> tuple[float, float, float]:
        law = special.softmax(log_weights + step * value * (np.arange(log_weights.size) - position))
        return law[:position].sum(), law[position], law[position + 1 :].sum()

    return tails


def _convolve(laws: list[Array]) -> Array:
    """In logarithms, since any tail may matter at some value of the target."""
    total = laws[0]
    for law in laws[1:]:
        short, long = sorted((total, law), key=len)
        total = np.full(short.size + long.size - 1, -np.inf)
        for i, term in enumerate(short):
            total[i : i + long.size] = np.logaddexp(total[i : i + long.size], long + term)
    return total


def _log_choose(n: Array | float, k: Array | float) -> Array:
    return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)
