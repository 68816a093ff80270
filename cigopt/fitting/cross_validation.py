"""The strength of a penalty, chosen by how well its fits predict cases that were held out."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cigopt.core.result import Result, frame
from cigopt.errors import InputError
from cigopt.fitting.fit import Fit
from cigopt.fitting.path import FitPath
from cigopt.fitting.strengths import solve_at
from cigopt.models.parts import need
from cigopt.smooth.wide import WideProblem
from cigopt.solvers.records import Options
from cigopt.util import validation as check
from cigopt.util.progress import progress
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

# numpy deals no more cases than this at random.
MAX_CASES = 10**9 - 1
# Folds times rows.
MAX_ENTRIES = 10**8


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CrossValidation(Result):
    """The deviance per held-out case at each strength.

    For normal responses whose sd is not given, that is the mean squared error.

    Attributes:
        path: The fits to all the data.
        by_fold: The mean deviance in each fold (rows) at each strength (columns).
        held_out: How many cases each fold (rows) holds of each row or cell of the data (columns).
    """

    path: FitPath
    by_fold: Array
    held_out: Array

    @property
    def c(self) -> Array:
        """The strengths."""
        return self.path.c

    @property
    def deviance(self) -> Array:
        """The mean over all cases."""
        return np.average(self.by_fold, 0, self.held_out.sum(axis=1))

    @property
    def standard_error(self) -> Array:
        """That of `deviance`, from the spread of the folds."""
        with np.errstate(invalid="ignore"):
            spread = np.average((self.by_fold - self.deviance) ** 2, 0, self.held_out.sum(axis=1))
        return np.sqrt(spread / (len(self.by_fold) - 1))

    @property
    def best(self) -> float:
        """The strength with the least deviance; of equals, the strongest."""
        return float(self.c[self._within(0)])

    @property
    def simplest(self) -> float:
        """The greatest strength whose deviance is within one standard error of the least."""
        return float(self.c[self._within(1)])

    @property
    def fit(self) -> Fit:
        """The fit to all the data at `best`."""
        return self.path.fits[self._within(0)]

    @property
    def simplest_fit(self) -> Fit:
        """The fit to all the data at `simplest`."""
        return self.path.fits[self._within(1)]

    def describe(self) -> list[str]:
        problem, deviance, nonzero = self.fit.problem, self.deviance, self.path.nonzero
        lines = [
            f"{len(self.by_fold)}-fold cross-validation of {problem.penalty.name} in "
            f"{problem.model!r}"
        ]
        for label, at in (("Best", self._within(0)), ("Simplest within one se", self._within(1))):
            lines.append(
                f"{label}: c = {self.c[at]:.4g}, deviance {deviance[at]:.4g} per case, "
                f"{nonzero[at]} of {len(self.path.names)} parameters not zero"
            )
        if self.c.size > 1 and self.best == self.c.min():
            lines.append("The best strength is the weakest that was tried; pass smaller ones as c.")
        return lines

    def to_frame(self) -> "pd.DataFrame":
        columns = {"deviance": self.deviance, "se": self.standard_error}
        return frame(columns | {"nonzero": self.path.nonzero}, self.c, "c")

    def _within(self, errors: float) -> int:
        deviance = self.deviance
        least = deviance.argmin()
        allowed = deviance <= deviance[least] + errors * self.standard_error[least]
        return int(np.where(allowed, self.c, 0).argmax())


def deal(tally: Array, folds: Any, seed: int) -> Array:
    """The cases of each row that each fold holds: at random, or by a label for each row."""
    if np.ndim(folds) == 0:
        total = int(tally.sum())
        check.require("the counts", tally, tally % 1 == 0, "be whole numbers to be held out")
        check.within_limit("the data", total, MAX_CASES, "cases to deal into folds")
        count = check.integer("folds", folds, 2, total)
        check.within_limit("folds times rows", count * tally.size, MAX_ENTRIES, "entries")
        rng, left, dealt = np.random.default_rng(seed), tally.astype(np.int64), []
        for fold in range(count):
            dealt.append(rng.multivariate_hypergeometric(left, (total + fold) // count))
            left = left - dealt[-1]
        return np.array(dealt, dtype=float)
    import pandas as pd

    if np.shape(folds) != tally.shape:
        raise InputError(
            f"folds must be a number, or a label for each of the {tally.size} rows; got shape "
            f"{np.shape(folds)}"
        )
    codes = pd.factorize(np.asarray(folds, dtype=object))[0]
    if (codes < 0).any():
        raise InputError(f"folds has a missing label, at position {codes.argmin()}")
    if (used := np.unique(codes[tally > 0])).size < 2:
        raise InputError("folds must have at least two different labels")
    check.within_limit("folds times rows", used.size * tally.size, MAX_ENTRIES, "entries")
    return tally * (codes == used[:, None])


def held_out_deviances(
    problem: WideProblem, strengths: Array, held_out: Array, options: Options
) -> Array:
    """The mean deviance of each fold under the fits to the others.

    Those fits take the share of each strength that they have of the cases, so that the penalty
    weighs as much against a case as it does in the fit to all of them.
    """
    likelihood, tally, found = problem.likelihood, held_out.sum(axis=0), []
    sampler = need(likelihood.sampler, "sampler", "cross-validation")
    unit = 1.0 if likelihood.dispersion is None else likelihood.dispersion.working
    for fold, cases in enumerate(progress(held_out, "cross-validation"), 1):
        training = problem._replace(likelihood=sampler.with_tally(tally - cases))
        try:
            solutions = solve_at(training, strengths * (1 - cases.sum() / tally.sum()), options)
        except InputError as error:
            raise InputError(f"without fold {fold}, {error}") from error
        if lost := [one for one in solutions if not one.exists]:
            name = likelihood.names[np.isfinite(lost[0].alpha).argmin()]
            raise InputError(
                f"without fold {fold} there is no finite estimate of {name!r} to predict that fold "
                f"from; penalize it, or choose other folds"
            )
        test = sampler.with_tally(cases)
        with np.errstate(all="ignore"):
            found.append([2 * unit * test.loss(one.point) / cases.sum() for one in solutions])
    if not np.isfinite(found).all(axis=0).any():
        raise InputError(
            "at every strength, some held-out case is impossible under the fit to the others; "
            "use a link that keeps every mean inside its range"
        )
    return np.array(found)
