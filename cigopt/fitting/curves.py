"""The profile of a fit."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from cigopt.core.batch import Batch
from cigopt.errors import InputError
from cigopt.fitting import rules
from cigopt.fitting.conditional import Tails, exact_tails
from cigopt.fitting.higher_levels import higher_order_for
from cigopt.fitting.higher_order import HigherOrder
from cigopt.fitting.refits import batch_of_ratios
from cigopt.inference.calibrations.base import Calibration
from cigopt.inference.curve import HeldFace, Point
from cigopt.inference.resampling import Task
from cigopt.inference.target import Target
from cigopt.models.likelihood import Likelihood
from cigopt.smooth.active_set import NO_ESTIMATE, ActiveSet, touched_edges
from cigopt.smooth.dimension import count_inequalities, face_dimension
from cigopt.smooth.problem import SmoothProblem
from cigopt.smooth.profile import ProfileCurve
from cigopt.smooth.together import Together
from cigopt.solvers.records import Options
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.fitting.fit import Fit

T = TypeVar("T")


class FacedCurve(ProfileCurve):
    """A profile that knows the `face` of its estimate, and the `duals` there."""

    face: ActiveSet
    duals: Mapping[str, Any]

    @property
    def has_inequalities(self) -> bool:
        """Whether any constraint or edge of the domain could hold one fit and not another."""
        return self._inequalities > 0

    def held_face(self, point: Point | None) -> HeldFace | None:
        if point is None or (answer := point.answer) is None:
            return HeldFace(self.df) if self.face.reasons else None
        alpha = answer.point["alpha"]
        edges = touched_edges(
            self.problem.likelihood.domain.near(alpha), alpha, self.face.scale / 1e3
        )
        if not (self.face.reasons or answer.binding or any(edges)):
            return None
        held = self.problem.holding(self.target, point.value, alpha)
        face = held.face(alpha, answer.gap, answer.binding)
        if not (self.face.reasons or face.reasons):
            return None
        # The tangents of a curved edge turn from one fit to the next, and so are no keys.
        keys = frozenset(() if self._domain.tangents else inequalities_of(face))
        return HeldFace(self._dimension - face_dimension(face, answer.duals), keys)

    def most_face_df(self) -> int:
        return max(min(self._dimension, self.df + self._inequalities), 1)

    @cached_property
    def _dimension(self) -> int:
        return face_dimension(self.face, self.duals)

    @cached_property
    def _inequalities(self) -> int:
        return count_inequalities(self.problem, self.alpha)


def inequalities_of(face: ActiveSet) -> Iterator[Hashable]:
    """Each flat one by its direction, and each curved constraint by its name."""
    for one in (one for one in face.restrictions if one.one_sided):
        if one.normals is None:
            yield one.reason
        else:
            rows = one.normals / np.abs(one.normals).max(axis=1, keepdims=True)
            yield from map(bytes, rows.astype(np.float32, order="C") + 0)


class FitCurve(FacedCurve):
    """The profile of a target of `fit`, in `problem` and from `start` if those are not the fit's."""

    directions_left = 0  # The dimensions of recession that holding the target leaves.

    def __init__(
        self,
        fit: "Fit",
        target: Target,
        options: Options,
        problem: SmoothProblem | None = None,
        start: Array | None = None,
    ) -> None:
        caveats = (*(() if fit.exists else (NO_ESTIMATE,)), *fit.face.reasons)
        problem, start = problem or fit.existence.problem, fit.point if start is None else start
        self._is_own_problem = problem is fit.existence.problem
        self._kept = fit._kept if self._is_own_problem and start is fit.point else {}
        if options.refine:
            problem = self._keep("problem", partial(problem.read_once, start))
        super().__init__(problem, target, start, fit.value, options, caveats)
        self.fit, self.face, self.duals = fit, fit.face, fit.duals

    @cached_property
    def unit(self) -> float:  # type: ignore[override]
        """Equalities may tie a target much more closely than the data alone do."""
        fits, whole = self.fits, float(self.fits.units[0])
        if not self.fit.exists or all(one.one_sided for one in self.face.restrictions):
            return whole
        free = self.face.basis(one_sided=False)
        if fits.model.indefinite is not None or not free.size:
            return whole
        axes = np.linalg.qr(fits.model.factor @ free)[0]
        tied = float(np.linalg.norm(fits.whitened(self.target.jacobian(self.alpha))[0] @ axes))
        return tied if tied > 1e-8 * whole else whole

    @property
    def is_on_boundary(self) -> bool:
        """Whether the target's estimate is infinite, undetermined, or a limit of ones that are."""
        if not np.isfinite(self.estimate).all():
            return True
        return self.fit.existence.evidence == "certificate" and not self._is_own_problem

    @property
    def edge_df(self) -> int:
        """The edge rule's degrees of freedom; 0 unless extreme responses make the estimate infinite."""
        if not (self.is_on_boundary and (directions := self.fit.existence.directions)):
            return 0
        return max(self.df, directions - self.directions_left) + 1

    @property
    def has_shape(self) -> bool:
        """Whether there is a dispersion for which the F law is not exact."""
        return bool(self.problem.likelihood.dispersion and self._higher_order.precision)

    def default_rule(self) -> Calibration:
        return rules.default_rule(self)

    def robust_rule(self, cluster: Any) -> Calibration:
        return rules.robust_rule(self, cluster)

    def irregularity(self, faces: bool = True) -> str | None:
        likelihood, face = self.problem.likelihood, self.fit.face
        if self.problem.penalty is not None or likelihood.own_ratio:
            return "the fit is penalized"
        if self.is_on_boundary or (not self.fit.exists and self.fit.existence.evidence == "probe"):
            return NO_ESTIMATE
        if likelihood.dispersion is not None and not self.has_shape:
            return "normal responses with an estimated sd have their F law"
        if faces and face.reasons:
            return " and ".join(face.reasons)
        if any(one.normals is None and not one.one_sided for one in face.restrictions):
            return "an equality is not linear in alpha"
        if likelihood.exponential is None:
            with np.errstate(all="ignore"):
                cases = likelihood.cases(self.alpha)
            if cases is None or cases.logliks is None:
                return "the likelihood gives no term for each case"
        return None

    def corrected(self, point: Point) -> tuple[float, float]:
        if point.answer is None:
            return super().corrected(point)
        return self._higher_order.at(self.target, point)

    def adjust(self, points: Array, rows: Array, statistics: Array, log_held: Array) -> Array:
        return self._higher_order.adjusted(points, rows, statistics, log_held)

    def exact_tails(self, value: float) -> tuple[float, float, float]:
        return self._tails(value)

    def under(self, likelihood: Likelihood, residual_df: float) -> "FacedCurve":
        """The same target's curve under another likelihood, with the same constraints."""
        problem = self.problem._replace(likelihood=likelihood, start=self.alpha, starts=())
        best = problem.answer(self.options)
        alpha = best.point["alpha"]
        curve = FacedCurve(problem, self.target, alpha, best.value, self.options)
        curve.face, curve.duals = problem.face(alpha, best.gap, best.binding), best.duals
        curve.residual_df = residual_df
        return curve

    @property
    def together(self) -> Together:
        return self._keep("together", lambda: super(FitCurve, self).together)

    @property
    def _higher_order(self) -> HigherOrder:
        def build() -> HigherOrder:
            is_held = any(not one.one_sided for one in self.face.restrictions)
            free = self.face.basis(one_sided=False) if is_held else None
            return higher_order_for(self.together.nearby, self.fits.least, free)

        return self._keep("higher order", build)

    def _keep(self, name: str, build: Callable[[], T]) -> T:
        """What does not depend on the target, and so serves every curve of the fit."""
        if name not in self._kept:
            self._kept[name] = build()
        return cast(T, self._kept[name])

    @cached_property
    def _tails(self) -> Tails:
        problem, rows = self.problem, self.target.matrix
        if problem.penalty is not None or problem.constraints or rows is None or len(rows) > 1:
            raise InputError(
                "an exact calibration is for one linear target, with no penalty or constraint"
            )
        return exact_tails(self.fit.likelihood, rows[0])

    def replicate(self, null: Point | None) -> Task:
        if null is None and not np.isfinite(self.estimate).all():
            raise InputError(
                f"bootstrap needs a finite estimate of {self.target.name} to draw from"
            )
        held = None if null is None else null.answer
        value = self.estimate if null is None or held is None else null.value
        alpha = self.in_model(self.alpha if held is None else held.point["alpha"])
        problem, target = self.fit.problem, self.target
        problem = problem.for_refits(self.fit) if self.options.refine else problem

        def statistic(rng: np.random.Generator, options: Options) -> float:
            fit = problem.simulated(alpha, rng).solve_with(options)
            return float(fit.curve(target, options).evaluate(value).statistic)

        return statistic

    def batch(self, null: Point | None) -> Batch | None:
        alpha = self.alpha if null is None or null.answer is None else null.answer.point["alpha"]
        return batch_of_ratios(self.fit, self.target, alpha, self.options)

    def in_model(self, alpha: Array) -> Array:
        """A point of the fit's own model that is as good as `alpha`, a point of this curve's."""
        return alpha
