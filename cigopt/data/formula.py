"""From a formula and a table to a design. formulaic parses it, codes factors and names columns.

Each factor is evaluated here and handed over as a value, so that what is missing, infinite or new
is refused by name, where formulaic would drop the row or code it as zeros.
"""

import builtins
from collections.abc import Collection, Iterator, Mapping
from copy import deepcopy
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from cigopt.data import design, frames
from cigopt.data.design import Design
from cigopt.data.expressions import SHAPES, TRANSFORMS, Expression, require_levels, transforms
from cigopt.data.shapes import Basis, basis_for, shape_transforms
from cigopt.errors import InputError
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen, snapshot
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

INTERCEPT = "Intercept"
# A design with more columns than this is sparse, if under this share of it is filled.
SPARSE_COLUMNS, SPARSE_FILL = 50, 0.15


class Formula(Frozen):
    """A formula, read against the columns of a table.

    Args:
        text: Such as "y ~ x + C(group)".
        table: Only its column names are used.
        context: What other names stand for. None allows only the documented transforms.
        reserved: Columns that "." does not stand for.

    Attributes:
        response: The factors on the left.
        terms: The factors of each term on the right; the intercept has none.
        offsets: The calls of `offset`, which are not terms.
        context: The entries of `context` that it uses.
    """

    def __init__(
        self,
        text: str,
        table: "pd.DataFrame",
        context: Mapping[str, Any] | None,
        reserved: Collection[str] = (),
    ) -> None:
        check.instance("formula", text, str, 'text, such as "y ~ x + group"')
        self.text, free = (
            text,
            [c for c in table.columns if isinstance(c, str) and c not in reserved],
        )
        left, right = _parse(text, free)
        if not left or any(len(term) != 1 for term in left):
            raise InputError(f'formula needs a response on its left, as in "y ~ x"; got {text!r}')
        self.response = [term[0] for term in left]
        self.terms: dict[str, list[Expression]] = {}
        self.offsets: list[Expression] = []
        for term in right:
            if not any(factor.function == "offset" for factor in term):
                self.terms[":".join(factor.text for factor in term) or INTERCEPT] = term
            elif len(term) == 1:
                self.offsets.append(term[0])
            else:
                raise InputError("formula has an offset() in an interaction")
        self.factors = {factor.text: factor for term in self.terms.values() for factor in term}
        self.context: dict[str, Any] = {}
        self.reads: dict[str, list[str]] = {}
        for factor in (*self.response, *self.factors.values(), *self.offsets):
            self._resolve(factor, table, context)

    def columns(self, factors: Collection[Expression]) -> list[str]:
        """The columns that these factors read."""
        return list(dict.fromkeys(name for factor in factors for name in self.reads[factor.text]))

    def evaluate(self, factor: Expression, table: "pd.DataFrame", state: dict[str, Any]) -> Any:
        """One factor, on a table of plain columns."""
        shapes = shape_transforms() if factor.function in SHAPES else {}
        return factor.evaluate(table, transforms() | self.context | shapes, state)

    def checked(self, factor: Expression, table: "pd.DataFrame", state: dict[str, Any]) -> Any:
        """`evaluate`, refusing an entry that is not finite."""
        value = self.evaluate(factor, table.reset_index(drop=True), state)
        return _checked(factor.text, value, table.index)

    def responses(self, table: "pd.DataFrame") -> tuple[str, list["pd.Series"]]:
        """The left side in words, and its columns."""
        import pandas as pd

        columns = []
        for factor in self.response:
            if factor.function in SHAPES:
                raise InputError(f"the response cannot have a shape; got {factor.text}")
            value = _unwrapped(self.checked(factor, table, {}))
            parts = pd.DataFrame(value).set_axis(table.index).items()
            columns += [column.rename(factor.text) for _, column in parts]
        return " + ".join(factor.text for factor in self.response), columns

    def _resolve(
        self, factor: Expression, table: "pd.DataFrame", context: Mapping[str, Any] | None
    ) -> None:
        if context is None:
            factor.require_plain()
        columns, others = factor.names(table.columns)
        known = {name.split(".")[0] for name in TRANSFORMS} if context is None else {*transforms()}
        for name in others:
            if name in SHAPES and factor.function not in SHAPES:
                raise InputError(f"{name}() must enclose the whole of the formula's {factor.text}")
            if name in known or name in SHAPES:
                continue
            if context is not None and name in context:
                self.context[name] = snapshot(context[name])
            elif context is None or not hasattr(builtins, name):
                columns.append(name)
        frames.select("data", table, columns or others[-1:])
        if not columns:
            raise InputError(f"the formula's {factor.text} reads no column of data")
        self.reads[factor.text] = columns


def _parse(text: str, columns: list[str]) -> tuple[list[list[Expression]], ...]:
    import formulaic

    try:
        parsed = formulaic.Formula(text, _context={"__formulaic_variables_available__": columns})
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"formula {text!r} cannot be read: {reason}") from error
    sides = getattr(parsed, "lhs", []), getattr(parsed, "rhs", parsed)
    if any(isinstance(side, tuple) for side in sides):
        raise InputError(f"formula {text!r} has parts split by |, which cg.glm does not take")

    def factors(term: Any) -> Iterator[Expression]:
        for factor in term.factors:
            if factor.eval_method.value != "literal":
                yield Expression(factor.expr, factor.eval_method.value == "lookup")
            elif factor.expr != "1":
                raise InputError(f"formula has the number {factor.expr} as a factor; use I(...)")

    return tuple([list(factors(term)) for term in side] for side in sides)


class Encoding(Frozen):
    """The right side of a formula, with the levels, knots and scales that the first rows set.

    Attributes:
        matrix: The design of those rows.
        names: Its columns' labels.
        terms: The positions of each term's columns.
        bases: Those of the shape terms.
        levels: Those of each categorical factor.
        curves: The numeric factors that have several columns.
    """

    def __init__(self, formula: Formula, table: "pd.DataFrame") -> None:
        import formulaic
        from formulaic.parser.types import Factor, Term

        self.formula = formula
        self.bases: dict[str, Basis] = {}
        self.levels: dict[str, list[Any]] = {}
        self._state: dict[str, Any] = {}
        values = self._values(table, self._state)
        one = [Factor("1", eval_method="literal")]
        terms = [
            Term([Factor(factor.text, eval_method="lookup") for factor in term] or one)
            for term in formula.terms.values()
        ]
        self._is_sparse = self._is_mostly_zeros(values)
        output = "sparse" if self._is_sparse else "numpy"
        spec = formulaic.ModelSpec(formulaic.Formula(terms), na_action="ignore", output=output)
        made = _materialize(spec, values, len(table))
        self._spec, matrix = made.model_spec, made.__wrapped__
        self.names = tuple(self._spec.column_names)
        self.terms = {
            name: np.array(self._spec.term_indices[term], dtype=int)
            for name, term in zip(formula.terms, terms, strict=True)
        }
        for text, (_, state) in self._spec.encoder_state.items():
            if "categories" in state:
                self.levels[text] = list(state["categories"])
        self.curves = {
            text
            for text, value in values.items()
            if isinstance(_unwrapped(value), dict) or np.ndim(_unwrapped(value)) > 1
        }
        self.matrix = self._stored(matrix)

    def design(self, table: "pd.DataFrame") -> Design:
        """Other rows, encoded as the first were."""
        return self._design(self._values(table, deepcopy(self._state)), len(table))

    def shapes(self, table: "pd.DataFrame", rising: bool) -> dict[str, Array]:
        """For each shape, rows whose products with the coefficients may not be negative.

        In an interaction it holds at each combination of the other factors that `table` has.
        """
        import pandas as pd

        found = {}
        for text, basis in self.bases.items():
            terms = [[one.text for one in term] for term in self.formula.terms.values()]
            others = sorted({other for term in terms if text in term for other in term} - {text})
            if loose := [one for one in others if one not in self.levels or one in self.bases]:
                raise InputError(f"{text} can interact only with plain factors; got {loose[0]}")
            values = self._values(table, deepcopy(self._state))
            labels = pd.DataFrame({one: _unwrapped(values[one]) for one in others})
            blocks = []
            for row in np.flatnonzero(~labels.duplicated()) if others else [0]:
                copies = table.iloc[[row] * basis.size]
                values = self._values(copies, deepcopy(self._state)) | {text: basis.units()}
                weights = design.dense(self._design(values, basis.size))
                blocks.append(basis.rows(rising) @ (weights - weights[0]))
            found[text] = np.vstack(blocks)
        return found

    def _design(self, values: Mapping[str, Any], size: int) -> Design:
        return self._stored(_materialize(deepcopy(self._spec), values, size).__wrapped__)

    def _stored(self, matrix: Any) -> Design:
        kept = sparse.csr_array(matrix) if self._is_sparse else design.dense(matrix)
        return kept.astype(float, copy=False)

    def _values(self, table: "pd.DataFrame", state: dict[str, Any]) -> dict[str, Any]:
        values, labels, table = {}, table.index, table.reset_index(drop=True)
        for text, factor in self.formula.factors.items():
            value = self.formula.evaluate(factor, table, state)
            if factor.function in SHAPES:
                _checked(text, value.values, labels)
                if text not in self.bases:
                    self.bases[text] = basis_for(text, value)
                values[text] = self.bases[text].encode(text, value.values)
                continue
            values[text] = value = _checked(text, value, labels)
            if text in self.levels:
                fault = "was not among those fitted"
                require_levels(text, _unwrapped(value), self.levels[text], fault)
                if value is _unwrapped(value):  # Labels that happen to be numbers are labels still.
                    values[text] = value.astype(object)
            elif state is not self._state and _is_factor(value):
                raise InputError(f"{text} held numbers when it was fitted, and now holds labels")
        return values

    def _is_mostly_zeros(self, values: Mapping[str, Any]) -> bool:
        """Judged before any column is made, so that a factor of identifiers is refused at once."""
        sizes = {text: _columns_and_entries(value) for text, value in values.items()}
        each = {
            name: np.prod([(1.0, 1.0), *(sizes[factor.text] for factor in term)], axis=0)
            for name, term in self.formula.terms.items()
        }
        if not each:
            raise InputError("formula has no terms on its right")
        (columns, entries), widest = (
            np.sum([*each.values()], 0),
            max(each, key=lambda k: each[k][0]),
        )
        advice = f"Its widest term is {widest}; are those numbers that were read as text?"
        check.within_limit("the formula", columns, limits.DESIGN_COLUMNS, "columns", advice)
        return bool(columns > SPARSE_COLUMNS and entries < SPARSE_FILL * columns)


def _columns_and_entries(value: Any) -> tuple[float, float]:
    """Roughly how many columns a factor makes, and how many of those a row fills."""
    import pandas as pd

    inner = _unwrapped(value)
    if _is_factor(value):
        return max(pd.Series(inner).nunique() - 1, 1), 1
    count = len(inner) if isinstance(inner, dict) else np.size(inner) // len(inner)
    return count, count


def _materialize(spec: Any, values: Mapping[str, Any], size: int) -> Any:
    import formulaic
    import pandas as pd

    try:
        return spec.get_model_matrix(pd.DataFrame(index=range(size)), context=values)
    except (formulaic.errors.FormulaicError, ValueError, TypeError) as error:
        raise InputError(f"the formula's terms could not be coded: {error}") from error


def _unwrapped(value: Any) -> Any:
    return getattr(value, "__wrapped__", value)


def _is_factor(value: Any) -> bool:
    metadata = getattr(value, "__formulaic_metadata__", None)
    if metadata is None:
        return not isinstance(value, dict) and value.ndim == 1 and frames.is_categorical(value)
    return bool(metadata.kind.value == "categorical")


def _checked(text: str, value: Any, labels: Any) -> Any:
    """A factor's value, if it has a usable entry for each row."""
    import pandas as pd

    inner = _unwrapped(value)
    parts = list(inner.values()) if isinstance(inner, dict) else [inner]
    for part in parts:
        if np.shape(part)[:1] != (len(labels),):
            raise InputError(f"the formula's {text} must have an entry for each row in use")
        array = np.asarray(part).reshape(len(labels), -1)
        if array.dtype.kind in "mMc" and not hasattr(value, "__formulaic_metadata__"):
            raise InputError(
                f"{text} is of type {array.dtype}; convert it to real numbers, or write C({text})"
            )
        bad = ~np.isfinite(array) if array.dtype.kind == "f" else pd.isna(array)
        if (rows := np.flatnonzero(bad.any(axis=1))).size:
            raise InputError(
                f"the formula's {text} is {array[bad][0]} in row {labels[rows[:1]].tolist()[0]!r}"
                + f" and {rows.size - 1} more" * (rows.size > 1)
            )
    if value is inner and not isinstance(value, dict) and np.ndim(value) == 1:
        return frames.plain(pd.Series(value).reset_index(drop=True))
    return value
