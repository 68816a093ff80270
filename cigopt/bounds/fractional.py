"""The greatest ratio of two expectations over a convex set of distributions (Dinkelbach 1967).

The ratio a'pi / b'pi exceeds r somewhere exactly when the greatest (a - r b)'pi is positive. So
a bound on one linear problem, at an r just above the best ratio found, certifies that ratio. The
constraints stay as the user wrote them, and are compiled once for any number of ratios.
"""

from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from cigopt.core import constraints as rules
from cigopt.core.formulation import BuiltProblem
from cigopt.core.simplex import Simplex
from cigopt.errors import InputError, SolverFailure
from cigopt.solvers.conic.program import Point
from cigopt.solvers.records import Answer, Effort, Options
from cigopt.solvers.table import Solver
from cigopt.util.validation import Array

MAX_STEPS = 300
# The range of costs that a solver is given. Raising a cost to the floor keeps the bound valid.
CEILING, FLOOR = 1e3, -1e4
# A bound this near zero says nothing about the cells whose costs are FAINT.
NOISE, FAINT = 1e-11, 1e-4
UNDERFLOW = 1e-250


@dataclass(frozen=True)
class Fraction:
    """sign * a'pi / b'pi, to be maximised.

    Attributes:
        centre, unit: A typical value of the ratio, and of a change in it. `a` has had
            `centre * b` taken off, and been multiplied by `sign`.
        least: A lower bound on the denominator.
    """

    a: Array
    b: Array
    sign: float
    centre: float
    unit: float
    least: float

    @classmethod
    def of(cls, a: Array, b: Array, sign: float, reference: Array) -> "Fraction":
        """With the centre and unit that it has under the distribution `reference`."""
        if not b.any():
            raise InputError("the ratio's denominator is zero at every value")
        weights = reference if (reference * b).any() else np.ones(b.size)
        heaviest = np.abs(weights * b).argmax()
        centre = a[heaviest] / b[heaviest]
        a = a - centre * b
        if not (weights * a).any():
            weights = np.ones(b.size)
        unit = weights @ np.abs(a) / (weights @ np.abs(b))
        return cls(sign * a, b, sign, centre, unit or abs(centre) or 1.0, b.min())

    def value(self, level: float) -> float:
        """A level of the maximised ratio, in the user's terms."""
        return self.centre + self.sign * level

    def gains(self, pi: Array) -> Array:
        """The linear cost that is positive where the ratio is above that of `pi`."""
        return self.a - self.b * (self.a @ pi) / (self.b @ pi or np.inf)

    def on_one_cell(self) -> Answer:
        """The answer over all distributions: a point mass, unless the ratio has no limit."""
        ratios = np.where(self.b > 0, self.a / self.b, np.where(self.a > 0, np.inf, -np.inf))
        pi = np.zeros(ratios.size)
        pi[ratios.argmax()] = 1
        return Answer({"pi": pi}, self.value(ratios.max()), 0.0, 0.0)


@dataclass(frozen=True)
class _Vertex:
    """A maximiser of a linear cost, with an upper bound on that cost."""

    pi: Array
    bound: float
    violation: float
    point: Point
    claimed: str


class Search:
    """A set of distributions, compiled for one solver. It is used by one thread."""

    def __init__(
        self, built: BuiltProblem, simplex: Simplex, solver: Solver, options: Options
    ) -> None:
        self._built, self._simplex, self._options = built, simplex, options
        simplex.weights.value = np.zeros(simplex.weights.size)
        self._origin = np.array(simplex.pi.value)
        nothing = cp.Minimize(np.zeros(simplex.weights.size) @ simplex.weights)
        self._compiled = built.compile(cp.Problem(nothing, built.constraints()), solver)
        self._effort, self._seen = self._compiled.effort, list[_Vertex]()

    def greatest(self, fraction: Fraction, hint: float | None = None) -> Answer:
        """The certified maximum. `hint` is a value, in the user's terms, that may be near it."""
        a, b, tolerance = fraction.a, fraction.b, self._options.tolerance
        level, weight = self._first_guess(fraction, hint)
        best: Answer | None = None
        floor, faint, gap = FLOOR, np.ones(a.size, dtype=bool), np.inf
        for _ in range(MAX_STEPS):
            scale = max(fraction.unit, abs(level))
            # Aiming low at first makes the first solve find a point; aiming high, prove a bound.
            aim = level + scale * tolerance / 2 * (-1 if best is None else 1)
            gains = a - aim * b
            top = gains[faint].max()
            size = np.clip(weight * scale, top / CEILING, top) if top > 0 else weight * scale
            cost = np.where(faint, np.maximum(gains / size, floor), floor)
            vertex = self._maximise(cost, cost == floor)
            numerator, denominator = float(a @ vertex.pi), float(b @ vertex.pi)
            if vertex.pi @ (b != 0) <= 1e-9:
                if numerator > 1e-9 * np.abs(a).max():
                    return self._report(vertex, fraction, np.inf, 0.0, 0.0)
                denominator = 0.0
            found = numerator / denominator if denominator > 0 else -np.inf
            if best is None and found == -np.inf:
                level, weight = self._anywhere(fraction)
                continue
            advanced = best is None or found > aim
            # Finding the best point again brings multipliers for the right level.
            if best is None or found > level - scale * tolerance / 100:
                level, weight, scale = found, denominator, max(fraction.unit, abs(found))
                # A point that beats the bound has gained by breaking a constraint.
                excess = max(cost @ vertex.pi - vertex.bound - NOISE, 0) * size / weight / scale
                best = self._report(vertex, fraction, level, size / weight, excess)
            if faint.all() and fraction.least > 0:
                shortfall = vertex.bound * size / (fraction.least if vertex.bound > 0 else b.max())
                if (gap := max(aim + shortfall - level, 0) / scale) <= tolerance:
                    break
            if (a <= (level + scale * tolerance / 2) * b).all():
                gap = float(np.max((a - level * b)[b > 0] / b[b > 0])) / scale
                break
            if advanced:
                faint[:] = True
                continue
            if vertex.bound > NOISE:
                if floor < FLOOR or not (cost == floor).any():
                    break
                floor *= 1e4
                continue
            # The bound is met where the denominator all but vanishes: look there on its own scale.
            faint &= np.abs(cost) < FAINT
            if vertex.bound < -NOISE or not (gains[faint] > 0).any():
                gap = max(aim - level, 0) / scale
                break
        if best is None:
            raise SolverFailure("no distribution with a positive denominator was found")
        if weight < UNDERFLOW * b.max():
            raise InputError(
                "the ratio's denominator underflows: the constraints allow priors under which x is "
                "all but impossible, as when it is far from the data"
            )
        effort, self._effort = self._effort, Effort()
        return replace(best, gap=max(gap, best.gap), effort=effort)

    def _first_guess(self, fraction: Fraction, hint: float | None) -> tuple[float, float]:
        """The best level known to be attained, and the denominator there."""
        guesses = [
            (float(fraction.a @ vertex.pi) / weight, weight)
            for vertex in self._seen
            if (weight := float(fraction.b @ vertex.pi)) > 0
        ]
        level, weight = max(guesses, default=(0.0, float(np.abs(fraction.b).mean())))
        if hint is not None:
            hinted = fraction.sign * (hint - fraction.centre)
            level = max(level, hinted) if guesses else hinted
        return level, weight

    def _anywhere(self, fraction: Fraction) -> tuple[float, float]:
        """The level where the denominator is greatest, and that denominator."""
        b = fraction.b
        pi = self._maximise(b / np.abs(b).max(), np.zeros(b.size, dtype=bool)).pi
        if pi @ (b != 0) <= 1e-9:
            raise InputError("the ratio's denominator is zero wherever the constraints hold")
        return float(fraction.a @ pi / (b @ pi)), float(b @ pi)

    def _maximise(self, cost: Array, shunned: Array) -> _Vertex:
        compiled, simplex, options = self._compiled, self._simplex, self._options
        columns, c = compiled.columns(simplex.weights), np.zeros(compiled.program.c.size)
        typical = simplex.unit.mean()
        c[columns] = -cost * simplex.unit / typical
        program, outcome = replace(compiled.program, c=c), None
        if self._seen and options.refine:
            nearest = max(self._seen, key=lambda vertex: cost @ vertex.pi)
            outcome = compiled.resume(program, replace(nearest.point, y=nearest.point.y / typical))
        outcome = outcome or compiled.solve(options, program)
        self._effort += outcome.effort
        if outcome.point is None or not outcome.violation < 1e-2:
            raise SolverFailure(f"the solver said {outcome.claimed}")
        pi = self._origin + simplex.unit * outcome.point.x[columns]
        # A solver's dust would count for much on a cell whose true cost is far below the floor.
        pi = simplex.tidy(np.where(shunned & (pi < 1e-8 * simplex.unit), 0, pi))
        point = replace(outcome.point, y=outcome.point.y * typical)
        bound = min(cost @ self._origin - outcome.bound * typical, cost.max())
        vertex = _Vertex(pi, bound, outcome.violation, point, outcome.claimed)
        if vertex.violation <= options.tolerance:
            self._seen = [*self._seen[-50:], vertex]
        return vertex

    def _report(
        self, vertex: _Vertex, fraction: Fraction, level: float, rate: float, gap: float
    ) -> Answer:
        built = self._built
        self._compiled.unpack(vertex.point)
        return Answer(
            {"pi": vertex.pi},
            fraction.value(level),
            gap,
            max(vertex.violation, built.curved_violation()),
            rules.multipliers(built.named, -fraction.sign * rate),
            vertex.claimed,
            binding=built.binding(),
        )
