"""A `GLM` whose design comes from a formula, and which can encode new rows as it did its own."""

import re
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cigopt.data import frames
from cigopt.data.complete_rows import CompleteRows
from cigopt.data.design import Design
from cigopt.data.encoding import Encoding, SumOfColumns
from cigopt.data.formula import INTERCEPT, Formula
from cigopt.data.labels import Rows, positions_of
from cigopt.errors import InputError
from cigopt.models.columns import by_block
from cigopt.models.families.base import Family
from cigopt.models.families.binomial import Binomial
from cigopt.models.families.gamma import Gamma
from cigopt.models.families.lognormal import LogNormal
from cigopt.models.families.multinomial import Multinomial
from cigopt.models.families.negative_binomial import NegativeBinomial
from cigopt.models.families.normal import Normal
from cigopt.models.families.ordinal import Ordinal
from cigopt.models.families.poisson import Poisson
from cigopt.models.families.weibull import Weibull
from cigopt.models.glm import GLM
from cigopt.models.glm_rows import for_new_rows, glm_rows, shared_by_all
from cigopt.models.new_rows import NewRows
from cigopt.util import validation as check
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

FAMILIES: dict[str, Callable[[], Family]] = {
    "normal": Normal,
    "gaussian": Normal,
    "binomial": Binomial,
    "poisson": Poisson,
    "gamma": Gamma,
    "negative binomial": NegativeBinomial,
    "ordinal": Ordinal,
    "multinomial": Multinomial,
    "weibull": Weibull,
    "lognormal": LogNormal,
}
EFFECT_POINTS = 40


def family_named(family: Any) -> Family:
    """A family, or the one of that name with its default arguments."""
    if not isinstance(family, str):
        if not isinstance(family, Family):
            kind = type(family)
            raise InputError(
                f"family must be a name or a family, such as cg.Poisson(); got "
                f"{kind.__module__.split('.')[0]}.{kind.__name__}".replace("builtins.", "")
            )
        return family
    letters = "".join(filter(str.isalpha, family.lower()))
    name = next((name for name in FAMILIES if name.replace(" ", "") == letters), family)
    return FAMILIES[check.choice("family", name, FAMILIES)]()


class FormulaModel(GLM):
    """A `GLM` on the complete rows of a table.

    Args:
        complete: The rows in use.
        encoding: How they became a design.
        arguments: The offset, weights and precision as the user gave them.
        given: The same for the rows in use.
    """

    def __init__(
        self,
        complete: CompleteRows,
        encoding: Encoding,
        family: Family,
        link: Any,
        arguments: Mapping[str, Any],
        given: Mapping[str, Any],
    ) -> None:
        self.formula, self.complete, table = encoding.formula, complete, complete.table
        self.encoding = encoding
        self.dropped, self._arguments = complete.dropped, dict(arguments)
        self._offset_state: dict[str, Any] = {}
        X, names = encoding.matrix, encoding.names
        if family.replaces_intercept:
            if INTERCEPT not in self.formula.terms:
                raise InputError(f"{family!r} has thresholds for an intercept, so it needs one")
            X, names = X[:, 1:], names[1:]
        if not names:
            raise InputError(f"formula needs a term that varies, for {family!r}")
        self._unbound = family
        super().__init__(X, family.with_columns(table), link, **given, names=names)
        self.rows, self._given_offset = Rows("data", table), self.offset
        if self.formula.offsets:
            self.offset = self.offset + self._offsets(table, self._offset_state)

    @classmethod
    def read(
        cls, text: str, data: Any, family: Any, link: Any, context: Any, **arguments: Any
    ) -> tuple[Self, Any]:
        """The model of `glm`'s arguments, and its responses."""
        family, whole = family_named(family), frames.as_frame("data", data)
        reserved = [*family.columns, *(one for one in arguments.values() if isinstance(one, str))]
        formula = Formula(text, whole, context, reserved)
        columns = frames.require_columns("data", formula.labels, reserved)
        columns += formula.columns([*formula.response, *formula.offsets])
        with suppress(InputError):  # The general route names whatever is missing or wrong.
            quick = SumOfColumns(formula, whole)
            complete = CompleteRows(whole, columns, **arguments)
            if not complete.dropped:
                return cls._of(complete, quick, family, link, arguments)
        complete = CompleteRows(
            whole,
            [*formula.columns([*formula.response, *formula.factors.values()]), *columns],
            **arguments,
        )
        return cls._of(complete, Encoding(formula, complete.table), family, link, arguments)

    @classmethod
    def _of(
        cls,
        complete: CompleteRows,
        encoding: Encoding,
        family: Family,
        link: Any,
        arguments: Mapping[str, Any],
    ) -> tuple[Self, Any]:
        formula, whole = encoding.formula, complete.whole
        name, response = formula.responses(complete.table)
        if len(response) > 1:
            family = _with_trials(family, name, response, complete)
        family = family.aligned(complete.rows)[1].for_units(len(whole), complete.kept)
        given = {
            name: complete.table[one] if isinstance(one, str) else complete.take(name, one)
            for name, one in arguments.items()
        }
        try:
            model = cls(complete, encoding, family, link, arguments, given)
            model = model.reading(response[0])
            return model, model.likelihood(response[0])
        except InputError as error:
            raise InputError(_in_users_terms(str(error), name, complete.table.index)) from error

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        notes = [self.complete.note]
        if (levels := self.family.levels) is not None and self.link is not None:
            notes.append(f"The probability is that of {levels[1]!r}, against {levels[0]!r}")
        return tuple(filter(None, notes))

    @cached_property
    def used(self) -> Array:
        """Which of the encoding's columns are in `X`."""
        return positions_of("columns", self.columns, self.encoding.names, complete=False)

    @cached_property
    def formula_terms(self) -> dict[str, Array]:  # type: ignore[override]
        terms, blocks = self.encoding.terms, self.blocks
        ends = np.searchsorted(self.used, np.cumsum([0, *map(len, terms.values())])).tolist()
        found = {term: blocks[:, ends[j] : ends[j + 1]].ravel() for j, term in enumerate(terms)}
        return {term: found[term] for term in found if term != INTERCEPT or found[term].size}

    @property
    def unpenalized(self) -> tuple[Hashable, ...]:  # type: ignore[override]
        has_one = INTERCEPT in self.formula.terms and self.columns[0] == INTERCEPT
        intercepts = [self.names[j] for j in self.blocks[:, 0].tolist()] if has_one else []
        return (*intercepts, *super().unpenalized)

    def wider_terms(self, term: str) -> list[str]:
        factors = {name: {one.text for one in own} for name, own in self.formula.terms.items()}
        return [name for name in factors if factors[name] > factors[term]]

    def ratios(self) -> tuple[str, Array] | None:
        spared = self.unpenalized
        is_ratio = np.array([name not in spared for name in self.names])
        for text in self.formula.factors.keys() & self.encoding.curves:
            for term, factors in self.formula.terms.items():
                if any(factor.text == text for factor in factors):
                    is_ratio[self.formula_terms[term]] = False
        return None if self.ratio is None else (self.ratio, is_ratio)

    def shapes(self) -> dict[str, Array]:
        """For each shape term, rows whose products with alpha may not be negative."""
        if not self.encoding.bases:
            return {}
        rising = self.link is None or self.link.predictor(0.4) < self.link.predictor(0.6)
        found = self.encoding.shapes(self.complete.table, bool(rising))
        return {name: np.vstack(by_block(self, rows[:, self.used])) for name, rows in found.items()}

    def per_row(self, name: str, value: Any) -> Any:
        return self.complete.take(name, value)

    def rows_along(self, column: str, at: Mapping[str, Any]) -> tuple["pd.DataFrame", bool]:
        factors, table = self.formula.factors, self.complete.table
        check.choice("column", column, self.formula.columns(factors.values()))
        check.instance("at", at, Mapping, "a dictionary from columns to values")
        wanted = [*self.formula.columns([*factors.values(), *self.formula.offsets])]
        wanted += [*self._unbound.uncensored.columns, self._arguments["offset"]]
        table = table[list(dict.fromkeys(name for name in wanted if isinstance(name, str)))]
        frames.select("at names a column that is not in use, for the formula", table, at)
        if several := [name for name in at if name != column and np.ndim(at[name])]:
            raise InputError(f"at must give one value for {several[0]!r}")
        grid, is_curve = self._grid(column)
        values = {name: frames.typical(table[name]) for name in table} | {column: grid, **at}
        return frames.as_frame("at", values), is_curve

    def new_rows(self, new: Any, kind: str) -> NewRows:
        if new is None:
            index = self.complete.table.index
            return glm_rows(self, self.X, index, self.family, self.offset, self.precision, kind)
        whole = frames.as_frame("new", new)
        table = self._table(whole)
        X = self._design(table)

        def argument(name: str, fitted: Array) -> Any:
            if not isinstance(column := self._arguments[name], str):
                return shared_by_all(name, fitted)
            return check.vector(f"the {name} of new", frames.select("new", whole, [column]))

        offset = argument("offset", self._given_offset) + self._offsets(
            table, dict(self._offset_state)
        )
        precision = argument("precision", self.precision) if kind == "observation" else 1.0
        family = for_new_rows(self, self._unbound, whole, kind)
        return glm_rows(self, X, whole.index, family, offset, precision, kind)

    def _grid(self, column: str) -> tuple[Any, bool]:
        """Values across a column's range, or its levels in the order of a factor that codes it."""
        values, formula = self.complete.table[column], self.formula
        for text, levels in self.encoding.levels.items():
            if column in formula.reads(formula.factors[text]) and set(levels) == set(values):
                return levels, False
        if frames.is_categorical(values) or values.nunique() <= 2:
            return values.drop_duplicates().sort_values().tolist(), False
        return np.linspace(values.min(), values.max(), EFFECT_POINTS), True

    def _table(self, new: Any) -> "pd.DataFrame":
        used = self.formula.columns([*self.formula.factors.values(), *self.formula.offsets])
        table = frames.select("new", frames.as_frame("new", new), used)
        if not len(table):
            raise InputError("new has no rows")
        for name, column in table.items():
            if len(gaps := table.index[column.isna().to_numpy()]):
                raise InputError(f"new is missing {name!r} in row {gaps.tolist()[0]!r}")
        return frames.in_plain_types(table)

    def _design(self, table: "pd.DataFrame") -> Design:
        return self.encoding.design(table)[:, self.used]

    def _offsets(self, table: "pd.DataFrame", state: dict[str, Any]) -> Any:
        values = (
            (one.text, self.formula.checked(one, table, state)) for one in self.formula.offsets
        )
        return sum(check.vector(text, value) for text, value in values)

    def __repr__(self) -> str:
        link = "" if self.link is None else f", {self.link.name} link"
        return f"{self.formula.text} ({self.family!r}{link}, {self.X.shape[0]:,} rows)"


def _with_trials(family: Family, name: str, counts: list[Any], complete: CompleteRows) -> Family:
    """The binomial family whose trials are the sum of two responses, successes and failures."""
    if len(counts) > 2 or not isinstance(family, Binomial) or np.any(family.trials != 1):
        raise InputError(
            f"{name} is {len(counts)} responses; only 'binomial', with no trials of its own, takes "
            f"two: successes and failures"
        )
    trials = np.zeros(len(complete.whole))
    for part in counts:
        values = check.vector(name, part)
        check.require(name, values, values >= 0, "not be negative", part)
        trials[complete.kept] += values
    return Binomial(trials)


def _in_users_terms(message: str, response: str, labels: Any) -> str:
    """A `GLM` calls its responses data, and counts positions among the rows in use."""
    message = re.sub(r"^data\b", lambda _: f"the response {response}", message)
    return re.sub(
        r"at position (\d+)$", lambda at: f"in row {labels.tolist()[int(at[1])]!r}", message
    )
