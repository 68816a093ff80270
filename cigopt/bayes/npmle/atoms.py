"""Newton steps on the positions and masses of a discrete prior's atoms, free of any grid."""

import numpy as np

from cigopt.bayes.mixture.sample import Sample
from cigopt.util.validation import Array

MAX_STEPS = 12
# In an atom's own standard errors: the step of the finite differences, and its longest move.
DIFFERENCE, LONGEST_MOVE = 1e-3, 0.3
STENCIL = np.array([[0, 1, 0], [-0.5, 0, 0.5], [1, -2, 1]]) / DIFFERENCE ** np.c_[[0, 1, 2]]
# Atoms closer than this, in the same units, may be standing in for one.
TOO_CLOSE = 0.5
# Atoms that have far to go get there sooner by an exchange of points. So few damped steps are
# taken, until they promise less log-likelihood than this.
MOST_DAMPED, NEAR_TOP = 2, 0.01


def resolution(sample: Sample, g: Array) -> Array:
    """For each atom of `g`, the standard error of the units that it explains, by mean precision."""
    rows, weights = sample.at(np.flatnonzero(g)), sample.counts / sample.mixed(g)
    precision = sample.mixture.kernel.error(sample.argument) ** -2.0
    return np.sqrt(rows @ (weights * (precision > 0)) / (rows @ (weights * precision)))


def merged(
    sample: Sample, position: Array, masses: Array, error: Array, log_marginal: Array
) -> tuple[Array, Array, Array]:
    """Each run of close atoms as one at its mean, if mass between them would fit no worse."""
    middles = sample.mixture.kernel.restore((position[1:] + position[:-1]) / 2)
    apart = sample.ratio_sums(middles, log_marginal) < sample.total * (1 - 1e-12)
    apart |= np.diff(position) > TOO_CLOSE * np.minimum(error[1:], error[:-1])
    run = np.append(0, np.cumsum(apart))
    totals, first = np.bincount(run, masses), np.unique(run, return_index=True)[1]
    offsets = np.bincount(run, masses * (position - position[first][run])) / totals
    return position[first] + offsets, totals, error[first]


def polished(
    sample: Sample, position: Array, masses: Array, error: Array, log_marginal: Array
) -> tuple[Array, Array]:
    """The nearby maximum of the likelihood, or as far toward it as the steps keep climbing.

    Args:
        position: Of the atoms, on the kernel's stabilised scale. One at an end of it stays there.
        error: For each atom, a standard error on that scale.
        log_marginal: Of each row under any prior close to this one, as a scale.
    """
    kernel, size = sample.mixture.kernel, masses.size
    low, high = kernel.stabilise(np.array(kernel.family.bounds, dtype=float))
    best, height, damped = (position, masses), -np.inf, 0
    for _ in range(MAX_STEPS):
        value, gradient, information = _derivatives(sample, position, masses, error, log_marginal)
        if not value >= height - 1e-9 or not np.isfinite(information).all():
            break
        best, height = (position, masses), value
        room = np.minimum(position - low, high - position)
        moving = np.append(np.ones(size, dtype=bool), room > DIFFERENCE * error)
        step, units = np.zeros(2 * size), np.tile(sample.total * masses, 2)[moving]
        step[moving], short = _step(information[np.ix_(moving, moving)], gradient[moving], units)
        if (damped := damped + bool(short and gradient @ step > NEAR_TOP)) > MOST_DAMPED:
            break
        masses, position = masses * (1 + step[:size]), position + error * step[size:]
        position = position.clip(low, high)
        if gradient @ step < 1e-9:
            best = position, masses
            break
    return best[0], best[1] / best[1].sum()


def _step(information: Array, gradient: Array, units: Array) -> tuple[Array, bool]:
    """Newton's step, and whether it was damped: only along negative curvature, or where too long."""
    root = np.sqrt(units)
    values, vectors = np.linalg.eigh(information / np.outer(root, root))
    positive, damping = (vectors * np.maximum(np.abs(values), 1e-12)) @ vectors.T, 0 * units
    while True:
        step = np.linalg.solve(positive + np.diag(damping), gradient / root) / root
        if not (far := np.abs(step) > LONGEST_MOVE).any():
            return step, bool(damping.any())
        damping[far] = np.maximum(4 * damping[far], 1e-4)


def _derivatives(
    sample: Sample, position: Array, masses: Array, error: Array, log_marginal: Array
) -> tuple[float, Array, Array]:
    """sum_i log f_i - n sum(g), with its gradient and -Hessian in relative masses and positions."""
    kernel, size = sample.mixture.kernel, masses.size
    theta = kernel.restore(position + error * DIFFERENCE * np.c_[[-1, 0, 1]])
    sums, information = np.zeros((3, size)), np.zeros((2 * size, 2 * size))
    value, place = sample.total * (1 - masses.sum()), np.arange(2 * size).reshape(2, size)
    for rows, near in sample.bands(theta[1], log_marginal):
        parts = sample.ratios(rows, theta[:, near].ravel(), log_marginal)
        left, here, right = parts = parts.reshape(3, -1, parts.shape[1])
        counts, own = sample.counts[rows], masses[near]
        marginal = own @ here
        value += counts @ np.log(marginal)
        sums[:, near] += parts @ (counts / marginal)
        right -= left
        scores = parts[1:].reshape(-1, marginal.size)
        scores *= np.sqrt(counts) / marginal
        information[np.ix_(*[place[:, near].ravel()] * 2)] += scores @ scores.T
    units = np.append(masses, masses / (2 * DIFFERENCE))
    information *= np.outer(units, units)
    sums = masses * (STENCIL @ sums)
    derivatives, hessians = np.diag(sums[1]), np.diag(sums[2])
    information -= np.block([[np.zeros((size, size)), derivatives], [derivatives, hessians]])
    return value, np.append(sums[0] - sample.total * masses, sums[1]), information
