"""Exponential families on finitely many cells: Anaya-Izquierdo et al., Definitions 6, 8 and 9."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from cigopt.data.cells import read_cells
from cigopt.data.counts import Counts, tabulate
from cigopt.data.labels import Rows, by_name, column_labels, positions_of
from cigopt.errors import InputError
from cigopt.models.finite_likelihood import FiniteLikelihood, normalise
from cigopt.models.likelihood import Model
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import read_only
from cigopt.util.linalg import dependent_columns
from cigopt.util.tables import column_names, labels_of
from cigopt.util.validation import Array, Labels

Statistic: TypeAlias = ArrayLike | Callable[[Array], ArrayLike]


class FiniteFamily(Model):
    """pi_i proportional to  base_i exp(statistics_i' alpha): equation (12).

    In a fit, constraints see `v.alpha`, and to first order `v.pi` and `v.mean`, the expectation
    of the first statistic.

    Args:
        base: A positive weight for each cell. A pandas index of names labels the cells.
        statistics: A row per cell and a column per statistic. The first's mean is of interest.
        values: What the data call each cell; by default a numeric pandas index, or 0, 1, ...
    """

    log_base: Array
    statistics: Array
    names: tuple[Hashable, ...]
    values: Array
    labels: Labels | None = None
    title: str = "finite family"

    def __init__(
        self, base: ArrayLike, statistics: ArrayLike, values: ArrayLike | None = None
    ) -> None:
        rows, statistics = Rows("base", base).align("statistics", statistics)
        rows, values = rows.align("values", values)
        weights = check.positive("base", check.vector("base", base))
        if weights.size < 2:
            raise InputError("base must have at least two cells; got one")
        check.within_limit("the family", weights.size, limits.FAMILY_CELLS, "cells")
        table = check.matrix("statistics", statistics, weights.size)
        cells, self.labels = _cells(rows.labels, values, weights.size)
        order = np.argsort(cells)
        self.log_base, self.statistics = read_only(np.log(weights[order])), read_only(table[order])
        self.values = read_only(cells[order])
        check.require("values", self.values[1:], np.diff(self.values) > 0, "all differ")
        self.names = column_labels(statistics, table.shape[1], "alpha")

    @classmethod
    def least_informative(cls, base: ArrayLike, values: ArrayLike | None = None) -> "FiniteFamily":
        """The family through `base` whose only statistic is the value itself (Definition 9)."""
        family = FiniteFamily(base, np.zeros(check.vector("base", base).size), values)
        if family.labels is not None:
            Counts(base).require_order("base")
        statistics = read_only(family.values[:, None])
        return family._replace(statistics=statistics, names=("x",), title="least informative model")

    @classmethod
    def binomial(cls, trials: int, extension: str | None = None) -> "FiniteFamily":
        """The binomial on 0, ..., `trials`, or one of its extensions in Definition 6.

        Args:
            trials: The largest count.
            extension: "zero_inflated", "altham" (multiplicative) or "double" (Efron's).
        """
        size = check.integer("trials", trials, 1, limits.FAMILY_CELLS)
        hits = np.arange(size + 1.0)
        misses = hits[::-1]
        added = {
            "zero_inflated": hits == 0,
            "altham": -hits * misses,
            "double": special.xlogy(hits, hits / size) + special.xlogy(misses, misses / size),
        }
        check.choice("extension", extension, (None, *added))
        log_base = -special.gammaln(hits + 1) - special.gammaln(misses + 1)
        family = _counting(log_base, hits, f"binomial({size})")
        return family if extension is None else family.extend(added[extension], extension)

    @classmethod
    def poisson(cls, largest: int, smallest: int = 0) -> "FiniteFamily":
        """The Poisson family, given that the count is from `smallest` to `largest`."""
        low = check.integer("smallest", smallest)
        counts = np.arange(
            low, check.integer("largest", largest, low + 1, low + limits.FAMILY_CELLS) + 1.0
        )
        return _counting(-special.gammaln(counts + 1), counts, f"Poisson({low}..{counts[-1]:.0f})")

    @classmethod
    def hardy_weinberg(cls) -> "FiniteFamily":
        """Example 1: the genotypes aa, Aa, AA, or 0, 1, 2 copies of an allele of frequency p.

        The statistic is -1, 0, 1. Its mean is 2p - 1, and alpha is log(p / (1 - p)).
        """
        family = FiniteFamily([1, 2, 1], [-1, 0, 1])
        return family._replace(
            names=("AA - aa",), labels=("aa", "Aa", "AA"), title="Hardy-Weinberg"
        )

    def extend(self, statistic: Statistic, name: Hashable = None) -> Self:
        """This family with one more statistic, as in (3): an array, or a function of the values."""
        column = self.over_cells("statistic", statistic)
        if name is None:
            name = getattr(statistic, "name", None) or f"alpha[{len(self.names)}]"
        return self._replace(
            statistics=read_only(np.column_stack([self.statistics, column])),
            names=(*self.names, name),
            title=f"{self.title} + {name}",
        )

    def free_cell(self, value: Hashable) -> Self:
        """This family with the weight of one cell, given by its value or label, left free."""
        return self.extend(cells_of(self._table(), [value], "value"), f"cell {value}")

    def with_interest(self, statistic: Statistic, name: Hashable = "interest") -> Self:
        """This family with `statistic` first, so that its mean is the one of interest.

        It joins the sufficient statistic, as Definition 1(e) requires, and takes the place of one
        that it makes redundant. For a tail probability, pass `lambda x: x >= 10`.
        """
        statistics = np.column_stack([self.over_cells("statistic", statistic), self.statistics])
        redundant, names = dependent_columns(statistics - statistics[0]), (name, *self.names)
        if 0 in redundant:
            raise InputError("statistic is the same in every cell, so its mean is known")
        kept = [j for j in range(len(names)) if j not in redundant]
        return self._replace(
            statistics=read_only(statistics[:, kept]), names=tuple(names[j] for j in kept)
        )

    def perturb(self, omega: Statistic, delta: float = 1.0, at: ArrayLike | None = None) -> Self:
        """The family through  pi + delta omega,  as in (2), with the same statistics.

        Args:
            omega: A change of probabilities that sums to 0, such as a `SensitiveDirection` gives.
            delta: How far to go.
            at: The natural parameter of pi; by default 0, the base itself. The new family has
                the perturbed distribution at this same parameter.
        """
        change = self.over_cells("omega", omega)
        if abs(change.sum()) > 1e-6 * np.abs(change).sum():
            raise InputError(f"omega must sum to 0; got a sum of {change.sum():.6g}")
        width, given = len(self.names), 0.0 if at is None else at
        alpha = (
            check.per_unit("at", given, width)
            if np.isscalar(given)
            else by_name("at", given, self.names)
        )
        change, log_pi = check.scalar("delta", delta) * change, self.log_probabilities(alpha)
        moved = np.exp(log_pi) + change
        check.require("pi + delta omega", moved, (moved > 0) | (change == 0), "be positive")
        log_moved = np.log(moved, out=log_pi.copy(), where=change != 0)
        log_base = read_only(self.log_base + (log_moved - log_pi))
        return self._replace(log_base=log_base, title=f"perturbed {self.title}")

    def probabilities(self, alpha: ArrayLike) -> Array:
        """pi at the natural parameter `alpha`, or at each of a grid of them along the last axis."""
        return np.exp(self.log_probabilities(along_last_axis("alpha", alpha, self.names)))

    def mean(self, alpha: ArrayLike) -> Array:
        """The mean parameter, the expectation of each statistic, at `alpha` or a grid of them."""
        return self.probabilities(alpha) @ self.statistics

    def log_probabilities(self, alpha: Array) -> Array:
        """log pi at the natural parameter `alpha`, which is not checked."""
        return normalise(self.log_base + alpha @ (self.statistics - self.statistics[0]).T)

    def over_cells(self, name: str, statistic: Statistic) -> Array:
        """`statistic` as a number for each cell. A pandas Series is matched by its index."""
        return self._table().over(
            name, statistic(self.values) if callable(statistic) else statistic
        )

    def _table(self) -> Counts:
        return Counts(np.ones(self.values.size), self.values)._replace(labels=self.labels)

    def tabulate(self, data: Any) -> Counts:
        """The data as counts over the model's cells. Labels are matched if both have them."""
        labels = self.labels
        if labels is not None and not isinstance(data, Counts) and _are_names(data):
            data = Counts(by_name("data", Counter(data), labels, fill=0), self.values)
        table = data if isinstance(data, Counts) else tabulate(data)
        if table.labels is not None and labels is not None:
            seen = np.flatnonzero(table.counts).tolist()
            cells = positions_of("data", [table.labels[i] for i in seen], labels, complete=False)
            counts = np.bincount(cells, table.counts[seen], len(labels))
        else:
            counts = table.on(self.values)
            if table.labels is not None and np.array_equal(table.values, self.values):
                labels = table.labels
        return Counts(counts, self.values)._replace(labels=labels)

    def aliased(self) -> list[Hashable]:
        """The statistics that are constant, or combinations of earlier ones."""
        return [self.names[j] for j in dependent_columns(self.statistics - self.statistics[0])]

    def likelihood(self, data: Any) -> FiniteLikelihood:
        return FiniteLikelihood(self, data)

    def planned(self, alpha: Array, size: float | None) -> FiniteLikelihood:
        if size is None:
            raise InputError("size must give the number of observations that are planned")
        return self.likelihood(Counts(size * self.probabilities(alpha), self.values))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.title}, {self.values.size} cells)"


def require_identifiable(model: FiniteFamily) -> None:
    """Refuse all but a family whose statistics are independent, as Definition 8 requires."""
    check.instance("model", model, FiniteFamily, "a FiniteFamily")
    if aliased := model.aliased():
        raise InputError(
            f"model has the statistics {', '.join(map(repr, aliased))}, which are constant or "
            f"combinations of earlier ones; drop them"
        )


def along_last_axis(name: str, value: Any, names: Labels) -> Array:
    """`value` with these parameters along its last axis, which a single parameter may omit."""
    size = len(names)
    if isinstance(value, Mapping) or (
        size > 1 and labels_of(value) is not None and value.ndim == 1
    ):
        return by_name(name, value, names)
    array = check.numbers(name, value)
    if size > 1 and array.ndim == 2 and (columns := column_names(value)):
        array = array[
            :, np.argsort(positions_of(name, getattr(value, "axes", [columns])[-1], names))
        ]
    if size == 1 and array.shape[-1:] != (1,):
        return array[..., None]
    if array.shape[-1:] != (size,):
        raise InputError(
            f"{name} must have {size} entries in its last axis; got shape {array.shape}"
        )
    return array


def cells_of(data: Counts, which: Any, name: str) -> Array:
    """A mask over the cells, from their values or labels, a mask, or a test of the values."""
    chosen = which(data.values) if callable(which) else which
    listed = check.one_or_many(chosen)
    if listed and all(isinstance(one, bool | np.bool_) for one in listed):
        return data.over(name, listed if labels_of(chosen) is None else chosen) > 0
    if data.labels is not None:
        named = np.array([label in listed for label in data.labels])
        if named.sum() == len(set(listed)):
            return named
    if any(isinstance(one, str | tuple) for one in listed):
        raise InputError(f"{name} must name cells of the data; got {listed!r}")
    given = check.vector(name, listed)
    return Counts.from_samples(given).on(data.values, name, "the cells") > 0


def _are_names(data: Any) -> bool:
    listed = np.iterable(data) and not isinstance(data, str | Mapping)
    return listed and all(isinstance(one, str) for one in data)


def _counting(log_base: Array, values: Array, title: str) -> FiniteFamily:
    family = FiniteFamily.least_informative(np.ones(values.size), values)
    return family._replace(log_base=read_only(log_base), title=title)


def _cells(index: Any, values: Any, size: int) -> tuple[Array, Labels | None]:
    """The cells' values and labels, as `Counts` would take them from a pandas index."""
    if values is not None:
        return check.vector("values", values, size), None
    if index is None:
        return np.arange(float(size)), None
    cells, levels = read_cells("base", index)
    return cells, None if levels is None else tuple(levels[int(cell)] for cell in np.sort(cells))
