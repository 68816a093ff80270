"""Solving under (8) with the few runs that should bind. If all the others hold, that is the optimum.

Limits that are concave in the count make a submodular polytope, over which a linear cost is
greatest when each of its level sets is at its limit (Edmonds 1970).
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from cigopt.bounds.fractional import Fraction
from cigopt.core.constraints import Constraint
from cigopt.data.counts import Counts
from cigopt.errors import Unsupported
from cigopt.solvers.records import Answer
from cigopt.terms.regions import SubsetBounds
from cigopt.terms.subsets import Runs, position_in_all_runs
from cigopt.util.frozen import read_only
from cigopt.util.validation import Array

ROUNDS, MAX_STEPS = 12, 50


@dataclass(frozen=True)
class EveryRun:
    """`constraints`, of which the one called `name` limits all the `runs` of so many `cells`."""

    constraints: Mapping[str, Constraint]
    name: str
    runs: Runs
    cells: int

    @classmethod
    def among(cls, constraints: Mapping[str, Constraint], data: Counts) -> "EveryRun | None":
        """None if there is no such constraint, with limits of its own making."""
        for name, one in constraints.items():
            if (
                type(one) is SubsetBounds
                and one.system(data) == "contiguous"
                and not one.own_limits
            ):
                return cls(constraints, name, one.runs(data), len(data))
        return None

    def solve(
        self,
        answer_under: Callable[[Mapping[str, Constraint]], Answer],
        likely: Callable[[Answer | None], Array],
        tolerance: float,
    ) -> Answer:
        """The answer under all the runs. `likely` gives those that should bind, from any last try."""
        runs, name, chosen = self.runs, self.name, likely(None)
        for _ in range(ROUNDS):
            answer = answer_under({**self.constraints, name: runs.only(chosen)})
            excess = self.cells * runs.excess(answer.point["pi"])
            excess[chosen] = 0  # The answer's own certificate covers these.
            broken = np.flatnonzero(excess > tolerance / 10)
            if not broken.size:
                duals = np.zeros((2, runs.start.size))
                duals[:, chosen] = answer.duals[name]
                return replace(
                    answer,
                    violation=max(answer.violation, excess.max()),
                    duals={**answer.duals, name: tuple(read_only(duals))},
                )
            # The worst from each cell, and the worst up to each, are spread over all that is broken.
            broken = broken[np.argsort(-excess[broken])]
            worst = [
                np.unique(end[broken], return_index=True)[1] for end in (runs.start, runs.stop)
            ]
            chosen = np.unique(np.concatenate([chosen, broken[np.append(*worst)], likely(answer)]))
        return answer_under({**self.constraints, name: runs})

    def greedy(self, cost: Array) -> tuple[Array, Array, Array, Array]:
        """The distribution of greatest `cost`, if each level set is a run or the rest of one.

        With it come each set's position among the runs, which of the two it is, and its multiplier.
        """
        turn = int(cost.argmin())
        turned = np.roll(cost, -turn)
        order = np.lexsort((np.abs(np.arange(self.cells) - turned.argmax()), -turned))
        first, last = np.minimum.accumulate(order)[:-1], np.maximum.accumulate(order)[:-1]
        if (last - first != np.arange(self.cells - 1)).any():
            raise Unsupported("the direct route needs a functional with one peak or one trough")
        start, stop = (first + turn) % self.cells, (last + 1 + turn) % self.cells
        is_run, pi = start < stop, np.empty(self.cells)
        chain = position_in_all_runs(np.minimum(start, stop), np.maximum(start, stop), self.cells)
        limits = np.where(is_run, self.runs.high[chain], 1 - self.runs.low[chain]).clip(0, 1)
        pi[(order + turn) % self.cells] = np.diff(limits, prepend=0, append=1)
        return pi, chain, is_run, -np.diff(turned[order]) * (limits < 1)

    def greatest(self, fraction: Fraction, pi: Array) -> Answer:
        """With no other constraint, by Dinkelbach's iteration on greedy vertices, from `pi`."""
        for _ in range(MAX_STEPS):
            gains = fraction.gains(pi)
            pi, chain, is_run, pulls = self.greedy(gains)
            if not (weight := fraction.b @ pi) > 0:
                break
            # The multipliers bound the gain over the last ratio, of any distribution in the region.
            if gains @ pi <= 1e-13 * (np.abs(fraction.a) @ pi):
                duals = np.zeros((2, self.runs.start.size))
                duals[1 * is_run, chain] = np.where(is_run, pulls, -pulls) * fraction.sign / weight
                return Answer(
                    {"pi": pi},
                    fraction.value(fraction.a @ pi / weight),
                    abs(gains @ pi) / weight / fraction.unit,
                    self.cells * max(self.runs.excess(pi).max(), -pi.min(), 0),
                    {self.name: tuple(read_only(duals))},
                    binding=(self.name,) if duals.any() else (),
                )
        raise Unsupported("the direct route needs a denominator that stays positive")

    def level_sets(self, cost: Array) -> Array:
        """The longest runs on which `cost` is at least, or at most, what it is at each cell."""
        cell, found = np.arange(self.cells), []
        for beyond in (cost < cost[:, None], cost > cost[:, None]):
            start = (np.tril(beyond) * (cell + 1)).max(axis=1)
            stop = np.where(np.triu(beyond), cell, self.cells).min(axis=1)
            found.append(position_in_all_runs(start, stop, self.cells))
        return np.unique(np.concatenate(found))
