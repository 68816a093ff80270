"""Newton steps for  sum_i f_i((X x)_i) + a'|x| + b'x^2 / 2  on a working set of the columns of X.

Each step takes the gradient over all the columns, admits those that break their optimality
condition, and solves the quadratic model on the members. So a search that stops has been checked
against every column, and yet no matrix has a row for each.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cigopt.data.design import Design
from cigopt.solvers.newton.curvature import Curvature
from cigopt.solvers.newton.loop import Step, minimize
from cigopt.solvers.newton.signs import SLACK, Elastic, settle
from cigopt.solvers.records import Answer, Options
from cigopt.util.validation import Array

# A step admits twice as many columns as are in use, or this many times the root of the number there
# are: their cross-products then cost about as much as one gradient.
BATCH = 2.5
# The members' cross-products are kept until the rows' curvatures have drifted by this share,
DRIFT = 0.05
# if they take more multiplications than this.
COSTLY = 1e6
# A step that gains less than this could end the search, so it leaves no column waiting.
NEGLIGIBLE = 1e-3


class _Model(NamedTuple):
    """What the Newton loop reads of a `Quadratic`."""

    gradient: Array
    curvature: Callable[[Array], float]


class WorkingSet:
    """The loss, with the columns in use. It is a workspace, which solves may share only in turn.

    Args:
        X: The matrix, dense or sparse.
        value: The sum of the f_i, given X x.
        slopes: Their first and second derivatives, of which the second are not negative.

    Attributes:
        expansion: The last point at which the gradient was taken, and that gradient.
    """

    def __init__(
        self,
        X: Design,
        value: Callable[[Array], float],
        slopes: Callable[[Array], tuple[Array, Array]],
    ) -> None:
        self.X, self._value, self._slopes = X, value, slopes
        self._members, self._is_out = np.zeros(0, dtype=np.intp), np.ones(X.shape[1], dtype=bool)
        self._curvature = Curvature(np.zeros((0, X.shape[0])), np.zeros(X.shape[0]))
        self._product: tuple[Array, Array] = np.zeros(0), np.zeros(0)
        self._loss: tuple[Array, float] = np.zeros(0), np.nan
        self.expansion: tuple[Array, _Model] | None = None

    def solve(self, penalty: Elastic, start: Array, options: Options, precision: float) -> Answer:
        """The least loss plus penalty, at the point "alpha", whose product with X is "linear".

        After another solve, the search may begin with a step from where that one ended.
        """
        if self.expansion is not None:
            foreseen = self._step(penalty, *self.expansion).target
            start = min(start, foreseen, key=lambda x: self.loss(x) + penalty.value(x))
        found = minimize(
            self, penalty.value, start, partial(self._step, penalty), options, precision
        )
        point = {"alpha": found.x, "linear": self.product(found.x)}
        return Answer(point, found.value, found.gap, 0.0, effort=found.effort)

    def product(self, x: Array) -> Array:
        """X x."""
        if x is not self._product[0]:
            self._admit(((x != 0) & self._is_out).nonzero()[0])
            self._product = x, x[self._members] @ self._curvature.columns
        return self._product[1]

    def loss(self, x: Array) -> float:
        if x is not self._loss[0]:
            self._loss = x, self._value(self.product(x))
        return self._loss[1]

    def derivatives(self, x: Array) -> Any:
        first, second = self._slopes(self.product(x))
        is_costly = self._members.size**2 * second.size > COSTLY
        if _drift(self._curvature.weights, second) > DRIFT * is_costly:
            kept = x[self._members] != 0
            self._is_out[self._members[~kept]], self._members = True, self._members[kept]
            self._curvature.keep(kept, second)
        self.expansion = x, _Model(first @ self.X, self._bend)
        return self.expansion[1]

    def step_limit(self, x: Array, step: Array) -> float:
        return 1.0

    def _bend(self, move: Array) -> float:
        inside = move[self._members]
        return abs(float(inside @ self._curvature.times(inside)))

    def _step(self, penalty: Elastic, x: Array, model: Any) -> Step:
        """The model's minimiser on the members, after the worst of the other columns have joined."""
        (absolute, squared), pull = penalty, np.abs(model.gradient)
        self._admit(((absolute == 0) & self._is_out).nonzero()[0])
        waiting = ((pull > (1 + SLACK) * absolute) & self._is_out).nonzero()[0]
        waiting = waiting[(absolute[waiting] / pull[waiting]).argsort()]
        used, ridged = np.count_nonzero(x), np.count_nonzero(x * squared)
        # As the columns in use come near the rows in number, most of a large batch would be wasted.
        room = max((self.X.shape[0] - used) // 5, ridged // 2, 20)
        batch = int(min(max(BATCH * np.sqrt(x.size), 2 * used), room))
        while True:
            self._admit(waiting[:batch])
            waiting, at = waiting[batch:], self._members
            own, enough = Elastic(absolute[at], squared[at]), 1.0 if waiting.size else np.inf
            found, gain = settle(self._curvature, model.gradient[at], own, x[at], enough)
            if gain > NEGLIGIBLE or not waiting.size:
                target = np.zeros(x.size)
                target[at] = found
                return Step(target)
            batch *= 2

    def _admit(self, joining: Array) -> None:
        if joining.size:
            joining = np.sort(joining)
            self._members, self._is_out[joining] = np.concatenate([self._members, joining]), False
            self._curvature.add(self.X.T[joining])


def _drift(old: Array, new: Array) -> float:
    """The largest relative change, where a row with hardly any curvature counts for little."""
    return float((np.abs(new - old) / (old + (1e-3 * old.mean() + 1e-200))).max())
