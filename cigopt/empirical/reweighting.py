"""The program behind empirical likelihood: the most likely weights that satisfy some equations."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import inf
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np
from scipy import special

from cigopt.core.formulation import Formulation
from cigopt.core.problem import Problem
from cigopt.core.simplex import Distribution, Simplex
from cigopt.data.counts import Counts
from cigopt.empirical.base import Equations
from cigopt.empirical.equations import Means
from cigopt.empirical.overidentification import Overidentification
from cigopt.empirical.side_information import FEW_ROWS, SideInformation
from cigopt.empirical.steps import Steps
from cigopt.empirical.tilting import OutsideHull, are_defined, relative_loss, tilt
from cigopt.errors import SolverFailure, Unsupported
from cigopt.inference.question import Subject
from cigopt.inference.verbs import Verbs
from cigopt.solvers import table
from cigopt.solvers.policy import Routes, outside_hull
from cigopt.solvers.records import Answer, Options
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

# Past this count in a cell, exponential cones seldom reach the tolerance.
LARGE_COUNT = 1e4


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EmpiricalFit(Distribution, Verbs):
    """The most likely distribution `pi` with the given `mean`; `value` is its log-likelihood.

    For a mean that no distribution on the data can have, `statistic` is infinite, `pi` is NaN and
    `status` is "outside_hull".

    Attributes:
        statistic: -2 log R against the same constraints without the mean. With no mean given and
            more equations than parameters, it is the over-identification statistic.
        df: Its degrees of freedom; 0 if nothing is tested.
        weights: The mass of each observation in the order given; for `Counts`, of one in each cell.
        side_information: The test of the added constraints alone, if there are any.
        theta: The parameter, if it was held or searched for.
    """

    mean: Any
    statistic: float
    df: int
    pvalue: float
    weights: Array
    side_information: Overidentification | None
    theta: Array | None
    equations: Equations
    problem: Any

    def subject(self, options: Options) -> Subject:
        return self.problem

    @property
    def values(self) -> Array:
        """What `pi` runs over: the sorted distinct values, or the rows of a table as given."""
        return self.equations.values

    def estimates(self) -> dict[Any, float]:
        """The parameter under `pi`, by name."""
        names, theta = self.equations.names, self.theta
        if self.statistic == inf:
            theta = np.full(len(names), np.nan)
        elif theta is None:
            theta = self.equations.root(self.pi)
        return dict(zip(names, map(float, theta), strict=True))

    @property
    def loglik(self) -> float:
        """sum_i n_i log pi_i."""
        return self.value

    def headline(self) -> list[str]:
        if self.mean is None:
            test = f"-2 log R {self.statistic:.7g} on {self.df} df, p {self.pvalue:.4g}"
            head = f"Empirical likelihood: log-likelihood {self.value:.7g}"
            return [head, f"Over-identification: {test}"] if self.df else [head]
        mean = ", ".join(f"{number:.7g}" for number in np.ravel(self.mean))
        return [
            f"Empirical likelihood at {mean}: -2 log R {self.statistic:.7g}, p {self.pvalue:.4g}"
        ]

    def describe(self) -> list[str]:
        against = self.side_information and self.side_information.contradiction
        return [*super().describe(), *([f"Caution: {against}."] if against else [])]

    def to_frame(self) -> "pd.DataFrame":
        table = super().to_frame()
        return (
            table.rename_axis("row") if self.values.ndim > 1 and table.index.nlevels == 1 else table
        )


class Reweighting(Problem[EmpiricalFit]):
    """maximise  sum_i n_i log pi_i  subject to  sum_i pi_i g_i(theta) = 0.

    Its answers hold `pi` and the `loss`, -log R against the data's own frequencies.

    Attributes:
        counts: Those of `data`, which need not be tabulated to give them.
        theta: None drops the equations.
        support: "observed" gives cells with no count no mass; "declared" lets them take some.
    """

    _machinery = frozenset({"at", "is_direct", "multiplier", "open_cells", "side_information"})

    data: Counts
    counts: Array
    equations: Equations
    theta: Array | None
    support: str
    # A search hands these on from one of its solves to the next.
    _side: SideInformation | None = None
    _trial: Array | None = None

    def at(self, theta: Array | None, **changes: Any) -> "Reweighting":
        """The same problem at another value of the parameter."""
        kept = {"data": self.data, "equations": self.equations, "_saturated": self._saturated}
        return self._replace(theta=theta, **kept | changes)

    def side_information(self) -> SideInformation:
        """The added constraints, built on the weights."""
        values = self.equations.values
        return self._side or SideInformation(self._simplex(), values, self.constraints)

    def formulate(self) -> Formulation:
        counts, simplex = self.data.counts, self._simplex()
        seen = counts > 0
        weights = simplex.weights if seen.all() else simplex.weights[seen]

        def read(point: dict[str, Any]) -> tuple[dict[str, Any], float]:
            pi = simplex.tidy(point["pi"] * self.open_cells)
            loss = relative_loss(counts, pi)
            return {"pi": pi, "loss": loss}, -loss

        form = self._conditions(simplex, cp.Maximize(counts[seen] @ cp.log(weights)))
        return replace(form, offset=self._saturated, read=read, positive=weights)

    def routes(self, options: Options) -> Routes:
        return replace(
            super().routes(options),
            direct=partial(self.direct, options),
            sequential=partial(self._sequential, options),
            large=options.refine and self.data.counts.max() > LARGE_COUNT,
        )

    def direct(self, options: Options) -> Answer:
        """Newton's method on the multipliers, which takes a few linear constraints as well."""
        terms = self._terms()
        found = (
            self._under_constraints(terms, options)
            if self.constraints
            else self._tilt(terms, 0, options)
        )
        if self.theta is None:
            return found
        own = found.point["multiplier"][: terms.shape[1]]
        return replace(
            found, duals={self._name: own.item() if own.size == 1 else own, **found.duals}
        )

    def answer(self, options: Options) -> Answer:
        try:
            if options.solver not in (None, table.DIRECT):
                self._require_inside_hull(options)
            return super().answer(options)
        except OutsideHull:
            return outside_hull({"pi": np.full(len(self.data), np.nan), "loss": inf})

    def _require_inside_hull(self, options: Options) -> None:
        """Solvers call a mean outside the hull optimal, so the multipliers settle that first."""
        if self.theta is not None:
            with np.errstate(all="ignore"), suppress(SolverFailure):
                self._tilt(self._terms(), 0, options)

    def is_direct(self, options: Options) -> bool:
        """Whether the equations' multipliers alone will decide."""
        return not self.constraints and options.solver in (None, table.DIRECT)

    def multiplier(self, answer: Answer) -> Array:
        """d loglik / d (the equations' right-hand sides)."""
        return np.ravel(answer.duals[self._name])

    @property
    def _name(self) -> str:
        name = "mean" if isinstance(self.equations, Means) else "equations"
        return f"{name} (built in)" if name in self.constraints else name

    @property
    def open_cells(self) -> Array:
        """The cells that may take mass."""
        return (self.data.counts > 0) | (self.support == "declared")

    @cached_property
    def _saturated(self) -> float:
        return float(special.xlogy(self.data.counts, self.data.frequencies).sum())

    def _terms(self) -> Array:
        if self.theta is None:
            return np.zeros((len(self.data), 0))
        terms = self.equations.terms(self.theta)
        if not are_defined(terms):
            raise OutsideHull("the equations are not defined at this value")
        return terms

    def _simplex(self) -> Simplex:
        data = self.data
        return Simplex(
            data, np.where(data.counts > 0, data.frequencies, 1 / len(data)), data.counts == 0
        )

    def _conditions(self, simplex: Simplex, objective: cp.Maximize) -> Formulation:
        own = {}
        if self.theta is not None:
            rows = self._terms().T
            own[self._name] = cp.Zero(simplex.expectation(rows if len(rows) > 1 else rows[0]))
        domain, closed = simplex.domain, ~self.open_cells
        if closed.any():
            domain.append(simplex.weights[closed] == 0)
        variables = simplex.variables | {"values": self.equations.values}
        return Formulation(objective, variables, own, domain)

    def _tilt(self, terms: Array, inequalities: int, options: Options) -> Answer:
        """The last columns of `terms` are the inequalities."""
        counts, open_cells, width = self.data.counts, self.open_cells, terms.shape[1]
        one_sided = np.arange(width) >= width - inequalities
        cells = slice(None) if open_cells.all() else open_cells  # A mask would copy the terms.
        found, pi = tilt(terms[cells], counts[cells], one_sided, options, self._trial), 0.0 * counts
        pi[cells] = found.point["pi"]
        point = {**found.point, "pi": pi}
        return replace(found, point=point, value=self._saturated - found.point["loss"])

    def _sequential(self, options: Options, solver: table.Solver) -> Answer:
        start = self._tilt(self._terms(), 0, options).point["pi"]
        found = Steps(self.data, self._conditions, self.constraints, solver, options).run(start)
        return replace(found, value=self._saturated - found.point["loss"])

    def _under_constraints(self, own: Array, options: Options) -> Answer:
        if not (side := self.side_information()).are_few_rows:
            self._require_inside_hull(options)
            raise Unsupported(f"the direct route takes up to {FEW_ROWS} rows of linear constraints")
        terms, inequalities = side.terms
        try:
            found = self._tilt(np.vstack([own.T, terms.T]).T, inequalities, options)
        except (OutsideHull, SolverFailure) as error:
            self._require_inside_hull(options)  # Otherwise the constraints are to blame.
            raise SolverFailure(str(error)) from error
        return side.named(found, found.point["multiplier"][own.shape[1] :])
