"""Newton steps on the positions and masses of a discrete prior's atoms, free of any grid."""

import numpy as np

from cigopt.bayes.mixture.sample import NEGLIGIBLE, Sample
from cigopt.bayes.mixture.units import blocks
from cigopt.util.linalg import cholesky
from cigopt.util.validation import Array

MAX_STEPS = 12
# In standard errors: the step of the finite differences, and the longest move of an atom.
DIFFERENCE, LONGEST_MOVE = 1e-3, 0.3


def merged(position: Array, masses: Array, within: float) -> tuple[Array, Array]:
    """Each run of atoms that are `within` this distance of the next, as one at its mean."""
    run = np.append(0, np.cumsum(np.diff(position) > within))
    totals, first = np.bincount(run, masses), position[np.unique(run, return_index=True)[1]]
    return first + np.bincount(run, masses * (position - first[run])) / totals, totals


def polished(
    sample: Sample, position: Array, masses: Array, error: float, log_marginal: Array
) -> tuple[Array, Array] | None:
    """The nearby maximum of the likelihood, or None if the steps do not lead to one.

    Args:
        position: Of the atoms, on the kernel's stabilised scale. One at an end of it stays there.
        error: A standard error on that scale.
        log_marginal: Of each row under any prior close to this one, as a scale.
    """
    kernel, size = sample.mixture.kernel, masses.size
    low, high = kernel.stabilise(np.array(kernel.family.bounds, dtype=float))
    for _ in range(MAX_STEPS):
        room = np.minimum(position - low, high - position)
        moving = np.append(np.ones(size, dtype=bool), room > DIFFERENCE * error)
        gradient, information = _derivatives(sample, position, masses, error, log_marginal)
        information = information[np.ix_(moving, moving)]
        if not np.isfinite(information).all() or cholesky(information, 0.0) is None:
            return None
        step = np.zeros(2 * size)
        step[moving] = np.linalg.solve(information, gradient[moving])
        step /= max(1, -2 * step[:size].min(), np.abs(step[size:]).max() / LONGEST_MOVE)
        masses, position = masses * (1 + step[:size]), position + error * step[size:]
        position = position.clip(low, high)
        if np.abs(step).max() < 1e-7:
            return position, masses / masses.sum()
    return None


def _derivatives(
    sample: Sample, position: Array, masses: Array, error: float, log_marginal: Array
) -> tuple[Array, Array]:
    """Of  sum_i log f_i - n sum(g),  in relative masses and then positions: gradient, -Hessian."""
    mixture, size = sample.mixture, masses.size
    theta = mixture.kernel.restore((position + error * DIFFERENCE * np.c_[[-1, 0, 1]]).ravel())
    sums, information = np.zeros((3, size)), np.zeros((2 * size, 2 * size))
    for rows in blocks(sample.x.size, theta.size):
        log = mixture.log_matrix(sample.x[rows], sample.argument[rows], theta) - log_marginal[rows]
        parts = np.exp(log.clip(NEGLIGIBLE, -NEGLIGIBLE)).reshape(3, size, -1) * masses[:, None]
        left, here, right = parts / parts[1].sum(axis=0)
        slope, hessian = (
            (right - left) / (2 * DIFFERENCE),
            (left + right - 2 * here) / DIFFERENCE**2,
        )
        scores = np.vstack([here, slope])
        information += (scores * sample.counts[rows]) @ scores.T
        sums += np.array([here, slope, hessian]) @ sample.counts[rows]
    derivatives, hessians = np.diag(sums[1]), np.diag(sums[2])
    information -= np.block([[np.zeros((size, size)), derivatives], [derivatives, hessians]])
    return np.append(sums[0] - sample.total * masses, sums[1]), information
