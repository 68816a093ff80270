"""The NPMLE's loss and its Newton steps, on a working set of grid points or on all of them."""

from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from cigopt.bayes.mixture.sample import Sample
from cigopt.bayes.mixture.units import blocks
from cigopt.errors import SolverFailure
from cigopt.solvers.newton.loop import Step
from cigopt.util.linalg import Quadratic, cholesky, nnls
from cigopt.util.tolerances import EPS
from cigopt.util.validation import Array

STARTING_POINTS, EM_STEPS = 12, 5
# A step may cut an observation's likelihood to this share; it regains it only by doubling.
DEEPEST_CUT = 0.02


class MixtureLoss:
    """n sum(g) - sum_i log f_i, whose minimum over g >= 0 has sum(g) = 1. For one solve only."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample

    def marginal(self, g: Array) -> Array:
        """f, for each row."""
        return self.sample.mixed(g)

    def loss(self, g: Array) -> float:
        sample, marginal = self.sample, self.marginal(g)
        if not marginal.min() > 0:
            return np.inf
        return float(sample.total * g.sum() - sample.counts @ np.log(marginal))

    def gradient(self, marginal: Array) -> Array:
        """-n d_j, for each grid point."""
        return self.sample.total - self.sample.grid_sums(marginal)

    def derivatives(self, g: Array) -> Quadratic:
        """For steps that keep sum(g). Neighbouring points are so alike that the root has few rows."""
        marginal = self.marginal(g)
        hessian = self._gram(self.sample.matrix, marginal, 1.0)
        lengths = np.sqrt(hessian.diagonal() + 1e-6 * self.sample.total)
        values, vectors = np.linalg.eigh(hessian / np.outer(lengths, lengths))
        seen = values >= 1e-14 * values[-1]
        root = np.sqrt(values[seen, None]) * vectors.T[seen] * lengths
        return Quadratic(self.gradient(marginal), root, hessian)

    def step_limit(self, g: Array, step: Array) -> float:
        deepest = -(self.marginal(step) / self.marginal(g)).min()
        return float((1 - DEEPEST_CUT) / max(deepest, 1 - DEEPEST_CUT))

    def start(self, near: Array | None = None) -> Array:
        """A few grid points, or the prior `near`, with more where a row is far from all of them."""
        sample, g = self.sample, np.zeros(self.sample.grid.size)
        if near is None:
            g[np.linspace(0, g.size - 1, STARTING_POINTS).round().astype(int)] = 1
        else:
            g += near
        cover, least = sample.at(np.flatnonzero(g)).max(axis=0), 0.01 if near is None else 1e-8
        while (far := np.flatnonzero(cover < least)).size:
            fresh = np.unique(sample.likeliest(far[:: max(far.size // STARTING_POINTS, 1)]))
            g[fresh] = 1 if near is None else 1 / sample.total
            cover = np.maximum(cover, sample.at(fresh).max(axis=0))
        if near is None:
            held, rows = g > 0, sample.at(np.flatnonzero(g))
            for _ in range(EM_STEPS):
                g[held] *= rows @ (sample.counts / (g[held] @ rows)) / sample.total
        return g

    def _gram(self, rows: Array, marginal: Array, centre: float) -> Array:
        gram, roots = np.zeros((len(rows), len(rows))), np.sqrt(self.sample.counts)
        for part in blocks(marginal.size, min(len(rows), 64)):
            scaled = rows[:, part] * (roots[part] / marginal[part])
            if centre:
                scaled -= centre * roots[part]
            gram += scaled @ scaled.T
        return gram


class WorkingSetLoss(MixtureLoss):
    """The same, with a model on the support and the local maxima of d_j alone (Wang 2007)."""

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample)
        self._points, self._rows = np.zeros(0, dtype=int), np.zeros((0, sample.counts.size))

    def marginal(self, g: Array) -> Array:
        if np.count_nonzero(g[self._points]) < np.count_nonzero(g):
            self._work_on(np.flatnonzero(g))
        return g[self._points] @ self._rows

    def admitted(self, g: Array) -> Array:
        """A start near `g` that the steps can take."""
        return g

    def multipliers(self, g: Array) -> tuple[dict[str, Any], tuple[str, ...]]:
        """Those of the constraints that the steps keep, and the names of any that bind."""
        return {}, ()

    def gap(self, g: Array) -> float:
        """n max_j d_j, beyond rounding: by concavity, no prior's log-likelihood is higher by more."""
        steepest = self._steepest(self.gradient(self.marginal(g)))
        return float(np.maximum(-steepest - 16 * EPS * self.sample.total, 0))

    def derivatives(self, g: Array) -> Quadratic:
        marginal = self.marginal(g)
        gradient = self.gradient(marginal)
        members, self._shapes, self._rays = self._span(g, gradient)
        hessian = self._gram(self._rows, marginal, 0.0)
        diagonal = np.diag(hessian.diagonal() + self.sample.total)
        for damping in (1e-14, 1e-12, 1e-9):
            if (factor := cholesky(hessian + damping * diagonal, 0.0)) is not None:
                self._factor = factor
                return Quadratic(gradient, factor @ members)
        raise SolverFailure("the derivatives are not finite")

    def step(self, g: Array, model: Quadratic) -> Step:
        """The model's minimiser over sums of the rays, by non-negative least squares."""
        factor, gradient = self._factor, self._shapes @ model.gradient
        goal = model.root @ g - solve_triangular(factor, gradient, trans="T", check_finite=False)
        columns = factor @ self._rays.T
        lengths = np.linalg.norm(columns, axis=0)
        weights = nnls(columns / lengths, goal)[0] / lengths
        return Step(weights @ self._rays @ self._shapes)

    def _steepest(self, gradient: Array) -> float:
        """The least slope toward any prior."""
        return float(gradient.min())

    def _span(self, g: Array, gradient: Array) -> tuple[Array, Array, Array]:
        """Choose the model's unknowns, which are masses, and put their likelihoods in `_rows`.

        Returns the grid points of each, how it is spread over them, and the rays of their cone.
        """
        self._work_on(np.flatnonzero(troughs(gradient) | (g > 0)))
        members = 1.0 * (self._points[:, None] == np.arange(g.size))
        return members, members, np.eye(len(members))

    def _work_on(self, points: Array) -> None:
        if not np.array_equal(points, self._points):
            self._points, self._rows = points, self._rows[:0]  # Frees the old rows first.
            self._rows = self.sample.at(points)


def troughs(values: Array) -> Array:
    """Which are negative local minima."""
    padded = np.concatenate([[np.inf], values, [np.inf]])
    return (values < 0) & (values < padded[:-2]) & (values <= padded[2:])
