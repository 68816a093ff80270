"""scipy's codes bring a search near an optimum. Nothing that they claim is used: Newton certifies."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from cigopt.util.validation import Array

# Evaluations for each parameter: as `curve_fit` allows, and for a search that starts close.
PATIENT, BRIEF = 200, 25
# When all else fails, this many starts are tried, each a random multiple of the one given.
RESCALINGS = 24


@dataclass(frozen=True)
class Pilot:
    """What scipy's codes need to know of a loss that Newton's method may not manage from afar.

    Attributes:
        low: The least value of each parameter.
        high: The greatest.
        residuals: Gives a vector whose half sum of squares is the loss, if there is one.
        jacobian: Gives its derivatives.
        sketch: Gives the pilot of a sample of the rows, if there are many; otherwise None.
    """

    low: Array
    high: Array
    residuals: Callable[[Array], Array] | None = None
    jacobian: Callable[[Array], Array] | None = None
    sketch: Callable[[], "Pilot | None"] = lambda: None


def approaches(pilot: Pilot, loss: Callable[[Array], float], start: Array) -> Iterator[Array]:
    """Points for Newton's method to go on from, the cheapest first. `start` itself is one."""
    if pilot.residuals is None:
        yield start
        yield _simplex(pilot, loss, start)
        yield from sorted(_rescaled(pilot, start), key=loss)[:2]
        return
    small = pilot.sketch() or pilot
    is_bounded = np.isfinite(pilot.low).any() or np.isfinite(pilot.high).any()
    yield marquardt(small, start, PATIENT, exact=bool(is_bounded))
    yield start
    yield _reflective(small, start)
    tried = [marquardt(small, point, BRIEF, exact=False) for point in _rescaled(pilot, start)]
    yield marquardt(small, min(tried, key=loss), PATIENT)


def marquardt(
    pilot: Pilot,
    start: Array,
    budget: int,
    free: tuple[Array, Array] | None = None,
    exact: bool = True,
) -> Array:
    """Where MINPACK's Levenberg-Marquardt search (More 1978) ends; `start` if it cannot begin.

    Args:
        free: The `null_columns` along which alone it may move.
        exact: Whether to use the pilot's own derivatives, where MINPACK's are cheaper.
    """
    from scipy.optimize import leastsq

    residuals, jacobian, first = pilot.residuals, pilot.jacobian, start
    if residuals is None or jacobian is None or (free is not None and not free[1].size):
        return start
    if free is not None:
        columns, first = free[0], start[free[1]]
        origin = start - columns @ first

    def point(z: Array) -> Array:
        return z if free is None else origin + columns @ z

    def slopes(z: Array) -> Array:
        rows = jacobian(point(z))
        return (rows if free is None else rows @ columns).T

    # There may be fewer residuals than parameters, or none that is finite.
    with suppress(TypeError, ValueError):
        end = leastsq(
            lambda z: residuals(point(z)),
            first,
            Dfun=slopes if exact else None,
            col_deriv=exact,
            full_output=True,
            maxfev=budget * (first.size + 1),
        )
        if np.isfinite(end[0].sum() + end[2]["fvec"].sum()):
            return point(end[0])
    return start


def null_columns(rows: Array, x: Array) -> tuple[Array, Array]:
    """Columns that `rows` take to 0, and the entry of `x` that each has for its coordinate."""
    order = lapack.dgeqp3(rows * (np.abs(x) + (x == 0)))[1] - 1
    solved, kept = order[: len(rows)], order[len(rows) :]
    columns = np.eye(x.size)[:, kept]
    columns[solved] = -np.linalg.solve(rows[:, solved], rows[:, kept])
    return columns, kept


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
