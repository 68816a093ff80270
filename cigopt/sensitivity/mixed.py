"""Mixed and mean parameters: Anaya-Izquierdo et al., Definition 2."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cigopt.core.formulation import Formulation
from cigopt.core.problem import Problem
from cigopt.core.result import frame
from cigopt.core.solution import Solution
from cigopt.data.labels import Rows
from cigopt.errors import Infeasible, InputError
from cigopt.models.finite import FiniteFamily, along_last_axis, require_identifiable
from cigopt.models.finite_likelihood import normalise
from cigopt.sensitivity.matching import limit_of, match_means, tilt
from cigopt.solvers.records import Answer, Options
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

# Entries handled at once.
BLOCK = 50_000
# A cell with less probability than this may be on its way to none.
FAINT = 1e-10


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Member(Solution):
    """A member of a family in each of its parameters, or a grid of them along the leading axes.

    `value` is the divergence from the base tilted by the nuisance parameters, summed over a grid.

    Attributes:
        pi: The probabilities. On the boundary, those off the face are exactly 0.
        natural: alpha. On the boundary, an entry may be infinite or, if undetermined, NaN.
        mean: The expectation of every statistic.
    """

    model: FiniteFamily
    pi: Array
    natural: Array
    mean: Array

    def headline(self) -> list[str]:
        count = self.pi.size // self.model.values.size
        return [f"{'A member' if count == 1 else f'{count:,} members'} of {self.model!r}"]

    def to_frame(self) -> "pd.DataFrame":
        if self.pi.ndim > 1:
            return parameter_frame(self.model, self.natural, self.mean)
        return frame({"natural": self.natural, "mean": self.mean}, self.model.names, "statistic")


def parameter_frame(model: FiniteFamily, natural: Array, mean: Array) -> "pd.DataFrame":
    """A row for each point of a grid, and a column for each of its parameters."""
    kinds, names = (("natural", natural), ("mean", mean)), list(enumerate(model.names))
    return frame({f"{kind} {name}": of[..., j].ravel() for kind, of in kinds for j, name in names})


class MeanParameters(Problem[Member]):
    """minimise  sum_i pi_i log(pi_i / w_i)  over distributions with  sum_i pi_i s_i = mean.

    Here s is the leading statistics, and w is the base tilted by the natural parameters of the
    rest. The optimum is the family's member with these parameters, and the multipliers of the
    mean are its other natural parameters. An added constraint that binds takes `pi` out of the
    family; `natural` still holds those multipliers. In a grid, `v.pi` has a row for each point.

    Args:
        model: The family.
        mean: The means of all the statistics, or of the first few. Leading axes make a grid.
        nuisance: The natural parameters of the rest, along its last axis.
    """

    def __init__(self, model: FiniteFamily, mean: ArrayLike, nuisance: ArrayLike | None = None):
        require_identifiable(model)
        listed = list(nuisance.values()) if isinstance(nuisance, Mapping) else nuisance
        held = np.zeros(0) if listed is None else np.atleast_1d(check.numbers("nuisance", listed))
        if held.shape[-1] >= len(model.names):
            raise InputError(
                f"nuisance must have fewer than {len(model.names)} entries in its last axis; "
                f"got shape {held.shape}"
            )
        count = len(model.names) - held.shape[-1]
        if nuisance is not None:
            held = along_last_axis("nuisance", nuisance, model.names[count:])
        self._set(model, along_last_axis("mean", mean, model.names[:count]), held)

    def formulate(self) -> Formulation:
        log_weights, leading = self._log_weights, self._leading
        check.within_limit(
            "mean", log_weights.size, limits.MIXED_CONE_ENTRIES, "cells for a cone program"
        )
        shape = log_weights.shape if self.shape else log_weights.shape[1:]
        cells, mean = shape[-1], self.mean if self.shape else self.mean[0]
        weights = cp.Variable(shape, name="weights")  # cells * pi
        pi, costs = weights / cells, -(log_weights + np.log(cells)).reshape(shape)
        centre = (leading.max(axis=0) + leading.min(axis=0)) / 2

        def read(point: dict[str, Any]) -> tuple[dict[str, Any], float]:
            found = np.maximum(point["pi"], 0).reshape(log_weights.shape)
            found /= found.sum(-1, keepdims=True)
            return {"pi": found}, self._divergence(found)

        return Formulation(
            cp.Minimize(cp.sum(cp.multiply(costs, weights) - cp.entr(weights)) / cells),
            {"pi": pi, "values": self.model.values},
            {"mean": pi @ (leading - centre) == mean - centre},
            [cp.sum(weights, axis=-1) == cells],
            read=read,
        )

    def direct(self, options: Options) -> Answer:
        pi, theta, miss, slack = [], [], 0.0, 0.0
        size = max(BLOCK // self._leading.size, 1)
        for first in range(0, len(self.mean), size):
            block = slice(first, first + size)
            offsets = self._leading - self.mean[block, None]
            found, natural = _solve(self._log_weights[block], offsets, options)
            if (outside := np.isnan(found[:, 0])).any():
                point = self.mean[block][outside][0].tolist()
                raise Infeasible(f"no distribution on these cells has the mean {point}", ["mean"])
            residual = (found[:, None] @ offsets)[:, 0]
            miss = max(miss, np.abs(residual / np.ptp(self._leading, axis=0)).max())
            # The divergence less its dual bound. On a face, infinite entries have nothing to miss.
            slack += np.abs(np.nan_to_num(natural, posinf=0, neginf=0) * residual).sum()
            pi.append(found)
            theta.append(natural)
        found, duals = np.concatenate(pi), np.concatenate(theta).reshape(*self.shape, -1)
        return Answer({"pi": found}, self._divergence(found), slack, miss, {"mean": duals})

    def solution(self, answer: Answer) -> Member:
        pi, duals = answer.point["pi"].reshape(*self.shape, -1), answer.duals
        theta = np.reshape(duals.get("mean (built in)", duals["mean"]), self.mean.shape)
        return Member(
            **answer.report(),
            model=self.model,
            pi=pi,
            natural=np.hstack([theta, self.nuisance]).reshape(*self.shape, -1),
            mean=pi @ self.model.statistics,
        )

    def _set(self, model: FiniteFamily, mean: Array, nuisance: Array) -> None:
        """Keep the grid's `shape`, and its points in rows."""
        try:
            shape = np.broadcast_shapes(mean.shape[:-1], nuisance.shape[:-1])
        except ValueError as error:
            raise InputError(
                f"mean and nuisance must make one grid; got grids of shapes {mean.shape[:-1]} "
                f"and {nuisance.shape[:-1]}"
            ) from error
        count = int(np.prod(shape))
        check.within_limit(
            "mean", count * model.values.size, limits.MIXED_ENTRIES, "cells over its grid"
        )
        self.model, self.shape = model, shape
        self.mean, self.nuisance = (
            np.broadcast_to(one, (*shape, one.shape[-1])).reshape(count, one.shape[-1])
            for one in (mean, nuisance)
        )
        self._leading = model.statistics[:, : mean.shape[-1]]

    @cached_property
    def _log_weights(self) -> Array:
        return self.model.log_probabilities(np.hstack([np.zeros(self.mean.shape), self.nuisance]))

    def _divergence(self, pi: Array) -> float:
        return float(np.sum(pi * (np.log(np.where(pi > 0, pi, 1)) - self._log_weights)))


class MixedParameters(MeanParameters):
    """The member whose first statistic has this `mean`, and whose other parameters are `nuisance`.

    Args:
        model: The family.
        mean: A number, or an array of any shape for a grid.
        nuisance: The other natural parameters along the last axis, which a single one may omit;
            by default zeros. Its other axes are broadcast against `mean`.
    """

    def __init__(self, model: FiniteFamily, mean: ArrayLike, nuisance: ArrayLike | None = None):
        require_identifiable(model)
        rest = model.names[1:]
        if len(rest) == 1 or getattr(nuisance, "ndim", 1) == 2:  # Its rows are points of the grid.
            nuisance = Rows("mean", mean).align("nuisance", nuisance)[1]
        held = (
            np.zeros(len(rest)) if nuisance is None else along_last_axis("nuisance", nuisance, rest)
        )
        self._set(model, check.numbers("mean", mean)[..., None], held)


def _solve(log_weights: Array, offsets: Array, options: Options) -> tuple[Array, Array]:
    """pi and theta for each point, with NaN for the pi of a mean that is outside."""
    if offsets.shape[2] > 1:
        return _solve_several(log_weights, offsets, options)
    options.time_left()
    offsets = offsets[..., 0]
    above, below = offsets.max(-1) > 0, offsets.min(-1) < 0
    inside, theta = above & below, np.where(above, -np.inf, np.inf)
    theta[inside] = tilt(log_weights[inside], offsets[inside])
    exponents = np.where(offsets == 0, 0, theta[:, None] * offsets)
    return np.exp(normalise(log_weights + exponents)), theta[:, None]


def _solve_several(log_weights: Array, offsets: Array, options: Options) -> tuple[Array, Array]:
    theta = match_means(log_weights, offsets, options)
    log_pi = normalise(log_weights + (offsets @ theta[..., None])[..., 0])
    pi, spread = np.exp(log_pi), np.ptp(offsets[0], axis=0)
    # Only a point whose likely cells are all but flat can be on a face.
    likely = (pi > FAINT)[..., None] * offsets / spread
    thin = np.linalg.eigvalsh(likely.mT @ likely)[:, 0] < 1e-12
    for i in np.flatnonzero(thin & ~np.isnan(pi[:, 0])):
        held = pi[i] > FAINT
        gone, theta[i] = limit_of(offsets[i], held, theta[i], options)
        pi[i] = np.exp(normalise(np.where(gone, -np.inf, log_pi[i])))
    return pi, theta
