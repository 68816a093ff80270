"""The fit of a formula whose design has dependent columns."""

from collections.abc import Hashable
from dataclasses import dataclass, fields
from math import inf, nan
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Self, Unpack, cast

import numpy as np

from cigopt.data.design import Design, Span
from cigopt.data.expressions import term_named
from cigopt.data.labels import some
from cigopt.errors import InputError
from cigopt.existence.decide import refuse_aliases
from cigopt.fitting.aliases import Aliases, OnKept
from cigopt.fitting.fit import Fit
from cigopt.inference.calibrations.choice import Calibrating
from cigopt.inference.curve import Curve, Measure, Point, plain
from cigopt.inference.target import Function, Linear, Target, read_target
from cigopt.models.columns import first_predictors, on_columns
from cigopt.smooth.problem import SmoothProblem
from cigopt.solvers.records import Options
from cigopt.util.frozen import FrozenMap
from cigopt.util.linalg import expanded
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

UNIDENTIFIED = "the design cannot identify it"


def _forward(path: str) -> Any:
    return property(attrgetter(path))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AliasedFit(Fit):
    """A fit in which `aliased` parameters are NaN, and whatever is estimable is answered.

    Every parameter that takes part in a dependence is NaN, since any value of it fits as well as
    any other. The work is done by `identified`, a fit without the redundant columns.
    """

    reduced: Fit
    aliases: Aliases

    # What no choice of columns changes.
    identified = _forward("reduced")
    face, aic, leverage = map(_forward, ("reduced.face", "reduced.aic", "reduced.leverage"))
    alerts, residuals = _forward("reduced.alerts"), _forward("reduced.residuals")
    clusters, locate = _forward("reduced.clusters"), _forward("reduced.locate")

    @classmethod
    def of(cls, reduced: Fit, aliases: Aliases, problem: Any) -> Self:
        """From the fit of the problem that `aliases` leaves."""
        shared = {field.name: getattr(reduced, field.name) for field in fields(Fit)}
        own = {"alpha": aliases.blank(reduced.alpha), "problem": problem}
        # A row of no weight may be undetermined.
        if not isinstance(reduced.likelihood.rows, slice):
            model, own["fitted"] = problem.model.as_read(problem._bound), reduced.fitted.copy()
            own["fitted"][~aliases.is_estimable(first_predictors(model, model.X))] = nan
        return cls(**shared | own, reduced=reduced, aliases=aliases)

    @property
    def names(self) -> tuple[Hashable, ...]:
        return tuple(self.aliases.names)

    @property
    def interior(self) -> tuple[Fit, Array]:
        fit, places = self.reduced.interior
        return fit, self.aliases.kept[places]

    @property
    def aliased(self) -> tuple[Hashable, ...]:
        return tuple(self.names[j] for j in np.flatnonzero(self.aliases.unidentified))

    @property
    def influence(self) -> Array:
        return self.aliases.blank(self.reduced.influence)

    @property
    def bias(self) -> Array:
        return self.aliases.blank(self.reduced.bias)

    @property
    def expected_information(self) -> Array:
        raise InputError("the information is singular; fit.identified has that of the columns kept")

    observed_information = expected_information

    def covariance(self, kind: str = "auto", cluster: Any = None) -> Array:
        return self.aliases.blank(self.aliases.blank(self.reduced.covariance(kind, cluster)).T)

    def standard_errors(self, kind: str = "auto", cluster: Any = None) -> Array:
        return self.aliases.blank(self.reduced.standard_errors(kind, cluster))

    def limit(self, target: Any) -> float:
        read = self.read_target(target, Options())
        return nan if isinstance(read, _Unidentified) else self.reduced.limit(read)

    def limits(self, rows: Design) -> Array:
        limits = self.reduced.limits(rows[:, self.aliases.kept])
        return np.where(self.aliases.is_estimable(rows), limits, nan)

    def has_effect(self, term: str) -> bool:
        moves = self.aliases.directions[:, self.problem.model.formula_terms[term]]
        return bool(moves.shape[1] and Span(moves).others.size)

    def predict(
        self,
        new: Any = None,
        kind: str = "mean",
        confidence_level: float | None = 0.95,
        **how: Unpack[Calibrating],
    ) -> "pd.DataFrame":
        """As for any fit, with NaN for a row whose prediction is not estimable."""
        model: Any = self.model
        rows = model.new_rows(new, "mean")
        narrow = new if new is None or model.formula_terms else rows.X[:, self.aliases.columns]
        table = self.reduced.predict(narrow, kind, confidence_level, **how).set_axis(rows.index)
        known = self.aliases.is_estimable(first_predictors(model, rows.X))
        table[~np.repeat(known, len(table) // known.size)] = nan
        return table

    def headline(self) -> list[str]:
        aliased = f"Not identified by the design, so NaN: {some(self.aliased, 8)}"
        return [*super().headline(), aliased, *self.alerts]

    def read_target(self, given: Any, options: Options) -> Target:
        """The target in the parameters of `identified`. Of a term, that is the estimable part."""
        if isinstance(given, _Reduced):
            return given
        aliases, terms = self.aliases, self.problem.model.formula_terms
        point = aliases.expand(self.locate(options))
        target = read_target(term_named(given, terms), self.names, lambda: point, terms)
        if (rows := target.matrix) is None:
            ways = expanded(aliases.directions)
            steps = 0.37 * np.abs(point).max() * ways / np.abs(ways).max(axis=1, keepdims=True)
            if all(
                np.allclose(target.value(point + step), target.value(point), 1e-8) for step in steps
            ):
                return _Function(
                    lambda x: target.value(aliases.expand(x)), target.name, len(target)
                )
        elif aliases.is_estimable(rows).all():
            return _Linear(rows[:, aliases.kept], target.name)
        elif isinstance(given, str) and (part := aliases.estimable_part(rows)).size:
            return _Linear(part[:, aliases.kept], f"the estimable part of {target.name}")
        if len(target) > 1:
            raise InputError(f"{target.name} cannot be tested: {UNIDENTIFIED}")
        return _Unidentified(np.zeros(aliases.kept.size), target.name)

    def curve(self, target: Target, options: Options) -> Curve:
        if target.matrix is None or target.matrix.shape[1] == len(self.names):
            target = self.read_target(target, options)
        if isinstance(target, _Unidentified):
            return _Flat(options)
        return self.reduced.curve(target, options)


def fit_without_aliases(problem: Any, options: Options) -> Fit:
    """The fit of an unpenalized `GLM`, with NaN for what its design and constraints leave open."""
    aliases = Aliases(problem._bound, problem.constraints)
    if not (aliases.directions.shape[0] and aliases.columns.size):
        return _decided(problem, options)
    kept, bound = aliases.kept, on_columns(problem._bound, aliases.columns)
    held = {name: OnKept(one, problem.names, kept) for name, one in problem.constraints.items()}
    reduced = problem._replace(
        model=bound.model,
        _bound=bound,
        _spared=problem._spared[kept],
        constraints=FrozenMap(held),
        start=None,
    )
    return AliasedFit.of(_decided(reduced, options), aliases, problem)


def _decided(problem: Any, options: Options) -> Fit:
    """What the constraints see but leave flat is refused before a dispersion is sought along it."""
    bound = problem._bound
    if problem.constraints and bound.dispersion is not None:
        refuse_aliases(SmoothProblem(bound, problem.constraints), bound.recession, options)
    return cast(Fit, problem._decided(options))


class _Reduced(Target):
    """Marks a target that has been read already."""


class _Linear(Linear, _Reduced):
    pass


class _Function(Function, _Reduced):
    pass


class _Unidentified(_Linear):
    pass


class _Flat(Curve):
    """The profile of a target whose every value fits as well as any other."""

    estimate, unit, centre = nan, 1.0, 0.0

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.caveats[UNIDENTIFIED] = None

    def evaluate(self, value: Any) -> Point:
        return Point(value, 0.0, 0.0)

    def end(self, side: int, cut: float, measure: Measure = plain) -> float:
        return side * inf
