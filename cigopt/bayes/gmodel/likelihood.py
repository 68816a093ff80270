"""The marginal likelihood of a g-model."""

from collections.abc import Hashable, Mapping
from typing import Any, Self

import cvxpy as cp
import numpy as np

from cigopt.bayes.gmodel import newton
from cigopt.bayes.gmodel.newton import LONGEST_STEP, PriorStack
from cigopt.bayes.mixture.sample import Sample
from cigopt.bayes.mixture.units import blocks
from cigopt.errors import InputError
from cigopt.models.parts import Geometry
from cigopt.models.tables import TableLikelihood
from cigopt.terms.penalties import Norm
from cigopt.util.frozen import Lazy, read_only
from cigopt.util.latest import remembered
from cigopt.util.linalg import Quadratic, dependent_columns
from cigopt.util.validation import Array

NEGLIGIBLE_UNITS = 1e-3


class GLikelihood(TableLikelihood):
    """The marginal likelihood of a g-model, with the derivatives of Efron's Remark I."""

    linearised = frozenset({"g", "pi"})
    own_ratio = "Efron's coefficients are specific to the basis and to any penalty"

    def __init__(self, sample: Sample, Q: Array, names: tuple[Hashable, ...]) -> None:
        self.sample, self.Q, self.names = sample, read_only(Q), names
        self.size, self.saturated = sample.counts.size * len(names), sample.offset

    @remembered
    def prior(self, alpha: Array) -> Array:
        """g, Efron (5.11)."""
        return read_only(newton.prior_at(self.Q, alpha))

    def prior_jacobian(self, alpha: Array) -> Array:
        """dg / d alpha."""
        g = self.prior(alpha)
        return g[:, None] * (self.Q - g @ self.Q)

    def start(self) -> Array:
        return np.zeros(len(self.names))

    def loss(self, alpha: Array) -> float:
        return -float(self.sample.counts @ np.log(self.prior(alpha) @ self.sample.matrix))

    @remembered
    def derivatives(self, alpha: Array) -> Quadratic:
        matrix, counts, g = self.sample.matrix, self.sample.counts, self.prior(alpha)
        return Quadratic.from_hessian(*newton.derivatives(self.Q, matrix, counts, g))

    def shortcut(self, precision: float, penalty: Any = None) -> Array | None:
        squares = self._squares(penalty)
        return None if squares is None else newton.approach(self.sample, self.Q, squares)

    def stack(self, alpha: Array, penalty: Any, method: str) -> PriorStack | None:
        if (squares := self._squares(penalty)) is None or not alpha.any():
            return None
        return PriorStack.of(self.sample, self.Q, squares, alpha, method)

    def _squares(self, penalty: Any) -> Array | None:
        """The squared weights of Efron's penalty, if that is what holds every parameter."""
        if type(penalty) is not Norm:
            return None
        squares = np.square(penalty.c * penalty.weights_for(len(self.names)))
        return squares if squares.all() else None

    def step_limit(self, alpha: Array, step: Array) -> float:
        """A long step can leave some grid points so little mass that they never regain it."""
        change = self.Q @ step
        if np.abs(change).max() <= LONGEST_STEP / 2:
            return 1.0
        g = self.prior(alpha)
        change -= g @ change
        # A point that no unit is expected at may fall freely, and rise until one might be.
        spare = np.maximum(np.log(NEGLIGIBLE_UNITS / self.sample.total / np.maximum(g, 1e-300)), 0)
        room = np.where(change > 0, LONGEST_STEP + spare, np.where(spare > 0, np.inf, LONGEST_STEP))
        return 1 / max(float((np.abs(change) / room).max()), 1.0)

    def fitted(self, alpha: Array) -> Array:
        return self.sample.fitted(self.prior(alpha))

    def variables(self, alpha: cp.Expression, at: Array) -> Mapping[str, Any]:
        return self._variables(
            Lazy(lambda: self.prior(at) + self.prior_jacobian(at) @ (alpha - at))
        )

    def relaxation(self) -> tuple[Mapping[str, Any], list[cp.Constraint], cp.Expression]:
        """Any prior with no zero entry, beside any alpha."""
        size = self.sample.grid.size
        weights, alpha = cp.Variable(size), cp.Variable(len(self.names))
        variables = {"alpha": alpha, **self._variables(Lazy(lambda: weights / size))}
        return variables, [cp.sum(weights) == size, weights >= 0], weights

    def _variables(self, g: Lazy) -> dict[str, Any]:
        return {"names": self.names, **self.sample.variables(g)}

    def geometry(self, alpha: Array) -> Geometry:
        """(6.21)-(6.25), over the cells or over quadrature nodes for each distinct kernel."""
        mixture, g, nodes = self.sample.mixture, self.prior(alpha), self.sample.nodes
        centred = self.Q - g @ self.Q
        scores, mean = np.empty((nodes.x.size, alpha.size)), nodes.weights.copy()
        for rows in blocks(nodes.x.size, g.size):
            scores[rows], marginal = nodes.expectations(g, centred, rows)
            mean[rows] *= marginal if nodes.are_outcomes else 1
        root = np.sqrt(mean)
        velocity = root[:, None] * scores

        def constant_terms() -> Array:
            parts = np.split(velocity, np.flatnonzero(np.diff(nodes.group)) + 1)
            each = np.array([part.T @ part for part in parts])
            # How many units have each kernel is fixed: only the grand total is left free to vary.
            sizes = np.bincount(nodes.group, mean)[:, None, None]
            return each / sizes - each.sum(axis=0) / mean.sum() - (centred.T * g) @ centred

        constant = Lazy(constant_terms)

        def acceleration(rows: slice, basis: Array) -> Array:
            columns, score = centred @ basis, scores[rows] @ basis
            products, chosen = columns[:, :, None] * columns[:, None, :], np.arange(root.size)[rows]
            second = (basis.T @ constant.expression @ basis)[nodes.group[rows]]
            second -= score[:, :, None] * score[:, None, :]
            for part in blocks(chosen.size, g.size):
                moments = nodes.expectations(g, products.reshape(g.size, -1), chosen[part])[0]
                second[part] += moments.reshape(second[part].shape)
            return root[rows, None, None] * second

        total = root / np.linalg.norm(root)
        if mixture.is_table:
            return Geometry(velocity, acceleration, mean, root, total)
        return Geometry(velocity, acceleration, None, None, total)

    def observed(self) -> Array:
        if not self.sample.mixture.is_table:
            raise InputError("unbinned observations have no data vector; bin them with edges=")
        return self.sample.marginal.data.counts

    def simulate(self, alpha: Array, rng: np.random.Generator) -> Any:
        return self.sample.simulate(self.prior(alpha), rng)

    def resample(self, rng: np.random.Generator) -> Self:
        return type(self)(self.sample.resample(rng), self.Q, self.names)

    def tally(self) -> Array:
        return self.sample.tally()

    def with_tally(self, tally: Array) -> Self:
        return type(self)(self.sample.with_tally(tally), self.Q, self.names)

    def with_data(self, data: Any) -> Self:
        return type(self)(self.sample.with_data(data), self.Q, self.names)

    def log_weights(self, alpha: Array) -> tuple[Array, Array]:
        return self.Q, self.sample.total * self.prior(alpha)

    def aliased(self) -> list[Hashable]:
        return [self.names[j] for j in dependent_columns(self.Q - self.Q[0])]
