"""The bootstrap. A problem takes part by saying how it is resampled."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from math import ceil, inf
from time import perf_counter, time
from typing import TYPE_CHECKING, Any, Protocol, Self, runtime_checkable

import numpy as np

from cigopt.core.batch import Batch, Record
from cigopt.core.result import Result, frame
from cigopt.data.counts import Counts, resample_counts
from cigopt.errors import Error, InputError, SolverFailure
from cigopt.solvers import table
from cigopt.solvers.records import Options
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen, FrozenMap
from cigopt.util.progress import progress
from cigopt.util.tables import labels_of
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

Task = Callable[[np.random.Generator, Options], Any]
# Replicates times the values of the statistic.
MOST_VALUES = 200_000_000


@runtime_checkable
class Resampled(Protocol):
    """What `bootstrap` asks of a problem. `Problem` gives all but the first two."""

    @property
    def resampling(self) -> tuple[str, ...]:
        """The methods that it offers, the default first."""

    def resample(self, solution: Any, rng: np.random.Generator, method: str) -> Self:
        """The same problem, constraints included, on a new data set."""

    def solve_with(self, options: Options) -> Any:
        """Its solution."""

    def for_refits(self, solution: Any) -> Self:
        """The same problem, with whatever its refits can share worked out once."""

    def batch(self, solution: Any, method: str, record: Record, options: Options) -> Batch | None:
        """A way to `record` many refits at a time."""


@runtime_checkable
class Solved(Protocol):
    """A solution that keeps its problem."""

    problem: Any


class ByCase(Frozen):
    """Gives the case bootstrap to a problem whose `data` are `Counts`."""

    resampling: tuple[str, ...] = ("case",)

    def with_data(self, data: Counts) -> Self:
        """The same problem on another table over the same cells."""
        return self._replace(data=data)

    def resample(self, solution: Any, rng: np.random.Generator, method: str) -> Self:
        """The same problem on cases drawn with replacement."""
        return self.with_data(resample_counts(self.data, rng))  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Replicates:
    """What a task returned for each draw, with NaN where it failed, and the failures by cause."""

    values: Array
    failures: Mapping[str, int]

    @property
    def calibration(self) -> str:
        """How a test or an interval was calibrated, in words."""
        failed = sum(self.failures.values())
        return f"bootstrap ({len(self.values)} replicates{f', {failed} failed' if failed else ''})"

    def pvalue(self, statistic: float) -> float:
        """The share of draws at least as large, the data's own among them."""
        drawn = self.values[~np.isnan(self.values)]
        return (1 + np.count_nonzero(drawn >= statistic * (1 - 1e-9) - 1e-9)) / (1 + drawn.size)

    def cutoff(self, confidence_level: float) -> float:
        """The largest statistic that `pvalue` does not reject."""
        drawn = np.sort(self.values[~np.isnan(self.values)])
        rank = ceil(confidence_level * (drawn.size + 1) - 1e-9)
        if rank > drawn.size:
            needed = ceil(confidence_level / (1 - confidence_level) - 1e-9)
            raise InputError(f"bootstrap must give at least {needed} replicates at this level")
        return float(drawn[rank - 1])


def replicate(
    task: Task, count: int, seed: int, n_jobs: int, options: Options, batch: Batch | None = None
) -> Replicates:
    """Run `task` on `count` random streams. Each depends only on `seed` and its own position.

    With a `batch`, the task has only the streams that it leaves.
    """
    from joblib import Parallel, delayed, effective_n_jobs

    count = check.integer("the number of replicates", count, 1, limits.REPLICATES)
    seed, n_jobs = check.integer("seed", seed), check.integer("n_jobs", n_jobs, -(2**15))
    if n_jobs == 0:
        raise InputError("n_jobs must be a number of processes, or -1 for all cores; got 0")
    # Only the wall clock means the same on another machine.
    run = partial(_run, task, batch, seed, count, options, time() + options.time_left())
    if n_jobs == 1:
        done = map(run, _split(count, 1 if batch is None else batch.size))
    else:
        shares = _split(count, ceil(count / (8 * effective_n_jobs(n_jobs))))
        done = Parallel(n_jobs, return_as="generator")(map(delayed(run), shares))
    values, failures = None, Counter[str]()
    for position, one in enumerate(progress(chain.from_iterable(done), "bootstrap", count)):
        if isinstance(one, str):
            failures[one] += 1
            continue
        if values is None:
            advice = "Pass a statistic with fewer."
            check.within_limit("the bootstrap", count * one.size, MOST_VALUES, "values", advice)
            values = np.full((count, *one.shape), np.nan)
        if one.shape != values.shape[1:]:
            raise InputError("statistic must give the same number of values for every solution")
        values[position] = one
    if values is None:
        raise SolverFailure(f"every bootstrap refit failed: {failures.most_common(1)[0][0]}")
    return Replicates(values, FrozenMap(dict(failures.most_common())))


def _split(count: int, size: int) -> Iterator[range]:
    return (range(first, min(first + size, count)) for first in range(0, count, size))


def _run(
    task: Task,
    batch: Batch | None,
    seed: int,
    count: int,
    options: Options,
    end: float,
    share: range,
) -> list[Array | str]:
    options = replace(options, deadline=perf_counter() + (end - time()))
    # These are the words that numpy would make of [seed, position], at more cost.
    words = [seed >> shift & 0xFFFFFFFF for shift in range(0, seed.bit_length() or 1, 32)]

    def stream(position: int) -> np.random.Generator:
        return np.random.Generator(np.random.PCG64(np.array([*words, position], np.uint32)))

    def alone(task: Task, position: int) -> Array | str:
        options.time_left()
        try:
            return np.asarray(task(stream(position), options), dtype=float)
        except Error as error:
            options.time_left()
            return f"{type(error).__name__}: {str(error).splitlines()[0]}"

    if batch is None:
        return [alone(task, position) for position in share]
    outcomes: list[Array | str] = []
    # Rounding may depend on which streams are together, so a batch is run whole whoever shares it.
    for first in range(share.start - share.start % batch.size, share.stop, batch.size):
        block = range(first, min(first + batch.size, count))
        with np.errstate(all="ignore"):
            rows = batch.run(list(map(stream, block)), options)
        doubts = np.isnan(rows.reshape(len(block), -1).sum(axis=1))
        for position, row, is_doubted in zip(block, rows, doubts, strict=True):
            if position not in share:
                continue
            if is_doubted:
                row = alone(task, position)
            elif batch.finish is not None:
                row = alone(partial(batch.finish, row), position)
            outcomes.append(row)
    return outcomes


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Bootstrap(Result):
    """A statistic on the data and on each resampled data set.

    Attributes:
        names: A label for each value of the statistic.
        estimate: The statistic on the data.
        replicates: A row per refit. A failed refit's is NaN.
        method: "parametric" or "case".
        failures: The number of failed refits, by cause.
    """

    names: tuple[Hashable, ...]
    estimate: Array
    replicates: Array
    method: str
    failures: Mapping[str, int]

    @property
    def failed(self) -> int:
        """The number of refits that failed. The summaries leave them out."""
        return sum(self.failures.values())

    @property
    def standard_errors(self) -> Array:
        """The sd of each column; infinite if any replicate is."""
        return self._each(lambda x: x.std(ddof=1) if np.isfinite(x).all() else inf)

    @property
    def bias(self) -> Array:
        """The mean of each column, less the estimate."""
        with np.errstate(invalid="ignore"):
            return self._each(np.mean) - self.estimate

    def interval(self, confidence_level: float = 0.95) -> tuple[Array, Array]:
        """The low and high ends of the percentile intervals."""
        tail = (1 - check.level("confidence_level", confidence_level)) / 2
        low = self._each(partial(np.quantile, q=tail, method="lower"))
        return low, self._each(partial(np.quantile, q=1 - tail, method="higher"))

    def describe(self) -> list[str]:
        lines = [
            f"{self.method.capitalize()} bootstrap: {len(self.replicates)} refits, "
            f"{self.failed} failed; 95% percentile intervals",
            *(f"{count} failed with {cause}" for cause, count in list(self.failures.items())[:5]),
        ]
        if unbounded := np.count_nonzero(~np.isfinite(self.replicates).all(axis=1)) - self.failed:
            lines.append(f"{unbounded} gave an infinite or undetermined value")
        return lines

    def to_frame(self) -> "pd.DataFrame":
        low, high = self.interval()
        columns = {"estimate": self.estimate, "bias": self.bias, "se": self.standard_errors}
        return frame(columns | {"low": low, "high": high}, self.names)

    def _each(self, summary: Callable[[Array], Any]) -> Array:
        columns = (column[~np.isnan(column)] for column in self.replicates.T)
        return np.array([summary(column) if column.size > 1 else np.nan for column in columns])


def bootstrap(
    problem: Resampled | Solved,
    replicates: int = 1000,
    *,
    statistic: Callable[[Any], Any] | None = None,
    method: str | None = None,
    seed: int = 0,
    n_jobs: int = 1,
    solver: str | None = None,
    tolerance: float = 1e-6,
    time_limit: float | None = None,
) -> Bootstrap:
    """Solve `problem`, with its constraints, on resampled data.

    Args:
        problem: Any problem that says how it is resampled, or a fit of one.
        replicates: The number of refits.
        statistic: From a solution to a number, a vector or a dictionary of numbers. By default,
            the solution's `estimates()`: a fit's parameters, or else its `value`.
        method: "parametric" draws from the fitted model and is the default where there is one.
            "case" draws observations with replacement.
        seed: The result depends on this alone, whatever `n_jobs` is.
        n_jobs: The number of joblib workers; -1 for all.
        solver: As for `solve`, like `tolerance`. `time_limit` covers all the refits.
    """
    posed = problem.problem if isinstance(problem, Solved) else problem
    if not isinstance(posed, Resampled):
        raise InputError(
            f"problem must be a problem with data to resample; got {type(problem).__name__}"
        )
    method = check.choice("method", method or posed.resampling[0], posed.resampling)
    if statistic is not None and not callable(statistic):
        raise InputError(
            "statistic must be a function of a solution, such as lambda fit: fit.alpha"
        )
    options = table.options(solver, tolerance, time_limit)
    solution = posed.solve_with(options)
    names, estimate = _measure(statistic, solution)
    posed = posed.for_refits(solution) if options.refine else posed
    posed.resample(solution, np.random.default_rng(0), method)  # Unusable data are no failed refit.

    def record(solution: Any) -> Array:
        return _measure(statistic, solution)[1]

    def refit(rng: np.random.Generator, options: Options) -> Array:
        return record(posed.resample(solution, rng, method).solve_with(options))

    batch = posed.batch(solution, method, None if statistic is None else record, options)
    drawn = replicate(refit, replicates, seed, n_jobs, options, batch)
    return Bootstrap(
        names=names,
        estimate=estimate,
        replicates=drawn.values,
        method=method,
        failures=drawn.failures,
    )


def _measure(
    statistic: Callable[[Any], Any] | None, solution: Any
) -> tuple[tuple[Any, ...], Array]:
    found = solution.estimates() if statistic is None else statistic(solution)
    labels = list(found) if isinstance(found, Mapping) else labels_of(found)
    named = labels is not None and np.ndim(found) < 2
    try:
        values = np.ravel(
            np.array(list(found.values()) if isinstance(found, Mapping) else found, float)
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"statistic must give numbers: {error}") from error
    if found is None or (named and values.size != len(found)):
        raise InputError("statistic must give a number, a vector or a dictionary of single numbers")
    if named:
        return tuple(labels), values
    return ("statistic",) if values.size == 1 else tuple(range(values.size)), values
