"""Newton steps for  sum_i f_i((X x)_i) + a'|x| + b'x^2 / 2  on a working set of the columns of X.

Each step takes the gradient over all the columns, admits those that break their optimality
condition, and solves the quadratic model exactly on the members. So a search that stops has been
checked against every column, and yet no matrix has a row for each.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cigopt.data import design
from cigopt.data.design import Design
from cigopt.solvers.newton.loop import Step
from cigopt.solvers.newton.signs import SLACK, Curvature, settle
from cigopt.util.validation import Array

# A step admits this many columns, or as many as are already in use.
BATCH = 30
# The members' cross-products are kept until the rows' curvatures have drifted by this share.
DRIFT = 0.02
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
        self.members, self.columns = np.zeros(0, dtype=np.intp), X[:, :0].T
        self.is_member = np.zeros(X.shape[1], dtype=bool)
        self._curvature: Curvature | None = None
        self._last: tuple[Array, Array] = np.zeros(0), np.zeros(0)

    def product(self, x: Array) -> Array:
        """X x."""
        if x is not self._last[0]:
            self._admit(np.flatnonzero((x != 0) & ~self.is_member))
            self._last = x, x[self.members] @ self.columns
        return self._last[1]

    def loss(self, x: Array) -> float:
        return self._value(self.product(x))

    def derivatives(self, x: Array) -> Any:
        first, second = self._slopes(self.product(x))
        if self._curvature is None or _drift(self._curvature.weights, second) > DRIFT:
            kept = x[self.members] != 0
            if not kept.all():
                self.is_member[self.members[~kept]] = False
                self.members, self.columns = self.members[kept], self.columns[kept]
            self._curvature = Curvature(second)
        return Model(first @ self.X, self)

    def step_limit(self, x: Array, step: Array) -> float:
        return 1.0

    def __matmul__(self, move: Array) -> Array:
        assert self._curvature is not None
        inside = move[self.members]
        return np.sqrt(np.abs(inside @ self._curvature.times(inside)))

    def step(self, absolute: Array, squared: Array, x: Array, model: Any) -> Step:
        """The model's minimiser on the members, after the worst of the other columns have joined."""
        assert self._curvature is not None
        self._admit(np.flatnonzero((absolute == 0) & ~self.is_member))
        pull = np.abs(model.gradient)
        waiting = np.flatnonzero((pull > (1 + SLACK) * absolute) & ~self.is_member)
        waiting = waiting[np.argsort(-pull[waiting] / absolute[waiting])]
        batch = max(BATCH, int(np.count_nonzero(x)))
        while True:
            self._admit(waiting[:batch])
            self._curvature.extend(self.columns)
            waiting, at = waiting[batch:], self.members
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
            self.members, self.is_member[joining] = np.append(self.members, joining), True
            self.columns = design.stack([self.columns, self.X[:, joining].T])


def _drift(old: Array, new: Array) -> float:
    """The largest relative change, where a row with hardly any curvature counts for little."""
    return float((np.abs(new - old) / (old + 1e-3 * old.mean() + 1e-300)).max())
