"""A likelihood's expansion to second order about a point: Efron, sections 2 and 4."""

from functools import cached_property
from typing import Any

import numpy as np

from cigopt.data.design import Design
from cigopt.errors import InputError
from cigopt.models.likelihood import Likelihood
from cigopt.models.parts import ExponentialForm, Geometry, Sampler, need
from cigopt.smooth.active_set import ActiveSet
from cigopt.util.frozen import Frozen
from cigopt.util.linalg import (
    Quadratic,
    cholesky,
    expanded,
    has_full_rank,
    lengths,
    triangular_factor,
    triangular_inverse,
)
from cigopt.util.validation import Array

# The observed information is singular where its root is this small a share of the expected's.
LEAST_OBSERVED = 1e-5


class Expansion(Frozen):
    """The information matrices at `alpha`, and coordinates on `face` in which to invert them.

    `axes` and `observed_axes` are sparse for a design with a large factor. The rest are dense.
    """

    def __init__(self, likelihood: Likelihood, penalty: Any, alpha: Array, face: ActiveSet) -> None:
        self.likelihood, self.penalty, self.alpha, self.face = likelihood, penalty, alpha, face

    def __getstate__(self) -> dict[str, Any]:
        # The geometry holds a closure, and is cheap to make again.
        return {name: item for name, item in vars(self).items() if name not in ("geometry", "root")}

    @property
    def form(self) -> ExponentialForm:
        """The likelihood as a curved exponential family."""
        return need(self.likelihood.exponential, "exponential", "expected information or curvature")

    @property
    def sampler(self) -> Sampler:
        """Its source of new data."""
        return need(self.likelihood.sampler, "sampler", "work on other data")

    @cached_property
    def geometry(self) -> Geometry:
        """The derivatives of the natural parameter."""
        with np.errstate(all="ignore"):
            return self.form.geometry(self.alpha)

    @cached_property
    def quadratic(self) -> Quadratic:
        """Minus the score, and the observed information."""
        with np.errstate(all="ignore"):
            return self.likelihood.derivatives(self.alpha)

    @cached_property
    def root(self) -> Array:
        """A matrix whose cross-product is the expected information, or else the observed."""
        with np.errstate(all="ignore"):
            form = self.likelihood.exponential
            return self.quadratic.root if form is None else form.information_root(self.alpha)

    @cached_property
    def penalty_derivatives(self) -> tuple[Array, Array]:
        """s' and s''."""
        size = self.alpha.size
        if self.penalty is None:
            return np.zeros(size), np.zeros((size, size))
        gradient, hessian = self.penalty.gradient(self.alpha), self.penalty.hessian(self.alpha)
        return np.asarray(gradient, dtype=float), np.asarray(hessian, dtype=float)

    @cached_property
    def axes(self) -> Design:
        """Columns that span the face, along which the expected information plus s'' is 1."""
        return self._on_face() if self._whole is None else self._whole.axes

    @cached_property
    def basis(self) -> Array:
        """`axes`, as an array."""
        return expanded(self.axes)

    @property
    def errors(self) -> Array:
        """The lengths of the rows of `axes`."""
        return lengths(self.axes, 1) if self._whole is None else self._whole.errors

    @cached_property
    def _whole(self) -> Quadratic | None:
        """The expected information, if it is regular and nothing holds or bends the fit."""
        if self.penalty is not None or self.face.restrictions:
            return None
        with np.errstate(all="ignore"):
            form = self.likelihood.exponential
            model = self.quadratic if form is None else form.information(self.alpha)
        return model if model.indefinite is None else None

    def _on_face(self) -> Array:
        face = self.face
        if face.curved:
            raise InputError(f"{' and '.join(face.curved)}, and is not linear in alpha")
        free = face.basis()
        if not free.size:
            if face.reasons:
                raise InputError(f"{' and '.join(face.reasons)}, which fixes every parameter")
            return free
        is_whole = not face.restrictions  # `free` is then diagonal, and products with it are cheap.
        rows = self.root * face.scale if is_whole else self.root @ free
        if self.penalty is not None:
            hessian = free.T @ self.penalty_derivatives[1] @ free
            sizes = np.sqrt(np.abs(hessian.diagonal()) + np.square(rows).sum(axis=0) + 1e-300)
            values, vectors = np.linalg.eigh(hessian / np.outer(sizes, sizes))
            values[values < 1e-14 * values[-1]] = 0
            rows = np.vstack([rows, np.sqrt(values.clip(0))[:, None] * vectors.T * sizes])
        root = cholesky(rows.T @ rows, 1e-2)
        root = triangular_factor(rows) if root is None else root
        if not has_full_rank(root):
            raise InputError("the information is singular: the data do not identify the parameters")
        inverse = triangular_inverse(root)
        return face.scale[:, None] * inverse if is_whole else free @ inverse

    def observed_on(self, basis: Array, penalized: bool = True) -> Array:
        """basis' J-hat basis, or the same of I-hat."""
        information = hessian_on(self.quadratic, basis)
        return (
            information + basis.T @ self.penalty_derivatives[1] @ basis
            if penalized
            else information
        )

    @cached_property
    def observed_axes(self) -> Design:
        """Columns that span the face, along which J-hat is 1."""
        observed, expected = self.quadratic, self._whole
        if expected is not None and observed.indefinite is None:
            if (observed.pivots > LEAST_OBSERVED * expected.pivots).all():
                return observed.axes
        elif not self.basis.size:
            return self.basis
        elif (
            root := cholesky(self.observed_on(self.basis), 1e-7)
        ) is not None and root.diagonal().min() > LEAST_OBSERVED:
            return self.basis @ triangular_inverse(root)
        raise InputError("the observed information is not positive definite")

    @cached_property
    def observed_basis(self) -> Array:
        """`observed_axes`, as an array."""
        return expanded(self.observed_axes)


def hessian_on(model: Quadratic, basis: Array) -> Array:
    """basis' Hessian basis, from the Hessian's root where there is one, to keep its digits."""
    if model.indefinite is not None:
        return basis.T @ model.indefinite @ basis
    rows = model.root @ basis
    return rows.T @ rows
