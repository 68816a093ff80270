"""Newton steps for  sum_i f_i((X x)_i) + a'|x| + b'x^2 / 2  on a working set of the columns of X.

Each step takes the gradient over all the columns, admits those that break their optimality
condition, and solves the quadratic model exactly on the members. So a search that stops has been
checked against every column, and yet no matrix has a row for each.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cigopt.data.design import Design
from cigopt.solvers.newton.curvature import Curvature
from cigopt.solvers.newton.loop import Step
from cigopt.solvers.newton.pile import Pile
from cigopt.solvers.newton.signs import SLACK, settle
from cigopt.util.validation import Array

# A step admits as many columns as are in use, or this many times the root of the number there are:
# their cross-products then cost about as much as one gradient.
BATCH = 2.5
# The members' cross-products are kept until the rows' curvatures have drifted by this share,
DRIFT = 0.05
# if they take more multiplications than this.
COSTLY = 1e6
# A step that gains less than this could end the search, so it leaves no column waiting.
NEGLIGIBLE = 1e-3


@dataclass(frozen=True)
class Model:
    """What the Newton loop reads of a `Quadratic`: `root @ d` has the Hessian's length of d."""

    gradient: Array
    root: Any


class WorkingSet:
    """The loss, with the columns in use. It is a workspace, which solves may share only in turn.

    Args:
        X: The matrix, dense or sparse.
        value: The sum of the f_i, given X x.
        slopes: Their first and second derivatives, of which the second are not negative.
    """

    def __init__(
        self,
        X: Design,
        value: Callable[[Array], float],
        slopes: Callable[[Array], tuple[Array, Array]],
    ) -> None:
        self.X, self._value, self._slopes = X, value, slopes
        self._members, self._columns = np.zeros(0, dtype=np.intp), Pile(X.shape[0])
        self._is_member = np.zeros(X.shape[1], dtype=bool)
        self._curvature = Curvature(X.shape[0])
        self._product: tuple[Array, Array] = np.zeros(0), np.zeros(0)
        self._loss: tuple[Array, float] = np.zeros(0), np.nan
        self._expansion: tuple[Array, Array] | None = None

    def product(self, x: Array) -> Array:
        """X x."""
        if x is not self._product[0]:
            self._admit(np.flatnonzero((x != 0) & ~self._is_member))
            self._product = x, x[self._members] @ self._columns.rows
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
            self._is_member[self._members[~kept]] = False
            self._members = self._members[self._columns.keep(kept)]
            self._curvature.reset(second)
        self._expansion = x, first @ self.X
        return Model(self._expansion[1], self)

    def step_limit(self, x: Array, step: Array) -> float:
        return 1.0

    def __matmul__(self, move: Array) -> Array:
        inside = move[self._members]
        return np.sqrt(np.abs(inside @ self._curvature.times(inside)))

    def foresee(self, absolute: Array, squared: Array) -> Array | None:
        """The step under a new penalty from the last expansion, which costs no pass over X."""
        if self._expansion is None:
            return None
        return self.step(
            absolute, squared, self._expansion[0], Model(self._expansion[1], self)
        ).target

    def step(self, absolute: Array, squared: Array, x: Array, model: Any) -> Step:
        """The model's minimiser on the members, after the worst of the other columns have joined."""
        self._admit(np.flatnonzero((absolute == 0) & ~self._is_member))
        pull = np.abs(model.gradient)
        waiting = np.flatnonzero((pull > (1 + SLACK) * absolute) & ~self._is_member)
        waiting = waiting[np.argsort(-pull[waiting] / absolute[waiting])]
        batch = max(int(BATCH * np.sqrt(x.size)), int(np.count_nonzero(x)))
        while True:
            self._admit(waiting[:batch])
            self._curvature.extend(self._columns.rows)
            waiting, at = waiting[batch:], self._members
            found, gain = settle(
                self._curvature, model.gradient[at], absolute[at], squared[at], x[at]
            )
            if gain > NEGLIGIBLE or not waiting.size:
                target = np.zeros(x.size)
                target[at] = found
                return Step(target)
            batch *= 2

    def _admit(self, joining: Array) -> None:
        if joining.size:
            joining = np.sort(joining)
            self._members, self._is_member[joining] = np.append(self._members, joining), True
            self._columns.add(self.X[:, joining].T)


def _drift(old: Array, new: Array) -> float:
    """The largest relative change, where a row with hardly any curvature counts for little."""
    return float((np.abs(new - old) / (old + (1e-3 * old.mean() + 1e-200))).max())
