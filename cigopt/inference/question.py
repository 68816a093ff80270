"""A target put to a subject, and the three answers: a test, an interval and a profile."""

from collections.abc import Mapping
from functools import lru_cache
from math import inf
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from cigopt.data.labels import by_name
from cigopt.errors import InputError
from cigopt.inference.calibrations.base import Calibration
from cigopt.inference.curve import Curve
from cigopt.inference.results import Interval, Profile, TestResult
from cigopt.inference.target import SHOWN_TERMS, Function, Linear, Target, coordinates, read_target
from cigopt.inference.transform import Transform
from cigopt.solvers.records import Options
from cigopt.util import validation as check
from cigopt.util.tables import labels_of
from cigopt.util.validation import Array, Labels


class Subject(Protocol):
    """Whatever has parameters and a likelihood ratio for them."""

    @property
    def names(self) -> Labels:
        """The parameters' labels."""

    def read_target(self, given: Any, options: Options) -> Target:
        """What a user gave as a target."""

    def locate(self, options: Options) -> Array:
        """The estimate, or a finite point on the way to it."""

    def curve(self, target: Target, options: Options) -> Curve:
        """A fresh profile of `target`."""


def target_of(subject: Subject, given: Any, options: Options) -> Target:
    """`read_target` for a subject that has no kinds of target of its own."""
    return read_target(given, subject.names, lambda: subject.locate(options))


class Question:
    """One target of one subject. None asks about all the parameters."""

    def __init__(self, subject: Subject, given: Any, options: Options) -> None:
        self.names = names = subject.names
        self.is_whole = given is None
        if given is None:
            target = _few(tuple(map(str, names))) if len(names) <= SHOWN_TERMS else _all(len(names))
        else:
            target = subject.read_target(given, options)
        self.name, self.size, function = target.name, len(target), None
        if isinstance(target, Function) and self.size == 1:
            target, function = _as_function_of_one(target, subject.locate(options))
        self.curve = subject.curve(target, options)
        self.transform = Transform(self.curve, function)

    def test(self, value: Any, calibration: Calibration, argument: str = "value") -> TestResult:
        """The test that the target equals `value`."""
        null = self._read(argument, value)
        statistic, pvalue = self._judge(null, calibration)
        return TestResult(
            name=self.name,
            null=null,
            statistic=statistic,
            pvalue=pvalue,
            df=self.curve.df,
            calibration=calibration.describe(self.curve),
        )

    def interval(self, confidence_level: float, calibration: Calibration) -> Interval:
        """The values that `test` does not reject."""
        level, curve = check.level("confidence_level", confidence_level), self._scalar()
        low, high = self.transform.range(*calibration.ends(curve, level))
        return Interval(
            name=self.name,
            estimate=float(self.transform.value(curve.estimate)),
            low=low,
            high=high,
            confidence_level=level,
            calibration=calibration.describe(curve),
        )

    def profile(self, grid: ArrayLike | None, calibration: Calibration) -> Profile:
        """`test` at each value in `grid`."""
        curve, transform = self._scalar(), self.transform
        if grid is None:
            held = curve.grid(*calibration.span(curve))
            values, found = np.array([*map(transform.value, held)]), calibration.sweep(curve, held)
        elif transform.function is None:
            values = check.vector("grid", grid)
            found = calibration.sweep(curve, np.array([*map(curve.held, values)]))
        else:
            values = check.vector("grid", grid)
            found = np.array([self._judge(value, calibration) for value in values]).T
        return Profile(
            name=self.name,
            grid=values,
            statistic=found[0],
            pvalue=found[1],
            calibration=calibration.describe(curve),
            residual_df=curve.residual_df,
        )

    def _judge(self, value: Any, calibration: Calibration) -> tuple[float, float]:
        """The statistic and the p-value, at the likeliest parameter that gives `value`."""
        curve = self.curve
        found = [
            (curve.at(held).statistic, calibration.pvalue(curve, held))
            for held in self.transform.preimages(value)
        ]
        return max(found, key=lambda pair: (pair[1], -pair[0]), default=(inf, 0.0))

    def _read(self, argument: str, value: Any) -> Any:
        if self.size == 1:
            return check.scalar(argument, value)
        if isinstance(value, Mapping) or labels_of(value) is not None:
            return by_name(argument, value, self.names if self.is_whole else self.name.split(", "))
        return check.per_unit(argument, value, self.size)

    def _scalar(self) -> Curve:
        if self.is_whole and self.size > 1:
            raise InputError(f"the target or parameter must say which of the {self.size} is meant")
        if self.size > 1:
            raise InputError(f"{self.name} is {self.size} numbers, which only test takes together")
        return self.curve


@lru_cache(maxsize=32)
def _few(names: tuple[str, ...]) -> Target:
    """Making it anew would cost a tenth of the quickest tests."""
    return coordinates(np.arange(len(names)), len(names), ", ".join(names))


def _all(size: int) -> Target:
    return coordinates(np.arange(size), size, f"all {size:,} parameters")


def _as_function_of_one(target: Function, point: Array) -> tuple[Target, Any]:
    """The one parameter that `target` reads, and it as a function of that; or else it and None."""
    if not (used := target.reads(point)):
        raise InputError(f"{target.name} does not depend on the parameters")
    if len(used) > 1:
        return target, None
    chosen = np.arange(point.size) == used[0]
    return Linear(1.0 * chosen), lambda x: float(target.value(np.where(chosen, x, point))[0])
