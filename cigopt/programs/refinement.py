"""Widening and refining a default grid until bounds over priors no longer depend on it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cigopt.errors import Infeasible, SolverFailure
from cigopt.models.kernels import Kernel
from cigopt.programs.ranges import Extreme
from cigopt.validation import Array

# An end has settled when a round moves it by less than this share of the range's width.
SETTLED = 1e-3
MAX_ROUNDS, MAX_POINTS = 30, 3_000
WIDENING, GROWING_ROUNDS = 4.0, 4
# The first grid has about this many points over the data, and goes this many standard errors past.
FIRST_POINTS, MARGIN = 50, 8
OVERFLOWING = 1e60
MOST_JUMPS, MOST_HELD = 20, 40

# Gives the numerators and denominators at some values of theta.
Terms = Callable[[Array], tuple[Array, Array]]
# Solves the numbered ends on a grid, each with a hint. Ends 2k and 2k + 1 are those of ratio k.
Solve = Callable[[Array, dict[int, float | None]], dict[int, Extreme]]


def first_grid(kernel: Kernel, grid: Array, error: float, landmarks: Array, terms: Terms) -> Array:
    """`grid` thinned, with a margin, and with a point on each side of any jump in the terms."""
    points = kernel.stabilise(grid)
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
    probes = np.union1d(grid, _far_points(kernel, grid, np.geomspace(1, 1e6, 7)))
    return np.union1d(grid, _jumps(probes, terms))


def settle(kernel: Kernel, grid: Array, count: int, terms: Terms, solve: Solve) -> list[Extreme]:
    """Each of `count` ends, on a grid past which it hardly moves, or else shown to be infinite."""
    first, reach = grid, 1.0
    try:
        ends = solve(grid, dict.fromkeys(range(count)))
    except Infeasible:  # Perhaps only for want of points.
        grid = _halved(kernel, grid, np.ones(grid.size, dtype=bool))
        grid = np.union1d(grid, _far_points(kernel, first, WIDENING ** np.arange(4)))
        ends, reach = solve(grid, dict.fromkeys(range(count))), WIDENING**4
    moves: dict[int, list[float]] = {end: [] for end in ends if np.isfinite(ends[end].value)}
    for _ in range(MAX_ROUNDS):
        if not moves:
            return [ends[end] for end in range(count)]
        held = {end: _heaviest(ends[end]) for end in moves}
        outermost = any(ends[end].pi[[0, -1]].any() for end in moves)
        # Detail is wasted on an end that is running off.
        steady = [held[end] for end in moves if not _is_growing(moves[end], 2)]
        grid = _halved(kernel, grid, np.isin(grid, np.concatenate([[], *steady])))
        if outermost or reach == 1:
            grid = np.union1d(grid, _far_points(kernel, first, np.array([reach])))
            reach *= WIDENING
        if grid.size > MAX_POINTS:
            break
        before = {end: ends[end].value for end in moves}
        ends |= solve(grid, dict(before))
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


def _heaviest(end: Extreme) -> Array:
    """The points with mass; where optima tie and the mass is spread, the peaks among them."""
    pi = np.pad(end.pi, 1)
    peaks = (end.pi >= pi[:-2]) & (end.pi >= pi[2:])
    return end.values[(end.pi > 0) & (peaks | (np.count_nonzero(end.pi) <= MOST_HELD))]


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


def _halved(kernel: Kernel, grid: Array, held: Array) -> Array:
    """`grid` with a point in each gap next to one that is `held`, but not inside a jump."""
    points = kernel.stabilise(grid)
    gaps = np.diff(points)
    split = (held[1:] | held[:-1]) & (gaps > 1e-4 * np.median(gaps))
    return np.union1d(grid, kernel.restore(points[:-1][split] + gaps[split] / 2))


def _jumps(grid: Array, terms: Terms) -> Array:
    """The two sides of each jump, found by bisecting every gap toward its larger change."""
    a, b = terms(grid)

    def at(theta: Array) -> Array:
        # Terms may be scaled by their largest value, so each call includes the whole grid.
        return np.vstack(terms(np.append(grid, theta)))[:, grid.size :] / spread

    spread = np.maximum(np.abs(np.vstack([a, b])).max(axis=1, keepdims=True), 1e-300)
    low, high = grid[:-1], grid[1:]
    left, right = at(low), at(high)
    first = np.abs(right - left).max(axis=0)
    for _ in range(24):
        middle = (low + high) / 2
        centre = at(middle)
        lower = np.abs(centre - left).max(axis=0) > np.abs(right - centre).max(axis=0)
        low, high = np.where(lower, low, middle), np.where(lower, middle, high)
        left, right = np.where(lower, left, centre), np.where(lower, centre, right)
    last = np.abs(right - left).max(axis=0)
    jumps = np.flatnonzero((last > 0.1 * first) & (last > 1e-12))
    jumps = jumps[np.argsort(-last[jumps])[:MOST_JUMPS]]
    return np.append(low[jumps], high[jumps])
