"""The columns of a `GLM`: which of them the others span, and the model without some."""

from typing import Any

import numpy as np
from scipy import sparse

from cigopt.data.design import Design, Span
from cigopt.models.glm import GLM
from cigopt.models.regression import RegressionLikelihood
from cigopt.util.validation import Array


def by_block(model: GLM, rows: Design) -> list[Design]:
    """Weights on the columns as weights on alpha, for each set of their coefficients."""
    identity = sparse.eye_array(len(model.names), format="csr")
    return [rows @ identity[block] for block in model.blocks]


def null_space(model: GLM, X: Design) -> tuple[Array, list[Design]]:
    """The columns that the rest span in these rows; and by block, a direction of alpha for each."""
    absorbs = model.family.replaces_intercept
    span = Span(X[1:] - X[:-1] if absorbs and X.shape[0] > 1 else X)
    directions = by_block(model, sparse.csr_array(span.null.T))
    if absorbs:  # Thresholds move with whatever is common to all rows.
        shifts = sparse.csr_array(span.images(X[:1]).T) @ sparse.csr_array([model.column_of < 0])
        directions = [one + shifts for one in directions]
    return span.others, directions


def first_predictors(model: GLM, X: Design) -> Design:
    """The weights on alpha that give the first predictor of each of these rows."""
    rows = by_block(model, sparse.csr_array(X))[0]
    if not model.family.replaces_intercept:
        return rows
    threshold = sparse.eye_array(1, len(model.names), k=model.blocks.size)
    return rows - sparse.csr_array(np.ones((X.shape[0], 1))) @ threshold


def on_columns(likelihood: Any, kept: Array) -> Any:
    """The likelihood of a `GLM` on the same data, with only these columns."""
    model = likelihood.model
    columns = tuple(model.columns[j] for j in kept)
    model = model._replace(X=model.X[:, kept], columns=columns, names=model.family.names(columns))
    narrow = type(likelihood)(model, likelihood.response)
    # A resample of this kind is in its sample, and not in its model.
    return narrow.on(likelihood.sample) if isinstance(narrow, RegressionLikelihood) else narrow
