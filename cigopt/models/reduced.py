"""A regression's likelihood in a limit, as a function of the parameters that are left."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cigopt.models.likelihood import Likelihood
from cigopt.models.parts import Cases, Domain
from cigopt.util.linalg import Quadratic
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.models.regression import RegressionLikelihood


class Reduced(Likelihood):
    """`whole`, with all parameters but those of `columns` held at 0."""

    def __init__(
        self, whole: "RegressionLikelihood", columns: Array, start: Array, domain: Domain
    ) -> None:
        self.whole, self.columns, self.first, self.domain = whole, columns, start, domain
        self.names = tuple(whole.names[j] for j in columns)
        self.convex, self.size, self.rows = whole.convex, whole.size, whole.rows

    def lift(self, beta: Array) -> Array:
        """All the parameters."""
        alpha = np.zeros(len(self.whole.names))
        alpha[self.columns] = beta
        return alpha

    def start(self) -> Array:
        return self.first

    def loss(self, alpha: Array) -> float:
        return self.whole.loss(self.lift(alpha))

    def derivatives(self, alpha: Array) -> Quadratic:
        gradient, hessian = self._expand(self.lift(alpha))
        return Quadratic.from_hessian(
            gradient[self.columns], hessian[np.ix_(self.columns, self.columns)]
        )

    def escapes(self, alpha: Array) -> list[Array]:
        return [other[self.columns] for other in self.whole.escapes(self.lift(alpha))]

    @property
    def conic(self) -> Any:  # type: ignore[override]
        conic, lift = self.whole.conic, np.eye(len(self.whole.names))[:, self.columns]
        return conic and (lambda beta: conic(lift @ beta))

    @property
    def saturated_df(self) -> float:
        return self.whole.saturated_df

    def deviance(self, alpha: Array) -> float:
        return self.whole.deviance(self.lift(alpha))

    def cases(self, alpha: Array) -> Cases:
        cases = self.whole.cases(self.lift(alpha))
        roots = None if cases.roots is None else cases.roots[:, self.columns]
        return replace(cases, scores=cases.scores[:, self.columns], roots=roots)

    def _expand(self, alpha: Array) -> tuple[Array, Array]:
        return self.whole.gradient_and_hessian(alpha)


class AtInfinity(Reduced):
    """The same, but with the last parameter infinite."""

    def lift(self, beta: Array) -> Array:
        return np.append(super().lift(beta)[:-1], np.inf)

    def escapes(self, alpha: Array) -> list[Array]:
        return []


class Profiled(AtInfinity):
    """The same, but with the last parameter at its best for the others, which may be infinity."""

    def lift(self, beta: Array) -> Array:
        return self._latest.get("alpha", super().lift(beta), self.whole.with_likeliest)

    def _expand(self, alpha: Array) -> tuple[Array, Array]:
        gradient, hessian = super()._expand(alpha)
        if alpha[-1] < np.inf and hessian[-1, -1] > 0:
            hessian = hessian - np.outer(hessian[-1], hessian[-1] / hessian[-1, -1])
        return gradient, hessian
