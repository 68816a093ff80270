"""Whether a problem's optimum is attained, as a value."""

from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
from scipy import sparse

from cigopt.existence.closure import Closure
from cigopt.smooth.problem import SmoothProblem
from cigopt.solvers.records import Answer, Options
from cigopt.util.validation import Array

Evidence = Literal["certificate", "probe"]


@dataclass(frozen=True, eq=False, repr=False)
class Existence:
    """Whether the estimate exists, and what becomes of the parameters if it does not.

    Attributes:
        exists: Whether the supremum is attained.
        evidence: "certificate" for a proof, and "probe" for a numerical test of where a search ended.
        problem: A problem whose certified `answer` has the value of the supremum.
    """

    exists: ClassVar[bool] = True
    evidence: Evidence
    problem: SmoothProblem
    answer: Answer

    @property
    def point(self) -> Array:
        """A finite alpha. If there is no estimate, only what has a finite `limit` has a meaning."""
        return self.answer.point["alpha"]

    @property
    def alpha(self) -> Array:
        """The `limit` of each parameter."""
        return self.point

    def limit(self, contrast: Array, options: Options) -> float:
        """What  contrast' alpha  tends to: a number, +inf, -inf, or NaN if it is undetermined."""
        used = contrast != 0
        with np.errstate(invalid="ignore"):
            return float(contrast[used] @ self.alpha[used])

    @property
    def directions(self) -> int:
        """Of a fit that runs off, the dimensions along which extreme responses become certain."""
        return 1

    def fitted(self, options: Options) -> Array:
        """The fitted values, or their limits."""
        return self.problem.likelihood.fitted(self.point)

    def __repr__(self) -> str:
        return f"Existence(exists={self.exists}, evidence={self.evidence!r})"


@dataclass(frozen=True, eq=False, repr=False)
class RunsOff(Existence):
    """The supremum is approached as the parameters tend to `limits`."""

    exists = False
    limits: Array

    @property
    def alpha(self) -> Array:
        return self.limits


@dataclass(frozen=True, eq=False, repr=False)
class OnFace(RunsOff):
    """The supremum is attained in the limiting model of `closure`."""

    closure: Closure

    @classmethod
    def of(cls, closure: Closure, answer: Answer, options: Options) -> Self:
        """From the `answer` of the closure's problem."""
        point = answer.point["alpha"]
        limits = closure.limits.of(sparse.eye_array(point.size, format="csr"), point, options)
        return cls("certificate", closure.problem, answer, limits, closure)

    @property
    def directions(self) -> int:
        return self.closure.likelihood.others.size if self.closure.fixed.any() else 0

    def limit(self, contrast: Array, options: Options) -> float:
        rows = contrast[None]
        return float(self.closure.limits.of(rows, rows @ self.point, options)[0])

    def fitted(self, options: Options) -> Array:
        closure = self.closure
        return closure.recession.fitted(
            self.point,
            ~closure.fixed,
            lambda rows, at, settled=None: closure.limits.of(rows, at, options, settled),
        )
