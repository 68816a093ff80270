"""A sum of squares with many more rows than columns, under one penalty after another."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas

from cigopt.data.design import Design
from cigopt.solvers.newton.curvature import Curvature
from cigopt.solvers.newton.signs import Elastic, settle
from cigopt.solvers.newton.working_set import WorkingSet
from cigopt.solvers.records import Answer, Effort, Options
from cigopt.util.linalg import cholesky
from cigopt.util.tolerances import EPS, WEAK_PIVOT
from cigopt.util.validation import Array

# The rounding of a cross-product, as a share of its columns' lengths multiplied.
ROUNDING = 8 * EPS


class CrossProducts(WorkingSet):
    """A `WorkingSet` whose f_i are quadratic, so that its expansion about `centre` is the whole loss.

    With H the Hessian and r the least subgradient, the gap is r' H^-1 r plus the rounding of that
    expansion. Where that is too much, or H is nearly singular, a solve goes back to the rows.
    """

    def __init__(
        self,
        X: Design,
        value: Callable[[Array], float],
        slopes: Callable[[Array], tuple[Array, Array]],
        centre: Array,
    ) -> None:
        super().__init__(X, value, slopes)
        first, second = slopes(self.product(centre))
        self._centre, self._least = centre, (self.loss(centre), first @ X)
        self._all = Curvature(X.T, second)
        hessian = self._all.block(*[np.arange(centre.size)] * 2)
        self._root, self._lengths = cholesky(hessian, WEAK_PIVOT), np.sqrt(hessian.diagonal())

    def solve(self, penalty: Elastic, start: Array, options: Options, precision: float) -> Answer:
        if self._root is not None:
            loss, pull = self._least
            x = settle(self._all, pull + self._all.times(start - self._centre), penalty, start)[0]
            move = x - self._centre
            gradient = pull + self._all.times(move)
            whitened = blas.dtrsv(self._root, penalty.least_slope(x, gradient), trans=1)
            gap = whitened @ whitened + ROUNDING * (self._lengths @ np.abs(move)) ** 2
            if gap <= options.tolerance / 10:
                value = loss + (pull + gradient) @ move / 2 + penalty.value(x)
                return Answer({"alpha": x}, value, gap, 0.0, effort=Effort(1))
        return super().solve(penalty, start, options, precision)
