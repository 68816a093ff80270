"""Penalized maximum likelihood: Efron (4.1)."""

import warnings
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property, partial
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cigopt.core.batch import Batch, Record
from cigopt.core.formulation import Formulation
from cigopt.core.problem import Problem
from cigopt.data.labels import by_name, positions_of
from cigopt.errors import InputError
from cigopt.existence.penalized import decide_wide
from cigopt.existence.verdict import Existence
from cigopt.fitting.aliased_fit import fit_without_aliases
from cigopt.fitting.cross_validation import CrossValidation, deal, held_out_deviances
from cigopt.fitting.fit import Fit
from cigopt.fitting.limit_fit import BoundaryWarning, LimitFit
from cigopt.fitting.path import FitPath
from cigopt.fitting.refits import batch_of_refits
from cigopt.fitting.runaway_fit import RunawayFit
from cigopt.fitting.scarce import with_any_dispersion
from cigopt.fitting.strengths import default_strengths, penalty_of, solve_at
from cigopt.fitting.verbs import FitVerbs
from cigopt.models.likelihood import Given, Likelihood, Model
from cigopt.models.parts import Sampler, need
from cigopt.smooth.reading import Reading
from cigopt.smooth.wide import WideProblem
from cigopt.solvers import table
from cigopt.solvers.policy import Routes
from cigopt.solvers.records import Options
from cigopt.terms.penalty import bind_penalty
from cigopt.util import validation as check
from cigopt.util.validation import Array


class PenalizedMLE(Problem[Fit], FitVerbs):
    """maximise  loglik(alpha) - penalty(alpha).

    No starting value is needed, and every mean stays within its family's range. An sd or shape
    that is not given is estimated from the best fit under the constraints, with no penalty; or, if
    that leaves too few degrees of freedom, by generalized cross-validation along the penalty's path.

    Args:
        model: Such as a `GLM` or a `FiniteFamily`; or a `Likelihood`, which holds its own data.
        data: The responses or counts.
        penalty: `Norm`, `Ridge`, `Lasso`, or any object with a convex `expression(alpha)`; or a sum
            of them.
        unpenalized: The names or positions of parameters that the penalty leaves alone, unless its
            own weights say otherwise. By default, a formula's intercept and a family's own parameters.
        start: Where to begin, in place of the model's own start.
        restarts: How many random starts to try as well, where the likelihood is not concave.
        seed: Their seed.
    """

    resampling = ("parametric", "case")
    _reading: Reading | None = None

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
        bound = data if isinstance(data, Likelihood) else model.likelihood(data)
        penalty = model.default_penalty if penalty is None else penalty
        spared = model.as_read(bound).unpenalized if unpenalized is None else unpenalized
        self._spared = _mask(spared, bound.names)
        self._bound, self.penalty = bind_penalty(penalty, bound, self._spared)
        self._is_folded = self._bound is not bound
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
        return self._prepared(options).routes(options)

    def solve(
        self, solver: str | None = None, tolerance: float = 1e-6, time_limit: float | None = None
    ) -> Fit:
        """A certified fit. If the estimate does not exist, a `BoundaryWarning` and its limit."""
        fit = super().solve(solver, tolerance, time_limit)
        _warn_of_limits([fit])
        return fit

    def solve_with(self, options: Options) -> Fit:
        if self.penalty is None and self._bound.has_unused_levels():
            return fit_without_aliases(self, options)
        return self._decided(options)

    def _decided(self, options: Options) -> Fit:
        return self._fit(decide_wide(self._prepared(options), options), options)

    def path(
        self,
        c: ArrayLike | None = None,
        solver: str | None = None,
        tolerance: float = 1e-6,
        time_limit: float | None = None,
    ) -> FitPath:
        """A certified fit at each strength of the penalty. The constraints hold in all of them.

        Args:
            c: The strengths: a built-in penalty's c, or a factor on a sum or on a user's own. By
                default 50, falling across the range in which the fit changes.
            solver: As for `solve`, like `tolerance` and `time_limit`, which covers all the fits.
        """
        path = self._path(c, table.options(solver, tolerance, time_limit))
        if not all(found.exists for found in path.solutions):
            _warn_of_limits(path.fits)
        return path

    def cross_validate(
        self,
        c: ArrayLike | None = None,
        folds: Any = 10,
        seed: int = 0,
        solver: str | None = None,
        tolerance: float = 1e-6,
        time_limit: float | None = None,
    ) -> CrossValidation:
        """How well the fit at each strength predicts cases that it has not seen.

        Args:
            c: As for `path`, like `solver`, `tolerance` and `time_limit`.
            folds: How many to deal the cases into at random; or a label for each row, such as its
                cluster, so that rows with one label are held out together.
            seed: That of the deal.
        """
        options = table.options(solver, tolerance, time_limit)
        tally = need(self._bound.sampler, "sampler", "cross-validation").tally()
        folds = folds if isinstance(folds, Real) else self.model.per_row("folds", folds)
        held_out, path = deal(tally, folds, check.integer("seed", seed)), self._path(c, options)
        by_fold = held_out_deviances(self._smooth, path.c, held_out, options)
        return CrossValidation(path=path, by_fold=by_fold, held_out=held_out)

    def _path(self, c: ArrayLike | None, options: Options) -> FitPath:
        smooth = self._prepared(options)
        if c is None:
            c = default_strengths(smooth, options)
        given = check.positive("c", check.vector("c", c if np.ndim(c) else [c]))
        solutions = tuple(solve_at(smooth, given, options))
        return FitPath(c=given, solutions=solutions, dress=partial(self._fit_at, options))

    def _fit_at(self, options: Options, strength: float, found: Existence) -> Fit:
        penalty = penalty_of(self._smooth).with_strength(strength)
        start = found.point if found.exists else self.start
        twin = self._replace(penalty=penalty, start=start)
        vars(twin)["_smooth"] = self._smooth._replace(penalty=penalty, start=start, starts=())
        return twin._fit(found, options)

    def _fit(self, existence: Existence, options: Options) -> Fit:
        likelihood, model = self.likelihood, self.model
        if existence.exists:
            kind = model.fit_type or Fit
        else:
            kind = model.limit_type or (RunawayFit if existence.evidence == "probe" else LimitFit)
        if likelihood.dispersion is not None:
            loglik = likelihood.loglik(existence.point)
        elif self._is_folded:  # Part of the penalty is inside the loss.
            loglik = existence.problem.likelihood.loglik(existence.point)
        else:
            loglik = existence.answer.value + self._smooth.penalty_at(existence.point)
        fit: Fit = kind(
            **existence.answer.report(),
            alpha=existence.alpha,
            fitted=existence.fitted(options),
            loglik=loglik,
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
        alpha, (fit, places) = np.zeros(solution.alpha.size), solution.interior
        alpha[places] = fit.alpha
        return self.simulated(alpha, rng)

    def for_refits(self, solution: Fit) -> Self:
        return self._replace(_reading=solution.existence.problem.read_once(solution.point).reading)

    def batch(self, solution: Fit, method: str, record: Record, options: Options) -> Batch | None:
        if type(self).resample is not PenalizedMLE.resample:  # A batch would draw other data.
            return None
        return batch_of_refits(solution, method, record, options)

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

    def _prepared(self, options: Options) -> WideProblem:
        if "_smooth" not in vars(self):  # So that the time limit covers the dispersion too.
            vars(self)["_smooth"] = self._prepare(options)
        # A copy has no cached work, so that each solve calls the constraints again.
        return self._smooth._replace() if self.constraints else self._smooth

    def _prepare(self, options: Options) -> WideProblem:
        problem = WideProblem(
            self._bound, self.constraints, self.start, self.penalty, self.restarts, self.seed
        )
        if self._reading is not None:
            problem = problem._replace(reading=self._reading)
        return with_any_dispersion(problem, self._spared, options)

    def _on(self, likelihood: Likelihood, alpha: Array) -> Self:
        usable = np.isfinite(alpha).all() and _is_possible(likelihood, alpha)
        return self._replace(_bound=likelihood, start=alpha if usable else None)


def _warn_of_limits(fits: Iterable[Fit]) -> None:
    if (limit := next((fit for fit in fits if not fit.exists), None)) is not None:
        warnings.warn(". ".join(limit.alerts) + ".", BoundaryWarning, stacklevel=3)


def _mask(chosen: Any, names: tuple[Hashable, ...]) -> Array:
    labels = check.one_or_many(chosen)
    mask = np.zeros(len(names), dtype=bool)
    if labels and all(np.dtype(type(one)).kind in "iu" and one not in names for one in labels):
        return check.subset("unpenalized", labels, len(names))
    if labels:
        mask[positions_of("unpenalized", labels, names, complete=False)] = True
    return mask


def _is_possible(likelihood: Likelihood, alpha: Array) -> bool:
    with np.errstate(all="ignore"):
        return likelihood.loss(alpha) < np.inf
