"""The fit of a `GLM` whose columns need not be independent."""

from typing import Any, Self

import numpy as np

from cigopt.fitting.aliased_fit import AliasedFit
from cigopt.fitting.aliases import Aliases, OnKept
from cigopt.fitting.fit import Fit
from cigopt.fitting.penalized import PenalizedMLE
from cigopt.models.columns import on_columns
from cigopt.solvers.records import Options
from cigopt.util import validation as check
from cigopt.util.frozen import FrozenMap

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
        aliases = Aliases(self._bound, self.constraints)
        if not (aliases.directions.shape[0] and aliases.columns.size):
            return super().solve_with(options)
        kept, bound = aliases.kept, on_columns(self._bound, aliases.columns)
        held = {name: OnKept(one, self.names, kept) for name, one in self.constraints.items()}
        reduced = self._replace(
            model=bound.model,
            _bound=bound,
            _spared=self._spared[kept],
            constraints=FrozenMap(held),
            start=None,
        )
        return AliasedFit.of(PenalizedMLE.solve_with(reduced, options), aliases, self)

    def resample(self, solution: Fit, rng: np.random.Generator, method: str) -> Self:
        if method == "case" or not (isinstance(solution, AliasedFit) and solution.exists):
            return super().resample(solution, rng, method)
        return self.simulated(solution.aliases.expand(solution.point), rng)
