"""A formula, parsed and read against the columns of a table."""

import builtins
import re
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cigopt.data import frames
from cigopt.data.expressions import (
    LISTED,
    SHAPES,
    TRANSFORMS,
    Expression,
    transforms,
)
from cigopt.data.shapes import shape_transforms
from cigopt.errors import InputError
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen, snapshot

if TYPE_CHECKING:
    import pandas as pd

INTERCEPT = "Intercept"
# A sum of names needs no parser.
SUM_OF_NAMES = re.compile(r"\s*{0}\s*~\s*{0}(\s*\+\s*{0})*\s*".format(r"[A-Za-z_]\w*"), re.ASCII)


def variables_read(text: Any, table: "pd.DataFrame", scope: Mapping[str, Any]) -> dict[str, Any]:
    """The entries of `scope` that a formula uses."""
    has_no_code = isinstance(text, str) and "(" not in text and "{" not in text
    return {} if has_no_code else Formula(text, table, scope).context


class Formula(Frozen):
    """A formula, read against the columns of a table.

    Args:
        text: Such as "y ~ x + C(group)".
        table: Its columns are looked for, and not yet read.
        context: What other names stand for. None allows only the documented transforms.
        reserved: Columns that "." does not stand for.

    Attributes:
        response: The factors on the left.
        terms: The factors of each term on the right; the intercept has none.
        offsets: The calls of `offset`, which are not terms.
        labels: The table's columns.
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
        self.text, self.labels = text, table.columns.tolist()
        free = (
            [c for c in self.labels if isinstance(c, str) and c not in reserved]
            if "." in text
            else []
        )
        self.response, self.terms, self.offsets, self.factors = _read(text, tuple(free))
        self.context: dict[str, Any] = {}
        self._reads: dict[str, list[str]] = {}
        factors = (*self.response, *self.factors.values(), *self.offsets)
        frames.require_columns("data", self.labels, [one.text for one in factors if one.is_name])
        for factor in (one for one in factors if not one.is_name):
            self._resolve(factor, context)
        if self.terms.get(INTERCEPT):  # As in a design that patsy or formulaic made.
            if not (table[INTERCEPT] == 1).all():
                raise InputError(f"the column {INTERCEPT!r} is not all ones; give it another name")
            self.terms = {INTERCEPT: []} | self.terms | {INTERCEPT: []}

    def columns(self, factors: Collection[Expression]) -> list[str]:
        """The columns that these factors read."""
        return list(dict.fromkeys(name for factor in factors for name in self.reads(factor)))

    def reads(self, factor: Expression) -> list[str]:
        """The columns that one factor reads."""
        return [factor.text] if factor.is_name else self._reads[factor.text]

    def evaluate(self, factor: Expression, table: "pd.DataFrame", state: dict[str, Any]) -> Any:
        """One factor, on a table of plain columns."""
        if factor.is_name:
            return table[factor.text]
        shapes = shape_transforms() if factor.function in SHAPES else {}
        return factor.evaluate(
            table.reset_index(drop=True), transforms() | self.context | shapes, state
        )

    def checked(self, factor: Expression, table: "pd.DataFrame", state: dict[str, Any]) -> Any:
        """`evaluate`, refusing an entry that is not finite."""
        return checked(factor.text, self.evaluate(factor, table, state), table.index)

    def responses(self, table: "pd.DataFrame") -> tuple[str, list[Any]]:
        """The left side in words, and its columns."""
        import pandas as pd

        columns = []
        for factor in self.response:
            if factor.function in SHAPES:
                raise InputError(f"the response cannot have a shape; got {factor.text}")
            given = self.evaluate(factor, table, {})
            value = unwrapped(checked(factor.text, given, table.index))
            if factor.is_name:  # Plain numbers are quicker to read without their labels.
                columns.append(value if isinstance(value, np.ndarray) else given)
            else:
                parts = pd.DataFrame(value).set_axis(table.index).items()
                columns += [column.rename(factor.text) for _, column in parts]
        return " + ".join(factor.text for factor in self.response), columns

    def _resolve(self, factor: Expression, context: Mapping[str, Any] | None) -> None:
        if context is None:
            factor.require_plain()
        columns, others = factor.names(self.labels)
        known = {name.split(".")[0] for name in TRANSFORMS} if context is None else {*transforms()}
        for name in others:
            if name in SHAPES and factor.function not in SHAPES:
                raise InputError(f"{name}() must enclose the whole of the formula's {factor.text}")
            if name in known or name in SHAPES:
                continue
            if context is not None and name in context:
                self.context[name] = snapshot(context[name])
            elif context is None or not hasattr(builtins, name):
                if name in factor.called:
                    raise InputError(f"the formula has no function {name!r}; it has {LISTED}")
                columns.append(name)
        frames.require_columns("data", self.labels, columns or others[-1:])
        if not columns:
            raise InputError(f"the formula's {factor.text} reads no column of data")
        self._reads[factor.text] = columns


class _Parts(NamedTuple):
    response: list[Expression]
    terms: dict[str, list[Expression]]
    offsets: list[Expression]
    factors: dict[str, Expression]


@lru_cache(maxsize=64)
def _read(text: str, columns: tuple[str, ...]) -> _Parts:
    left, right = _parse(text, columns)
    if not left or any(len(term) != 1 for term in left):
        raise InputError(f'formula needs a response on its left, as in "y ~ x"; got {text!r}')
    terms, offsets = {}, []
    for term in right:
        if not any(factor.function == "offset" for factor in term):
            terms[":".join(factor.text for factor in term) or INTERCEPT] = term
        elif len(term) == 1:
            offsets.append(term[0])
        else:
            raise InputError("formula has an offset() in an interaction")
    factors = {factor.text: factor for term in terms.values() for factor in term}
    return _Parts([term[0] for term in left], terms, offsets, factors)


def _parse(text: str, columns: tuple[str, ...]) -> tuple[list[list[Expression]], ...]:
    """The terms of each side. `columns` are those that "." stands for."""
    if SUM_OF_NAMES.fullmatch(text):
        response, *names = re.findall(r"\w+", text)
        terms = ([Expression(name, True)] for name in dict.fromkeys(names))
        return [[Expression(response, True)]], [[], *terms]
    import formulaic

    try:
        parsed = formulaic.Formula(text, _context={"__formulaic_variables_available__": [*columns]})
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


def unwrapped(value: Any) -> Any:
    """A factor's value without formulaic's notes on it."""
    return getattr(value, "__wrapped__", value) if hasattr(type(value), "__wrapped__") else value


def checked(text: str, value: Any, labels: Any) -> Any:
    """A factor's value, if it has a usable entry for each row."""
    import pandas as pd

    if type(value) is pd.Series and value.dtype in (float, np.int64) and len(value) == len(labels):
        numbers = value.to_numpy()
        if np.isfinite(numbers).all():
            return numbers
    inner = unwrapped(value)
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
