"""From the right side of a formula and a table to a design.

A term that is one column of numbers, or one factor in treatment coding, is coded here, since
formulaic takes milliseconds for each. It codes the rest. Either way each factor is evaluated first,
so that what is missing, infinite or new is refused by name, where formulaic would drop the row or
code it as zeros.
"""

from collections import Counter
from collections.abc import Mapping
from copy import deepcopy
from functools import cached_property
from itertools import accumulate, chain, pairwise
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from cigopt.data import design, frames
from cigopt.data.design import Design
from cigopt.data.expressions import SHAPES, require_levels
from cigopt.data.formula import INTERCEPT, Formula, checked, unwrapped
from cigopt.data.shapes import Basis, basis_for
from cigopt.errors import InputError
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen, blank, read_only
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

# A design with more columns than this is sparse, if under this share of it is filled.
SPARSE_COLUMNS, SPARSE_FILL = 50, 0.15


class Encoding(Frozen):
    """The right side of a formula, with the levels, knots and scales that the first rows set.

    Attributes:
        matrix: The design of those rows.
        names: Its columns' labels.
        bases: Those of the shape terms.
        levels: Those of each categorical factor.
        curves: The numeric factors that have several columns.
    """

    def __init__(self, formula: Formula, table: "pd.DataFrame") -> None:
        import pandas as pd

        if not formula.terms:
            raise InputError("formula has no terms on its right")
        self.formula = formula
        self.bases: dict[str, Basis] = {}
        self.levels: dict[str, list[Any]] = {}
        self._state: dict[str, Any] = {}
        values = self._values(table, self._state)
        labels = {k: pd.Categorical(unwrapped(v)) for k, v in values.items() if _is_factor(v)}
        for text in (text for text in labels if formula.factors[text].is_name):
            _require_labels(text, values[text], labels[text].categories)
        widths = {text: _width(one) for text, one in values.items() if text not in labels}
        self.curves = {text for text in widths if _is_curve(values[text])}
        self._own = self._plain_terms(labels)
        self._is_sparse = self._is_mostly_zeros(labels, widths)
        self._spec, names, coded = None, {INTERCEPT: [INTERCEPT]}, None
        places: dict[str, list[int]] = {}
        if len(self._own) < len(formula.terms):
            self._spec, places, coded = self._by_formulaic(values, len(table))
            known = self._spec.column_names
            names |= {term: [known[j] for j in at] for term, at in places.items()}
        is_spanned = INTERCEPT in formula.terms
        for term in (term for term in self._own if term != INTERCEPT):
            names[term] = [term]
            if term in labels:
                self.levels[term] = levels = labels[term].categories.tolist()
                mark, first = ("T.", 1) if is_spanned else ("", 0)
                names[term] = [f"{term}[{mark}{level}]" for level in levels[first:]]
                values[term], is_spanned = labels[term].codes, True
        self.names = tuple(chain.from_iterable(names[term] for term in formula.terms))
        self._widths = [len(names[term]) for term in formula.terms]
        self._sources = [j for at in places.values() for j in at]
        self._targets = [j for term in places for j in self.terms[term]]
        self.matrix = self._joined(values, coded, len(table))

    @cached_property
    def terms(self) -> dict[str, Array]:
        """The positions of each term's columns."""
        ends = pairwise(accumulate(self._widths, initial=0))
        return {term: np.arange(*two) for term, two in zip(self.formula.terms, ends, strict=True)}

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
            labels = pd.DataFrame({one: unwrapped(values[one]) for one in others})
            blocks = []
            for row in np.flatnonzero(~labels.duplicated()) if others else [0]:
                copies = table.iloc[[row] * basis.size]
                values = self._values(copies, deepcopy(self._state)) | {text: basis.units()}
                weights = design.dense(self._design(values, basis.size))
                blocks.append(basis.rows(rising) @ (weights - weights[0]))
            found[text] = np.vstack(blocks)
        return found

    def _design(self, values: Mapping[str, Any], size: int) -> Design:
        import pandas as pd

        coded = None
        if self._spec is not None:
            coded = _materialize(deepcopy(self._spec), values, size).__wrapped__
        codes = {
            term: pd.Categorical(np.asarray(unwrapped(values[term]), object), levels).codes
            for term, levels in self.levels.items()
            if term in self._own
        }
        return self._joined({**values, **codes}, coded, size)

    def _plain_terms(self, labels: Mapping[str, Any]) -> list[str]:
        """The terms that are coded here. No other term's coding depends on them."""
        terms = self.formula.terms
        uses = Counter(factor.text for term in terms.values() for factor in term)

        def is_plain(name: str) -> bool:
            if len(term := terms[name]) != 1 or uses[name] > 1:
                return not term
            if name in labels:
                return term[0].is_name or term[0].is_bare_factor
            return name not in self.curves and name not in self.bases

        plain = [*filter(is_plain, terms)]
        # Without an intercept, whichever factor comes first takes its place.
        return plain if INTERCEPT in terms or len(plain) == len(terms) else []

    def _by_formulaic(self, values: Mapping[str, Any], size: int) -> tuple[Any, Any, Design]:
        """Its specification of the other terms, their positions in its matrix, and that matrix."""
        import formulaic
        from formulaic.parser.types import Factor, Term

        one = [Factor("1", eval_method="literal")]
        terms = {
            name: Term([Factor(factor.text, eval_method="lookup") for factor in term] or one)
            for name, term in self.formula.terms.items()
            if not term or name not in self._own
        }
        output = "sparse" if self._is_sparse else "numpy"
        asked = formulaic.Formula([*terms.values()])
        made = _materialize(
            formulaic.ModelSpec(asked, na_action="ignore", output=output), values, size
        )
        spec = made.model_spec
        for text, (_, state) in spec.encoder_state.items():
            if "categories" in state:
                self.levels[text] = list(state["categories"])
        places = {
            name: spec.term_indices[term] for name, term in terms.items() if name not in self._own
        }
        return spec, places, made.__wrapped__

    def _joined(self, values: Mapping[str, Any], coded: Design, size: int) -> Design:
        """The design, from the numbers or codes of the plain terms, and formulaic's matrix if any."""
        width, entries = len(self.names), [self._entries(term, values) for term in self._own]
        if not self._is_sparse:
            matrix = blank((size, width), "F")
            for term, (columns, numbers) in zip(self._own, entries, strict=True):
                if term in self.levels:
                    at = self.terms[term]
                    matrix[:, at] = (columns[:, None] == at) & numbers[:, None]
                else:
                    matrix[:, columns] = numbers
            if coded is not None:
                matrix[:, self._targets] = coded[:, self._sources]
            return read_only(matrix)
        indices, data = np.empty((size, len(entries)), np.int32), np.empty((size, len(entries)))
        for j, (columns, numbers) in enumerate(entries):
            indices[:, j], data[:, j] = columns, numbers
        starts = len(entries) * np.arange(
            size + 1, dtype=np.int32 if data.size < 2**31 else np.int64
        )
        own = sparse.csr_array((data.ravel(), indices.ravel(), starts), (size, width))
        own.eliminate_zeros()
        if coded is None:
            return own
        places = sparse.eye_array(width, format="csr")[self._targets]
        return own + sparse.csr_array(coded, dtype=float)[:, self._sources] @ places

    def _entries(self, term: str, values: Mapping[str, Any]) -> tuple[Any, Any]:
        """The column in which each row has its one entry for a plain term, and that entry."""
        if term not in self.levels:
            return self.terms[term][0], 1.0 if term == INTERCEPT else unwrapped(values[term])
        at = self.terms[term]
        places = values[term].astype(np.int32) - (len(self.levels[term]) - at.size)
        return at[:1].sum() + places.clip(0), places >= 0

    def _values(self, table: "pd.DataFrame", state: dict[str, Any]) -> dict[str, Any]:
        values = {}
        for text, factor in self.formula.factors.items():
            value = self.formula.evaluate(factor, table, state)
            if factor.function in SHAPES:
                checked(text, value.values, table.index)
                if text not in self.bases:
                    self.bases[text] = basis_for(text, value)
                values[text] = self.bases[text].encode(text, value.values)
                continue
            values[text] = value = checked(text, value, table.index)
            if text in self.levels:
                fault = "was not among those fitted"
                require_levels(text, unwrapped(value), self.levels[text], fault)
                if value is unwrapped(value):  # Labels that happen to be numbers are labels still.
                    values[text] = value.astype(object)
            elif state is not self._state and _is_factor(value):
                raise InputError(f"{text} held numbers when it was fitted, and now holds labels")
        return values

    def _is_mostly_zeros(self, labels: Mapping[str, Any], widths: Mapping[str, int]) -> bool:
        """Judged before any column is made, so that a design that is too wide is refused at once."""
        sizes = {text: max(len(one.categories) - 1, 1) for text, one in labels.items()} | dict(
            widths
        )
        terms = self.formula.terms
        each = {name: prod(sizes[one.text] for one in term) for name, term in terms.items()}
        entries = sum(prod(widths.get(one.text, 1) for one in term) for term in terms.values())
        columns, widest = sum(each.values()), max(each, key=each.__getitem__)
        if columns > limits.DESIGN_COLUMNS and widest in self._own and widest in labels:
            design.require_border("the formula", each[widest], columns - each[widest])
            return True
        advice = f"Its widest term is {widest}; only a factor written g or C(g) may be wider"
        check.within_limit("the formula", columns, limits.DESIGN_COLUMNS, "columns", advice)
        return columns > SPARSE_COLUMNS and entries < SPARSE_FILL * columns


class SumOfColumns(Encoding):
    """An intercept and columns of numbers, which are taken from the table all at once, unchecked.

    Raises:
        InputError: The formula or the columns are of another kind.
    """

    def __init__(self, formula: Formula, table: "pd.DataFrame") -> None:
        self.formula, self.names, columns = formula, (*formula.terms,), [*formula.factors]
        is_sum = self.names == (INTERCEPT, *columns) and all(
            one.is_name for one in formula.factors.values()
        )
        if not is_sum or len(columns) >= limits.DESIGN_COLUMNS:
            raise InputError("the formula is no sum of columns")
        places = {label: j for j, label in enumerate(formula.labels)}
        part = table.take([places[name] for name in columns], axis=1)
        if not all(
            isinstance(one, np.dtype) and one.kind in "biuf" for one in set(part.dtypes.values)
        ):
            raise InputError("the columns are not all numbers")
        matrix = blank((len(table), len(self.names)), "F")
        matrix[:, 0], matrix[:, 1:] = 1, part.to_numpy(float)
        self.matrix = read_only(matrix)
        self._own = [*self.names]
        self._widths = [1] * len(self.names)
        self.bases, self.levels, self.curves, self._state = {}, {}, set(), {}
        self._spec, self._is_sparse = None, False


def _require_labels(name: str, column: Any, levels: Any) -> None:
    """Refuse a column that is no factor: a constant, or numbers that were read as text."""
    import pandas as pd

    if len(levels) == 1:
        raise InputError(
            f"{name} is {levels[0]!r} in every row in use; leave it out of the formula"
        )
    if len(levels) == 2 or column.dtype != object:
        return
    some = levels[:: 1 + len(levels) // 50]
    if pd.to_numeric(some, "coerce").notna().mean() > 0.5:
        strays = levels[pd.to_numeric(levels, "coerce").isna()]
        cause = f", and also {strays[0]!r}" if len(strays) else ""
        raise InputError(
            f"{name} holds numbers as text{cause}; convert it with pandas.to_numeric, or write "
            f"C({name}) for a factor of {len(levels):,} levels"
        )


def _width(value: Any) -> int:
    inner = unwrapped(value)
    return len(inner) if isinstance(inner, dict) else np.size(inner) // len(inner)


def _is_curve(value: Any) -> bool:
    return isinstance(unwrapped(value), dict) or np.ndim(unwrapped(value)) > 1


def _materialize(spec: Any, values: Mapping[str, Any], size: int) -> Any:
    import formulaic
    import pandas as pd

    try:
        return spec.get_model_matrix(pd.DataFrame(index=range(size)), context=values)
    except (formulaic.errors.FormulaicError, ValueError, TypeError) as error:
        raise InputError(f"the formula's terms could not be coded: {error}") from error


def _is_factor(value: Any) -> bool:
    metadata = getattr(value, "__formulaic_metadata__", None)
    if metadata is None:
        return not isinstance(value, dict) and value.ndim == 1 and frames.is_categorical(value)
    return bool(metadata.kind.value == "categorical")
