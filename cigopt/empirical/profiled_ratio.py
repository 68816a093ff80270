"""-2 log R of a curved or joint target, or under constraints on the parameter."""

from typing import TYPE_CHECKING, Any

from cigopt.empirical.equation_ratio import LOCAL, EquationRatio
from cigopt.empirical.parameter_loss import ParameterLoss
from cigopt.empirical.ratio import LikelihoodRatio
from cigopt.inference.curve import Measure, Point, plain
from cigopt.inference.target import Linear, Target
from cigopt.smooth.profile import ProfileCurve
from cigopt.solvers.records import Options

if TYPE_CHECKING:
    from cigopt.empirical.likelihood import EmpiricalLikelihood


class ProfiledRatio(LikelihoodRatio):
    """The loss in theta is profiled as a smooth likelihood is."""

    def __init__(self, problem: "EmpiricalLikelihood", target: Target, options: Options) -> None:
        super().__init__(problem, target, options)
        whole = EquationRatio(problem, None, options)
        loss, self.caveats = ParameterLoss(whole, whole.estimate, whole.errors), whole.caveats
        self.caveats[LOCAL] = None
        inner: Target = target.after(loss.origin, loss.directions)
        self._shift: Any = 0.0
        if target.matrix is not None:  # It stays linear, so that a bound on it can be proved.
            inner = Linear(target.matrix @ loss.directions, target.name)
            self._shift = target.value(loss.origin).squeeze()
        start = loss.start()
        self._profile = ProfileCurve(loss.problem(), inner, start, -loss.loss(start), options)
        self.estimate, self.unit = self._profile.estimate + self._shift, self._profile.unit

    def evaluate(self, value: Any) -> Point:
        found = self._profile.evaluate(value - self._shift)
        return Point(value, found.statistic, found.slope)

    def end(self, side: int, cut: float, measure: Measure = plain) -> float:
        end = self._profile.end(side, cut, measure) + self._shift
        self.caveats |= self._profile.caveats
        return 0.0 if abs(end) <= 1e-9 * self.unit else float(end)
