"""New rows of a `GLM`, whatever its family."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from cigopt.data import design, frames
from cigopt.data.design import Design
from cigopt.data.labels import column_labels, positions_of
from cigopt.errors import InputError
from cigopt.inference.target import Target
from cigopt.models.links import LINKS
from cigopt.models.new_rows import LARGEST_COUNT, Limit, NewRows
from cigopt.models.row_target import OfPredictors
from cigopt.util.tables import column_names, labels_of
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.models.glm import GLM


def matrix_rows(model: "GLM", new: Any, kind: str) -> NewRows:
    """From rows of X, whose columns are matched by their labels if both have them."""
    if new is None:
        index = range(model.X.shape[0]) if model.rows.labels is None else model.rows.labels
        return glm_rows(model, model.X, index, model.family, model.offset, model.precision, kind)
    X, width, labels = design.design("new", new), model.X.shape[1], column_names(new)
    if np.ndim(new) == 1 and width > 1:
        X, labels, new = X.T, labels_of(new), None
    if X.shape[1] != width:
        raise InputError(f"new must have the {width} columns of X; got shape {X.shape}")
    if labels is not None and model.columns != column_labels(None, width, "alpha"):
        X = X[:, np.argsort(positions_of("new", labels, model.columns))]
    index = range(X.shape[0]) if labels_of(new) is None else labels_of(new)
    precision = shared_by_all("precision", model.precision) if kind == "observation" else 1.0
    family = for_new_rows(model, model.family, None, kind)
    return glm_rows(model, X, index, family, shared_by_all("offset", model.offset), precision, kind)


def shared_by_all(name: str, values: Array) -> float:
    """The one value that an argument had in every row fitted, which new rows then have too."""
    if (values != values[0]).any():
        raise InputError(
            f"new rows have no {name}, which differs between the rows fitted; in cg.glm, give "
            f"{name} as the name of a column, and put that column in new"
        )
    return float(values[0])


def for_new_rows(model: "GLM", unbound: Any, new: Any, kind: str) -> Any:
    """The fitted family with its arguments for the table `new`; `unbound` names their columns."""
    family, unbound, size = model.family.uncensored, unbound.uncensored, model.X.shape[0]
    if kind == "mean" and not _moves_the_mean(model, family):
        return family.for_units(size, 0)
    if unbound.columns:
        return unbound.with_columns(frames.select("new", new, unbound.columns)).for_units(len(new))
    for name, values in family.arguments.items():
        if np.ndim(values):
            shared_by_all(name, values)
    return family.for_units(size, 0)


def _moves_the_mean(model: "GLM", family: Any) -> bool:
    """Whether the family's argument matters to a mean, as an exposure does and trials do not."""
    if model.link is None:
        return family.mean_link is None
    return bool((family.reported(np.full(model.X.shape[0], 0.5)) != 0.5).any())


def glm_rows(
    model: "GLM", X: Design, index: Any, family: Any, offset: Any, precision: Any, kind: str
) -> NewRows:
    """The targets for rows `X`: their linear predictors, wherever those decide the answer."""
    if model.link is not None:
        return NewRows(X, index, family, model.link, offset, precision)
    family, offset = family.uncensored, np.broadcast_to(offset, len(index))
    if kind == "observation" or family.mean_link is not None:
        return _Predictors(X, index, family, offset, len(model.names), kind)
    return _Means(X, index, family, offset)


class _Means(NewRows):
    """Each row's mean, or its log odds of each level, as a function of all the parameters."""

    def __init__(self, X: Design, index: Any, family: Any, offset: Array) -> None:
        import pandas as pd

        self.law, self.known = family, offset
        self.width, link = 1, LINKS["identity"]
        if family.levels is not None:
            self.width, link = len(family.levels), LINKS["logit"]
            rows = pd.Index(index).to_flat_index()
            index = pd.MultiIndex.from_product([rows, family.levels], names=[rows.name, "level"])
        super().__init__(lambda alpha: _targets(family.predict(X, alpha, offset)), index, link=link)
        self.X = X

    def limits(self, alpha: Array, limit: Limit | None) -> Array:
        if limit is None:
            return self.values(alpha)
        return _targets(self.law.predict_limit(self.X, self.known, limit))

    def target(self, row: int) -> Target:
        own, level = divmod(row, self.width)
        law, X = self.law.for_units(self.X.shape[0], [own]), self.X[[own]]
        size = len(law.names(tuple(range(X.shape[1]))))
        rows = np.hstack([law.predictors(X, unit) for unit in np.eye(size)])
        known = np.ravel(law.predictors(X, np.zeros(size), self.known[[own]]))
        name = f"the prediction for row {self.index[row]}"
        return OfPredictors(partial(_of_level, law, level), rows, known, name)


def _of_level(law: Any, level: int, eta: Array) -> Array:
    return _targets(law.fitted(*eta)).reshape(eta.shape[1], -1)[:, level]


def _targets(predicted: Array) -> Array:
    """Probabilities become log odds, which have no edge for a profile to run into."""
    if predicted.ndim == 1:
        return predicted
    with np.errstate(all="ignore"):
        return np.log(predicted / (predicted @ (1 - np.eye(predicted.shape[1])))).ravel()


class _Predictors(NewRows):
    """The first linear predictor of a family that has parameters of its own as well."""

    def __init__(
        self, X: Design, index: Any, family: Any, offset: Array, size: int, kind: str
    ) -> None:
        if kind == "observation" and (family.levels is not None or family.sample is None):
            reason = "no sample method" if family.levels is None else "levels, and no range"
            raise InputError(f"kind must be 'mean' for {family!r}, which has {reason}")
        self.law, self.means = family, _Means(X, index, family, offset)
        super().__init__(X @ sparse.eye_array(X.shape[1], size, format="csr"), index, offset=offset)
        self.X, self.link = X, family.mean_link or self.link

    def estimates(self, alpha: Array, limit: Limit | None) -> Array:
        return self.means.limits(alpha, limit)

    def particulars(self) -> list[Array]:
        return [self.offset, *(one for one in self.law.arguments.values() if np.ndim(one))]

    def draw(
        self,
        rows: Array,
        values: Array,
        alpha: Array,
        dispersion: float | None,
        rng: np.random.Generator,
    ) -> Array:
        with np.errstate(all="ignore"):
            law = self.law.for_units(len(self.index), rows)
            _, *others = law.predictors(self.X[rows], alpha, self.offset[rows])
            first = values + self.offset[rows]
            endless = ~(np.abs(self.link.mean(first)) < LARGEST_COUNT) & (first > 0) | np.isnan(
                first
            )
            return np.where(endless, np.inf, law.sample(rng, np.where(endless, 0, first), *others))
