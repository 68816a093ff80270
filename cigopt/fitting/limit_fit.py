"""The fit in the closure of a family, for data whose maximum likelihood estimate does not exist."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cigopt.data import design
from cigopt.data.design import Design
from cigopt.data.labels import some
from cigopt.existence.closure import Closure
from cigopt.existence.limiting import Limiting
from cigopt.existence.recession import CLOSE_CALL
from cigopt.existence.verdict import Existence, OnFace
from cigopt.fitting.curves import FitCurve
from cigopt.fitting.fit import RESIDUALS, Fit
from cigopt.fitting.incidental import factor_of
from cigopt.fitting.information import Expansion
from cigopt.fitting.limit_curve import LimitCurve
from cigopt.fitting.runaway_curve import RunawayCurve, limit_along
from cigopt.fitting.summary import deviance_line
from cigopt.inference.curve import Curve
from cigopt.inference.target import Function, Linear, Target
from cigopt.models.glm_likelihood import GLMLikelihood
from cigopt.models.regression import RegressionLikelihood
from cigopt.smooth.active_set import NO_ESTIMATE, ActiveSet, Restriction
from cigopt.solvers.records import Options
from cigopt.util import validation as check
from cigopt.util.validation import Array, Labels

# A function of infinite parameters is followed from where the fixed rows have log weights this low.
NEAR_LIMIT = 10.0


class BoundaryWarning(UserWarning):
    """The estimate does not exist, so the fit is a limit."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LimitFit(Fit):
    """The supremum of a likelihood that has no maximum, and what the data still determine.

    Each entry of `alpha` is finite, +inf, -inf, or NaN where the directions of recession disagree.
    `fitted`, `loglik`, `deviance` and `df` are those of the limit.
    Standard errors are given for the finite
    entries, in the limiting model.
    """

    existence: OnFace

    @property
    def closure(self) -> Closure:
        """The limiting model."""
        return self.existence.closure

    @property
    def fixed(self) -> Array:
        """A mask of the rows fitted exactly at an end of their range, or the cells of probability 0."""
        return self.closure.recession.spread(self.closure.fixed)

    @property
    def direction(self) -> Array:
        """One generic direction of recession."""
        return self.closure.direction / np.abs(self.closure.direction).max() + 0.0

    @property
    def close_call(self) -> bool:
        """Whether the verdict rests on taking nearly equal numbers as equal."""
        return self.closure.face.close_call

    def covariance(self, kind: str = "auto", cluster: Any = None) -> Array:
        """That of the finite parameters in the limiting model, and NaN for the others."""
        covariance, finite = super().covariance(kind, cluster), np.isfinite(self.alpha)
        return np.where(np.outer(finite, finite), covariance, np.nan)

    def standard_errors(self, kind: str = "auto", cluster: Any = None) -> Array:
        return np.where(np.isfinite(self.alpha), super().standard_errors(kind, cluster), np.nan)

    def limits(self, rows: Design) -> Array:
        return self.closure.limits.of(rows, rows @ self.point, Options())

    def residuals(self, kind: str = "deviance") -> Array:
        """Those of the limit, in which a `fixed` row has none."""
        far = self.closure.far_along(self.point)
        with np.errstate(all="ignore"):
            residuals = self.likelihood.residuals(far, check.choice("kind", kind, RESIDUALS))
        return np.where(self._is_exact, 0.0, residuals.T).T

    @property
    def _is_exact(self) -> Array:
        exact = np.zeros(len(self.fitted), dtype=bool)
        exact[self.likelihood.rows] = True
        exact[self._rows] = False
        return exact

    @property
    def _rows(self) -> Any:
        reduced = self.closure.likelihood.reduced
        return slice(0) if reduced is None else reduced.rows

    @property
    def _is_inside(self) -> bool:
        """Whether the limiting model has an ordinary fit, which nothing holds."""
        is_free = self.closure.is_plain and len(self.face.restrictions) == 1
        return is_free and bool(self.closure.likelihood.basic.size)

    @cached_property
    def interior(self) -> tuple[Fit, Array]:
        limiting, reduced = self.closure.likelihood, self.closure.likelihood.reduced
        if not (
            self.closure.is_plain
            and limiting.basic.size
            and isinstance(reduced, GLMLikelihood | RegressionLikelihood)
        ):
            return super().interior
        problem = self.problem._replace(
            model=reduced.model,
            _bound=reduced,
            _spared=self.problem._spared[limiting.basic],
            start=None,
        )
        answer = replace(self.existence.answer, point={"alpha": limiting.reduction @ self.point})
        return problem._fit(
            Existence("certificate", problem._smooth, answer), Options()
        ), limiting.basic

    @cached_property
    def expansion(self) -> Expansion:
        kind = _ReducedExpansion if self._is_inside else Expansion
        return kind(self.closure.likelihood, self.closure.problem.penalty, self.point, self.face)

    @property
    def _free(self) -> int:
        return self.closure.likelihood.basic.size if self._is_inside else super()._free

    @property
    def _dimension(self) -> float:
        """A parameter that went to infinity was free to."""
        return super()._dimension + self.closure.flat_columns().size

    @property
    def bias(self) -> Array:
        """The penalty's bias in the finite parameters, and NaN for the others."""
        return np.where(np.isfinite(self.alpha), super().bias, np.nan)

    @property
    def observed_information(self) -> Array:
        """That of the limiting model, which is zero along every direction of recession."""
        root = self.closure.likelihood.singular_derivatives(self.point)[1]
        return root.T @ root

    @cached_property
    def face(self) -> ActiveSet:
        closure, flat = self.closure, self.closure.flat_columns()
        # Only a constraint that is still met with equality along the direction holds the fit.
        step = closure.direction / np.abs(closure.direction / closure.recession.cone.units).max()
        far = self.point if closure.is_plain else self.point + 100 * step
        face = closure.problem.face(far, self.gap, self.binding)
        normals = design.identity(self.alpha.size, closure.likelihood.null)[flat]
        held = Restriction(NO_ESTIMATE, normals, one_sided=False)
        return replace(face, restrictions=(*face.restrictions, held))

    @property
    def alerts(self) -> tuple[str, ...]:
        """What `solve` warns of."""
        count, noun = np.count_nonzero(self.fixed), self.closure.recession.noun
        cause = f"{count} of {self.fixed.size} {noun}s go to the boundary"
        message = (
            f"No maximum likelihood estimate: the likelihood keeps rising as "
            f"{cause if count else 'parameters run off'} ({name_limits(self.alpha, self.names)}). "
            f"This is the fit in the limit; interval() gives one-sided bounds"
        )
        return (message, CLOSE_CALL) if self.close_call else (message,)

    def headline(self) -> list[str]:
        return [*super().headline(), *self.alerts, *deviance_line(self)]

    def locate(self, options: Options) -> Array:
        return self.closure.far_along(self.point, NEAR_LIMIT)

    def curve(self, target: Target, options: Options) -> Curve:
        rows, limiting = target.matrix, self.closure.likelihood
        if (
            rows is not None
            and factor_of(limiting.reduced) is not None
            and np.isfinite(self.limits(rows)).all()
        ):
            fit, places = self.interior  # Its rules know the factor.
            if fit is not self:
                return fit.curve(Linear(rows[:, places], target.name), options)
        if not isinstance(target, Function):
            return LimitCurve(self, target, options)
        if self._is_determined(target):
            return FitCurve(self, target, options)
        near = self.locate(options)
        with np.errstate(invalid="ignore"):
            limit = limit_along(target, near, near - self.closure.far_along(self.point, 0.0))
        return RunawayCurve(self, target, options, self.closure.original, near, limit)

    def _is_determined(self, target: Function) -> bool:
        """Whether the limiting model gives the target one value, wherever the rest runs off to."""
        if np.isfinite(self.alpha[target.reads(self.point)]).all():
            return True
        limiting, rng = self.closure.likelihood, np.random.default_rng(0)
        units = self.closure.recession.cone.units[limiting.others]
        moves = rng.normal(0, 3 * units, (4, units.size)) @ limiting.null.T
        here = target.value(self.point)
        moved = np.array([target.value(self.point + move) for move in moves])
        return bool(
            np.isfinite(here).all() and np.allclose(moved, here, 1e-9, 1e-12 * np.ptp(self.point))
        )


class _ReducedExpansion(Expansion):
    """That of a limiting model whose face is all of the reduced likelihood's parameters."""

    likelihood: Limiting

    @cached_property
    def axes(self) -> Design:
        return self.likelihood.lift @ self._reduced.axes

    @property
    def errors(self) -> Array:
        return self.likelihood.lift @ self._reduced.errors

    @cached_property
    def observed_axes(self) -> Design:
        return self.likelihood.lift @ self._reduced.observed_axes

    @cached_property
    def _reduced(self) -> Expansion:
        limiting = self.likelihood
        assert limiting.reduced is not None
        face = ActiveSet(self.face.scale[limiting.basic], ())
        return Expansion(limiting.reduced, None, limiting.reduction @ self.alpha, face)


def name_limits(alpha: Array, names: Labels) -> str:
    """The parameters that are not finite, in words."""
    parts = []
    for kind, test in (("+inf", np.isposinf), ("-inf", np.isneginf), ("undetermined", np.isnan)):
        if found := [str(names[j]) for j in np.flatnonzero(test(alpha)).tolist()]:
            parts.append(f"{kind}: {some(found, 5)}")
    return "; ".join(parts)
