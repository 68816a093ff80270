"""The likelihood of a regression on any `Family`, with one linear predictor or several."""

from collections.abc import Callable, Mapping
from itertools import product
from typing import TYPE_CHECKING, Any, Self

import cvxpy as cp
import numpy as np
from scipy import sparse

from cigopt.data import design
from cigopt.data.counts import resample_frequencies
from cigopt.errors import InputError
from cigopt.models.differences import require_agreement
from cigopt.models.families.base import Family
from cigopt.models.likelihood import Likelihood, itself
from cigopt.models.parts import Cases, Sampler
from cigopt.util import validation as check
from cigopt.util.frozen import Lazy
from cigopt.util.linalg import Quadratic
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.models.glm import GLM


class RegressionLikelihood(Likelihood, Sampler):
    """Each of `designs` takes the whole of alpha to one predictor of the rows that have weight."""

    sampler = itself

    def __init__(self, model: "GLM", data: Any) -> None:
        self.model, self.names, self.convex = model, model.names, model.family.concave
        size, width = model.X.shape
        self.response = check.vector("data", model.rows.align("data", data)[1], size)
        model.family.check_response("data", self.response)
        self.rows = rows = np.flatnonzero(model.weights * model.precision)
        if not rows.size:
            raise InputError("no row has a positive weight")
        self.family, self.y = model.family.for_units(size, rows), self.response[rows]
        self.weights, self.offset = (model.weights * model.precision)[rows], model.offset[rows]
        columns, self.X = sparse.eye_array(len(self.names), format="csr"), model.X[rows]
        self.designs = [self.X @ columns[:width]]
        self.designs += [columns[np.full(rows.size, j)] for j in range(width, len(self.names))]
        self.size = self.X.size

    def predictors(self, alpha: Any) -> list[Any]:
        """Each predictor of each row in use, as arrays or as cvxpy expressions."""
        first, *others = (matrix @ alpha for matrix in self.designs)
        return [first + self.offset, *others]

    def start(self) -> Array:
        first, *others = self.family.start(self.y)
        pull = (self.weights * (self.offset - first)) @ self.X
        alpha = np.append(design.quadratic(pull, self.X, self.weights).newton_step, others)
        if not self.loss(alpha) < np.inf:
            raise InputError(f"the start of {self.family!r} gives the data zero likelihood")
        return alpha

    def verify(self) -> None:
        family, eta = self.family, self.predictors(self.start())
        if type(family).derivatives is not Family.derivatives:
            found = Family.derivatives(family, self.y, *eta)
            require_agreement(repr(family), family.derivatives(self.y, *eta), found)

    def loss(self, alpha: Array) -> float:
        total = -float(self.weights @ self.family.log_density(self.y, *self.predictors(alpha)))
        return total if abs(total) < np.inf else np.inf

    def derivatives(self, alpha: Array) -> Quadratic:
        first, second = self.family.derivatives(self.y, *self.predictors(alpha))
        gradient, hessian = np.zeros(alpha.size), np.zeros((alpha.size, alpha.size))
        for matrix, slope in zip(self.designs, first, strict=True):
            gradient -= (self.weights * slope) @ matrix
        for (j, left), (k, right) in product(enumerate(self.designs), repeat=2):
            hessian -= design.dense(left.T @ design.scale_rows(right, self.weights * second[j][k]))
        return Quadratic.from_hessian(gradient, hessian)

    @property
    def conic(self) -> Callable[[cp.Expression], cp.Expression] | None:  # type: ignore[override]
        expression = self.family.expression
        return expression and (lambda a: -self.weights @ expression(self.y, *self.predictors(a)))

    def variables(self, alpha: cp.Expression, at: Array) -> Mapping[str, Any]:
        model = self.model
        eta = Lazy(lambda: model.X @ alpha[: model.X.shape[1]] + model.offset)
        return {"eta": eta, "data": self.response}

    def fitted(self, alpha: Array) -> Array:
        model, (size, width) = self.model, self.model.X.shape
        others = (np.full(size, value) for value in alpha[width:])
        return model.family.fitted(model.X @ alpha[:width] + model.offset, *others)

    @property
    def saturated_df(self) -> float:
        return float(self.model.weights[self.rows].sum())

    def cases(self, alpha: Array) -> Cases:
        first = self.family.derivatives(self.y, *self.predictors(alpha))[0]
        precision = self.model.precision[self.rows]
        parts = zip(self.designs, first, strict=True)
        scores = sum(
            design.dense(design.scale_rows(rows, precision * slope)) for rows, slope in parts
        )
        logliks = precision * self.family.log_density(self.y, *self.predictors(alpha))
        return Cases(scores, self.model.weights[self.rows], logliks=logliks)

    def aliased(self) -> list[Any]:
        return [self.names[j] for j in design.dependent(self.X)]

    def simulate(self, alpha: Array, rng: np.random.Generator) -> Array:
        if self.family.sample is None:
            raise InputError(f"{self.family!r} has no sample method; resample with method='case'")
        if (self.weights != 1).any():
            raise InputError("rows with weights cannot be simulated; resample with method='case'")
        response = self.response.copy()
        response[self.rows] = self.family.sample(rng, *self.predictors(alpha))
        return response

    def with_data(self, data: Any) -> Self:
        return type(self)(self.model, data)

    def resample(self, rng: np.random.Generator) -> Self:
        weights = resample_frequencies("weights", self.model.weights, rng)
        return type(self)(self.model._replace(weights=weights), self.response)
