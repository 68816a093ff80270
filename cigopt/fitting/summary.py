"""A fit's table of parameters, with calibrated intervals and p-values."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from html import escape
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np

from cigopt.core.result import Result
from cigopt.core.solution import Solution
from cigopt.data.expressions import term_named
from cigopt.data.labels import position_of
from cigopt.errors import InputError, SolverFailure
from cigopt.fitting.incidental import cautions, factor_of
from cigopt.inference.calibrations.choice import choose
from cigopt.inference.question import Question
from cigopt.inference.target import Linear
from cigopt.solvers.records import Options
from cigopt.util import validation as check
from cigopt.util.progress import progress
from cigopt.util.validation import Array, Labels

if TYPE_CHECKING:
    import pandas as pd

    from cigopt.fitting.fit import Fit

# An interval costs several fits. Unasked, a summary has one for every parameter up to the first
# size; up to the second, only for a few, from the narrowest terms; and past that for none,
# unless most of them are the levels of a factor.
ALL_INTERVALS, SOME_INTERVALS, FEW = 100, 500, 10
SHOWN_ROWS = 60
NUMBER = re.compile(r"(?<=[ (])(\d+(?:\.\d+)?)(?=[ ,)])")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Table(Result):
    """A table between some lines of text and some notes. Indexing it gives a column."""

    lines: tuple[str, ...]
    table: "pd.DataFrame"
    notes: tuple[str, ...] = ()

    def describe(self) -> list[str]:
        return [*self.lines, *self.notes]

    def to_frame(self) -> "pd.DataFrame":
        return self.table.copy()

    def __getitem__(self, column: str) -> "pd.Series":
        return self.table[column].copy()

    def __repr__(self) -> str:
        table = self.table.to_string(index_names=False, **self._style())
        return "\n".join([*self.lines, table, *(fill(note, 100) for note in self.notes)])

    def _repr_html_(self) -> str:
        above, below = ("<br>".join(map(escape, text)) for text in (self.lines, self.notes))
        table = self.table.to_html(escape=True, **self._style())
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{above}</p>{table}<p>{below}</p></div>'
        )

    def _style(self) -> dict[str, Any]:
        short = {"pvalue": "{:.3g}".format}
        return {"max_rows": SHOWN_ROWS, "float_format": "{:.4g}".format, "formatters": short}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Summary(Table):
    """By parameter: estimate, se, low, high and pvalue; where exponentials are ratios, those too.

    Attributes:
        ratio: What those ratios are called, if there are any.
    """

    confidence_level: float
    ratio: str | None


def summarise(fit: "Fit", parameters: Any, level: float, how: Mapping[str, Any]) -> Summary:
    """`Fit.summary`."""
    level, model, names = check.level("confidence_level", level), fit.model, fit.names
    choose(**how)
    shown = np.arange(len(names)) if parameters is None else _positions(fit, parameters)
    asked = _affordable(fit) if parameters is None else shown
    errors, notes = _errors(fit, how)
    found, rules = _calibrate(fit, asked, level, how)
    columns = {"estimate": fit.alpha, "se": errors, **found}
    notes = [
        *by_rule(f"{100 * level:g}% intervals and p-values", rules, names),
        *notes,
        *cautions(fit),
    ]
    if asked.size < shown.size:
        notes.append(
            f"{shown.size - asked.size:,} parameters have no interval here, since each costs "
            f"several fits; ask for them with summary(parameters=[...])."
        )
    if (ratios := model.ratios()) is not None and ratios[1][shown].any():
        for ratio, column in (("ratio", "estimate"), ("ratio_low", "low"), ("ratio_high", "high")):
            with np.errstate(over="ignore"):
                columns[ratio] = np.where(ratios[1], np.exp(columns[column]), np.nan)
        notes.append(f"ratio is the {ratios[0]}, exp(estimate).")
    lines = [*Solution.describe(fit)]
    lines[-1 - bool(fit.duals) : -1 - bool(fit.duals)] = _measures(fit, lines)
    return Summary(
        lines=tuple(lines),
        table=_frame(columns, names, shown),
        notes=tuple(notes),
        confidence_level=level,
        ratio=ratios[0] if ratios and "ratio" in columns else None,
    )


def _frame(columns: Mapping[str, Array], names: Labels, shown: Array) -> "pd.DataFrame":
    """From one array, which pandas takes several times as fast as separate columns."""
    import pandas as pd

    labels = pd.Index([names[j] for j in shown])
    labels.name = "parameter"
    return pd.DataFrame(np.array([*columns.values()]).T[shown], labels, list(columns))


def deviance_line(fit: "Fit") -> list[str]:
    """The deviance on its degrees of freedom, if the model has one."""
    with suppress(InputError):
        return [f"Deviance {fit.deviance:.7g} on {fit.df:g} degrees of freedom"]
    return []


def _measures(fit: "Fit", said: list[str]) -> list[str]:
    parts = [line for line in deviance_line(fit) if line not in said]
    with suppress(InputError):
        parts.append(f"AIC {fit.aic:.7g}")
    return ["; ".join(parts)] if parts else []


def _positions(fit: "Fit", parameters: Any) -> Array:
    terms, names, positions = fit.model.formula_terms, fit.names, []
    for one in check.one_or_many(parameters):
        if isinstance(term := term_named(one, terms), str) and term in terms:
            positions += list(terms[term])
        else:
            size = len(names)
            positions.append(check.integer("parameters", position_of(one, names), -size, size - 1))
    return np.array(positions, dtype=int)


def _affordable(fit: "Fit") -> Array:
    size, chosen = len(fit.names), list[int]()
    if size <= ALL_INTERVALS:
        return np.arange(size)
    is_cheap = size <= SOME_INTERVALS or factor_of(fit.likelihood) is not None
    for term in sorted(fit.model.formula_terms.values(), key=len):
        if is_cheap and len(chosen) + len(term) <= FEW:
            chosen += list(term)
    return np.array(chosen, dtype=int)


def _errors(fit: "Fit", how: Mapping[str, Any]) -> tuple[Array, list[str]]:
    cluster = how.get("cluster")
    is_robust = how.get("calibration") == "robust" or cluster is not None
    try:
        errors = fit.standard_errors("robust" if is_robust else "auto", cluster)
    except InputError as error:
        return np.full(len(fit.names), np.nan), [f"No standard errors: {error}."]
    notes = []
    if is_robust:
        notes.append(f"se is robust: {'HC3' if cluster is None else 'HC1, by cluster'}.")
    elif fit.misspecification:
        notes.append(f"se is robust, since {fit.misspecification}.")
    if fit.face.reasons:
        notes.append(f"se takes as given that {' and '.join(dict.fromkeys(fit.face.reasons))}.")
    return errors, notes


def _calibrate(
    fit: "Fit", asked: Array, level: float, how: Mapping[str, Any]
) -> tuple[dict[str, Array], dict[str, list[int]]]:
    """The columns that come from the verbs, and the parameters that each rule judged."""
    size, terms = len(fit.names), fit.model.formula_terms
    found = {column: np.full(size, np.nan) for column in ("low", "high", "pvalue")}
    # A family's own parameters, such as a threshold or a size, have no null value.
    tested = np.concatenate([*terms.values()]) if terms else np.arange(size)
    rules, calibration = defaultdict(list), choose(**how)
    for j in progress(asked.tolist(), "summary"):
        if fit.names[j] in fit.aliased:
            continue
        target = Linear(np.eye(1, size, j), str(fit.names[j]))
        try:
            question = Question(fit, target, Options())
            interval = question.interval(level, calibration)
            found["low"][j], found["high"][j] = interval.low, interval.high
            rules[f"by {interval.calibration}"].append(j)
            if j in tested:
                found["pvalue"][j] = question.test(0.0, calibration).pvalue
        except (InputError, SolverFailure) as error:
            if isinstance(error, InputError) and how.get("calibration", "auto") != "auto":
                raise
            what = "could not all be found" if np.isnan(found["low"][j]) else "without the p-value"
            rules[f"{what} ({str(error).splitlines()[0]})"].append(j)
    return found, rules


def by_rule(subject: str, rules: Mapping[str, list[int]], names: Labels) -> list[str]:
    """A sentence for the commonest rule, and one that names the parameters of each other."""
    notes, alike = list[str](), defaultdict(list)
    for rule in rules:
        alike[tuple(NUMBER.split(rule)[::2])].append(rule)
    merged = {
        _ranges(group): sorted(j for one in group for j in rules[one]) for group in alike.values()
    }
    for rule, members in sorted(merged.items(), key=lambda item: -len(item[1])):
        listed = ", ".join(str(names[j]) for j in members[:5]) + ", ..." * (len(members) > 5)
        notes.append(f"For {listed}: {rule}." if notes else f"{subject} {rule}.")
    return notes


def _ranges(rules: list[str]) -> str:
    """Rules that differ only in their numbers, such as degrees of freedom, as one."""
    pieces = (set(piece) for piece in zip(*map(NUMBER.split, rules), strict=True))
    return "".join(
        one.pop() if len(one) == 1 else f"{min(one, key=float)} to {max(one, key=float)}"
        for one in pieces
    )
