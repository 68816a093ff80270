"""Curved exponential families from a user's function: Efron (2.3)-(2.6)."""

from collections.abc import Callable, Mapping
from functools import cache, cached_property
from importlib import import_module
from typing import Any, Self

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cigopt.data.labels import Rows, column_labels, labels_of
from cigopt.errors import InputError
from cigopt.models.families.exponential import link_for
from cigopt.models.likelihood import Model
from cigopt.models.links import LINKS
from cigopt.models.parts import Domain, Geometry
from cigopt.models.responses import ResponseLikelihood
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import Lazy
from cigopt.util.linalg import Polyhedron, Quadratic, cholesky
from cigopt.util.tolerances import EPS
from cigopt.util.validation import Array

# A parameter is flat if its standard error is 1 / FLAT times both its size and the start's error.
FLAT = 1e-6


@cache
def autodiff() -> Any:
    """The module that imports autograd."""
    return import_module("cigopt.models.derivatives")


class CurvedFamily(Model):
    """Responses whose mean, or natural parameter, is any smooth function of `alpha`.

    With a `Normal` family this is nonlinear regression. The likelihood need not be concave, so a
    fit is a local optimum: see `restarts` in `PenalizedMLE`.

    Args:
        family: `Normal`, `Poisson`, `Binomial`, `Gamma`, `Multinomial` or `MultivariateNormal`.
        mean: From the array alpha to a mean for each response, written with `autograd.numpy`.
            For a binomial or multinomial it gives probabilities; for a Poisson, rates.
        natural: In place of `mean`, its canonical link as in `GLM`: the log rate, the log odds,
            a normal's mean, a gamma's 1 / mean, or log probabilities up to a constant.
        start: A value of alpha to begin from. A dictionary or a Series also names the parameters.
        jacobian: The function's n by p first derivatives, in place of automatic ones.
        hessian: Its n by p by p second derivatives. Give both or neither.
    """

    def __init__(
        self,
        family: Any,
        mean: Callable[[Any], Any] | None = None,
        *,
        natural: Callable[[Any], Any] | None = None,
        start: ArrayLike | Mapping[Any, float],
        jacobian: Callable[[Array], ArrayLike] | None = None,
        hessian: Callable[[Array], ArrayLike] | None = None,
    ) -> None:
        if (mean is None) == (natural is None):
            raise InputError("CurvedFamily takes exactly one of mean and natural")
        if (jacobian is None) != (hessian is None):
            raise InputError("give both jacobian and hessian, or neither")
        if isinstance(family, type) or not hasattr(family, "curved_likelihood"):
            link_for(family, None)
        self.family, self.scale = family, "mean" if natural is None else "natural"
        labels = labels_of(start)
        if isinstance(start, Mapping):
            labels, start = list(start), list(start.values())
        self.start = check.vector("start", np.atleast_1d(check.numbers("start", start)))
        width = self.start.size
        check.within_limit("start", width, limits.CURVED_PARAMETERS, "parameters")
        self.names = column_labels(None, width, "alpha") if labels is None else tuple(labels)
        given = {self.scale: mean or natural, "jacobian": jacobian, "hessian": hessian}
        given = {name: function for name, function in given.items() if function is not None}
        self.functions = tuple(given.values())
        with np.errstate(all="ignore"):
            self.size = self._check_shapes(given)
            autodiff().verify(self.function, self.start, self.names, jacobian is not None)

    def function(self, alpha: Any) -> Any:
        """The user's function, in a form that autograd can trace."""
        return autodiff().evaluate(self.functions, alpha)

    def likelihood(self, data: Any) -> "CurvedLikelihood":
        likelihood = getattr(self.family, "curved_likelihood", CurvedLikelihood)(self, data)
        likelihood.family.check_counts("data", likelihood.y, likelihood.weights)
        return likelihood

    def planned(self, alpha: Array, size: float | None) -> "CurvedLikelihood":
        kind = getattr(self.family, "curved_likelihood", CurvedLikelihood)
        with np.errstate(all="ignore"):
            return kind(self._replace(start=alpha), kind.expected(self, alpha, size))

    def _check_shapes(self, given: Mapping[str, Any]) -> int:
        shape: tuple[int, ...] = ()
        for name, function in given.items():
            try:
                value = function(np.array(self.start))
            except Exception as error:
                raise InputError(
                    f"{name} failed at start: {type(error).__name__}: {error}"
                ) from error
            found = check.numbers(f"{name}(start)", value).shape
            shape = (*shape, self.start.size) if shape else found[:1]
            if found != shape or not shape:
                wanted = f"shape {shape}" if len(shape) > 1 else "a vector, a value per response"
                raise InputError(f"{name} must return {wanted}; got shape {found}")
        return shape[0]

    def __repr__(self) -> str:
        return f"CurvedFamily({self.size} responses, {len(self.names)} parameters, {self.family!r})"


class CurvedLikelihood(ResponseLikelihood):
    """A `CurvedFamily` with independent responses `y`, whose means are link.mean(predictor(alpha)).

    Dependent responses are reduced to this case by a subclass's `traced`.
    """

    linearised = frozenset({"mean", "natural"})

    def __init__(self, model: CurvedFamily, data: Any) -> None:
        rows, family = model.family.aligned(Rows(model.scale, None))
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

    def _bind(self, model: CurvedFamily, family: Any, link: str, y: Array) -> None:
        self.model, self.link = model, LINKS[link]
        self.names, self.size, self._start = model.names, y.size * len(model.names), model.start
        self._observe(family, y, np.ones(y.size), np.ones(y.size))
        bounds: tuple[float, float] = family.bounds if link == "identity" else (-np.inf, np.inf)
        self.low, self.high = bounds

    @classmethod
    def expected(cls, model: CurvedFamily, alpha: Array, size: float | None) -> Any:
        """The expectation of the data at `alpha`."""
        return model.family.for_units(model.size).expectation(cls._means(model, alpha))

    def traced(self, alpha: Any) -> Any:
        """The function on the scale of `link`, for the responses in use. Autograd traces it."""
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
        eta = self.traced(alpha)
        inside = np.clip(eta, self.low, self.high)
        if not np.abs(eta - inside).max() <= 64 * EPS * np.abs(eta).max():
            return np.inf
        total = float(self.family.loss(self.y, self.link, inside).sum())
        return total if total < np.inf else np.inf

    def derivatives(self, alpha: Array) -> Quadratic:
        """Where the Hessian is not positive, the model is Gauss and Newton's."""
        first, second = self.family.loss_derivatives(self.y, self.link, self.predictor(alpha))
        jacobian, curvature = autodiff().derivatives(self.traced, alpha, first)
        second = np.broadcast_to(second, first.shape)
        if second.min() < 0:
            curvature += (jacobian.T * np.minimum(second, 0)) @ jacobian
        model = Quadratic.from_rows(first @ jacobian, jacobian, np.maximum(second, 0))
        # Where the function has gone flat in a parameter, its standard error is no unit to step in.
        lengths, least = np.sqrt(np.abs(second) @ jacobian**2), FLAT / np.abs(alpha)
        if (lengths < least).any():
            least = np.minimum(least, FLAT * self._steepness)
        if (flat := lengths < least).any():
            hessian = model.hessian + curvature
            lively = np.where(flat[:, None] | flat, np.diag(least**2), hessian)
            return Quadratic(
                model.gradient, Quadratic.from_hessian(model.gradient, lively).root, hessian
            )
        if model.indefinite is not None or not np.isfinite(curvature).all():
            return Quadratic.from_hessian(model.gradient, model.hessian + curvature)
        root = cholesky(np.eye(alpha.size) + model.basis.T @ curvature @ model.basis, 1e-5)
        # Far from the optimum, a Hessian that is barely positive would throw the step too far.
        far = np.linalg.norm(model.gradient @ model.basis) > 30
        if root is not None and root.diagonal().min() > (0.7 if far else 1e-5):
            return Quadratic(model.gradient, root @ model.root)
        return Quadratic(model.gradient, model.root, model.hessian + curvature)

    def step_limit(self, alpha: Array, step: Array) -> float:
        """A step may not bend so much that it could leap a pole, or land where all is flat."""
        share = self._gentle_share(alpha, step)
        # A large change in one parameter can hide the bend in another, so each is tried alone.
        for j in np.flatnonzero(np.abs(share * step) > np.abs(alpha) / 2):
            share *= self._gentle_share(alpha, share * step * (np.arange(step.size) == j))
        return share

    def _gentle_share(self, alpha: Array, step: Array) -> float:
        share, path = 1.0, [self.traced(alpha + part * step) for part in np.arange(5) / 4]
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

    @property
    def domain(self) -> Domain:  # type: ignore[override]
        has_edges = self.link.name == "identity" and np.any(self.family.at_bounds(self.y))
        return Domain(tangents=self._tangents) if has_edges else Domain()

    def _tangents(self, alpha: Array) -> Polyhedron | None:
        at_low, at_high = self.family.at_bounds(self.y)
        eta, jacobian = self.traced(alpha), self.jacobian(alpha)
        matrix = np.vstack([-jacobian[at_low], jacobian[at_high]])
        room = np.concatenate([eta[at_low] - self.low, self.high - eta[at_high]])
        return Polyhedron(matrix, matrix @ alpha + room) if np.isfinite(room).all() else None

    def fitted(self, alpha: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.model.family.for_units(self.model.size).reported(
                self._means(self.model, alpha)
            )

    def variables(self, alpha: cp.Expression, at: Array) -> Mapping[str, Any]:
        """`v.mean` or `v.natural` is the user's function."""
        model = self.model

        def tangent() -> cp.Expression:
            value, jacobian = model.function(at), self._jacobian(model.function, at, model.size)
            # A value that has saturated to rounding would seem to be stopped by a bound it never meets.
            with np.errstate(all="ignore"):
                reach = np.abs(at) + 1 / np.linalg.norm(self.derivatives(at).root, axis=0)
            jacobian[np.abs(jacobian) @ reach <= 1e-13 * np.abs(value)] = 0
            return value + jacobian @ (alpha - at)

        return {model.scale: Lazy(tangent), "data": self.response}

    def geometry(self, alpha: Array) -> Geometry:
        family, eta, size = self.family, self.predictor(alpha), self.y.size
        jacobian = self.jacobian(alpha)
        root = np.sqrt(family.variance(self.link, eta))
        first, second = (root * slope for slope in family.natural_derivatives(self.link, eta))

        @cache
        def hessians() -> Array:
            count = size * alpha.size**2
            check.within_limit("the model", count, limits.SECOND_DERIVATIVES, "second derivatives")
            return autodiff().second_derivatives(self.traced, alpha, size)

        def acceleration(rows: slice, basis: Array) -> Array:
            along = jacobian[rows] @ basis
            outer = (second[rows, None] * along)[:, :, None] * along[:, None, :]
            return outer + first[rows, None, None] * (basis.T @ hessians()[rows] @ basis)

        mean = family.expectation(self.link.mean(eta))
        return Geometry(first[:, None] * jacobian, acceleration, mean, root)

    def with_data(self, data: Any) -> Self:
        return type(self)(self.model, data)._at(self.dispersion)

    def resample(self, rng: np.random.Generator) -> Self:
        cases = rng.integers(self.y.size, size=self.y.size)
        twin = self._replace(
            rows=np.arange(self.model.size)[self.rows][cases],
            y=self.y[cases],
            family=self.family.for_units(cases.size, cases),
        )
        return twin._replace(saturated=twin._saturated())

    def with_dispersion(self, alpha: Array, dimension: int) -> Self:
        return super().with_dispersion(alpha, dimension)._replace(_start=alpha)

    @cached_property
    def _steepness(self) -> Array:
        """Roughly 1 / standard error at the start, or 0 where that is not known."""
        eta = self.predictor(self._start)
        second = np.abs(self.family.loss_derivatives(self.y, self.link, eta)[1]) * np.ones(eta.size)
        jacobian = self.jacobian(self._start)
        return np.nan_to_num(np.sqrt(second @ jacobian**2), posinf=0.0)

    def predictor(self, alpha: Array) -> Array:
        return np.clip(self.traced(alpha), self.low, self.high)

    def jacobian(self, alpha: Array) -> Array:
        return self._jacobian(self.traced, alpha, self.y.size)

    @staticmethod
    def _means(model: CurvedFamily, alpha: Array) -> Array:
        if model.scale == "mean":
            return np.clip(model.function(alpha), *model.family.bounds)
        return link_for(model.family, None).mean(model.function(alpha))

    @staticmethod
    def _jacobian(function: Callable[[Any], Any], alpha: Array, size: int) -> Array:
        return autodiff().derivatives(function, alpha, np.ones(size))[0]
