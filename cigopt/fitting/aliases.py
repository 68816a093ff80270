"""The directions in which nothing holds a regression's parameters, and the problem without them."""

from collections.abc import Mapping
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cigopt.core import constraints as rules
from cigopt.core.constraints import Constraint, Variables
from cigopt.data import design
from cigopt.data.design import Design
from cigopt.models.columns import null_space
from cigopt.smooth.variables import Named, parameter_variables
from cigopt.util.frozen import Frozen, Lazy
from cigopt.util.linalg import expanded
from cigopt.util.tolerances import TIE
from cigopt.util.validation import Array, Labels


class Aliases(Frozen):
    """Columns of a design that can be left out with no loss of fit.

    Args:
        likelihood: That of a `GLM`.
        constraints: A direction that one of them can see is left for it to settle.

    Attributes:
        columns: The columns that stay.
        kept: The parameters that stay.
        directions: For each of the others, a sparse row along which it moves with no change of fit.
        unidentified: A mask of the parameters that any such direction moves.
    """

    def __init__(self, likelihood: Any, constraints: Mapping[str, Constraint]) -> None:
        model = likelihood.model
        self.names, width = model.names, model.X.shape[1]
        others, blocks = null_space(model, likelihood.X)
        free = ~seen_by(likelihood, constraints, sum(blocks))
        self.columns = np.setdiff1d(np.arange(width), others[free])
        self.kept = np.setdiff1d(np.arange(len(self.names)), model.blocks[:, others[free]])
        self.directions = sparse.vstack([block[free] for block in blocks], format="csr")
        self._others = model.blocks[:, others[free]].ravel()
        self.unidentified = design.lengths(self.directions, 0) > 0

    def moves(self, rows: Design) -> Design:
        """How each direction moves each row of weights, with exact zeros."""
        return design.exact_product(rows, self.directions.T, 100 * TIE)

    def is_estimable(self, rows: Design) -> Array:
        """Which rows of weights no direction moves."""
        return design.lengths(self.moves(rows), 1) == 0

    def estimable_part(self, rows: Design) -> Design:
        """A basis of the estimable combinations of `rows`."""
        return design.Span(self.moves(rows).T).null.T @ rows

    def reduce(self, alpha: Array) -> Array:
        """The point of the reduced model that has the same fitted values."""
        return np.asarray(alpha - alpha[self._others] @ self.directions)[self.kept]

    def expand(self, alpha: Array) -> Array:
        """A point of the whole model from one of the reduced."""
        whole = np.zeros(len(self.names))
        whole[self.kept] = alpha
        return whole

    def blank(self, values: Array) -> Array:
        """Rows for the parameters that stay, as rows for all, with NaN for the unidentified."""
        whole = np.zeros((len(self.names), *values.shape[1:]))
        whole[self.kept] = values
        whole[self.unidentified] = np.nan
        return whole


class OnKept(Frozen):
    """A constraint on all the parameters, as one on those that stay."""

    def __init__(self, constraint: Constraint, names: Labels, kept: Array) -> None:
        self.constraint, self.names, self.kept = constraint, names, kept

    def __call__(self, v: Variables) -> Any:
        seen: dict[str, Any] = {name: Lazy(lambda name=name: getattr(v, name)) for name in dir(v)}  # type: ignore[misc]
        whole = sparse.eye_array(len(self.names), format="csc")[:, self.kept] @ v.alpha
        seen |= {"alpha": Named(whole, self.names), "names": self.names}
        return self.constraint(Variables(seen, set()))


def seen_by(likelihood: Any, constraints: Mapping[str, Constraint], directions: Design) -> Array:
    """The directions along which the sides of any constraint change."""
    seen = np.zeros(directions.shape[0], dtype=bool)
    if not (constraints and seen.size):
        return seen
    alpha, rng = cp.Variable(directions.shape[1]), np.random.default_rng(0)
    variables = Variables(parameter_variables(likelihood, alpha, np.zeros(alpha.size)), set())
    parts = [part for made in rules.build(constraints, variables).values() for part in made]
    for own in {one for part in parts for one in part.variables()} - {alpha}:
        own.save_value(rng.random(own.shape))

    def sides(point: Array) -> Array:
        alpha.save_value(point)
        with np.errstate(all="ignore"):
            return np.concatenate([np.ravel(side.value) for part in parts for side in part.args])

    # Both ways and from two points, since a constraint such as max(...) <= 1 is flat in places.
    for point in rng.random((2, alpha.size)):
        here = sides(point)
        for j, direction in enumerate(expanded(directions)):
            moved = (
                sides(point + step / np.abs(direction).max() * direction) for step in (-100, 100)
            )
            seen[j] |= not all(np.allclose(one, here, 1e-9, 1e-9) for one in moved)
    return seen
