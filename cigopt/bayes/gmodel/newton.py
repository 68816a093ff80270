"""A g-model's derivatives, at one alpha or at a row each, and quick searches under `Norm`."""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from cigopt.bayes.mixture.likelihoods import NEGLIGIBLE
from cigopt.bayes.mixture.marginal import MOST_KERNELS
from cigopt.bayes.mixture.sample import Sample
from cigopt.core.batch import Streams
from cigopt.data.counts import Counts
from cigopt.solvers.newton.stack import Stack
from cigopt.util.validation import Array

# A step may change the logarithm of a grid point's probability by this much.
LONGEST_STEP = 3.0
QUICK_STEPS = 25
# A stack takes this many scores at a time, and at most this many likelihoods.
CACHED_ENTRIES, STACKED_ENTRIES = 200_000, 500_000


def prior_at(Q: Array, alpha: Array) -> Array:
    """g, Efron (5.11)."""
    log = Q @ alpha.T
    g = np.exp(log - log.max(axis=0))
    return (g / g.sum(axis=0)).T


def derivatives(Q: Array, matrix: Array, counts: Array, g: Array) -> tuple[Array, Array]:
    """The gradient and Hessian of minus the log-likelihood: Efron's Remark I."""
    centred, marginal = Q.T - (g @ Q)[..., None], g @ matrix
    rows = centred * g[..., None, :]
    scores = (rows.reshape(-1, len(Q)) @ matrix).reshape(*rows.shape[:-1], -1)
    scores *= (np.sqrt(counts) / marginal)[..., None, :]
    surplus = g * ((counts / marginal) @ matrix.T - counts.sum(axis=-1, keepdims=True))
    return -surplus @ Q, scores @ scores.mT - (centred * surplus[..., None, :]) @ centred.mT


def approach(sample: Sample, Q: Array, squares: Array) -> Array | None:
    """Where plain Newton steps from 0 settle under the penalty  sqrt(squares' alpha^2),  if they do."""
    matrix, counts, diagonal = sample.matrix, sample.counts, np.diag(squares)
    alpha, step, least = np.zeros(squares.size), 0.0, np.inf
    for _ in range(QUICK_STEPS):
        g, pull = prior_at(Q, alpha), squares * alpha
        norm = np.sqrt(pull @ alpha)
        if not (value := norm - counts @ np.log(g @ matrix)) <= least + 1e-9:
            step /= 2
            alpha -= step
            continue
        least = value
        gradient, hessian = derivatives(Q, matrix, counts, g)
        if norm:
            pull /= norm
            gradient += pull
            hessian += (diagonal - pull[:, None] * pull) / norm
        elif (slope := np.sqrt(gradient @ (gradient / squares))) > 1:
            gradient *= 1 - 1 / slope
            hessian += diagonal
        else:  # The kink holds.
            return None
        step, failed = lapack.dposv(hessian, -gradient)[1:]
        if failed:
            values, vectors = lapack.dsyev(hessian)[:2]
            step = vectors @ (gradient @ vectors / -np.abs(values))
        elif norm and -gradient @ step < 1e-10:
            return alpha + step
        change = Q @ step
        step *= LONGEST_STEP / max(np.abs(change - g @ change).max(), LONGEST_STEP)
        alpha += step
    return None


class PriorStack(Stack):
    """The same objective for many samples, at  alpha = centre + basis x.

    A row of data counts the outcomes `x`, which go with these arguments of the kernel.
    """

    def __init__(
        self, sample: Sample, Q: Array, squares: Array, centre: Array, x: Array, argument: Array
    ) -> None:
        self.sample, self.Q, self.squares, self.centre = sample, Q, squares, centre
        self.start, self.size = np.zeros(centre.size), 1 + CACHED_ENTRIES // (x.size * centre.size)
        # Complex numbers sort by their real part first, so that one search finds a pair.
        self._keys = np.unique(x + 1j * np.minimum(argument, 1e300))
        log = sample.mixture.log_matrix(self._keys.real, self._keys.imag, sample.grid)
        self._matrix = np.exp(np.maximum(log - log.max(axis=0).clip(-1e300), NEGLIGIBLE))
        units, self.basis = sample.units, np.eye(centre.size)
        own = self._counted(units.x, units.argument, units.counts)
        values, vectors = np.linalg.eigh(self.derivatives(own[None], self.start[None])[1][0])
        self.basis = vectors / np.sqrt(np.abs(values))

    @classmethod
    def of(
        cls, sample: Sample, Q: Array, squares: Array, centre: Array, method: str
    ) -> "PriorStack | None":
        """None unless the outcomes that can be drawn are few."""
        mixture, x, argument = sample.mixture, sample.units.x, sample.units.argument
        if method == "parametric":
            is_counted = mixture.cells is not None or (
                mixture.has_kernel and mixture.kernel.discrete
            )
            if not is_counted or np.unique(argument).size > MOST_KERNELS:
                return None
            x, argument = np.append(x, sample.nodes.x), np.append(argument, sample.nodes.argument)
        is_small = x.size * sample.grid.size <= STACKED_ENTRIES
        return cls(sample, Q, squares, centre, x, argument) if is_small else None

    def draw(self, streams: Streams, method: str) -> Array:
        sample, units, g = self.sample, self.sample.units, prior_at(self.Q, self.centre)
        x, argument = units.x[units.row], units.argument[units.row]

        def one(rng: np.random.Generator) -> Array:
            if method == "case":
                return self._counted(x, argument, sample.drawn_tally(rng))
            if isinstance(data := sample.simulate(g, rng), Counts):
                return self._counted(data.values, argument[0], data.counts)
            return self._counted(sample.mixture.as_seen(data), argument, np.ones(data.size))

        return np.array([one(rng) for rng in streams])

    def derivatives(self, data: Array, x: Array) -> tuple[Array, Array]:
        alpha, basis = self.parameters(x), self.basis
        gradient, hessian = derivatives(self.Q, self._matrix, data, prior_at(self.Q, alpha))
        norm = np.sqrt(alpha**2 @ self.squares)[:, None]
        pull = self.squares * alpha / norm
        hessian += (np.diag(self.squares) - pull[:, None] * pull[..., None]) / norm[..., None]
        return (gradient + pull) @ basis, basis.T @ hessian @ basis

    def step_limit(self, x: Array, step: Array) -> Any:
        change = step @ (self.Q @ self.basis).T
        change -= np.vecdot(self.estimates(x), change)[:, None]
        return LONGEST_STEP / np.maximum(np.abs(change).max(axis=1), LONGEST_STEP)

    def is_attained(self, data: Array, x: Array) -> Array:
        """The penalty bounds every parameter, so only its kink is left to fear."""
        return self.parameters(x) ** 2 @ self.squares > 1e-6

    def parameters(self, x: Array) -> Array:
        return self.centre + x @ self.basis.T

    def estimates(self, x: Array) -> Array:
        return prior_at(self.Q, self.parameters(x))

    def _counted(self, x: Array, argument: Array, counts: Array) -> Array:
        """NaN if an outcome was not foreseen."""
        keys = x + 1j * np.minimum(argument, 1e300)
        places = np.searchsorted(self._keys[:-1], keys)
        is_foreseen = (self._keys[places] == keys).all()
        return np.bincount(places, counts, self._keys.size) * (1 if is_foreseen else np.nan)
