"""The fit of a `GLM` whose columns need not be independent."""

from typing import Any

from cigopt.fitting.aliased_fit import fit_without_aliases
from cigopt.fitting.fit import Fit
from cigopt.fitting.penalized import PenalizedMLE
from cigopt.solvers.records import Options
from cigopt.util import validation as check

# Such a design identifies next to nothing, and showing that takes long.
MOST_SURPLUS = 200


class Estimable(PenalizedMLE):
    """A `PenalizedMLE` of a `GLM`, in which a parameter that nothing identifies is NaN."""

    def solve_with(self, options: Options) -> Fit:
        if self.penalty is not None:  # It tells the columns apart, however many there are.
            return super().solve_with(options)
        whole: Any = self._bound
        surplus = whole.X.shape[1] - whole.X.shape[0]
        check.within_limit(
            "the design", surplus, MOST_SURPLUS, "more columns than rows", "Add a penalty"
        )
        # A fit that has settled with a regular Hessian spares a pass over the design.
        is_quick = whole.dispersion is None and not self.constraints
        if (is_quick and self._prepared(options).shortcut) or not whole.aliased():
            return super().solve_with(options)
        return fit_without_aliases(self, options)
