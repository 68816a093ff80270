"""`shrink`: from a column of estimates and a column of errors to each unit's answers."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cigopt.bayes.mixture.kernels import Kernel, kernel_for
from cigopt.bayes.shrinkage.components import SHAPES
from cigopt.bayes.shrinkage.noise import LocationKernel, moderated
from cigopt.bayes.shrinkage.panel import Panel
from cigopt.bayes.shrinkage.result import Request, Shrinkage
from cigopt.data.counts import Counts
from cigopt.data.labels import Rows, column_labels
from cigopt.errors import InputError
from cigopt.models.families.normal import Normal
from cigopt.util import validation as check
from cigopt.util.frozen import FrozenMap
from cigopt.util.linalg import dependent_columns
from cigopt.util.tables import labels_of
from cigopt.util.validation import Array

FEWEST_UNITS, MOST_COVARIATES = 3, 50
# Past these, squares of estimates and errors leave the range of a float, or lose all their digits.
LEAST_ERROR, MOST_ERRORS_AWAY = 1e-100, 1e12


def shrink(
    x: ArrayLike,
    se: ArrayLike | None = None,
    covariates: Any = None,
    prior: str = "auto",
    *,
    df: float | None = None,
    kernel: Any = None,
    null: float | None = None,
    independent: bool = False,
    confidence_level: float = 0.95,
    solver: str | None = None,
    time_limit: float | None = None,
) -> Shrinkage:
    """Empirical Bayes estimates, intervals and false discovery rates for many noisy units.

    The prior is a spike at the null value and a mixture of normal laws, with as much mass on the
    spike as the likelihood allows. `subject_to` on the result constrains it.

    Args:
        x: Each unit's estimate, or its count.
        se: The standard errors: one, or one for each unit. Leave it out for counts.
        covariates: Columns on which the null share, the location and the scale may depend.
            Categories and text in a pandas table become indicators.
        prior: "scale" centres all the laws on the null value, and "free" puts them anywhere.
            "auto" takes the first unless a centre of its own, or the second, fits clearly better.
        df: The degrees of freedom of `se`, if it was estimated from few observations.
        kernel: For counts, `Poisson(exposure)` or `Binomial(trials)`. With `se`, the law of
            (x - effect) / se if it is not normal, such as `scipy.stats.laplace()`.
        null: The value of no effect: by default 0, or for counts the pooled rate.
        independent: Whether to assume, and not test, that effects do not depend on their errors.
        confidence_level: That of the intervals.
        solver: As for `solve`, like `time_limit`.
    """
    if isinstance(x, Counts):
        raise InputError("x must have one observation for each unit; for a table, use cg.NPMLE")
    values = check.vector("x", x)
    if values.size < FEWEST_UNITS:
        raise InputError(f"x must have at least {FEWEST_UNITS} units; got {values.size}")
    rows, noise, argument, notes = _noise(Rows("x", x), values, se, df, kernel)
    rows, columns, names = _covariates(rows, covariates, values.size)
    units = Panel(noise, values, argument, columns, np.ones(values.size))
    if null is None:
        null = values.sum() / noise.gain(argument).sum() if noise.discrete else 0.0
    null = check.scalar("null", null, *noise.family.bounds)
    distance = np.abs(units.position - noise.stabilise(np.array(null))) / units.error
    rule = f"be within {MOST_ERRORS_AWAY:g} standard errors of the null value"
    check.require("x", values, distance <= MOST_ERRORS_AWAY, rule, x)
    return Request(
        units=units,
        labels=rows.labels,
        null=null,
        prior=check.choice("prior", prior, ("auto", *SHAPES)),
        errors=not check.choice("independent", independent, (False, True)),
        names=names,
        level=check.level("confidence_level", confidence_level),
        solver=solver,
        time_limit=time_limit,
        notes=notes,
        constraints=FrozenMap(),
    ).run()


def _noise(
    rows: Rows, x: Array, se: Any, df: float | None, given: Any
) -> tuple[Rows, Kernel, Array, tuple[str, ...]]:
    """The kernel, each unit's argument of it, and what the summary should say of them."""
    if df is not None and (se is None or given is not None):
        raise InputError("df is that of se under a t law: pass it with se, and with no kernel")
    if se is None:
        if given is None:
            raise InputError("shrink needs se, or for counts a kernel such as cg.Poisson(exposure)")
        kernel = kernel_for(given)
        name = kernel.family.argument
        rows, own = rows.align(name, kernel.argument, kernel.family.index)
        argument = check.positive(name, check.per_unit(name, own, x.size))
        kernel.check_outcomes("x", x, argument)
        return rows, kernel, argument, ()
    rows, se = rows.align("se", se)
    argument = check.per_unit("se", se, x.size)
    check.require("se", argument, argument > 0, "be positive", se)
    rule = f"lie from {LEAST_ERROR:g} to {1 / LEAST_ERROR:g}"
    check.require("se", argument, np.abs(np.log(argument)) <= -np.log(LEAST_ERROR), rule, se)
    if df is not None:
        kernel, argument, total = moderated(argument, own := check.positive_scalar("df", df))
        note = f"Errors on {own:g} degrees of freedom, moderated to {total:.3g}"
        return rows, kernel, argument, (note,) if total > own else ()
    family = Normal(sd=argument)
    return (
        rows,
        kernel_for(family) if given is None else LocationKernel(family, given),
        argument,
        (),
    )


def _covariates(rows: Rows, given: Any, size: int) -> tuple[Rows, Array, tuple[Hashable, ...]]:
    """The standardised columns that say something new, and their names."""
    if given is None:
        return rows, np.zeros((size, 0)), ()
    import pandas as pd

    if isinstance(given, dict):
        aligned = {}
        for name, column in given.items():
            rows, column = rows.align(f"covariates[{name!r}]", column)
            aligned[name] = pd.Series(column).reset_index(drop=True)
        given = pd.DataFrame(aligned)
    else:
        rows, given = rows.align("covariates", given)
        if labels_of(given) is None and np.asarray(given).dtype.kind in "UO":
            given = pd.DataFrame(np.asarray(given)).add_prefix("covariate ").infer_objects()
    if labels_of(given) is not None:
        given = given.to_frame(given.name or "covariate") if given.ndim == 1 else given
        if (missing := given.isna().any()).any():
            raise InputError(f"covariates has a missing value in {missing.idxmax()!r}")
        levels = given.select_dtypes(exclude=["number", "bool"]).nunique().sum()
        check.within_limit("covariates", levels, MOST_COVARIATES, "categories")
        given = pd.get_dummies(given, drop_first=True, dtype=float)
        if given.shape[1] == 0:
            return rows, np.zeros((size, 0)), ()
    columns = check.matrix("covariates", given, size)
    check.within_limit("covariates", columns.shape[1], MOST_COVARIATES, "columns")
    names = column_labels(given, columns.shape[1], "covariate")
    kept = np.flatnonzero(np.ptp(columns, axis=0))
    columns = (columns[:, kept] - columns[:, kept].mean(axis=0)) / columns[:, kept].std(axis=0)
    new = np.setdiff1d(np.arange(kept.size), dependent_columns(columns) if kept.size else [])
    return rows, columns[:, new], tuple(names[j] for j in kept[new])
