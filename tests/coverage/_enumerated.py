"""Discrete designs, whose coverage at each true value is a sum over every outcome."""

from itertools import product

import numpy as np
from scipy import special, stats

import cigopt as cg

TWO_GROUPS = [[1, 0], [1, 1]]


def one_count():
    outcomes, means = np.arange(45), np.geomspace(0.5, 15, 200)
    problems = [cg.PenalizedMLE(cg.GLM([[1]], cg.Poisson()), [y]) for y in outcomes]
    return problems, 0, np.log(means), stats.poisson.pmf(outcomes, means[:, None])


def one_proportion():
    outcomes, chances = np.arange(21), np.linspace(0.03, 0.97, 200)
    problems = [cg.PenalizedMLE(cg.GLM([[1]], cg.Binomial(20)), [y]) for y in outcomes]
    return problems, 0, special.logit(chances), stats.binom.pmf(outcomes, 20, chances[:, None])


def two_proportions(*sizes):
    outcomes = np.array(list(product(*(range(n + 1) for n in sizes))))
    chances = np.array(list(product(np.linspace(0.2, 0.8, 13), np.linspace(0.21, 0.79, 12))))
    problems = [cg.PenalizedMLE(cg.GLM(TWO_GROUPS, cg.Binomial(sizes)), y) for y in outcomes]
    law = stats.binom.pmf(outcomes, sizes, chances[:, None]).prod(axis=2)
    return problems, 1, np.diff(special.logit(chances))[:, 0], law


def two_rates():
    outcomes = np.array(list(product(range(22), repeat=2)))
    means = np.array(list(product(np.linspace(2, 8, 13), np.linspace(2.1, 7.9, 12))))
    problems = [cg.PenalizedMLE(cg.GLM(TWO_GROUPS, cg.Poisson()), y) for y in outcomes]
    law = stats.poisson.pmf(outcomes, means[:, None]).prod(axis=2)
    return problems, 1, np.diff(np.log(means))[:, 0], law


def small_graph():
    model, rng = cg.GraphFamily(6, ["edges", "triangles"]), np.random.default_rng(0)
    cells = np.eye(model.values.size)
    problems = [cg.PenalizedMLE(model, cg.Counts(cell, model.values)) for cell in cells]
    truths = rng.uniform([-0.5, -0.4], [0.5, 0.3], (150, 2))
    return problems, 1, truths[:, 1], model.probabilities(truths)


ENUMERATED = {
    "One Poisson count, mean 0.5 to 15": one_count,
    "Two groups of 10, log odds ratio": lambda: two_proportions(10, 10),
    "One proportion of 20*": one_proportion,
    "Groups of 8 and 20, log odds ratio*": lambda: two_proportions(8, 20),
    "Two Poisson counts, rate ratio*": two_rates,
    "One graph on 6 nodes, triangles*": small_graph,
}
