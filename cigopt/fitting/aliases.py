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
        null: For each of the others, the direction in which it moves with no change of fit.
        unidentified: A mask of the parameters that any such direction moves.
    """

    def __init__(self, likelihood: Any, constraints: Mapping[str, Constraint]) -> None:
        model = likelihood.model
        self.names, width = model.names, model.X.shape[1]
        others, null = null_space(model, likelihood.X)
        free = ~_seen(likelihood, constraints, null.sum(axis=0))
        self.columns = np.setdiff1d(np.arange(width), others[free])
        self.kept = np.setdiff1d(np.arange(len(self.names)), model.blocks[:, others[free]])
        self.null = np.hstack(list(null[..., free]))
        self.unidentified = self.null.any(axis=1)

    def moves(self, rows: Design) -> Array:
        """rows @ null, with exact zeros where a row of weights is estimable."""
        image, terms = rows @ self.null, abs(rows) @ np.abs(self.null)
        return np.asarray(image * (np.abs(image) > 100 * TIE * terms))

    def estimable_part(self, rows: Array) -> Array:
        """A basis of the estimable combinations of `rows`."""
        return np.asarray(design.Span(self.moves(rows).T).null.T @ rows)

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


def _seen(likelihood: Any, constraints: Mapping[str, Constraint], directions: Array) -> Array:
    """The directions along which the sides of any constraint change."""
    seen = np.zeros(directions.shape[1], dtype=bool)
    if not (constraints and seen.size):
        return seen
    alpha, rng = cp.Variable(len(directions)), np.random.default_rng(0)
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
        for j, direction in enumerate((directions / np.abs(directions).max(axis=0)).T):
            moved = (sides(point + step * direction) for step in (-100, 100))
            seen[j] |= not all(np.allclose(one, here, 1e-9, 1e-9) for one in moved)
    return seen
