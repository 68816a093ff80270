"""The likelihood of a `CurvedFamily`: Efron (2.3)-(2.6)."""

from collections.abc import Mapping
from functools import cache, cached_property, partial
from math import isfinite
from typing import TYPE_CHECKING, Any, Self, cast

import cvxpy as cp
import numpy as np

from cigopt.errors import InputError, SolverFailure
from cigopt.models.derivatives import (
    Function,
    Taylor,
    autodiff,
)
from cigopt.models.families.exponential import link_for
from cigopt.models.families.normal import Normal
from cigopt.models.links import LINKS
from cigopt.models.parts import Domain, Geometry
from cigopt.models.responses import ResponseLikelihood
from cigopt.solvers.newton.pilot import Pilot
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import Lazy
from cigopt.util.latest import Latest, remembered
from cigopt.util.linalg import Polyhedron, Quadratic, cholesky
from cigopt.util.tolerances import EPS
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.models.curved import CurvedFamily

# A parameter is flat if its standard error is 1 / FLAT times both its size and the start's error.
FLAT = 1e-6


class CurvedLikelihood(ResponseLikelihood):
    """A `CurvedFamily` with independent responses `y`, whose means are link.mean(predictor(alpha)).

    Dependent responses are reduced to this case by a subclass's `traced`.
    """

    linearised = frozenset({"mean", "natural"})

    def __init__(self, model: "CurvedFamily", data: Any) -> None:
        rows, family = model.family.aligned(model.rows)
        self.response = check.vector("data", rows.align("data", data)[1], model.size)
        family = family.for_units(model.size)
        family.check_response("data", self.response)
        informative = np.broadcast_to(family.informative(), model.size)
        if not informative.any():
            raise InputError(f"no response has a usable {family.argument}")
        self.rows = slice(None) if informative.all() else np.flatnonzero(informative)
        family, y = family.for_units(model.size, self.rows), self.response[self.rows]
        on_mean = model.scale == "mean" and "identity" in family.links
        self._bind(model, family, "identity" if on_mean else family.links[0], y)

    def _bind(self, model: "CurvedFamily", family: Any, link: str, y: Array) -> None:
        self.model, self.link = model, LINKS[link]
        self.names, self.size, self._start = model.names, y.size * len(model.names), model.start
        self._values = Latest()  # Unlike derivatives, these outlast a change of dispersion.
        ones = np.ones(y.size)
        precision = ones if model.precision is None else model.precision[self.rows]
        self._observe(family, y, ones, precision)
        bounds: tuple[float, float] = family.bounds if link == "identity" else (-np.inf, np.inf)
        self.low, self.high = bounds

    @classmethod
    def expected(cls, model: "CurvedFamily", alpha: Array, size: float | None) -> Any:
        """The expectation of the data at `alpha`."""
        return model.family.for_units(model.size).expectation(cls._means(model, alpha))

    def traced(self, alpha: Any) -> Any:
        """The function on the scale of `link`, for the responses in use, as it is traced."""
        value = self.model.function(alpha)
        value = value if isinstance(self.rows, slice) else value[self.rows]
        logged = self.model.scale == "mean" and self.link.name == "log"
        return autodiff().anp.log(value) if logged else value

    def start(self) -> Array:
        if not self.loss(self._start) < np.inf:
            raise InputError(
                f"start gives the data zero likelihood: {self.model.scale}(start) must be in the "
                f"range of {self.model.family!r}"
            )
        return self._start

    def loss(self, alpha: Array) -> float:
        eta = self._value(alpha)
        if (scale := self._residual_scale) is not None:
            residuals = scale * (eta - self.y)
            total = float(residuals @ residuals) / 2
        else:
            inside = np.clip(eta, self.low, self.high)
            if not np.abs(eta - inside).max() <= 64 * EPS * np.abs(eta).max():
                return np.inf
            total = float(self.weights @ self.family.loss(self.y, self.link, inside))
        return total if total < np.inf else np.inf

    def expand(self, alpha: Array) -> Taylor:
        """`traced` near `alpha`."""
        return self._values.get("expansion", alpha, partial(self.model.method, self.traced))

    @remembered
    def derivatives(self, alpha: Array) -> Quadratic:
        """Where the Hessian is not positive, the model is Gauss and Newton's."""
        if (scale := self._residual_scale) is not None:
            (model, curvature), unit = self._values.get("squares", alpha, self._squares), scale[0]
            singular = None if model.indefinite is None else unit**2 * model.indefinite
            model = Quadratic(unit**2 * model.gradient, unit * model.root, singular)
            curvature, lengths = unit**2 * curvature, np.sqrt(model.hessian.diagonal())
        else:
            taylor = self.expand(alpha)
            slopes = self.family.loss_derivatives(self.y, self.link, self.predictor(alpha))
            first, second = (self.weights * part for part in slopes)
            curvature, jacobian = taylor.hessian(first), taylor.jacobian
            curvature += (jacobian.T * np.minimum(second, 0)) @ jacobian
            model = Quadratic.from_rows(first @ jacobian, jacobian, np.maximum(second, 0))
            lengths = np.sqrt(np.abs(second) @ jacobian**2)
        if not isfinite((model.root + curvature).sum()):
            raise SolverFailure("the derivatives are not finite")
        # Where the function has gone flat in a parameter, its standard error is no unit to step in.
        least = FLAT / np.abs(alpha)
        if (lengths < least).any():
            known = FLAT * self._steepness
            least = np.where(known > 0, np.minimum(least, known), np.nan_to_num(least, posinf=0.0))
        if (flat := lengths < least).any():
            hessian = model.hessian + curvature
            lively = np.where(flat[:, None] | flat, np.diag(least**2), hessian)
            return Quadratic(
                model.gradient, Quadratic.from_hessian(model.gradient, lively).root, hessian
            )
        if model.indefinite is not None:
            return Quadratic.from_hessian(model.gradient, model.hessian + curvature)
        basis = model.basis
        root = cholesky(np.eye(alpha.size) + basis.T @ curvature @ basis, 1e-5)
        pull = model.gradient @ basis
        # Far from the optimum, a Hessian that is barely positive would throw the step too far.
        if root is not None and root.diagonal().min() > (0.7 if pull @ pull > 900 else 1e-5):
            return Quadratic(model.gradient, root @ model.root)
        return Quadratic(model.gradient, model.root, model.hessian + curvature)

    def _squares(self, alpha: Array) -> tuple[Quadratic, Array]:
        """Gauss and Newton's model and the rest of the Hessian, as if the first sd were 1."""
        taylor, scale = self.expand(alpha), cast(Array, self._residual_scale)
        pull = taylor.value - self.y
        if scale.size > 1:
            pull *= (scale / scale[0]) ** 2
        curvature, jacobian = taylor.hessian(pull), taylor.jacobian
        rows = jacobian if scale.size == 1 else jacobian * (scale / scale[0])[:, None]
        return Quadratic.from_scaled_rows(pull @ jacobian, rows, jacobian), curvature

    def information_root(self, alpha: Array) -> Array:
        if (scale := self._residual_scale) is not None:
            model = self._values.get("squares", alpha, self._squares)[0]
            if model.indefinite is None:
                return scale[0] * model.root
        return super().information_root(alpha)

    @cached_property
    def _residual_scale(self) -> Array | None:
        """What makes each residual standard, if the loss is a sum of squares."""
        if not isinstance(self.family, Normal):
            return None
        scale = 1 / np.atleast_1d(self.family.sd)
        return scale if self.model.precision is None else np.sqrt(self.weights) * scale

    @property
    def pilot(self) -> Pilot:  # type: ignore[override]
        model, scale = self.model, self._residual_scale
        if scale is None:
            return model.function.pilot(model.start)

        def of_squares(mean: Function, kept: slice, sketch: Pilot | None = None) -> Pilot:
            y, unit = self.y[kept], scale if scale.size == 1 else scale[kept]
            return model.function.pilot(
                model.start,
                lambda alpha: unit * (mean(alpha) - y),
                lambda alpha: unit[:, None] * model.method(mean, alpha, False).jacobian,
                sketch,
            )

        thinned = model.sketch if isinstance(self.rows, slice) else None
        return of_squares(self.traced, slice(None), thinned and of_squares(*thinned))

    def step_limit(self, alpha: Array, step: Array) -> float:
        """A step may not bend so much that it could leap a pole, or land where all is flat."""
        if (np.abs(step) <= 0.05 * np.abs(alpha)).all():
            return 1.0
        share = self._gentle_share(alpha, step)
        # A large change in one parameter can hide the bend in another, so each is tried alone.
        for j in np.flatnonzero(np.abs(share * step) > np.abs(alpha) / 2):
            share *= self._gentle_share(alpha, share * step * (np.arange(step.size) == j))
        return share

    def _gentle_share(self, alpha: Array, step: Array) -> float:
        share, path = 1.0, [self._value(alpha + part * step) for part in np.arange(5) / 4]
        while share > 1e-12 and not self._is_gentle(np.array(path)):
            share /= 2
            first, third = (self.traced(alpha + share * part * step) for part in (0.25, 0.75))
            path = [path[0], first, path[1], third, path[2]]
        return share

    def _is_gentle(self, path: Array) -> bool:
        """Whether five evenly spaced values of the predictor lie nearly in line."""
        noise = 1e-9 * np.abs(path[0]).max()
        hessians = np.abs(np.diff(path, 2, axis=0)).max(axis=1)
        if (hessians <= 0.5 * np.abs(path[2:] - path[:-2]).max(axis=1) + noise).all():
            return bool(np.isfinite(hessians).all())
        # So it is too if the data can hardly tell them apart.
        losses = [self.family.loss(self.y, self.link, eta) for eta in path]
        return bool(np.ptp(losses, axis=0).sum() <= 1e-2)

    @cached_property
    def domain(self) -> Domain:  # type: ignore[override]
        has_edges = self.link.name == "identity" and any(map(np.any, self.family.at_bounds(self.y)))
        return Domain(self.model.box.halfspaces, tangents=self._tangents if has_edges else None)

    def _tangents(self, alpha: Array) -> Polyhedron | None:
        box, (at_low, at_high) = self.model.box, self.family.at_bounds(self.y)
        alpha = np.clip(alpha, box.low, box.high)
        eta, jacobian = self.expand(alpha).value, self.jacobian(alpha)
        matrix = np.vstack([-jacobian[at_low], jacobian[at_high]])
        bound = matrix @ alpha + np.concatenate([eta[at_low] - self.low, self.high - eta[at_high]])
        if not np.isfinite(bound).all():
            return None
        if (closed := box.halfspaces) is None:
            return Polyhedron(matrix, bound)
        return Polyhedron(np.vstack([matrix, closed.matrix]), np.append(bound, closed.bound))

    def fitted(self, alpha: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.model.family.for_units(self.model.size).reported(
                self._means(self.model, alpha)
            )

    def variables(self, alpha: cp.Expression, at: Array) -> Mapping[str, Any]:
        """`v.mean` or `v.natural` is the user's function."""
        model = self.model

        def tangent() -> cp.Expression:
            with np.errstate(all="ignore"):
                taylor = model.method(model.function, at, False)
            value, jacobian = taylor.value, taylor.jacobian
            # A value that has saturated to rounding would seem to be stopped by a bound it never meets.
            with np.errstate(all="ignore"):
                reach = np.abs(at) + 1 / np.linalg.norm(self.derivatives(at).root, axis=0)
            jacobian[np.abs(jacobian) @ reach <= 1e-13 * np.abs(value)] = 0
            return value + jacobian @ (alpha - at)

        return {model.scale: Lazy(tangent), "data": self.response}

    def geometry(self, alpha: Array) -> Geometry:
        family, eta, size = self.family, self.predictor(alpha), self.y.size
        jacobian = self.jacobian(alpha)
        root = np.sqrt(family.variance(self.link, eta) / self.weights)
        first, second = (
            self.weights * root * slope for slope in family.natural_derivatives(self.link, eta)
        )

        @cache
        def hessians() -> Array:
            count = size * alpha.size**2
            check.within_limit("the model", count, limits.SECOND_DERIVATIVES, "second derivatives")
            return self.expand(alpha).hessians()

        def acceleration(rows: slice, basis: Array) -> Array:
            along = jacobian[rows] @ basis
            outer = (second[rows, None] * along)[:, :, None] * along[:, None, :]
            return outer + first[rows, None, None] * (basis.T @ hessians()[rows] @ basis)

        mean = family.expectation(self.link.mean(eta))
        return Geometry(first[:, None] * jacobian, acceleration, mean, root)

    def with_data(self, data: Any) -> Self:
        return type(self)(self.model, data)._at(self.dispersion)

    def resample(self, rng: np.random.Generator) -> Self:
        return self._of_cases(rng.integers(self.y.size, size=self.y.size))

    def tally(self) -> Array:
        return np.ones(self.y.size)

    def with_tally(self, tally: Array) -> Self:
        return self._of_cases(np.repeat(np.arange(self.y.size), tally.astype(int)))

    def _of_cases(self, cases: Array) -> Self:
        twin = self._replace(
            rows=np.arange(self.model.size)[self.rows][cases],
            family=self.family.for_units(self.y.size, cases),
            _values=Latest(),
            **{
                name: getattr(self, name)[cases]
                for name in ("y", "frequencies", "precision", "weights")
            },
        )
        return twin._replace(saturated=twin._saturated())

    def with_dispersion(self, alpha: Array, dimension: int) -> Self:
        return super().with_dispersion(alpha, dimension)._replace(_start=alpha)

    @cached_property
    def _steepness(self) -> Array:
        """Roughly 1 / standard error at the start, or 0 where that is not known."""
        taylor = self.model.method(self.traced, self.model.start, False)
        eta = np.clip(taylor.value, self.low, self.high)
        second = self.weights * np.abs(self.family.loss_derivatives(self.y, self.link, eta)[1])
        return np.nan_to_num(np.sqrt(second @ taylor.jacobian**2), posinf=0.0)

    def _value(self, alpha: Array) -> Array:
        return self._values.get("value", alpha, self.traced)

    def predictor(self, alpha: Array) -> Array:
        eta = self._value(alpha)
        return eta if self.low == -self.high else np.clip(eta, self.low, self.high)

    def jacobian(self, alpha: Array) -> Array:
        return self.expand(alpha).jacobian

    @staticmethod
    def _means(model: "CurvedFamily", alpha: Array) -> Array:
        if model.scale == "mean":
            return np.clip(model.function(alpha), *model.family.bounds)
        return link_for(model.family, None).mean(model.function(alpha))
