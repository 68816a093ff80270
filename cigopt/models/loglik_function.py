"""A log-likelihood written as a function of its parameters: loglik(a, b, ...)."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from cigopt.data.labels import Rows
from cigopt.errors import InputError, SolverFailure
from cigopt.models.derivatives import Differenced, Method, Taylor, jets_follow, propagate
from cigopt.models.likelihood import Likelihood, Model
from cigopt.models.parameters import Box, Guarded, Signature, first_value
from cigopt.models.parts import Cases, Domain, Sampler
from cigopt.util import validation as check
from cigopt.util.latest import Latest
from cigopt.util.linalg import Quadratic
from cigopt.util.tolerances import DAMPING
from cigopt.util.validation import Array


class LoglikFunction(Model):
    """A model that is known only by its log-likelihood. `mle` describes the arguments."""

    def __init__(self, loglik: Callable[..., Any], start: Any, bounds: Any) -> None:
        self.signature = signature = Signature("loglik", loglik, start, leading=0)
        self.names, self.start = signature.names, signature.start
        self.box = Box(bounds, self.names, self.start)
        with np.errstate(all="ignore"):
            found = first_value("loglik", signature.call, self.start)
            value = check.numbers("loglik at start", found)
            if value.ndim > 1:
                raise InputError(
                    f"loglik must return one term per case, or their sum; got shape {value.shape}"
                )
            self.size, self.rows = value.size, Rows("loglik", found)
            self.function = Guarded(signature.call, self.box, self.size)
            is_exact = jets_follow(self.function, self.start, value.ravel())
        self.method: Method = propagate if is_exact else Differenced

    def likelihood(self, data: Any) -> Likelihood:
        if data is not None:
            raise InputError("loglik holds its own data, so data must be None")
        return TermsLikelihood(self)

    def __repr__(self) -> str:
        name = getattr(self.signature.function, "__name__", "loglik").replace("<lambda>", "loglik")
        cases = f" to {self.size} cases" if self.size > 1 else ""
        return f"{name}({', '.join(map(str, self.names))}){cases}"


class TermsLikelihood(Likelihood, Sampler):
    """The sum of the terms, each counted `frequencies` times."""

    def __init__(self, model: LoglikFunction) -> None:
        self.model, self.names, self.size = model, model.names, model.size * len(model.names)
        self.frequencies = np.ones(model.size)
        self._values = Latest()
        self.domain = Domain(model.box.halfspaces)
        self.pilot = model.function.pilot(model.start)

    def start(self) -> Array:
        return self.model.start

    def loss(self, alpha: Array) -> float:
        total = -float(self.frequencies @ self._values.get("terms", alpha, self.model.function))
        return total if abs(total) < np.inf else np.inf

    def derivatives(self, alpha: Array) -> Quadratic:
        taylor = self._expand(alpha)
        gradient, hessian = -self.frequencies @ taylor.jacobian, -taylor.hessian(self.frequencies)
        if not np.isfinite(gradient.sum() + hessian.sum()):
            raise SolverFailure("the derivatives are not finite")
        # With no curvature, the step must still be long enough to move a large parameter.
        if (straight := (hessian.diagonal() == 0) & (np.abs(alpha) > 1 / DAMPING)).any():
            stiffened = hessian + np.diag(straight / np.maximum(np.abs(alpha), 1) ** 2)
            return Quadratic(gradient, Quadratic.from_hessian(gradient, stiffened).root, hessian)
        return Quadratic.from_hessian(gradient, hessian)

    def step_limit(self, alpha: Array, step: Array) -> float:
        """Where the curvature all but vanishes, a full step would land where all is flat."""
        sizes = np.maximum(np.abs(alpha), np.abs(self.model.start))
        return min(1.0, 4 / (np.abs(step) / np.where(sizes > 0, sizes, np.inf)).max(initial=1e-300))

    def cases(self, alpha: Array) -> Cases | None:
        if self.model.size == 1:
            return None
        taylor = self._expand(alpha)
        return Cases(taylor.jacobian, self.frequencies, logliks=taylor.value)

    @property
    def sampler(self) -> Sampler | None:  # type: ignore[override]
        return self if self.model.size > 1 else None

    def simulate(self, alpha: Array, rng: np.random.Generator) -> Any:
        raise InputError(
            "a log-likelihood does not say how to draw data; resample with method='case'"
        )

    def with_data(self, data: Any) -> Likelihood:
        return self.model.likelihood(data)

    def resample(self, rng: np.random.Generator) -> Self:
        size = self.model.size
        return self.with_tally(rng.multinomial(size, np.full(size, 1 / size)))

    def tally(self) -> Array:
        return self.frequencies

    def with_tally(self, tally: Array) -> Self:
        return self._replace(frequencies=tally.astype(float))

    def _expand(self, alpha: Array) -> Taylor:
        return self._values.get("expansion", alpha, partial(self.model.method, self.model.function))
