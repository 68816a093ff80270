"""The program behind empirical likelihood: the most likely weights that satisfy some equations."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np
from scipy import special

from cigopt.core.formulation import BuiltProblem, Formulation
from cigopt.core.presolve import is_linear_in
from cigopt.core.problem import Problem
from cigopt.core.simplex import Distribution, Simplex
from cigopt.data.counts import Counts
from cigopt.empirical.base import Equations
from cigopt.empirical.equations import Means
from cigopt.empirical.overidentification import Overidentification, side_information
from cigopt.empirical.steps import Steps
from cigopt.empirical.tilting import OutsideHull, are_defined, relative_loss, tilt
from cigopt.errors import SolverFailure, Unsupported
from cigopt.inference.question import Subject
from cigopt.inference.verbs import Verbs
from cigopt.solvers import table
from cigopt.solvers.conic.program import Point
from cigopt.solvers.policy import Routes, outside_hull
from cigopt.solvers.records import Answer, Options
from cigopt.util.tolerances import EPS
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

# Past this many rows of linear constraints, a sparse cone program beats dense Newton steps.
FEW_ROWS = 60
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

    _machinery = frozenset({"against_data", "at", "is_direct", "multiplier", "open_cells"})

    data: Counts
    counts: Array
    equations: Equations
    theta: Array | None
    support: str

    def at(self, theta: Array | None, equations: Equations | None = None) -> "Reweighting":
        """The same problem at another value of the parameter, and perhaps with fewer equations."""
        return self._replace(theta=theta, data=self.data, equations=equations or self.equations)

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
        if self.constraints:
            return self._under_linear_constraints(options)
        found = self._tilt(self._terms(), 0, options)
        if self.theta is None:
            return found
        return replace(found, duals={self._name: self._shaped(found.point["multiplier"])})

    def answer(self, options: Options) -> Answer:
        # Solvers call a mean outside the hull optimal, so the multipliers settle that first.
        try:
            if self.theta is not None and not self.is_direct(options):
                with np.errstate(all="ignore"), suppress(SolverFailure):
                    self._tilt(self._terms(), 0, options)
            return super().answer(options)
        except OutsideHull:
            point = {"pi": np.full(len(self.data), np.nan), "loss": inf}
            return outside_hull(point)

    def against_data(self, answer: Answer) -> Overidentification:
        """The test of the constraints, from this problem's answer with no `theta`."""
        return side_information(self._build().named, answer)

    def is_direct(self, options: Options) -> bool:
        """Whether the equations' multipliers alone will decide."""
        return not self.constraints and options.solver in (None, table.DIRECT)

    def multiplier(self, answer: Answer) -> Array:
        """d loglik / d (the equations' right-hand sides)."""
        name = f"{self._name} (built in)" if self._name in self.constraints else self._name
        return np.ravel(answer.duals[name])

    @property
    def _name(self) -> str:
        return "mean" if isinstance(self.equations, Means) else "equations"

    @property
    def open_cells(self) -> Array:
        """The cells that may take mass."""
        return (self.data.counts > 0) | (self.support == "declared")

    @property
    def _saturated(self) -> float:
        return float(special.xlogy(self.data.counts, self.data.frequencies).sum())

    def _shaped(self, multiplier: Array) -> Any:
        return multiplier if multiplier.size > 1 else float(multiplier[0])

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
        if open_cells.all():
            found = tilt(terms, counts, one_sided, options)
        else:
            found, pi = (
                tilt(terms[open_cells], counts[open_cells], one_sided, options),
                0.0 * counts,
            )
            pi[open_cells] = found.point["pi"]
            found = replace(found, point={**found.point, "pi": pi})
        return replace(found, value=self._saturated - found.point["loss"])

    def _sequential(self, options: Options, solver: table.Solver) -> Answer:
        start = self._tilt(self._terms(), 0, options).point["pi"]
        found = Steps(self.data, self._conditions, self.constraints, solver, options).run(start)
        return replace(found, value=self._saturated - found.point["loss"])

    def _under_linear_constraints(self, options: Options) -> Answer:
        simplex = self._simplex()
        built = BuiltProblem(self._conditions(simplex, cp.Maximize(0)), self.constraints)
        parts = [part for parts in built.named.values() for part in parts]
        if (
            not parts
            or sum(part.size for part in parts) > FEW_ROWS
            or not all(is_linear_in(part, simplex.weights) for part in parts)
        ):
            raise Unsupported(f"the direct route takes up to {FEW_ROWS} rows of linear constraints")
        compiled = built.compile(cp.Problem(cp.Minimize(0), parts), table.CLARABEL)
        program = compiled.program
        # Since the probabilities sum to 1, a bound moves inside the expectation.
        terms = np.asfortranarray(program.columns.T.toarray() / simplex.unit[:, None] - program.b)
        terms[np.abs(terms) <= 8 * EPS * np.abs(program.b)] = 0
        try:
            found = self._tilt(terms, program.cones.dims.nonneg, options)
        except OutsideHull as error:
            raise SolverFailure(str(error)) from error
        compiled.unpack(Point(found.point["pi"] / simplex.unit, found.point["multiplier"]))
        effort = found.effort + compiled.effort
        return replace(found, duals=built.multipliers(), binding=built.binding(), effort=effort)
