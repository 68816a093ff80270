"""What `shrink` returns."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from cigopt.bayes import goodness
from cigopt.bayes.goodness import GoodnessOfFit
from cigopt.bayes.shrinkage import choice
from cigopt.bayes.shrinkage.choice import Candidate
from cigopt.bayes.shrinkage.dependence import PARTS
from cigopt.bayes.shrinkage.integrals import Family
from cigopt.bayes.shrinkage.panel import Panel, summarise
from cigopt.bayes.shrinkage.problem import DOUBT, MostNullWeights, Setting, ShrinkagePrior
from cigopt.bayes.shrinkage.slabs import Slab
from cigopt.core import constraints as rules
from cigopt.core.constraints import Constraint
from cigopt.core.result import Result, frame
from cigopt.errors import InputError
from cigopt.solvers import table
from cigopt.util import validation as check
from cigopt.util.plain import plain, table_by_row
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("mean", "sd", "low", "high", "lfdr", "lfsr", "qvalue")
NOTABLE = 10
# Ranks come from this many draws of all the effects: fewer with many units, down to the least.
MOST_DRAWS, FEWEST_DRAWS, DRAWN_VALUES, RANKED_UNITS = 2_000, 200, 10**7, 500_000


@dataclass(frozen=True)
class Belief:
    """One prior of a family, which gives a posterior to any row."""

    setting: Setting
    family: Family
    weights: Array

    def read(self, panel: Panel, answers: Callable[[Slab], Any]) -> Array:
        """What `answers` makes of the posteriors, with a column for each of the panel's rows."""
        found = None
        for rows, slab in self.setting.integral.posteriors(self.family, self.weights, panel):
            block = np.atleast_2d(answers(slab))
            found = np.empty((len(block), panel.x.size), block.dtype) if found is None else found
            found[:, rows] = block
        return np.asarray(found)


@dataclass(frozen=True, kw_only=True)
class Request:
    """The checked arguments of `shrink`."""

    units: Panel
    labels: Any
    null: float
    prior: str
    errors: bool
    names: tuple[Hashable, ...]
    level: float
    solver: str | None
    time_limit: float | None
    notes: tuple[str, ...]
    constraints: Mapping[str, Constraint]

    def run(self) -> "Shrinkage":
        """Choose a family, fit its two priors, and apply Bayes' rule."""
        options = table.options(self.solver, 1e-6, self.time_limit)
        summary = summarise(self.units, self.null)
        panel = summary.panel
        setting = Setting(panel, self.null, self.constraints)
        tried = choice.candidates(setting, self.prior, self.errors, self.names, options)
        chosen = choice.choose(tried)
        fit = chosen.fit
        family = replace(chosen.family, cautious=True)
        central = Belief(setting, family, setting.npmle(family, DOUBT).solve_with(options).g)
        mean, lfdr, lfsr = Belief(setting, fit.family, fit.weights).read(panel, _rates)
        centre, variance, low, high = central.read(
            panel, lambda slab: [*slab.moments(), *slab.interval(self.level)]
        )
        sd = np.sqrt(variance + np.square(centre - mean))
        columns = dict(zip(COLUMNS, (mean, sd, low, high, lfdr, lfsr), strict=False))
        columns = {name: summary.by_unit(one) for name, one in columns.items()}
        notes = self.notes
        if not summary.is_exact:
            notes += (f"Fitted on a lattice of {panel.x.size:,} nodes, and interpolated",)
        return Shrinkage(
            **columns,
            qvalue=_running_mean(columns["lfdr"]),
            fit=fit,
            problem=chosen.problem,
            families=Families.of(tried, chosen),
            request=self,
            notes=notes,
            central=central,
        )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Families(Result):
    """The families of priors that were fitted. Each is judged by its `loglik` less its `cost`.

    A near tie goes to the one that finds more units null.
    `dependence_pvalue` is that of the likelihood ratio test of the slopes that were proposed, by
    the approximate chi-square law and before allowing for their choice; NaN if none were.
    """

    names: tuple[str, ...]
    loglik: Array
    cost: Array
    chosen: str
    dependence_pvalue: float

    @classmethod
    def of(cls, tried: list[Candidate], chosen: Candidate) -> "Families":
        loglik = np.array([one.best.loglik for one in tried])
        slopes, pvalue = np.array([one.family.dependence.slopes for one in tried]), np.nan
        if slopes.any() and not slopes.all():
            gain = max(loglik[slopes > 0].max() - loglik[slopes == 0].max(), 0)
            pvalue = float(special.chdtrc(slopes.max(), 2 * gain))
        return cls(
            names=tuple(map(_in_words, tried)),
            loglik=loglik,
            cost=np.array([one.cost for one in tried]),
            chosen=_in_words(chosen),
            dependence_pvalue=pvalue,
        )

    def describe(self) -> list[str]:
        return [f"Chosen: {self.chosen}"]

    def to_frame(self) -> "pd.DataFrame":
        return frame({"loglik": self.loglik, "cost": self.cost}, self.names, "family")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Ranks(Result):
    """Each unit's expected `rank`, with 1 for the greatest effect, and an interval for it."""

    rank: Array
    low: Array
    high: Array
    confidence_level: float
    draws: int
    labels: Any

    def describe(self) -> list[str]:
        return [
            f"Ranks from the greatest effect, with {100 * self.confidence_level:g}% intervals, "
            f"from {self.draws:,} posterior draws; null units are ranked at random"
        ]

    def to_frame(self) -> "pd.DataFrame":
        return frame({"rank": self.rank, "low": self.low, "high": self.high}, self.labels)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Shrinkage(Result):
    """Each unit's posterior, in the order of `x`.

    `mean` and the rates are under `fit`, which favours the null value. `sd`, the intervals and the
    ranks are under a prior in the middle of those that fit, and so allow for its being estimated.

    Attributes:
        mean, sd: The estimate of the effect, and its root mean squared error.
        low, high: An equal-tailed interval.
        lfdr: The local false discovery rate, Pr(the effect is null).
        lfsr: The local false sign rate, Pr(it is null or on its less likely side).
        qvalue: The false discovery rate among the units whose `lfdr` is no greater.
        fit, problem: The certified prior, and the problem that it solves.
        families: Those that it was chosen from.
    """

    mean: Array
    sd: Array
    low: Array
    high: Array
    lfdr: Array
    lfsr: Array
    qvalue: Array
    fit: ShrinkagePrior
    problem: MostNullWeights
    families: Families
    request: Request
    notes: tuple[str, ...]
    central: Belief

    @property
    def null_share(self) -> float:
        """The share of the units that the prior takes to be null. It errs upward."""
        return self.fit.null_share

    def subject_to(self, /, *unnamed: Constraint, **named: Constraint) -> "Shrinkage":
        """The same analysis with these constraints on the prior, `v.g` over `v.grid`."""
        constraints = rules.extend(self.request.constraints, unnamed, named)
        return replace(self.request, constraints=constraints).run()

    def select(self, fdr: float | None = None, *, fsr: float | None = None) -> Any:
        """A mask of the most units whose false discovery rate is at most `fdr`, by default 0.1.

        With `fsr`, it is their false sign rate that is held. Labelled data give a Series.
        """
        if fsr is None:
            return self._labelled(self.qvalue <= check.level("fdr", 0.1 if fdr is None else fdr))
        if fdr is not None:
            raise InputError("select takes one of fdr and fsr, not both")
        return self._labelled(_running_mean(self.lfsr) <= check.level("fsr", fsr))

    def probability(self, above: float | None = None, below: float | None = None) -> Any:
        """The chance that each effect is over `above` and under `below`. Either may be left out."""
        if above is None and below is None:
            raise InputError("probability needs a threshold: above, below, or both")
        low = None if above is None else check.scalar("above", above)
        high = None if below is None else check.scalar("below", below)
        if low is not None and high is not None and low >= high:
            raise InputError(f"above must be less than below; got {low:g} and {high:g}")

        def chance(slab: Slab) -> Any:
            over = 1.0 if low is None else slab.above(low)
            return over if high is None else over + slab.below(high) - 1

        belief = Belief(self.fit.setting, self.fit.family, self.fit.weights)
        return self._labelled(belief.read(self.request.units, chance)[0].clip(0, 1))

    def ranks(self, confidence_level: float | None = None, seed: int = 0) -> Ranks:
        """Where each unit stands among all, by joint draws from the posteriors."""
        units, given = self.request.units, confidence_level
        level = self.request.level if given is None else check.level("confidence_level", given)
        size, rng = units.x.size, np.random.default_rng(check.integer("seed", seed))
        check.within_limit("ranks", size, RANKED_UNITS, "units")
        count = int(np.clip(DRAWN_VALUES / size, FEWEST_DRAWS, MOST_DRAWS))
        drawn = self.central.read(units, lambda slab: slab.draw(rng, count))
        for row in drawn:
            shuffled = rng.permutation(size)
            row[shuffled[np.argsort(-row[shuffled], kind="stable")]] = np.arange(1, size + 1)
        drawn.sort(axis=0)
        tail = int(count * (1 - level) / 2)
        low, high = drawn[[tail, -1 - tail]].astype(int)
        return Ranks(
            rank=drawn.mean(axis=0),
            low=low,
            high=high,
            confidence_level=level,
            draws=count,
            labels=self.request.labels,
        )

    def check(self) -> GoodnessOfFit:
        """Whether each unit's quantile in its own fitted marginal is uniform, as it should be."""
        fit, units = self.fit, self.request.units
        ends = [
            fit.setting.integral.marginal_cdf(fit.family, fit.weights, units, units.x + step)
            for step in range(1 + units.kernel.discrete)
        ]
        return goodness.of_quantiles(ends[0], ends[-1], units.counts)

    def notable(self, count: int = NOTABLE) -> "pd.DataFrame":
        """The units whose sign is surest; among the all but certain, those furthest from null."""
        distance = np.abs(self.mean - self.fit.null)
        units = self.request.units
        seen = np.abs(units.position - self.fit.family.dependence.origin) / units.error
        order = np.lexsort((-seen, -distance, np.maximum(self.lfsr, 1e-3)))
        return self.to_frame().iloc[order[: check.integer("count", count)]]

    def describe(self) -> list[str]:
        fit, request = self.fit, self.request
        held = f", subject to {', '.join(request.constraints)}" if request.constraints else ""
        return [
            f"{self.mean.size:,} units: null share {self.null_share:.3f} at {fit.null:g}; "
            f"{np.count_nonzero(self.qvalue <= 0.1):,} found at a false discovery rate of 10%",
            f"Prior: a spike and {self.families.chosen}{held}",
            *self._unused(),
            *self.notes,
            f"Weights certified {fit.status} ({fit.solver}): gap {fit.gap:.1e}",
            f"The most notable units, with {100 * request.level:g}% intervals:",
        ]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each unit, under the labels of the data."""
        return frame({name: getattr(self, name) for name in COLUMNS}, self.request.labels)

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON. "table" maps each unit's label, as text, to its columns."""
        about = {
            "units": self.mean.size,
            "null": self.fit.null,
            "null_share": self.null_share,
            "prior": self.families.chosen,
            "loglik": self.fit.loglik,
            "gap": self.fit.gap,
            "confidence_level": self.request.level,
            "summary": self.describe()[:-1],
        }
        return {**plain(about), "table": table_by_row(self.to_frame())}

    def shown(self) -> "pd.DataFrame":
        return self.notable()

    def _unused(self) -> list[str]:
        request, terms = self.request, self.fit.family.dependence.terms
        tested = {
            "the errors": request.errors and np.ptp(request.units.error) and not terms.degree,
            "the covariates": request.names and not terms.covariates,
        }
        unused = " or ".join(name for name, idle in tested.items() if idle)
        return [f"No clear dependence on {unused} was found"] if unused else []

    def _labelled(self, values: Array) -> Any:
        labels = self.request.labels
        return values if labels is None else frame({0: values}, labels)[0].rename(None)  # type: ignore[dict-item]


def _rates(slab: Slab) -> list[Array]:
    negative = slab.cdf(slab.null)
    lfsr = slab.spike + (1 - slab.spike) * np.minimum(negative, 1 - negative)
    return [slab.moments()[0], slab.spike, lfsr]


def _running_mean(rates: Array) -> Array:
    """For each rate, the mean of those that are no greater."""
    distinct, which, counts = np.unique(rates, return_inverse=True, return_counts=True)
    return ((distinct * counts).cumsum() / counts.cumsum())[which]


def _in_words(candidate: Candidate) -> str:
    dependence = candidate.family.dependence
    words = "a mixture of any shape" if candidate.shape == "free" else "a scale mixture"
    if dependence.slopes:
        parts = [part for part, varies in zip(PARTS, dependence.varying, strict=True) if varies]
        terms = ", ".join(map(str, dependence.terms.names))
        return f"{words}, with {', '.join(parts)} depending on {terms}"
    if candidate.shape == "free":
        return words
    return f"{words} about {'its own centre' if candidate.is_moved else 'the null value'}"
