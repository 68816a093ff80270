"""Regression from a formula and a table."""

import sys
from collections import ChainMap
from collections.abc import Mapping
from typing import Any, Self

from cigopt.core.constraints import Variables
from cigopt.data import frames
from cigopt.data.formula import variables_read
from cigopt.fitting.estimable import Estimable
from cigopt.models.families.base import Family
from cigopt.models.formula import FormulaModel
from cigopt.models.links import Link
from cigopt.util.frozen import Frozen, FrozenMap
from cigopt.util.validation import Array


def glm(
    formula: str,
    data: Any,
    family: Family | str = "normal",
    link: str | Link | None = None,
    offset: Any = None,
    weights: Any = None,
    precision: Any = None,
    penalty: Any = None,
    *,
    python: bool = True,
) -> "Regression":
    """The problem of fitting a regression, as in  glm("y ~ x + increasing(dose)", data, "poisson").

    Rows with a missing value in a column that is used are left out, and listed in `fit.dropped`.

    Args:
        formula: In formulaic's language, with `offset(...)`, `cbind(successes, failures)`, and the
            shapes `increasing`, `decreasing`, `convex`, `concave`, `nonnegative` and `nonpositive`.
        data: A pandas, polars or pyarrow table, or a dictionary of columns.
        family: A `Family`, whose own arguments may name columns, or a name such as "binomial".
        link: As for `GLM`, like `offset`, `weights` and `precision`, each of which may name a column.
        penalty: As for `PenalizedMLE`. It spares the intercept and the family's own parameters.
        python: Whether the formula may run any Python, with the caller's variables. False allows
            only columns, arithmetic and the documented transforms.
    """
    caller, data, context = sys._getframe(1), frames.as_frame("data", data), None
    if python:  # The problem keeps only the variables that its formula reads.
        context = variables_read(formula, data, ChainMap(caller.f_locals, caller.f_globals))
    return Regression(
        formula, data, family, link, offset, weights, precision, penalty, context=context
    )


class Regression(Estimable):
    """A `PenalizedMLE` from a formula, as `glm` returns. Each shape is a constraint of its name.

    `context` holds what names in the formula stand for, besides columns and transforms. None
    allows only arithmetic and the documented transforms.
    """

    model: FormulaModel

    def __init__(
        self,
        formula: str,
        data: Any,
        family: Family | str = "normal",
        link: str | Link | None = None,
        offset: Any = None,
        weights: Any = None,
        precision: Any = None,
        penalty: Any = None,
        *,
        context: Mapping[str, Any] | None = None,
    ) -> None:
        model, response = FormulaModel.read(
            formula,
            data,
            family,
            link,
            context,
            offset=offset,
            weights=weights,
            precision=precision,
        )
        super().__init__(model, response, penalty)
        self.constraints = FrozenMap({name: Shape(rows) for name, rows in model.shapes().items()})

    def replace(self, /, **arguments: Any) -> Self:
        added = {name: one for name, one in self.constraints.items() if not isinstance(one, Shape)}
        bare = self._replace(constraints=FrozenMap(added), _call=self._call)
        return Estimable.replace(bare, **arguments)


class Shape(Frozen):
    """rows @ alpha >= 0: the differences of a shape term's coefficients."""

    def __init__(self, rows: Array) -> None:
        self.rows = rows

    def __call__(self, v: Variables) -> Any:
        return self.rows @ v.alpha >= 0
