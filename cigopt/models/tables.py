"""What every likelihood of one table of counts shares."""

import numpy as np
from scipy import special

from cigopt.models.likelihood import Likelihood, itself
from cigopt.models.parts import Cases, ExponentialForm, Sampler
from cigopt.util.validation import Array


class TableLikelihood(Likelihood, ExponentialForm, Sampler):
    """`observed` counts in cells, with a fixed total and `fitted` probabilities."""

    sampler = exponential = itself

    @property
    def saturated_df(self) -> float:
        return float(self.observed().size - 1)

    def deviance(self, alpha: Array) -> float:
        counts = self.observed()
        best = float(special.xlogy(counts, counts / counts.sum()).sum())
        return max(2 * (best - self.saturated + self.loss(alpha)), 0.0)

    def cases(self, alpha: Array) -> Cases | None:
        """A cell is a case, as often as it was seen."""
        counts, geometry = self.observed(), self.geometry(alpha)
        seen = counts > 0
        assert geometry.root_variance is not None
        return Cases(geometry.velocity[seen] / geometry.root_variance[seen, None], counts[seen])

    def natural(self, alpha: Array) -> Array:
        return np.log(self.fitted(alpha))

    def draw(self, alpha: Array, rng: np.random.Generator, count: int) -> Array:
        pi, total = self.fitted(alpha), max(round(self.observed().sum()), 1)
        return rng.multinomial(total, pi / pi.sum(), count).astype(float)
