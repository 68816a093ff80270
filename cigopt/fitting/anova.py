"""A likelihood ratio test of each term: the type II analysis of deviance."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cigopt.core.result import frame
from cigopt.fitting.summary import Table, by_rule
from cigopt.solvers.records import Options
from cigopt.util.limits import DESIGN_COLUMNS
from cigopt.util.progress import progress

if TYPE_CHECKING:
    from cigopt.fitting.fit import Fit


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Anova(Table):
    """By term: the likelihood ratio `statistic` for leaving it out, its `df` and its `pvalue`."""


def anova(fit: "Fit", how: Mapping[str, Any]) -> Anova:
    """`Fit.anova`. A main effect beside its interaction would depend on how factors are coded."""
    model = fit.model
    terms = [term for term in model.formula_terms if term != "Intercept"]
    labels: list[Any] = terms if model.formula_terms else list(fit.names)
    rows, rules, notes = [], defaultdict(list), []
    fits: dict[tuple[str, ...], Fit] = {(): fit}
    for j, label in enumerate(progress(labels, "anova")):
        wider = tuple(model.wider_terms(label)) if terms else ()
        if wider not in fits:
            fits[wider] = _without(fit, wider)
        if wider:
            notes.append(f"{label} is tested in the model without {', '.join(wider)}.")
        if terms and not fits[wider].has_effect(label):
            rows.append((0.0, 0, np.nan))
            notes.append(f"{label} adds nothing that the other terms do not span.")
            continue
        if terms and (size := len(model.formula_terms[label])) * len(fit.names) > DESIGN_COLUMNS**2:
            rows.append((np.nan, size, np.nan))
            notes.append(f"{label} has too many parameters to test.")
            continue
        test = fits[wider].test(label if terms else j, **how)
        rows.append((test.statistic, test.df, test.pvalue))
        rules[f"by {test.calibration}"].append(j)
    columns = {
        name: [row[k] for row in rows] for k, name in enumerate(("statistic", "df", "pvalue"))
    }
    return Anova(
        lines=(f"Likelihood ratio test of each term of {model!r}", *model.notes),
        table=frame(columns, labels, "term"),
        notes=(*by_rule("P-values", rules, labels), *notes),
    )


def _without(fit: "Fit", terms: tuple[str, ...]) -> Any:
    positions = np.concatenate([fit.model.formula_terms[term] for term in terms])
    return fit.problem.subject_to(lambda v: v.alpha[positions] == 0).solve_with(Options())
