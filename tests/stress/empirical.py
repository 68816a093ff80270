"""Empirical likelihood. The oracle chooses the multipliers first, and builds the problem around
the distribution that they make optimal."""

from fractions import Fraction

import cvxpy as cp
import mpmath
import numpy as np

import cigopt as cg
from tests.stress.case import Case


def _sample(rng, width):
    size = int(10 ** rng.uniform(0.5, rng.choice([2, 2.7, 6], p=[0.7, 0.29, 0.01]))) + 2 * width - 2
    shape = (size, width)
    draws = (
        lambda: rng.normal(size=shape),
        lambda: rng.standard_cauchy(shape),
        lambda: rng.lognormal(0, 2, shape),
        lambda: rng.poisson(3, shape) + np.eye(*shape) * 9,
    )
    x = draws[rng.integers(4)]()
    if width > 1 and rng.random() < 0.3:
        x[:, 1] = x[:, 0] + 1e-3 * x[:, 1]
    counts = np.ones(size)
    if size < 1_000 and rng.random() < 0.5:
        counts = np.ceil(10 ** rng.uniform(0, rng.uniform(0, 9), size))
    return x * 10.0 ** rng.integers(-9, 10, width), counts


def _tilted(rng, x, counts):
    """pi = n / (N (1 + lam'(x - m))) is optimal at its own mean m, whatever lam is."""
    lam = rng.normal(size=x.shape[1]) / np.abs(x - np.median(x, axis=0)).mean(axis=0).clip(1e-300)
    score = x @ lam
    score = (score - score.min()) / (np.ptp(score) or 1)
    # From a fraction of a standard error to near the hull, where a double still fixes the value.
    floor = 10 ** rng.uniform(-4, 2) if counts.sum() < 1e6 else counts.sum() ** 0.5 / 30
    pi = counts / (floor + score)
    return pi / pi.sum(), lam


def _loglik(counts, pi):
    if counts.sum() < 1e6:
        return float(np.sum(counts * np.log(pi)))
    with mpmath.workdps(40):
        total = mpmath.fsum(pi)
        return float(
            mpmath.fsum(n * mpmath.log(p / total) for n, p in zip(counts, pi, strict=True))
        )


def _mean(pi, x):
    if len(x) > 1_000:
        return (pi.astype(np.longdouble) @ x / pi.sum(dtype=np.longdouble)).astype(float)
    shares = list(map(Fraction, pi))
    sums = (sum(p * Fraction(t) for p, t in zip(shares, column, strict=True)) for column in x.T)
    return np.array([float(total / sum(shares)) for total in sums])


def one_mean(rng):
    x, counts = _sample(rng, 1)
    data = cg.Counts(counts, x[:, 0])
    x, counts = data.values[:, None], data.counts
    pi, [lam] = _tilted(rng, x, counts)
    [mean], value, style = _mean(pi, x), _loglik(counts, pi), rng.integers(4)
    if style == 0 and len(data) <= 200_000:
        sign = -np.sign(lam)
        bounded = cg.EmpiricalLikelihood(data).subject_to(
            lambda v: sign * v.values @ v.pi >= sign * mean
        )
        return Case(bounded, value)
    problem = cg.EmpiricalLikelihood(data, mean)
    if style == 1 and len(data) <= 2_000:
        problem = problem.subject_to(lambda v: v.pi <= 1.5 * pi)
    if style == 2 and len(data) <= 2_000 and rng.random() < 0.5:
        problem = problem.subject_to(lambda v: cp.norm(v.pi) <= 1.01 * np.linalg.norm(pi))
    return Case(problem, value)


def vector_mean(rng):
    x, counts = _sample(rng, rng.integers(2, 5))
    pi, _ = _tilted(rng, x, counts)
    mean = _mean(pi, x)
    if rng.random() < 0.1:
        mean[0] = x[:, 0].max()
        return Case(cg.EmpiricalLikelihood(x, mean, weights=counts), -np.inf)
    problem = cg.EmpiricalLikelihood(x, mean, weights=counts)
    if rng.random() < 0.4 and len(x) <= 200_000:
        problem = cg.EmpiricalLikelihood(x[:, 1:], mean[1:], weights=counts)
        if x.shape[1] > 2:
            problem = problem.subject_to(lambda v: x[:, 0] @ v.pi == mean[0])
        else:
            problem = cg.EmpiricalLikelihood(x, weights=counts)
            problem = problem.subject_to(lambda v: v.pi @ v.values == mean)
    return Case(problem, _loglik(counts, pi))


GENERATORS = {
    "empirical likelihood, one mean": one_mean,
    "empirical likelihood, vector": vector_mean,
}
