"""Choosing a family of priors: the simplest, unless a richer one fits clearly better."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from scipy import special

from cigopt.bayes.npmle.result import NonparametricPrior
from cigopt.bayes.shrinkage.components import SHAPES
from cigopt.bayes.shrinkage.dependence import Dependence, Terms
from cigopt.bayes.shrinkage.integrals import Family
from cigopt.bayes.shrinkage.panel import Panel
from cigopt.bayes.shrinkage.problem import MostNullWeights, Setting, ShrinkagePrior
from cigopt.errors import Infeasible, SolverFailure
from cigopt.solvers import policy
from cigopt.solvers.records import Options

# Slopes are kept if a likelihood ratio test rejects their absence at this level.
LEVEL = 0.005
# What a centre of its own, and a free shape, must add to the log-likelihood.
CENTRE, FREEDOM = 3.0, 6.0
# Chance alone adds about this much for each component that has weight, as in Akaike's criterion.
COMPONENT = 1.1
# Too small a null share makes false discoveries. So a family is credited with this much, times
# the null share that it finds beyond the simplest family's.
CAUTION = 25.0
# Each slope needs this many units.
UNITS_PER_SLOPE = 10


@dataclass(frozen=True)
class Candidate:
    """A `family` of this `shape`, and its likeliest weights."""

    shape: str
    family: Family
    best: NonparametricPrior
    setting: Setting
    options: Options

    @cached_property
    def problem(self) -> MostNullWeights:
        return MostNullWeights(self.best, self.family, self.setting)

    @cached_property
    def fit(self) -> ShrinkagePrior:
        """The weights that favour the null value."""
        return cast(ShrinkagePrior, self.problem.solve_with(self.options))

    @property
    def is_moved(self) -> bool:
        """Whether its components are placed about something other than the null value."""
        return self.family.dependence.root is not None

    @property
    def cost(self) -> float:
        """The log-likelihood that its freedom is charged."""
        shape = FREEDOM if self.shape == "free" else CENTRE * self.is_moved
        return (
            shape + _cost(self.family.dependence) + COMPONENT * int((self.best.g[1:] > 1e-7).sum())
        )

    @property
    def merit(self) -> float:
        return self.best.loglik - self.cost


def candidates(
    setting: Setting, prior: str, errors: bool, names: tuple[Hashable, ...], options: Options
) -> list[Candidate]:
    """The families that were worth fitting, simplest first.

    Args:
        errors: Whether effects may depend on their errors.
        names: Those of the covariates.
    """
    panel = setting.panel.take(setting.panel.counts > 0)
    fixed = Dependence.none(panel, float(panel.kernel.stabilise(np.array(setting.null))))
    moved = fixed.fitted(panel, Terms(), (False,) * 3)
    varying = _regression(panel, moved, errors and np.ptp(np.log(panel.error)) > 1e-3, names)
    tried = [("scale", fixed), ("scale", moved), ("free", fixed)]
    tried += [(shape, varying) for shape in SHAPES if varying.slopes]
    families = [
        (shape, _family(panel, shape, dependence, setting))
        for shape, dependence in tried
        if prior == "auto" or (shape == prior and dependence is not moved)
    ]

    def fit(shape: str, family: Family, patient: bool) -> Candidate:
        problem, how = setting.npmle(family), options
        if problem.constraints and not patient and options.solver is None:
            how = policy.without_fallback(problem.routes(options), options)
        return Candidate(shape, family, problem.solve_with(how), setting, options)

    found = []
    for shape, family in families:
        # Constraints may leave a narrow family nothing, or next to nothing, so each gets one try.
        with suppress(*((Infeasible, SolverFailure) if setting.constraints else ())):
            found.append(fit(shape, family, False))
    widest = next((pair for pair in families if pair[0] == "free"), families[0])
    if not any(one.family is widest[1] for one in found):
        found.append(fit(*widest, True))
    return found


def _family(panel: Panel, shape: str, dependence: Dependence, setting: Setting) -> Family:
    placed = dependence.at(panel)
    position = (panel.position - placed.shift) / placed.stretch
    components = SHAPES[shape](panel, position, panel.error / placed.stretch)
    return Family(
        setting.null, components.mirrored() if setting.constraints else components, dependence
    )


def choose(tried: list[Candidate]) -> Candidate:
    """The one of greatest merit, once each is credited with the null share that it adds."""
    top = max(one.merit for one in tried)
    near = [one for one in tried if one.merit + CAUTION >= top]
    least = near[0].fit.null_share
    return max(near, key=lambda one: one.merit + CAUTION * max(one.fit.null_share - least, 0))


def _regression(
    panel: Panel, constant: Dependence, errors: bool, names: tuple[Hashable, ...]
) -> Dependence:
    """The terms, and then the parts, that the working model finds worth their cost."""

    def merit(one: Dependence) -> float:
        return one.loglik - _cost(one)

    def fit(terms: Terms, varying: tuple[bool, ...] = (True,) * 3) -> Dependence:
        if panel.counts.sum() < UNITS_PER_SLOPE * len(terms.names):
            return constant
        return constant.fitted(panel, terms, varying)

    sets = [(own, degree) for own in dict.fromkeys([(), names]) for degree in range(errors + 1)]
    found = []
    for terms in (Terms.of(panel, *one) for one in sets[1:]):
        found.append(whole := fit(terms))
        # One part alone can gain no more than all three.
        if whole.loglik - constant.loglik > special.chdtri(len(terms.names), LEVEL) / 2:
            found += [fit(terms, tuple(map(bool, part))) for part in np.eye(3)]
    best = max([constant, *found], key=merit)
    if best.terms.degree and np.unique(panel.error).size > 2:
        curved = fit(Terms.of(panel, names if best.terms.covariates else (), 2), best.varying)
        return max(best, curved, key=merit)
    return best


def _cost(dependence: Dependence) -> float:
    return float(special.chdtri(dependence.slopes, LEVEL)) / 2 if dependence.slopes else 0.0
