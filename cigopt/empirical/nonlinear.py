"""Equations that are not linear in the parameter, and those that a user's function gives."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from cigopt.data.labels import Rows, column_labels
from cigopt.empirical.base import Affine, Equations
from cigopt.errors import Error, InputError, SolverFailure
from cigopt.inference.target import Parameters
from cigopt.util import validation as check
from cigopt.util.frozen import read_only, snapshot
from cigopt.util.tables import labels_of
from cigopt.util.validation import Array

ROOT_STEPS = 200
# At a root, each equation's mean is below this share of its terms' size.
SOLVED = 1e-7
# A difference is taken over a step that changes the terms by about this share of their size.
CHANGE = 1e-5
# The step of a second difference, in standard errors.
SECOND_STEP = 1e-2
# The entries of the n by m by p slopes, which are held at once.
MAX_SLOPES = 100_000_000


class Nonlinear(Equations):
    """Smooth equations, whose root is found by damped Newton steps from `start`."""

    start: Array

    def root(self, pi: Array) -> Array:
        theta, terms = self.start, self.terms(self.start)
        for _ in range(ROOT_STEPS):
            slope = self.tangent(theta).slope(pi)
            # An equation that every observation meets exactly has no size but that of its slope.
            sizes = np.sqrt(pi @ terms**2) + 1e-7 * np.abs(slope) @ np.abs(theta) + 1e-300
            miss, slope = pi @ terms / sizes, slope / sizes[:, None]
            columns = np.abs(slope).max(axis=0) + 1e-300
            step = np.linalg.lstsq(slope / columns, miss, 1e-13)[0] / columns
            if np.abs(slope @ step).max() <= 1e-13:
                break
            for share in 0.5 ** np.arange(40):
                with np.errstate(all="ignore"):
                    trial = self.terms(theta + share * step)
                    if np.linalg.norm(pi @ trial / sizes) < np.linalg.norm(miss):
                        break
            else:
                break
            theta, terms = theta + share * step, trial
        if not (self.surplus or np.abs(miss).max() <= SOLVED):
            raise SolverFailure(
                f"no solution of the equations was found: the search stopped at {theta.tolist()}. "
                f"They may have none on these data; otherwise give a start that is nearer"
            )
        self.tangent(theta).root(pi)  # It names any parameter that is not identified.
        return theta

    def curvature(self, theta: Array, weights: Array, multiplier: Array, basis: Array) -> Array:
        def at(move: Array) -> float:
            return float(weights @ (self.terms(theta + move) @ multiplier))

        steps, here = SECOND_STEP * basis.T, at(0 * theta)
        bent = np.zeros((len(steps),) * 2)
        for j, step in enumerate(steps):
            bent[j, j] = at(step) + at(-step) - 2 * here
            for k in range(j):
                both = at(step + steps[k]) + at(-step - steps[k]) - 2 * here
                bent[j, k] = bent[k, j] = (both - bent[j, j] - bent[k, k]) / 2
        return np.nan_to_num(bent / SECOND_STEP**2, posinf=0.0, neginf=0.0)


class FunctionEquations(Nonlinear):
    """The terms  g(data, theta),  differentiated by differences."""

    def __init__(self, g: Callable[[Any, Any], Any], data: Any, start: Any) -> None:
        if not callable(g):
            raise InputError(f"g must be a function g(data, theta); got {type(g).__name__}")
        self.names, self.start = _read_start(start)
        self.g, self.rows = g, Rows("data", data)
        self.data = check.numbers("data", data) if isinstance(data, list) else snapshot(data)
        first = self._first_terms()
        self.shape, self.values = first.shape, _values(self.data, len(first))
        self._check_shape("g")
        check.within_limit("g", first.size * self.start.size, MAX_SLOPES, "slopes")
        self._steps = CHANGE * np.where(self.start != 0, np.abs(self.start), 1.0)
        found = [self._difference(self.start, j, first) for j in range(self.start.size)]
        self._steps = np.array([step for _, step, _ in found])
        if rough := [name for name, one in zip(self.names, found, strict=True) if not one[2]]:
            if self.shape[1] > 1:
                raise InputError(
                    f"g jumps as {rough[0]!r} changes, and equations that jump can be solved only "
                    f"one at a time; for a quantile use EstimatingEquations.quantile"
                )
            self.jumps = np.zeros(0)

    def terms(self, theta: Array) -> Array:
        try:
            return self._call(theta).reshape(self.shape)
        except (ArithmeticError, ValueError) as error:  # The `math` module's way to say NaN.
            if isinstance(error, Error):
                raise
            return np.full(self.shape, np.nan)

    def tangent(self, theta: Array) -> Affine:
        here = self.terms(theta)
        slopes = [self._difference(theta, j, here)[0] for j in range(theta.size)]
        return Affine(here, -np.stack(slopes, axis=-1), self.names, theta)

    def root(self, pi: Array) -> Array:
        if self.jumps is None:
            return super().root(pi)
        from scipy.optimize import bisect

        def total(value: float) -> float:
            return float(pi @ self.terms(np.array([value]))[:, 0])

        start = float(self.start[0])
        for reach in self._steps[0] * 2.0 ** np.arange(100):
            if total(start - reach) * total(start + reach) < 0:
                return np.array([bisect(total, start - reach, start + reach, xtol=1e-15 * reach)])
        raise SolverFailure("no solution of the equation was found: its mean never changes sign")

    def _call(self, theta: Array) -> Array:
        named = np.array(theta).view(Parameters)
        named.names = self.names
        with np.errstate(all="ignore"):
            terms = self.g(self.data, named)
        return np.asarray(self.rows.align("what g gives", terms)[1], dtype=float)

    def _first_terms(self) -> Array:
        try:
            first = self._call(self.start)
        except Error:
            raise
        except Exception as error:
            raise InputError(f"g failed at start: {type(error).__name__}: {error}") from error
        shape = np.shape(self.data) if hasattr(self.data, "shape") else ()
        cases = shape[0] if shape else None
        if first.ndim not in (1, 2) or len(first) != (cases or max(len(first), first.shape[-1])):
            raise InputError(
                f"g must give a row for each {f'of the {cases} cases' if cases else 'case'} and a "
                f"column for each equation, as np.column_stack does; got shape {first.shape}"
            )
        return check.matrix("what g gives at start", first)

    def _difference(self, theta: Array, j: int, here: Array) -> tuple[Array, float, bool]:
        """The terms' slopes in one parameter, the step taken, and whether they are smooth in it.

        Terms that jump change by nothing or by a great deal, whatever the step.
        """
        sizes = np.linalg.norm(here, axis=0)
        least, most, step = 1e-10 * abs(theta[j]), np.inf, self._steps[j]
        found = np.zeros(self.shape), step, True
        for _ in range(60):
            move = (np.arange(theta.size) == j) * ((theta[j] + max(step, least)) - theta[j])
            ahead, behind = self.terms(theta + move), self.terms(theta - move)
            change = np.linalg.norm(ahead - behind, axis=0)
            share = float((change / np.where(sizes > 0, sizes, np.inf)).max())
            if 0 < share < np.inf:
                smooth = share < 30 * CHANGE or step <= 1e-10 * abs(theta[j])
                found = (ahead - behind) / (2 * move[j]), move[j], smooth
                if smooth and share > CHANGE / 30:
                    break
            least, most = (move[j], most) if share < CHANGE else (least, move[j])
            step = move[j] * np.clip(np.nan_to_num(CHANGE / (share or 1e-300)), 1e-3, 1e3)
            if most <= 2 * least:
                break
            if least and not least < step < most:
                step = np.sqrt(least * most)
        return found


def _read_start(start: Any) -> tuple[tuple[Hashable, ...], Array]:
    if isinstance(start, Mapping):
        return tuple(start), check.vector("start", list(start.values()))
    values = check.vector("start", np.atleast_1d(check.numbers("start", start)))
    labels = labels_of(start)
    return column_labels(None, values.size, "theta") if labels is None else tuple(labels), values


def _values(data: Any, size: int) -> Array:
    """The data as numbers; for data of another kind, such as a table with text, the rows' positions."""
    try:
        values = check.numbers("data", data)
    except InputError:
        values = np.zeros(0)
    return values if values.shape[:1] == (size,) else read_only(np.arange(float(size)))
