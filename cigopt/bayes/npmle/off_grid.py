"""Refining a default grid until the NPMLE no longer depends on it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cigopt.bayes.mixture import grids
from cigopt.bayes.mixture.sample import Sample
from cigopt.bayes.npmle import atoms
from cigopt.data import grid as on_grid
from cigopt.errors import InputError, SolverFailure
from cigopt.solvers.records import OutOfTime
from cigopt.util import limits
from cigopt.util.tolerances import EPS
from cigopt.util.validation import Array

MAX_EXCHANGES, PARABOLAS, MOST_ATOMS = 40, 3, 600
ROUGH = 1e-3
# Under constraints, a grid has settled when cutting its steps in four moves the fit by less.
SETTLED = 1e-3
MAX_SPLITS, MOST_JUMPS, WIDENINGS = 6, 20, 3


@dataclass(frozen=True)
class Candidate:
    """A prior `g` on the grid of `sample`."""

    sample: Sample
    g: Array

    @property
    def loglik(self) -> float:
        return self.sample.loglik(self.g)

    def on(self, grid: Array) -> "Candidate":
        """The same prior, on a grid that has its support."""
        held = self.g > 0
        g = np.bincount(on_grid.nearest(grid, self.sample.grid[held]), self.g[held], grid.size)
        return Candidate(self.sample.on(grid), g)


# Gives the best prior on a sample's grid, from a start if there is one.
Solve = Callable[[Sample, Array | None], Candidate]


def peaks(fit: Candidate, probes: Sample) -> tuple[Array, Array]:
    """The local maxima over theta of  D = sum_i p(x_i | theta) / f_i - n,  and their heights.

    No prior has a log-likelihood above the fit's by more than the highest (Lindsay 1983). Each is
    bracketed on the grid of `probes`, and climbed by parabolas on the kernel's stabilised scale.
    """
    kernel, total = probes.mixture.kernel, probes.total
    log_marginal = fit.sample.log_marginal(fit.g)

    def height(position: Array) -> Array:
        return probes.ratio_sums(kernel.restore(position), log_marginal) - total

    points = kernel.stabilise(probes.grid)
    known = probes.grid_sums(probes.scaled(log_marginal)) - total
    padded = np.concatenate([[-np.inf], known, [-np.inf]])
    tops = np.flatnonzero((known > padded[:-2]) & (known >= padded[2:]) & (known > -total / 2))
    gaps = np.diff(points, prepend=points[0], append=points[-1])
    # Two maxima can share a bracket, so the search also starts from each point of the support.
    starts = np.union1d(points[tops], kernel.stabilise(fit.sample.grid[fit.g > 0]))
    cell = on_grid.nearest(points, starts)
    reach = np.minimum(np.maximum(gaps[cell], gaps[cell + 1]), kernel.error(probes.argument).max())
    low, high = kernel.stabilise(np.array(kernel.family.bounds, dtype=float))
    at, best, step = starts, height(starts), reach / 4
    for _ in range(PARABOLAS):
        centre = np.clip(at, low + step, high - step)
        left, right = height(centre - step), height(centre + step)
        middle = best if (centre == at).all() else height(centre)
        hessian = np.maximum(2 * middle - left - right, EPS * total)
        move = np.clip(step * (right - left) / (2 * hessian), -reach, reach)
        tried = np.array([at, centre - step, centre + step, np.clip(centre + move, low, high)])
        heights = np.array([best, left, right, height(tried[-1])])
        at, best = np.choose(heights.argmax(axis=0), tried), heights.max(axis=0)
        step = step / 8
    return kernel.restore(at), best - 64 * EPS * total


def exchange(probes: Sample, solve: Solve, tolerance: float) -> tuple[Candidate, float]:
    """The free NPMLE, and a bound on the log-likelihood that any prior could add to it.

    The maxima of D are added to its support until none is above `tolerance`.
    """
    if sketch := probes.sketch():
        rough = exchange(sketch, solve, ROUGH)[0]
        fit = Candidate(probes.on(rough.sample.grid[rough.g > 0]), rough.g[rough.g > 0])
    else:
        fit = solve(probes, None)
    for _ in range(MAX_EXCHANGES):
        fit = _polished(fit, probes)
        points, heights = peaks(fit, probes)
        if heights.max() <= tolerance:
            break
        grid = np.union1d(fit.sample.grid[fit.g > 0], points[heights > tolerance / 4])
        if not _fits(probes, probes.grid.size + grid.size):
            break
        if (better := _attempt(solve, fit, grid)) is None:
            break
        fit = better
    support = fit.sample.grid[fit.g > 0]
    grid = np.union1d(probes.grid, support[on_grid.positions(probes.grid, support) < 0])
    return fit.on(grid), max(float(heights.max()), 0.0)


def settle(
    fit: Candidate, solve: Solve, adapt: Callable[[Array], Array]
) -> tuple[Candidate, float]:
    """A constrained NPMLE on a finer grid, and how far the last refinement moved its likelihood.

    An end of the grid that holds mass is moved out while that helps. Then the steps are cut
    wherever the prior's density jumps: beside an atom, or at the end of a flat stretch.
    """
    kernel, moved = fit.sample.mixture.kernel, np.inf
    errors = kernel.error(fit.sample.argument)
    margin = np.median(errors[errors < np.inf]) * np.arange(1, 13) / 4
    for end, outward in ((0, -1), (-1, 1)):
        for widening in range(WIDENINGS):
            grid = fit.sample.grid
            if not fit.g[end] or grid[end] in kernel.family.bounds:
                break
            beyond = kernel.restore(kernel.stabilise(grid[end]) + outward * margin * 2**widening)
            wider = _attempt(solve, fit, adapt(np.union1d(grid, beyond)))
            if wider is None or wider.loglik < fit.loglik + SETTLED / 10:
                break
            fit = wider
    for splits in range(MAX_SPLITS):
        grid = fit.sample.grid
        jumps = grids.jumps(grid, fit.g)
        jumps[[0, -1]] = np.maximum(jumps[[0, -1]], fit.g[[0, -1]])
        cut = (jumps > 1e-6) & (jumps >= np.sort(jumps)[-MOST_JUMPS:][0])
        finer = _attempt(solve, fit, adapt(grids.split(kernel, grid, cut)))
        if finer is None:
            break
        fit, moved = finer, abs(finer.loglik - fit.loglik)
        # One cut can miss an optimum that lies close to a point of the grid.
        if moved <= SETTLED and splits:
            break
    return fit, moved


def _polished(fit: Candidate, probes: Sample) -> Candidate:
    """`fit` with its atoms merged and moved, if that is no worse: two often stand in for one."""
    kernel, held = probes.mixture.kernel, fit.g > 0
    if np.count_nonzero(held) > MOST_ATOMS:
        return fit
    with np.errstate(all="ignore"):
        error = atoms.resolution(fit.sample, fit.g)
        position = kernel.stabilise(fit.sample.grid[held])
        log_marginal = fit.sample.log_marginal(fit.g)
        near = atoms.merged(probes, position, fit.g[held], error, log_marginal)
        found = atoms.polished(probes, *near, log_marginal)
    grid, position = np.unique(kernel.restore(found[0]), return_inverse=True)
    moved = Candidate(probes.on(grid), np.bincount(position, found[1]))
    return moved if moved.loglik >= fit.loglik - 1e-9 else fit


def _attempt(solve: Solve, fit: Candidate, grid: Array) -> Candidate | None:
    """The fit on `grid`. None if it is too large, too fine to certify, or not the constraints'."""
    if not _fits(fit.sample, grid.size):
        return None
    try:
        start = fit.on(grid)
        return solve(start.sample, start.g)
    except OutOfTime:
        raise
    except (SolverFailure, InputError):
        return None


def _fits(sample: Sample, points: int) -> bool:
    return points <= min(limits.GRID_POINTS, limits.MIXTURE_ENTRIES / sample.x.size)
