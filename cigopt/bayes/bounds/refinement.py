"""Widening and refining a default grid until bounds over priors no longer depend on it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from cigopt.bayes.bounds.functionals import Functional
from cigopt.bayes.mixture import grids
from cigopt.bayes.mixture.kernels import Kernel
from cigopt.bayes.mixture.sample import Sample
from cigopt.bounds.ranges import Extreme
from cigopt.data import grid as on_grid
from cigopt.errors import Infeasible, SolverFailure
from cigopt.util.validation import Array

# An end has settled when a round moves it by less than this share of the range's width.
SETTLED = 1e-3
MAX_ROUNDS, MAX_POINTS = 30, 3_000
WIDENING, GROWING_ROUNDS = 4.0, 4
# The first grid has about this many points over the data, and goes this many standard errors past.
FIRST_POINTS, MARGIN = 50, 8
OVERFLOWING = 1e60
MOST_JUMPS, MOST_HELD, FAR_PROBES = 30, 25, 3_000

# Gives the numerators and denominators at some values of theta.
Terms = Callable[[Array], tuple[Array, Array]]
# Solves the numbered ends on a grid, each with a hint. Ends 2k and 2k + 1 are those of ratio k.
Solve = Callable[[Array, dict[int, float | None]], dict[int, Extreme]]


@np.errstate(all="ignore")
def first_grid(sample: Sample, grid: Array, functional: Functional) -> Array:
    """`grid` thinned, with a margin, and with the functional's peaks and jumps."""
    kernel, landmarks = sample.mixture.kernel, functional.landmarks(sample.mixture)
    points, error = kernel.stabilise(grid), grids.precise_error(kernel.error(sample.units.argument))
    stride = int(
        np.clip(0.25 * error / np.diff(points).min(), 1, max(grid.size // FIRST_POINTS, 1))
    )
    anchor = np.abs(points).argmin() % stride
    margin = error * np.arange(-MARGIN, MARGIN + 0.1, 0.5)
    beyond = landmarks[(landmarks < points[0]) | (landmarks > points[-1])]
    centres = np.concatenate([points[[0, -1]], beyond])
    extra = np.unique(np.round((centres[:, None] + margin) / (error / 2))) * (error / 2)
    extra = extra[(extra < points[0] - error / 8) | (extra > points[-1] + error / 8)]
    kept = [grid[anchor::stride], grid[[0, -1]], kernel.restore(extra)]
    grid = np.unique(np.concatenate(kept))
    probes = grids.split(kernel, grid, np.array(True), 16)
    probes = np.union1d(probes, _far_points(kernel, grid, np.geomspace(1e-3, 1e6, FAR_PROBES)))
    terms = partial(functional.over, sample.mixture, strict=False)
    return np.union1d(grid, _features(probes, grid, terms))


@np.errstate(all="ignore")
def settle(kernel: Kernel, grid: Array, count: int, terms: Terms, solve: Solve) -> list[Extreme]:
    """Each of `count` ends, on a grid past which it hardly moves, or else shown to be infinite."""
    first, reach = grid, 1.0
    usual = 2 * np.median(np.diff(kernel.stabilise(grid)))
    try:
        ends = solve(grid, dict.fromkeys(range(count)))
    except Infeasible:  # Perhaps only for want of points.
        grid = grids.split(kernel, grid, np.array(True))
        grid = np.union1d(grid, _far_points(kernel, first, WIDENING ** np.arange(4)))
        ends, reach = solve(grid, dict.fromkeys(range(count))), WIDENING**4
    grid = ends[0].values
    moves: dict[int, list[float]] = {end: [] for end in ends if np.isfinite(ends[end].value)}
    earlier: dict[int, Extreme] = {}
    for _ in range(MAX_ROUNDS):
        if not moves:
            return [ends[end] for end in range(count)]
        a, b = terms(grid)
        coarse = on_grid.cell_widths(kernel.stabilise(grid)) > usual
        held = {end: _heaviest(ends[end], a[end // 2], b[end // 2], coarse) for end in moves}
        outermost = any(
            _presses_outward(ends[end], earlier.get(end), a[end // 2], b[end // 2]) for end in moves
        )
        # Detail is wasted on an end that is running off.
        steady = [held[end] for end in moves if not _is_growing(moves[end], 2)]
        marked = np.isin(grid, np.concatenate([[], *steady]))
        grid = grids.split(kernel, grid, marked[1:] | marked[:-1])
        if outermost or reach == 1:
            grid = np.union1d(grid, _far_points(kernel, first, np.array([reach])))
            reach *= WIDENING
        if grid.size > MAX_POINTS:
            break
        before = {end: ends[end].value for end in moves}
        earlier, ends = ends, ends | solve(grid, dict(before))
        grid = ends[next(iter(moves))].values
        for end, previous in before.items():
            now, other = ends[end], ends[end ^ 1].value
            moves[end].append(abs(now.value - previous))
            # Toward an infinite end the width is no yardstick, so the end's own moves serve.
            far = not np.isfinite(other) or _is_growing(moves.get(end ^ 1, []), 1)
            width = abs(now.value) + max(moves[end]) if far else abs(now.value - other)
            growing = _is_growing(moves[end], GROWING_ROUNDS) or abs(now.value) > OVERFLOWING
            if growing and _diverges(kernel, first, terms, end):
                ends[end] = replace(now, value=np.inf if end % 2 else -np.inf)
            elif moves[end][-1] > SETTLED * width + 1e-9 * abs(now.value):
                continue
            del moves[end]
    raise SolverFailure(
        "the bounds did not settle as the grid was refined; give the mixture a grid"
    )


def _heaviest(end: Extreme, a: Array, b: Array, coarse: Array) -> Array:
    """The points with the largest shares of the mass, of the numerator or of the denominator.

    Those inside a stretch of even density are left out, unless their cells are `coarse`.
    """
    parts = np.abs(end.pi * np.array([np.ones(a.size), a, b]))
    shares = (parts / (parts.sum(axis=1, keepdims=True) + 1e-300)).max(axis=0)
    uneven = grids.jumps(end.values, end.pi) > 1e-6 * np.minimum(end.pi[1:], end.pi[:-1])
    shares *= coarse | np.append(True, uneven) | np.append(uneven, True)
    return end.values[np.argsort(-shares)[: min(np.count_nonzero(shares), MOST_HELD)]]


def _presses_outward(end: Extreme, earlier: Extreme | None, a: Array, b: Array) -> bool:
    """Whether the outermost points hold mass, other than a steady amount that the ratio ignores."""
    outer = end.pi[[0, -1]]
    if earlier is None or not np.allclose(outer, earlier.pi[[0, -1]], rtol=0.05, atol=0):
        return bool(outer.any())
    parts = np.abs(end.pi * np.array([a, b]))
    return bool((parts[:, [0, -1]].sum(axis=1) > 1e-12 * parts.sum(axis=1)).any())


def _is_growing(moves: list[float], rounds: int) -> bool:
    """Whether the last moves have not been shrinking, as those toward a limit must."""
    recent = np.array(moves[-rounds:])
    return recent.size == rounds and bool((recent[1:] >= 0.9 * recent[:-1]).all())


def _diverges(kernel: Kernel, grid: Array, terms: Terms, end: int) -> bool:
    """Whether the ratio at a single point is still growing, far beyond any grid that is tried."""
    sizes = []
    for reach in (1e6, 1e12):
        far = np.setdiff1d(_far_points(kernel, grid, np.array([reach])), kernel.family.bounds)
        if not far.size:
            return False
        a, b = (term[end // 2] for term in terms(far))
        sizes.append(np.abs(a[b > 0] / b[b > 0]).max(initial=0))
    return bool(sizes[1] > min(1.1 * sizes[0], OVERFLOWING))


def _far_points(kernel: Kernel, grid: Array, spans: Array) -> Array:
    """Points beyond each end of `grid`, by these multiples of its length."""
    low, high = kernel.stabilise(grid[[0, -1]])
    return kernel.restore(np.concatenate([low - spans * (high - low), high + spans * (high - low)]))


def _features(probes: Array, grid: Array, terms: Terms) -> Array:
    """What `grid` may miss: the terms' peaks among the `probes`, and both sides of their jumps."""

    def at(theta: Array) -> Array:
        # Terms may be scaled by their largest value, so each call includes the whole grid.
        rows = np.vstack(terms(np.append(grid, theta)))
        return rows[:, grid.size :] / (
            np.abs(rows[:, : grid.size]).max(axis=1, keepdims=True) + 1e-12
        )

    rows, known = at(probes), at(grid)
    peaks = []
    for sign in (1, -1):
        best = (sign * rows).argmax(axis=1)
        unseen = (sign * rows).max(axis=1) > (sign * known).max(axis=1) + 0.1
        finite = np.abs(rows).max(axis=1) < OVERFLOWING
        peaks += list(probes[best[unseen & (best > 0) & (best < probes.size - 1) & finite]])
    # A jump stands out from the changes on either side, and survives bisection.
    changes = np.abs(np.diff(rows)).max(axis=0)
    around = np.minimum(np.append(0, changes[:-1]), np.append(changes[1:], 0))
    gaps = np.argsort(-changes / (around + 1e-9))[:MOST_JUMPS]
    low, high, left, right = probes[gaps], probes[gaps + 1], rows[:, gaps], rows[:, gaps + 1]
    for _ in range(20):
        middle = (low + high) / 2
        centre = at(middle)
        lower = np.abs(centre - left).max(axis=0) > np.abs(right - centre).max(axis=0)
        low, high = np.where(lower, low, middle), np.where(lower, middle, high)
        left, right = np.where(lower, left, centre), np.where(lower, centre, right)
    jumps = np.abs(right - left).max(axis=0) > 0.1 * changes[gaps] + 1e-9
    return np.concatenate([peaks, low[jumps], high[jumps]])
