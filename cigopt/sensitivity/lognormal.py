"""The lognormal as a model for a mean, whose estimate is then not the sample mean."""

import numpy as np

from cigopt.models.families.base import Family
from cigopt.sensitivity.multiplicity import holm
from cigopt.solvers.records import Options
from cigopt.util import validation as check
from cigopt.util.validation import Array

# The tests simulate this many samples, or as many as hold MOST_DRAWS values, but no fewer than FEWEST.
SAMPLES, FEWEST, MOST_DRAWS = 1_999, 399, 20_000_000
BLOCK = 100_000


class LogNormalByMean(Family):
    """log y ~ N(log(mean) - sd^2 / 2, sd^2),  so that a constraint on the mean is linear."""

    parameters = ("mean", "log sd")

    def log_density(self, y: Array, *eta: Array) -> Array:
        return -(self._standard(y, *eta) ** 2) / 2 - eta[1] - np.log(y * np.sqrt(2 * np.pi))

    def derivatives(self, y: Array, *eta: Array) -> tuple[Array, Array]:
        z, mean, sd = self._standard(y, *eta), eta[0], np.exp(eta[1])
        cross = (sd - 2 * z) / (mean * sd)
        second = [[-(1 + z * sd) / (mean * sd) ** 2, cross], [cross, 2 * z * (sd - z) - sd**2]]
        return np.array([z / (mean * sd), z * (z - sd) - 1]), np.array(second)

    def start(self, y: Array) -> list[float]:
        logs = np.log(y)
        return [float(np.exp(logs.mean() + logs.var() / 2)), float(np.log(logs.std()))]

    def check_response(self, name: str, y: Array) -> None:
        check.require(name, y, y > 0, "be positive for a lognormal model")

    def _standard(self, y: Array, mean: Array, log_sd: Array) -> Array:
        return np.log(y / mean) * np.exp(-log_sd) + np.exp(log_sd) / 2


def direction_pvalue(x: Array, level: float, seed: int, options: Options) -> float:
    """The test along the directions x and x^2, which move the mean and its variance.

    Given the mean and sd of the logs, the rest of a lognormal sample has a known law. The test
    draws from that law, and so is exact at any sample size.
    """
    logs, rng = np.log(x), np.random.default_rng(seed)

    def moments(z: Array) -> Array:
        y = np.exp((z - z.mean(-1, keepdims=True)) * (logs.std() / z.std(-1, keepdims=True)))
        return np.array([y.mean(-1), y.var(-1)])

    count = max(
        int(np.clip(MOST_DRAWS // x.size, FEWEST, SAMPLES)), round(min(8 / (1 - level), 1e5))
    )
    own, above, batch = moments(logs[None]), np.zeros(2), 1 + BLOCK // x.size
    for first in range(0, count, batch):
        options.time_left()
        above += (moments(rng.normal(size=(min(batch, count - first), x.size))) >= own).sum(axis=1)
    return float(holm(2 * (1 + np.minimum(above, count - above)) / (1 + count)).min())
