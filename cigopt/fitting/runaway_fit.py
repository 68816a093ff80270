"""The fit of a model whose estimate a probe found not to exist."""

from dataclasses import dataclass
from typing import Any

from cigopt.errors import InputError
from cigopt.existence.verdict import RunsOff
from cigopt.fitting.fit import Fit
from cigopt.fitting.limit_fit import name_limits
from cigopt.fitting.runaway_curve import RunawayCurve
from cigopt.inference.curve import Curve
from cigopt.inference.target import Target
from cigopt.smooth.active_set import NO_ESTIMATE
from cigopt.solvers.records import Options
from cigopt.util.validation import Array


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RunawayFit(Fit):
    """A fit whose likelihood keeps rising as the infinite entries of `alpha` grow.

    The verdict is numerical and local, where that of a `LimitFit` is proved. NaN marks a parameter
    that the limit leaves free. `fitted` and `loglik` are those of the limit, to within `gap`.
    """

    existence: RunsOff

    def covariance(self, kind: str = "auto", cluster: Any = None) -> Array:
        raise InputError(f"there is no covariance, since {NO_ESTIMATE}; add a penalty")

    standard_errors = covariance

    @property
    def alerts(self) -> tuple[str, ...]:
        return (
            f"No maximum likelihood estimate was found: the likelihood keeps rising as parameters "
            f"run off ({name_limits(self.alpha, self.names)}). interval() gives one-sided bounds",
        )

    @property
    def caveats(self) -> tuple[str, ...]:
        return ()

    def headline(self) -> list[str]:
        return [*super().headline(), *self.alerts]

    def curve(self, target: Target, options: Options) -> Curve:
        if target.matrix is None:  # A finite function of parameters that run off has no other end.
            limit = float(target.value(self.point)[0])
        else:
            limit = self.existence.limit(target.matrix[0], options)
        return RunawayCurve(self, target, options, self.existence.problem, self.point, limit)
