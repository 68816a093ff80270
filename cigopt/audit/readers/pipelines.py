"""What scikit-learn wraps round an estimator: searches over its settings, and pipelines."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from cigopt.audit.claim import Claim
from cigopt.audit.findings import Finding, listed, severity_of_gaps
from cigopt.audit.readers import sklearn
from cigopt.audit.readers.rebuild import cannot_rebuild
from cigopt.data import design
from cigopt.data.labels import Rows
from cigopt.errors import InputError
from cigopt.solvers.records import Options
from cigopt.util.tables import column_names

# The modules whose transformers look at y, and the one among them that does not.
SUPERVISED = ("feature_selection", "cross_decomposition", "discriminant_analysis", "neighbors._nca")
BLIND = "VarianceThreshold"


def read(
    estimator: Any, X: Any, y: Any, sample_weight: Any, options: Options, names: Any = None
) -> Claim:
    """The claim of the last step, on the columns that the steps before it make."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    if type(estimator).__name__ != "Pipeline":
        return sklearn.read(estimator, X, y, sample_weight, options, names)
    before, last = estimator[:-1], estimator[-1]
    if not len(before) or X is None:
        return read(last, X, y, sample_weight, options, names)
    steps = {type(step).__name__: type(step).__module__ for step in before.get_params().values()}
    if "TargetEncoder" in steps:
        why = "its columns were made from held-out folds of y, and cannot be made again"
        raise cannot_rebuild("a pipeline with a TargetEncoder", why)
    rows, y = Rows("X", X).align("y", y)
    rows, sample_weight = rows.align("sample_weight", sample_weight)
    try:
        order = getattr(before, "feature_names_in_", None)
        columns = before.transform(X if order is None or not column_names(X) else X[list(order)])
    except Exception as error:
        raise InputError(f"the pipeline could not transform X: {error}") from error
    claim = read(last, columns, y, sample_weight, options, _names(before))
    made_by = listed(type(step).__name__ for step in before if not isinstance(step, str | None))
    return replace(
        claim,
        source=f"{claim.source}, on the columns made by {made_by or 'no step'}",
        rows=rows.labels,
        notes=(*claim.notes, *_notes(steps, X, claim)),
    )


def _names(steps: Any) -> list[str] | None:
    try:
        return list(steps.get_feature_names_out())
    except AttributeError:  # scikit-learn's word that some step does not name its columns.
        return None


def _notes(steps: dict[str, str], X: Any, claim: Claim) -> Iterator[Finding]:
    """Intervals take the columns as given, which some steps make untrue."""
    import pandas as pd

    for name, module in steps.items():
        if module.removeprefix("sklearn.").startswith(SUPERVISED) and name != BLIND:
            message = (
                f"{name} chose the columns by looking at y, which no interval here allows for."
            )
            advice = "Fit the last step again on other rows, and audit that."
            yield Finding("data", "warning", message, advice, np.nan, claim.fit.names)
    if any(module.startswith("sklearn.impute") for module in steps.values()):
        gaps = pd.DataFrame(design.dense(X)).isna().any(axis=1)
        message = f"The pipeline imputes, and X has gaps in {gaps.sum():,} of {gaps.size:,} rows."
        advice = "The intervals take imputed values as observed, so they may be too narrow."
        if gaps.any():
            yield Finding("data", severity_of_gaps(gaps.mean()), message, advice, float(gaps.sum()))
