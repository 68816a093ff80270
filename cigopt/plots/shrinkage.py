"""Pictures of what `shrink` found."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from cigopt.bayes.shrinkage.problem import ShrinkagePrior
from cigopt.bayes.shrinkage.result import Ranks, Shrinkage
from cigopt.plots.canvas import BLUE, GREY, VERMILION, draw, name_rows, next_style, text
from cigopt.plots.priors import finish
from cigopt.util import validation as check
from cigopt.util.validation import Array

# The units are thinned to one in each cell of a raster this many cells wide, as a screen would.
RASTER = 250
# The marginal is averaged over this many units, evenly spaced by their errors.
AVERAGED, RANKS_SHOWN = 2_000, 25


@draw.register
def _shrinkage(result: Shrinkage, ax: Axes, kind: str = "shrinkage") -> None:
    """Posterior means against estimates, or the fitted "marginal" over the data, or the "prior"."""
    if check.choice("kind", kind, ("shrinkage", "marginal", "prior")) == "prior":
        draw(result.fit, ax)
    else:
        (_marginal if kind == "marginal" else _means)(result, ax)


def _means(result: Shrinkage, ax: Axes) -> None:
    units = result.request.units
    own, error = units.x / units.kernel.gain(units.argument), units.error
    (left, right), (bottom, top) = _bulk(own), _bulk(result.mean)
    seen = np.flatnonzero((own >= left) & (own <= right))
    cells = [
        np.round(RASTER * (v[seen] - v[seen].min()) / (np.ptp(v[seen]) or 1))
        for v in (own, result.mean)
    ]
    shown = seen[np.unique(cells[0] * (RASTER + 1) + cells[1], return_index=True)[1]]
    size = float(np.clip(3_000 / shown.size, 3, 18))
    marks: dict[str, Any] = {"color": BLUE}
    if np.ptp(error):
        shade = units.argument if units.kernel.discrete else error
        low, high = np.quantile(shade, [0.01, 0.99])
        limits = (low, high) if low < high else (shade.min(), shade.max())
        marks = {"c": shade[shown], "norm": LogNorm(*limits), "cmap": "viridis"}
    points = ax.scatter(own[shown], result.mean[shown], s=size, lw=0, rasterized=True, **marks)
    if "c" in marks:
        name = units.kernel.family.argument if units.kernel.discrete else "standard error"
        ticks = np.geomspace(*limits, 5)
        ax.figure.colorbar(points, ax=ax, label=name, ticks=ticks, format="%.3g").minorticks_off()
    ax.axhline(result.fit.null, color=GREY, lw=1, zorder=0)
    ends = [max(left, min(bottom, result.fit.null)), min(right, max(top, result.fit.null))]
    ax.plot(ends, ends, color="black", lw=1, ls="--", label="no shrinkage")
    beyond = f" ({own.size - seen.size:,} far out are not shown)" if seen.size < own.size else ""
    finish(ax, f"estimate{beyond}", "posterior mean", "upper left")


def _marginal(result: Shrinkage, ax: Axes) -> None:
    """On the scale of z-scores, where units of unequal error are comparable; counts as they are."""
    fit, units = result.fit, result.request.units
    order = np.argsort(units.error, kind="stable")
    some = units.take(order[np.unique(np.linspace(0, order.size - 1, AVERAGED).astype(int))])
    bins = int(np.clip(2 * order.size ** (1 / 3), 8, 50))
    if units.kernel.discrete:
        values, across, (origin, unit) = units.x, "count", (0.5, np.ones(some.x.size))
        low, high = np.round(np.quantile(values, [0.005, 0.99]))
        step = np.ceil((high - low + 1) / bins)
        edges = np.arange(low - 0.5, high + step, step)
    else:
        values = (units.x - fit.null) / units.error
        across = "z-score"
        origin, unit = fit.null, some.error
        low, high = np.quantile(values, [0.02, 0.98])
        edges = np.linspace(low - 1, high + 1, bins + 1)
    integral, widths = fit.setting.integral, np.diff(edges)
    cdf = [
        integral.marginal_cdf(fit.family, fit.weights, some, origin + e * unit).mean()
        for e in edges
    ]
    heights = np.histogram(values, edges)[0] / values.size / widths
    ax.stairs(heights, edges, fill=True, color=GREY, alpha=0.7, label="data")
    middles = edges[:-1] + widths / 2
    ax.plot(middles, np.diff(cdf) / widths, color=BLUE, label="fitted marginal")
    if fit.null_share > 0.01:
        spike = 1.0 * (np.arange(fit.weights.size) == 0)
        null = [
            integral.marginal_cdf(fit.family, spike, some, origin + e * unit).mean() for e in edges
        ]
        name = f"its null part ({fit.null_share:.0%})"
        ax.plot(middles, fit.null_share * np.diff(null) / widths, "--", color=VERMILION, label=name)
    finish(ax, across, "density")


@draw.register
def _prior(fit: ShrinkagePrior, ax: Axes, label: str = "prior") -> None:
    """The CDF, in which the spike is a jump."""
    ax.step(fit.grid, fit.cdf, where="post", label=text(label), **next_style(ax))
    low, high = fit.grid[np.searchsorted(fit.cdf, [0.002, 0.998])]
    margin = (high - low) / 10 or np.median(np.diff(fit.grid))
    ax.set_xlim(low - margin, high + margin)
    finish(ax, "effect", "prior CDF", "upper left")


@draw.register
def _ranks(ranks: Ranks, ax: Axes, count: int = RANKS_SHOWN) -> None:
    """The intervals of the `count` units that rank highest."""
    top = ranks.to_frame().nsmallest(check.integer("count", count, 1), "rank")
    rows, name = np.arange(len(top)), f"{100 * ranks.confidence_level:g}% interval"
    ax.hlines(rows, top["low"], top["high"], color=BLUE, label=name)
    ax.plot(top["rank"], rows, "o", color=BLUE, ms=4, label="expected rank")
    name_rows(ax, top.index)
    ax.set_xscale("log")
    finish(ax, "rank", "", "upper right")


def _bulk(values: Array) -> tuple[float, float]:
    """The range of the values, but for any so far out that they would flatten the rest."""
    low, high = np.quantile(values, [0.01, 0.99])
    return max(values.min(), 1.5 * low - high / 2), min(values.max(), 1.5 * high - low / 2)
