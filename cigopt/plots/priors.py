"""Pictures of priors, posteriors and bounds."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cigopt.bayes.bounds.functionals import Masses
from cigopt.bayes.gmodel.fit import PenaltyPath, PriorFit
from cigopt.bayes.goodness import GoodnessOfFit
from cigopt.bayes.npmle.result import NonparametricPrior
from cigopt.bayes.posterior import Posterior
from cigopt.bayes.prior import PriorEstimate
from cigopt.bounds.ranges import Band, Range
from cigopt.data import grid as on_grid
from cigopt.plots.canvas import BLUE, GREY, VERMILION, draw, next_style, text
from cigopt.util import validation as check
from cigopt.util.validation import Array

MOST_POINTS = 5_000
# Leaves room for the legend above a prior.
HEADROOM = 1.45
BAND_BINS, CDF_POINTS, SPREAD_POINTS = 6, 16, 20


@draw.register
def _smooth_prior(
    fit: PriorFit,
    ax: Axes,
    label: str = "g-model prior",
    confidence_level: float | None = 0.95,
    kind: str = "density",
) -> None:
    """The prior's "density" over the histogram, with a spike drawn apart; or its "cdf".

    The band, left out if `confidence_level` is None, holds all priors within the likelihood floor.
    No data bound a density at a point, so it is that of the mean density over each of a few bins.
    """
    style, spike, grid = next_style(ax), fit.spike, fit.grid
    cumulative = check.choice("kind", kind, ("density", "cdf")) == "cdf"
    slab = np.arange(grid.size) != (None if spike is None else on_grid.find(grid, spike))
    if cumulative:
        ax.step(grid, fit.cdf, where="post", label=text(label), **style)
    else:
        tallest, (theta, density) = _histogram(fit, ax), _density(grid[slab], fit.g[slab], grid)
        ax.plot(theta, density, label=text(label), **style)
        if spike is not None:
            mass = f"spike at {spike:g}: probability {fit.g[~slab].sum():.3f}"
            ax.axvline(spike, ymax=1 / HEADROOM, color=style["color"], lw=2.5, label=mass)
        _leave_room(ax, tallest, density)
    if confidence_level is not None and (fit.mixture.has_kernel or fit.mixture.cells is not None):
        _floor_band(fit, ax, confidence_level, cumulative, style["color"])
    finish(ax, "theta", "prior CDF" if cumulative else "density")


def _density(theta: Array, masses: Array, grid: Array) -> tuple[Array, Array]:
    """Mass over length, in cells that are pooled until each is about as wide as the wider ones.

    A grid for rates crowds toward 0, where each point's mass over its own cell would be a needle.
    """
    widths = on_grid.cell_widths(grid)[np.isin(grid, theta)]
    least, runs, held = np.quantile(widths, 0.9) * 0.99, np.zeros(theta.size, dtype=int), 0.0
    for j in range(1, theta.size):
        held += widths[j - 1]
        runs[j], held = (runs[j - 1] + 1, 0.0) if held >= least else (runs[j - 1], held)
    if held + widths[-1] < least:  # The last run is short, so it joins the one before.
        runs = np.minimum(runs, max(runs[-1] - 1, 0))
    lengths = np.bincount(runs, widths)
    return np.bincount(runs, widths * theta) / lengths, np.bincount(runs, masses) / lengths


def _floor_band(fit: PriorFit, ax: Axes, level: float, cumulative: bool, colour: str) -> None:
    grid, count = fit.grid, CDF_POINTS if cumulative else BAND_BINS
    first, last = grid[np.searchsorted(fit.cdf, [0.002, 0.998]).clip(0, grid.size - 1)]
    # Edges lie midway between grid points, so that each bin holds whole cells.
    walls = np.concatenate([grid[:1], (grid[1:] + grid[:-1]) / 2, grid[-1:]])
    places = np.searchsorted(grid, np.linspace(first, last, count + 1))
    edges = walls[np.unique(np.append(places[:-1], places[-1] + 1).clip(0, grid.size))]
    low, high = np.where(edges[:-1] > grid[0], edges[:-1], -np.inf), edges[1:]
    if cumulative:
        band = fit.band(Masses(high, np.full(high.size, -np.inf), high), level)
        ax.fill_between(
            high, band.low, band.high, label=f"{band.kind} bounds", color=colour, alpha=0.25, lw=0
        )
        return
    band, widths = fit.band(Masses(high, low, high, fit.spike), level), np.diff(edges)
    name = f"{band.kind} bounds on each bin's mean"
    ceiling = ax.get_ylim()[1] / HEADROOM * 1.05
    bottom, top = (np.minimum(end / widths, ceiling) for end in (band.low, band.high))
    middles, is_cut = edges[:-1] + widths / 2, top == ceiling
    ax.bar(middles, top - bottom, widths, bottom, fill=False, ec=colour, ls="--", lw=1, label=name)
    if is_cut.any():
        ax.plot(middles[is_cut], top[is_cut], "^", color=colour, label="the bound is higher")


@draw.register
def _discrete_prior(fit: NonparametricPrior, ax: Axes, label: str | None = None) -> None:
    """The points of mass over the histogram; or the density, if a shape or a penalty spreads it."""
    tallest, style, held = _histogram(fit, ax), next_style(ax), np.flatnonzero(fit.g)
    if held.size < max(SPREAD_POINTS, (held[-1] - held[0]) / 2):
        _stems(ax, fit.grid, fit.g, style["color"], "o", text(label or "NPMLE (mass)"))
        finish(ax, "theta", "density; mass")
        return
    density = fit.g / on_grid.cell_widths(fit.grid)
    ax.step(fit.grid, density, where="mid", label=text(label or "NPMLE"), **style)
    _leave_room(ax, tallest, density)
    finish(ax, "theta", "density")


@draw.register
def _path(path: PenaltyPath, ax: Axes) -> None:
    """The prior's CDF at each strength of the penalty."""
    from matplotlib import colormaps

    colours = colormaps["viridis"](np.linspace(0, 0.9, path.c.size))
    for colour, k in zip(colours, np.argsort(path.c), strict=True):
        fit = path.fits[k]
        ax.step(fit.grid, fit.cdf, where="post", color=colour, label=f"c = {path.c[k]:.3g}")
    finish(ax, "theta", "prior CDF")


@draw.register
def _residuals(test: GoodnessOfFit, ax: Axes, label: str | None = None) -> None:
    """The residuals of the marginal, with lines at two standard errors."""
    for height in (-2, 0, 2):
        ax.axhline(height, color=GREY, ls="--" if height else "-", lw=1)
    ax.plot(
        test.values, test.residuals, "o", color=next_style(ax)["color"], label=label and text(label)
    )
    ax.set(xlabel="quantile" if test.by_quantile else "x", ylabel="Pearson residual")


@draw.register
def _posterior(
    posterior: Posterior, ax: Axes, label: str = "posterior mean", level: float | None = 0.95
) -> None:
    """The posterior mean against x, with credible limits unless `level` is None."""
    order = np.argsort(posterior.x)
    order = order[np.unique(np.linspace(0, order.size - 1, MOST_POINTS).astype(int))]
    x, style = posterior.x[order], next_style(ax)
    # Units with different kernels do not lie on one curve.
    marks: Any = {"linestyle": "", "marker": ".", "ms": 4} if posterior.mixture.is_pooled else {}
    ax.plot(x, posterior.mean[order], label=text(label), **(style | marks))
    if level is not None:
        interval, name = posterior.interval(level), f"{100 * level:g}% credible limits"
        thin = {"color": style["color"], "linestyle": ":", "lw": 1.2} | marks | {"ms": 1}
        ax.plot(x, interval.low[order], label=f"{name}, prior taken as known", **thin)
        ax.plot(x, interval.high[order], **thin)
    finish(ax, "x", "theta", "upper left")


@draw.register
def _band(band: Band, ax: Axes, label: str | None = None) -> None:
    """The bounds at each x. An infinite end leaves a gap."""
    order, colour = np.argsort(band.x), next_style(ax)["color"]
    low, high = (np.where(np.isfinite(end), end, np.nan)[order] for end in (band.low, band.high))
    ax.fill_between(band.x[order], low, high, color=colour, alpha=0.2, lw=0)
    ax.plot(band.x[order], low, color=colour, lw=1, label=text(label or f"{band.kind} bounds"))
    ax.plot(band.x[order], high, color=colour, lw=1)
    finish(ax, "x", text(band.name), "upper left")


@draw.register
def _extremes(bounds: Range, ax: Axes) -> None:
    """The two distributions that attain the bounds; over the data, if they are on its cells."""
    if (data := bounds.data) is not None:
        width = 0.8 * on_grid.cell_widths(data.values).min()
        ax.bar(data.values, data.frequencies, width, color=GREY, label="data")
    ends = (bounds.least, "least", BLUE, "v"), (bounds.greatest, "greatest", VERMILION, "^")
    for end, name, colour, marker in ends:
        _stems(ax, end.values, end.pi, colour, marker, f"{name}: {end.value:.4g}")
    ax.set_title(f"Distributions that bound {text(bounds.name)}")
    finish(ax, "theta" if data is None else "value", "probability")


def _histogram(fit: PriorEstimate, ax: Axes) -> float:
    """Draw each unit's own estimate of theta, unless an overlaid prior has. Gives the height."""
    sample, mixture = fit.sample, fit.sample.mixture
    if not mixture.has_kernel:
        return 0.0
    kernel = mixture.kernel
    units = sample.units
    used = (kernel.error(units.argument) < np.inf) & (units.counts > 0)
    gain = kernel.gain(units.argument[used])
    own, counts = units.x[used] / gain, units.counts[used]
    edges: Any = int(np.clip(np.sqrt(counts.sum()), 10, 60))
    if mixture.is_table or (kernel.discrete and not mixture.is_pooled):
        cells = sample.marginal.data.values / np.max(gain)
        middles = (cells[1:] + cells[:-1]) / 2
        edges = np.concatenate(
            [[2 * cells[0] - middles[0]], middles, [2 * cells[-1] - middles[-1]]]
        )
        own = np.clip(own, edges[0], edges[-1])
    heights, edges = np.histogram(own, edges, weights=counts, density=True)
    if not any(one.get_gid() == "data" for one in ax.patches):
        ax.stairs(heights, edges, fill=True, color=GREY, alpha=0.7, label="data", gid="data")
    return float(heights.max())


def _leave_room(ax: Axes, tallest: float, density: Array) -> None:
    """For the legend. A peak far above the `tallest` bar would flatten the rest, and runs off."""
    ax.set_ylim(0, HEADROOM * max(tallest, min(density.max(), 3 * tallest or np.inf)))


def _stems(ax: Axes, values: Array, masses: Array, colour: str, marker: str, label: str) -> None:
    held = masses > 1e-9
    ax.vlines(values[held], 0, masses[held], color=colour, lw=1.2)
    ax.plot(values[held], masses[held], marker, color=colour, ms=6, label=label)


def finish(ax: Axes, across: str, up: str, corner: Any = "best") -> None:
    ax.set(xlabel=across, ylabel=up)
    ax.legend(frameon=False, loc=corner, fontsize="small")
