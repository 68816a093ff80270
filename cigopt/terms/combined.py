"""Penalties made from others: sums, multiples, and ones that leave some parameters alone."""

from collections.abc import Iterable
from functools import reduce
from operator import add
from typing import Any, Self, cast

import cvxpy as cp
import numpy as np

from cigopt.errors import InputError
from cigopt.models.likelihood import Likelihood
from cigopt.terms.penalties import Lasso, Ridge
from cigopt.terms.penalty import Penalty
from cigopt.util.linalg import Quadratic, triangular_factor
from cigopt.util.validation import Array


class Sum(Penalty):
    """s = the sum of `terms`. Its strength multiplies them all."""

    def __init__(self, terms: Iterable[Penalty]) -> None:
        self.terms = tuple(terms)

    def expression(self, alpha: cp.Expression) -> cp.Expression:
        return reduce(add, (term.term(alpha) for term in self.terms))

    def value(self, alpha: Array) -> float:
        return float(sum(term.value(alpha) for term in self.terms))

    def gradient(self, alpha: Array) -> Array:
        return np.sum([term.gradient(alpha) for term in self.terms], axis=0)

    def hessian(self, alpha: Array) -> Array:
        return reduce(add, (np.asarray(term.hessian(alpha)) for term in self.terms))

    def proximal(self, alpha: Array, model: Quadratic) -> Array:
        """The quadratic terms join the model, and what is left has a step of its own."""
        if smooth := [term for term in self.terms if term.is_quadratic]:
            root = triangular_factor(np.vstack([model.root, _root(Sum(smooth).hessian(alpha))]))
            model = Quadratic(model.gradient + Sum(smooth).gradient(alpha), root)
        if not (rest := self._kinked):
            return alpha + model.newton_step
        if len(rest) == 1:
            return rest[0].proximal(alpha, model)
        absolute, squared = np.sum([cast(Any, term.elastic(alpha.size)) for term in rest], axis=0)
        return Sum([Lasso(1, absolute), Ridge(0.5, np.sqrt(squared))]).proximal(alpha, model)

    def provides(self, *methods: str) -> bool:
        if "proximal" in methods:
            rest = self._kinked
            merges = all(term.provides("elastic") for term in rest)
            if not (merges or (len(rest) == 1 and rest[0].provides("proximal"))):
                return False
        others = [method for method in methods if method != "proximal"]
        return all(term.provides(*others) for term in self.terms)

    def elastic(self, size: int) -> tuple[Array, Array] | None:
        parts = [term.elastic(size) for term in self.terms]
        if any(part is None for part in parts):
            return None
        absolute, squared = np.sum(parts, axis=0)  # type: ignore[arg-type]
        return absolute, squared

    def unpenalized(self, size: int) -> Array | None:
        masks = [term.unpenalized(size) for term in self.terms]
        return None if any(mask is None for mask in masks) else np.all(masks, axis=0)  # type: ignore[arg-type]

    def fold(self, likelihood: Likelihood) -> tuple[Likelihood, Penalty | None]:
        left = []
        for term in self.terms:
            likelihood, rest = term.fold(likelihood)
            left += [] if rest is None else [rest]
        return likelihood, self._each(left) if left else None

    def bind(self, likelihood: Likelihood) -> Self:
        return self._each(term.bind(likelihood) for term in self.terms if not term.is_zero)

    def sparing(self, spared: Array) -> Penalty:
        return self._each(term.sparing(spared) for term in self.terms)

    def scaled(self, factor: float) -> Penalty:
        return self._each(term.scaled(factor) for term in self.terms)

    @property
    def summands(self) -> tuple[Penalty, ...]:
        return self.terms

    @property
    def name(self) -> str:
        return " + ".join(term.name for term in self.terms)

    @property
    def is_zero(self) -> bool:
        return all(term.is_zero for term in self.terms)

    @property
    def is_quadratic(self) -> bool:
        return not self._kinked

    @property
    def _kinked(self) -> list[Penalty]:
        return [term for term in self.terms if not term.is_quadratic]

    def _each(self, terms: Iterable[Penalty]) -> Self:
        return self._replace(terms=tuple(terms))

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.terms))


class Rescaled(Penalty):
    """s = factor * inner(kept * alpha). A zero in `kept` hides a parameter without moving others."""

    def __init__(self, inner: Penalty, factor: float = 1.0, kept: Any = 1.0) -> None:
        self.inner, self.factor, self.kept = inner, factor, kept

    def expression(self, alpha: cp.Expression) -> cp.Expression:
        return self.factor * self.inner.term(cp.multiply(self.kept, alpha))

    def value(self, alpha: Array) -> float:
        return self.factor * float(self.inner.value(self.kept * alpha))

    def gradient(self, alpha: Array) -> Array:
        return self.factor * self.kept * np.asarray(self.inner.gradient(self.kept * alpha))

    def hessian(self, alpha: Array) -> Array:
        return self.factor * np.outer(self.kept, self.kept) * self.inner.hessian(self.kept * alpha)

    def proximal(self, alpha: Array, model: Quadratic) -> Array:
        weaker = Quadratic(model.gradient / self.factor, model.root / np.sqrt(self.factor))
        return self.inner.proximal(alpha, weaker)

    def provides(self, *methods: str) -> bool:
        return self.inner.provides(*methods) and (
            "proximal" not in methods or bool(np.all(self.kept))
        )

    def elastic(self, size: int) -> tuple[Array, Array] | None:
        parts, weights = self.inner.elastic(size), self.factor * self.kept
        return parts and (weights * parts[0], weights * parts[1])

    def unpenalized(self, size: int) -> Array | None:
        free = self.inner.unpenalized(size)
        return None if free is None else free | (self.kept == 0)

    def fold(self, likelihood: Likelihood) -> tuple[Likelihood, Penalty | None]:
        if self.inner.fold(likelihood)[1] is not self.inner:
            raise InputError(f"penalty {self.name} has no strength, so it cannot be multiplied")
        return likelihood, self

    def bind(self, likelihood: Likelihood) -> Self:
        return self._replace(inner=self.inner.bind(likelihood))

    def sparing(self, spared: Array) -> Penalty:
        return self._replace(inner=self.inner.sparing(spared))

    def scaled(self, factor: float) -> Penalty:
        return self._replace(factor=self.factor * factor)

    @property
    def name(self) -> str:
        return self.inner.name

    @property
    def is_zero(self) -> bool:
        return self.factor == 0 or self.inner.is_zero

    @property
    def is_quadratic(self) -> bool:
        return self.inner.is_quadratic

    def __repr__(self) -> str:
        return repr(self.inner) if self.factor == 1 else f"{self.factor:g} * {self.inner!r}"


def _root(hessian: Array) -> Array:
    """Rows whose cross-product is `hessian`, which may be singular, whatever its units."""
    unit = np.sqrt(hessian.diagonal())
    if np.count_nonzero(hessian) == np.count_nonzero(unit):
        return np.diag(unit)
    safe = np.where(unit > 0, unit, 1.0)
    values, vectors = np.linalg.eigh(hessian / np.outer(safe, safe))
    return np.sqrt(np.where(values > 1e-14 * values[-1], values, 0.0))[:, None] * vectors.T * unit
