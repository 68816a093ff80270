"""Curved exponential families from a user's function."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cigopt.data.labels import Rows, column_labels
from cigopt.errors import InputError
from cigopt.models.curve_rows import CurveRows
from cigopt.models.curved_likelihood import CurvedLikelihood
from cigopt.models.derivatives import (
    Differenced,
    Method,
    autodiff,
    disagreement,
    jets_follow,
    propagate,
)
from cigopt.models.families.exponential import ExponentialFamily, link_for
from cigopt.models.likelihood import Model
from cigopt.models.links import LINKS
from cigopt.models.new_rows import NewRows
from cigopt.models.parameters import Box, Guarded, first_value, read_start
from cigopt.util import validation as check
from cigopt.util.validation import Array

# Jets carry a vector for each pair of parameters, so past this many autograd is the leaner.
JET_PARAMETERS = 16


class CurvedFamily(Model):
    """Responses whose mean, or natural parameter, is any smooth function of `alpha`.

    With a `Normal` family this is nonlinear regression. The likelihood need not be concave, so a
    fit is a local optimum: see `restarts` in `PenalizedMLE`. `nls` builds one from a function
    written for scipy's `curve_fit`.

    Args:
        family: `Normal`, `Poisson`, `Binomial`, `Gamma`, `Multinomial` or `MultivariateNormal`.
        mean: From the array alpha to a mean for each response, in plain numpy or `autograd.numpy`.
            For a binomial or multinomial it gives probabilities; for a Poisson, rates.
        natural: In place of `mean`, its canonical link as in `GLM`: the log rate, the log odds,
            a normal's mean, a gamma's 1 / mean, or log probabilities up to a constant.
        start: A value of alpha to begin from. A dictionary or a Series also names the parameters.
        jacobian: The function's n by p first derivatives, in place of automatic ones.
        hessian: Its n by p by p second derivatives. Give both or neither.

    Attributes:
        sketch: The function of an even sample of many responses, and which those are.
    """

    function: Guarded
    method: Method
    sketch: tuple[Guarded, slice] | None = None
    precision: Array | None = None

    def __init__(
        self,
        family: Any,
        mean: Callable[[Any], Any] | None = None,
        *,
        natural: Callable[[Any], Any] | None = None,
        start: ArrayLike | Mapping[Any, float],
        jacobian: Callable[[Array], ArrayLike] | None = None,
        hessian: Callable[[Array], ArrayLike] | None = None,
    ) -> None:
        if (mean is None) == (natural is None):
            raise InputError("CurvedFamily takes exactly one of mean and natural")
        if (jacobian is None) != (hessian is None):
            raise InputError("give both jacobian and hessian, or neither")
        labels, values = read_start(start)
        names = labels or column_labels(None, values.size, "alpha")
        self._adopt(
            family, "mean" if natural is None else "natural", values, Box(None, names, values)
        )
        given = {self.scale: mean or natural, "jacobian": jacobian, "hessian": hessian}
        given = {name: function for name, function in given.items() if function is not None}
        functions: tuple[Any, ...] = tuple(given.values())
        with np.errstate(all="ignore"):
            self.size = self._check_shapes(given)
            self.rows = Rows(self.scale, functions[0](np.array(values)))
            self.method, self.function = self._choose_method(functions)

    def _adopt(self, family: Any, scale: str, start: Array, box: Box) -> None:
        # Only a family of dependent responses has a likelihood of its own.
        self._kind = getattr(type(family), "curved_likelihood", CurvedLikelihood)
        if self._kind is CurvedLikelihood:
            link_for(family, None)
        self.family, self.scale, self.start, self.box = family, scale, start, box
        self.names = box.names

    def _choose_method(self, functions: tuple[Any, ...]) -> tuple[Method, Guarded]:
        """The first of the user's derivatives, jets and autograd that its differences confirm."""
        plain, start = Guarded(functions[0], self.box, self.size), self.start
        is_small = len(functions) == 1 and start.size <= JET_PARAMETERS
        if is_small and jets_follow(plain, start, plain(start)):
            return propagate, plain
        traced = Guarded(partial(autodiff().evaluate, functions), self.box, self.size)
        if len(functions) > 1:
            if wrong := disagreement(autodiff().Traced, traced, start):
                raise InputError(
                    f"{wrong[0]} disagrees with the function's own differences in the parameter "
                    f"{self.names[wrong[1]]!r}"
                )
            return autodiff().Traced, traced
        with suppress(Exception):  # Autograd fails on plain numpy in many ways.
            if disagreement(autodiff().Traced, traced, start) is None:
                return autodiff().Traced, traced
        return Differenced, plain

    def likelihood(self, data: Any) -> CurvedLikelihood:
        likelihood = self._kind(self, data)
        likelihood.family.check_counts("data", likelihood.y, likelihood.weights)
        return likelihood

    def new_rows(self, new: Any, kind: str) -> NewRows:
        if new is not None or not isinstance(self.family, ExponentialFamily):
            raise InputError(
                "a CurvedFamily predicts only its own rows, of independent responses; for new "
                "ones, write the curve as f(x, ...) and use cg.nls"
            )
        return CurveRows(
            self.method,
            self.function,
            range(self.size) if self.rows.labels is None else self.rows.labels,
            self.family.aligned(self.rows)[1],
            LINKS["identity"] if self.scale == "mean" else link_for(self.family, None),
            precision=1.0 if self.precision is None else self.precision,
        )

    def planned(self, alpha: Array, size: float | None) -> CurvedLikelihood:
        with np.errstate(all="ignore"):
            return self._kind(self._replace(start=alpha), self._kind.expected(self, alpha, size))

    def _check_shapes(self, given: Mapping[str, Any]) -> int:
        shape: tuple[int, ...] = ()
        for name, function in given.items():
            value = first_value(name, function, self.start)
            found = check.numbers(f"{name}(start)", value).shape
            shape = (*shape, self.start.size) if shape else found[:1]
            if found != shape or not shape:
                wanted = f"shape {shape}" if len(shape) > 1 else "a vector, a value per response"
                raise InputError(f"{name} must return {wanted}; got shape {found}")
        return shape[0]

    def __repr__(self) -> str:
        return f"CurvedFamily({self.size} responses, {len(self.names)} parameters, {self.family!r})"
