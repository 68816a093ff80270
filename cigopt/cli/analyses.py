"""`cigopt audit`, `cigopt sensitivity` and `cigopt shrink`, each on a CSV file."""

import argparse
from typing import Any

import pandas as pd

from cigopt.audit.analyse import audit
from cigopt.audit.findings import counted, listed
from cigopt.bayes.shrinkage.front import shrink
from cigopt.cli.options import COLUMNS
from cigopt.cli.output import complain, require_writable, show
from cigopt.cli.sheet import Sheet
from cigopt.data.formula import Formula
from cigopt.data.frames import in_plain_types
from cigopt.errors import InputError
from cigopt.fitting.regression import glm
from cigopt.models.families.binomial import Binomial
from cigopt.models.families.multinomial import Multinomial
from cigopt.models.families.ordinal import Ordinal
from cigopt.models.families.poisson import Poisson
from cigopt.models.finite import FiniteFamily
from cigopt.models.formula import family_named
from cigopt.sensitivity.analyse import sensitivity
from cigopt.sensitivity.screen import WORKING

PASSED, FAULTED = 0, 1
NUMBERING = "Rows of data are counted from 0; --id names them by a column."


def run_audit(given: argparse.Namespace) -> int:
    """Audit the fit of a formula."""
    require_writable("--html", given.html, given.file)
    report = audit(
        _regression(given, given.formula),
        parameters=given.parameters,
        confidence_level=given.level,
        time_limit=given.time_limit,
    )
    if given.html:
        report.to_html(given.html)
    names_rows = given.id is None and any(finding.rows for finding in report.findings)
    show(report, given, f"{report!r}\n{NUMBERING}" if names_rows else None)
    return PASSED if report.trusted else FAULTED


def run_sensitivity(given: argparse.Namespace) -> int:
    """Climb the ladder for a coefficient, or for a column's mean."""
    require_writable("--html", given.html, given.file)
    if (given.formula is None) == (given.column is None):
        raise InputError("give either --column, for a mean, or a formula and --target")
    options: dict[str, Any] = {"confidence_level": given.level, "time_limit": given.time_limit}
    result: Any
    if given.formula is not None:
        result = sensitivity(_regression(given, given.formula), target=given.target, **options)
    else:
        for name in ("target", "link", "offset", "weights", "precision"):
            if getattr(given, name) is not None:
                raise InputError(f"--{name} goes with a formula, and not with --column")
        sample = _complete(Sheet(given).columns([given.column]))[given.column]
        result = sensitivity(_law(family_named(given.family), sample, given), sample, **options)
    if given.html:
        from cigopt.audit.page import sensitivity_page

        given.html.write_text(sensitivity_page(result), encoding="utf-8")
    show(result, given)
    return PASSED if result.needed == WORKING else FAULTED


def run_shrink(given: argparse.Namespace) -> int:
    """Shrink a column of estimates."""
    names = [given.estimate, given.se, *given.covariates]
    table = _complete(Sheet(given).columns(names, may_be_text=given.covariates))
    result = shrink(
        table[given.estimate],
        table[given.se],
        table[given.covariates] if given.covariates else None,
        given.prior,
        df=given.df,
        confidence_level=given.level,
    )
    show(result, given)
    return PASSED


def _regression(given: argparse.Namespace, text: str) -> Any:
    """The problem that a formula and the options state, on the columns that they read."""
    cells, family = Sheet(given), family_named(given.family)
    extra = {name: column for name in COLUMNS if (column := getattr(given, name)) is not None}
    if "trials" in extra:
        if not isinstance(family, Binomial):
            raise InputError("--trials goes with --family binomial")
        trials = extra.pop("trials")
        is_count = trials.isdecimal() and trials not in cells.text.columns
        family = Binomial(int(trials) if is_count else trials)
    reserved = [*extra.values(), *family.columns]
    try:
        formula = Formula(text, cells.text, None, [*reserved, given.id, ""])
    except InputError as error:
        raise cells.explain(error) from error
    factors = [*formula.response, *formula.factors.values(), *formula.offsets]
    used = formula.columns(factors)
    bare = formula.columns([factor for factor in factors if factor.function != "C"])
    # Only these families have responses that can be words.
    is_worded = isinstance(family, Binomial | Ordinal | Multinomial)
    numeric = {*reserved, *formula.columns([*formula.offsets, *formula.response * (not is_worded)])}
    labels = set(used) - set(bare) - numeric
    table = cells.columns([*used, *reserved], labels, set(used) - numeric)
    return glm(text, table, family, given.link, **extra, python=False)


def _law(family: Any, sample: pd.Series, given: argparse.Namespace) -> Any:
    """Counts take a family on a table of their values."""
    if isinstance(family, Binomial):
        if not (given.trials or "").isdecimal():
            raise InputError("--family binomial needs --trials, a number common to all the rows")
        return FiniteFamily.binomial(int(given.trials))
    if given.trials is not None:
        raise InputError("--trials goes with --family binomial")
    if isinstance(family, Poisson):
        # Far enough out that cutting off the tail changes no figure that is shown.
        mean = max(float(sample.mean()), 0.0)
        return FiniteFamily.poisson(int(max(sample.max(), mean + 8 * mean**0.5 + 10)))
    return family


def _complete(table: pd.DataFrame) -> pd.DataFrame:
    """The rows with nothing missing. The others are reported on standard error."""
    if (gaps := table.isna().any(axis=1)).any():
        complain(
            f"left out {counted(gaps.sum(), 'row')} with a missing value: {listed(table.index[gaps])}"
        )
    return in_plain_types(table[~gaps])
