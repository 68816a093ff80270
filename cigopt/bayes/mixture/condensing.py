"""Fewer rows that stand in for very many: to rounding, or well enough for a start."""

import numpy as np

from cigopt.bayes.mixture.kernels import Kernel
from cigopt.bayes.mixture.units import merged
from cigopt.util.validation import Array

NODES = 6
# The error of a rule, for each unit in its cell, and the most that one cell may cost.
TRUNCATION, AFFORDABLE = 1e-14, 1e-8
# The cells of a sketch: in standard errors along, and in their logarithm across.
STEP = 0.05


def by_quadrature(x: Array, counts: Array, sd: float, span: float) -> tuple[Array, Array]:
    """Sorted normal observations, with those of each crowded cell replaced by their Gauss rule.

    Under any prior on an interval of length `span`, the marginal density has no complex zero within
    pi sd^2 / span of the real line. So on cells of width sd^2 / span, its logarithm and every
    likelihood ratio are polynomials of degree 11 to rounding, and a rule of 6 nodes sums those
    exactly. The rules come from Lanczos' recurrence (Golub and Welsch 1969).
    """
    width = sd * (sd / span)
    starts = np.flatnonzero(np.diff(np.floor((x - x[0]) / width), prepend=-1))
    sizes, totals = np.diff(starts, append=x.size), np.add.reduceat(counts, starts)
    error = totals * np.maximum(np.spacing(np.abs(x[starts])) / sd, TRUNCATION)
    crowded = (sizes > 2 * NODES) & (error < AFFORDABLE)
    if not crowded.any():
        return x, counts
    inside, origins = np.repeat(crowded, sizes), x[starts[crowded]]
    sizes, totals = sizes[crowded], totals[crowded]
    starts = sizes.cumsum() - sizes
    offsets = (x[inside] - origins.repeat(sizes)) / width
    vector, behind = np.sqrt(counts[inside] / totals.repeat(sizes)), 0.0
    jacobi = np.zeros((sizes.size, NODES + 1, NODES))
    for k in range(NODES):
        ahead = offsets * vector - behind
        jacobi[:, k, k] = np.add.reduceat(ahead * vector, starts)
        ahead -= jacobi[:, k, k].repeat(sizes) * vector
        jacobi[:, k + 1, k] = np.sqrt(np.add.reduceat(ahead * ahead, starts))
        length = np.maximum(jacobi[:, k + 1, k], 1e-100).repeat(sizes)
        vector, behind = ahead / length, length * vector
    nodes, vectors = np.linalg.eigh(jacobi[:, :NODES])
    weights = totals[:, None] * vectors[:, 0] ** 2
    held, nodes = weights > 1e-14, origins[:, None] + width * nodes
    return np.append(x[~inside], nodes[held]), np.append(counts[~inside], weights[held])


def by_means(kernel: Kernel, x: Array, argument: Array, counts: Array) -> list[Array]:
    """The mean x and argument, and the count, of each cell of rows of like position and error."""
    level = np.round(np.log(kernel.error(argument)) / STEP)
    along = np.floor(kernel.locate(x, argument) / (STEP * np.exp(STEP * level)))
    cell = merged(level, along)[1]
    totals = np.bincount(cell, counts)
    return [*(np.bincount(cell, counts * one) / totals for one in (x, argument)), totals]
