"""Penalized maximum likelihood: Efron (4.1)."""

import warnings
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cigopt.core.formulation import Formulation
from cigopt.core.problem import Problem
from cigopt.data.labels import by_name, positions_of
from cigopt.errors import InputError
from cigopt.existence.penalized import decide_wide
from cigopt.fitting.dispersion import with_dispersion
from cigopt.fitting.fit import Fit
from cigopt.fitting.limit_fit import BoundaryWarning, LimitFit
from cigopt.fitting.runaway_fit import RunawayFit
from cigopt.fitting.verbs import FitVerbs
from cigopt.models.likelihood import Given, Likelihood, Model
from cigopt.models.parts import Sampler, need
from cigopt.smooth.wide import WideProblem
from cigopt.solvers.policy import Routes
from cigopt.solvers.records import Options
from cigopt.terms.penalty import bind_penalty
from cigopt.util import validation as check
from cigopt.util.validation import Array


class PenalizedMLE(Problem[Fit], FitVerbs):
    """maximise  loglik(alpha) - penalty(alpha).

    No starting value is needed, and every mean stays within its family's range. An sd or shape
    that is not given is estimated from the best fit under the constraints, with no penalty.

    Args:
        model: Such as a `GLM` or a `FiniteFamily`; or a `Likelihood`, which holds its own data.
        data: The responses or counts.
        penalty: `Norm`, `Ridge`, `Lasso`, or any object with a convex `expression(alpha)`; or a sum
            of them.
        unpenalized: The names of parameters that the penalty leaves alone, unless its own weights
            say otherwise.
        start: Where to begin, in place of the model's own start.
        restarts: How many random starts to try as well, where the likelihood is not concave.
        seed: Their seed.
    """

    resampling = ("parametric", "case")

    def __init__(
        self,
        model: Model | Likelihood,
        data: Any = None,
        penalty: Any = None,
        *,
        unpenalized: Iterable[Hashable] | None = None,
        start: ArrayLike | Mapping[Any, float] | None = None,
        restarts: int = 0,
        seed: int = 0,
    ) -> None:
        model = Given(model) if isinstance(model, Likelihood) else model
        check.instance("model", model, Model, "a model, such as cg.GLM(X, cg.Poisson())")
        self.model = model
        self._bound = bound = data if isinstance(data, Likelihood) else model.likelihood(data)
        penalty = model.default_penalty if penalty is None else penalty
        spared = _mask(model.unpenalized if unpenalized is None else unpenalized, bound.names)
        self.penalty = bind_penalty(penalty, bound, spared)
        self.restarts, self.seed = check.integer("restarts", restarts), check.integer("seed", seed)
        self.start = None if start is None else by_name("start", start, bound.names)
        if self.start is not None and not _is_possible(bound, self.start):
            raise InputError("start is a point at which the data have zero likelihood")

    @property
    def names(self) -> tuple[Hashable, ...]:
        """The parameters' labels."""
        return self._bound.names

    @property
    def likelihood(self) -> Likelihood:
        """The model bound to the data, with any sd or shape estimated."""
        return self._smooth.likelihood

    def formulate(self) -> Formulation:
        return self._smooth.formulate()

    def routes(self, options: Options) -> Routes:
        return self._smooth.routes(options)

    def solve(
        self, solver: str | None = None, tolerance: float = 1e-6, time_limit: float | None = None
    ) -> Fit:
        """A certified fit. If the estimate does not exist, a `BoundaryWarning` and its limit."""
        fit = super().solve(solver, tolerance, time_limit)
        if not fit.exists:
            warnings.warn(". ".join(fit.alerts) + ".", BoundaryWarning, stacklevel=2)
        return fit

    def solve_with(self, options: Options) -> Fit:
        if "_smooth" not in vars(self):  # So that the time limit covers the dispersion too.
            vars(self)["_smooth"] = self._prepare(options)
        existence, likelihood, model = decide_wide(self._smooth, options), self.likelihood, self.model
        if existence.exists:
            kind = model.fit_type or Fit
        else:
            kind = model.limit_type or (RunawayFit if existence.evidence == "probe" else LimitFit)
        loglik = existence.answer.value + self._smooth.penalty_at(existence.point)
        fit: Fit = kind(
            **existence.answer.report(),
            alpha=existence.alpha,
            fitted=existence.fitted(options),
            loglik=loglik if likelihood.dispersion is None else likelihood.loglik(existence.point),
            existence=existence,
            likelihood=likelihood,
            problem=self,
        )
        return fit

    def subject(self, options: Options) -> Fit:
        return self.solve_with(options)

    def resample(self, solution: Fit, rng: np.random.Generator, method: str) -> Self:
        """This problem on data drawn from `solution`, or on cases drawn with replacement."""
        if method == "case":
            return self._on(self._sampler.resample(rng), solution.alpha)
        if not solution.exists:
            raise InputError(
                "a parametric bootstrap needs a fit that exists; add a penalty, or pass method='case'"
            )
        return self.simulated(solution.alpha, rng)

    def simulated(self, alpha: Array, rng: np.random.Generator) -> Self:
        """This problem on data drawn from the model at `alpha`."""
        with np.errstate(all="ignore"):
            drawn = self._sampler.with_data(self._sampler.simulate(alpha, rng))
        return self._on(drawn, alpha)

    @property
    def _sampler(self) -> Sampler:
        return need(self.likelihood.sampler, "sampler", "the bootstrap")

    @cached_property
    def _smooth(self) -> WideProblem:
        return self._prepare(Options())

    def _prepare(self, options: Options) -> WideProblem:
        problem = WideProblem(
            self._bound, self.constraints, self.start, self.penalty, self.restarts, self.seed
        )
        return with_dispersion(problem, options)

    def _on(self, likelihood: Likelihood, alpha: Array) -> Self:
        usable = np.isfinite(alpha).all() and _is_possible(likelihood, alpha)
        return self._replace(_bound=likelihood, start=alpha if usable else None)


def _mask(chosen: Any, names: tuple[Hashable, ...]) -> Array:
    labels = list(chosen) if np.iterable(chosen) and not isinstance(chosen, str) else [chosen]
    mask = np.zeros(len(names), dtype=bool)
    if labels:
        mask[positions_of("unpenalized", labels, names, complete=False)] = True
    return mask


def _is_possible(likelihood: Likelihood, alpha: Array) -> bool:
    with np.errstate(all="ignore"):
        return likelihood.loss(alpha) < np.inf
