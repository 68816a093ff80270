"""scipy's codes bring a search near an optimum. Nothing that they claim is used: Newton certifies."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lapack

from cigopt.util.linalg import lengths
from cigopt.util.validation import Array

# Evaluations for each parameter: as `curve_fit` allows, and for a search that starts close.
PATIENT, BRIEF = 200, 25
# The relative gain at which MINPACK stops: its default, and where Newton's steps are dear.
LOOSE, TIGHT = 1.49012e-8, 1e-13
# The share of itself by which a first step may change a parameter.
SHORT = 0.1
# When all else fails, this many starts are tried, each a random multiple of the one given.
RESCALINGS = 20


@dataclass(frozen=True)
class Pilot:
    """What scipy's codes need to know of a loss that Newton's method may not manage from afar.

    Attributes:
        start: The start that the user gave.
        low: The least value of each parameter.
        high: The greatest.
        overflows: Says whether a number in the user's function is too large at a point.
        residuals: Gives a vector whose half sum of squares is the loss, if there is one.
        jacobian: Gives its derivatives.
        sketch: The pilot of a sample of the rows, if there are many.
    """

    start: Array
    low: Array
    high: Array
    overflows: Callable[[Array], bool]
    residuals: Callable[[Array], Array] | None = None
    jacobian: Callable[[Array], Array] | None = None
    sketch: "Pilot | None" = None


def approaches(pilot: Pilot, loss: Callable[[Array], float], start: Array) -> Iterator[Array]:
    """Points for Newton's method to go on from, the cheapest first. `start` itself is one."""
    if pilot.residuals is None:
        yield start
        yield _simplex(pilot, loss, start)
        yield from sorted(_rescaled(pilot, start), key=loss)[:2]
        return
    small = pilot.sketch or pilot
    is_bounded = np.isfinite(pilot.low).any() or np.isfinite(pilot.high).any()
    search = partial(marquardt, small, start, PATIENT, exact=bool(is_bounded))
    reached = search(**_short_first_step(small, start))
    # A parameter that has changed its sign may have crossed a pole, as a scale does at 0.
    yield min(reached, search(), key=loss) if (reached * start < 0).any() else reached
    yield start
    yield _reflective(small, start)
    tried = [marquardt(small, point, BRIEF, exact=False) for point in _rescaled(pilot, start)]
    yield marquardt(small, min(tried, key=loss), PATIENT)


class Chart:
    """Coordinates on the set where `miss` is 0: the entries of x that are not solved for.

    Args:
        rows: Gives the Jacobian of `miss`.
        start: A point of the set, or near it.
    """

    def __init__(
        self,
        miss: Callable[[Array], Array],
        rows: Callable[[Array], Array],
        start: Array,
        is_linear: bool,
    ) -> None:
        self.miss, self.rows, self.is_linear, self._near = miss, rows, is_linear, start
        slopes = rows(start)
        order = lapack.dgeqp3(slopes * (np.abs(start) + (start == 0)))[1] - 1
        self.solved, self.kept = order[: len(slopes)], order[len(slopes) :]
        self._turn(slopes)
        self._floor = 1e-13 * np.abs(self._columns[self.solved]) @ np.abs(start[self.kept])

    def point(self, z: Array) -> Array:
        """The point with these coordinates, by Broyden's method; NaN if that does not settle."""
        x = self._near + self._columns @ (z - self._near[self.kept])
        x[self.kept] = z
        if self.is_linear:
            return x
        inverse, miss = self._inverse, self.miss(x)
        for _ in range(20):
            move = -inverse @ miss
            x[self.solved] += move
            if not (np.abs(move) > 1e-11 * np.abs(x[self.solved]) + self._floor).any():
                return x
            change = inverse @ ((later := self.miss(x)) - miss)
            if move @ change:
                inverse = inverse + np.outer(move - change, move @ inverse) / (move @ change)
            miss = later
        return np.full(x.size, np.nan)

    def columns(self, x: Array) -> Array:
        """The derivatives of `point`, at a point of the set."""
        if not self.is_linear:
            self._near = x
            self._turn(self.rows(x))
        return self._columns

    def _turn(self, slopes: Array) -> None:
        self._inverse = np.linalg.inv(slopes[:, self.solved])
        self._columns = np.eye(slopes.shape[1])[:, self.kept]
        self._columns[self.solved] = -self._inverse @ slopes[:, self.kept]


def marquardt(
    pilot: Pilot,
    start: Array,
    budget: int,
    chart: Chart | None = None,
    exact: bool = True,
    **region: Any,
) -> Array:
    """Where MINPACK's Levenberg-Marquardt search (More 1978) ends; `start` if it cannot begin.

    Args:
        chart: The set that it must keep to.
        exact: Whether to use the pilot's own derivatives, where MINPACK's are cheaper.
        region: The trust region, as `leastsq` takes it.
    """
    from scipy.optimize import leastsq

    residuals, jacobian = pilot.residuals, pilot.jacobian
    first = start if chart is None else start[chart.kept]
    if residuals is None or jacobian is None or not first.size:
        return start

    def slopes(z: Array) -> Array:
        if chart is None:
            return jacobian(z).T
        return (jacobian(x := chart.point(z)) @ chart.columns(x)).T

    # There may be fewer residuals than parameters, or none that is finite.
    with suppress(TypeError, ValueError):
        z, _, report, *_ = leastsq(
            residuals if chart is None else lambda z: residuals(chart.point(z)),
            first,
            Dfun=slopes if exact else None,
            col_deriv=exact,
            full_output=True,
            ftol=LOOSE if chart is None or chart.is_linear else TIGHT,
            maxfev=budget * (first.size + 1),
            **region,
        )
        end: Array = z if chart is None else chart.point(z)
        if np.isfinite(end.sum() + report["fvec"].sum()):
            return end
    return start


def _short_first_step(pilot: Pilot, start: Array) -> dict[str, Any]:
    """A trust region in which no parameter changes much, and none moves the fit past its residuals.

    MINPACK's own is a hundred times the start, which can throw a peak into its neighbour's place.
    """
    assert pilot.residuals is not None
    assert pilot.jacobian is not None
    steepness = lengths(pilot.jacobian(start), 0) / np.linalg.norm(pilot.residuals(start))
    units = np.maximum(SHORT * steepness, (start != 0) / np.abs(start + (start == 0)))
    if not (units.all() and (size := np.linalg.norm(units * start) or 1.0) < np.inf):
        return {}
    return {"diag": units, "factor": SHORT / size}


def _reflective(pilot: Pilot, start: Array) -> Array:
    """The trust region search of Branch, Coleman and Li (1999), which keeps inside bounds."""
    from scipy.optimize import least_squares

    bounds = pilot.low, np.maximum(pilot.high, np.nextafter(pilot.low, np.inf))
    with suppress(ValueError):
        end = least_squares(pilot.residuals, start, pilot.jacobian, bounds, max_nfev=PATIENT).x
        return np.clip(end, pilot.low, pilot.high)
    return start


def _simplex(pilot: Pilot, loss: Callable[[Array], float], start: Array) -> Array:
    from scipy.optimize import minimize

    bounds = np.column_stack([pilot.low, pilot.high])
    options = {"maxfev": min(PATIENT * start.size, 2000), "adaptive": start.size > 2}
    return minimize(loss, start, method="Nelder-Mead", bounds=bounds, options=options).x


def _rescaled(pilot: Pilot, start: Array) -> Array:
    """A poor start is most often of the wrong size. Signs are kept, since a pole often lies at 0."""
    rng, spreads = np.random.default_rng(0), np.geomspace(0.1, 3, RESCALINGS)[:, None]
    draws = spreads * rng.standard_normal((RESCALINGS, start.size))
    return np.clip(np.where(start == 0, draws, start * 10**draws), pilot.low, pilot.high)
