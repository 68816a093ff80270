"""A regression's coefficients, partial effects and residuals."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from cigopt.errors import InputError
from cigopt.fitting.effect import Effect
from cigopt.fitting.fit import Fit
from cigopt.fitting.summary import Summary
from cigopt.plots.canvas import (
    ACROSS,
    COLOURS,
    GREY,
    VERMILION,
    dots,
    draw,
    name_columns,
    next_style,
    text,
)
from cigopt.util import validation as check
from cigopt.util.validation import Array

MOST_COEFFICIENTS = 100
# The residuals' trend is their mean in up to this many groups of neighbouring fitted values.
TREND_GROUPS = 12


def regression(result: Fit, ax: Axes, kind: str = "coefficients", **options: Any) -> None:
    """`kind` is "coefficients", "residuals", or "effect" with a `column`."""
    if check.choice("kind", kind, ("coefficients", "residuals", "effect")) == "residuals":
        residuals_against(result, result.fitted, "fitted value", ax, **options)
    elif kind == "coefficients":
        _coefficients(result.summary(), ax, **options)
    elif "column" in options:
        _effect(result.effect(options.pop("column")), ax, **options)
    else:
        raise InputError("kind='effect' needs column=, the name of one that the formula reads")


@draw.register
def _coefficients(result: Summary, ax: Axes, label: Any = None, ratios: bool = True) -> None:
    """An arrow marks an interval with no end. Ratios are drawn on a log scale."""
    table, is_ratio = result.table, ratios and result.ratio is not None
    if is_ratio:
        table = table[table.ratio.notna() | table.ratio_low.notna()]
    else:
        table = table[table.low.notna() & (table.estimate.notna() | table.pvalue.notna())]
        table = table.drop("Intercept", errors="ignore") if len(table) > 1 else table
    advice = "Choose some with fit.summary(parameters=[...])"
    check.within_limit("the summary", len(table), MOST_COEFFICIENTS, "rows to draw", advice)
    points = table[["estimate", "low", "high"]].to_numpy()
    finite = np.append(points[np.isfinite(points)], 0.0)
    margin = 0.1 * (np.ptp(finite) or 1.0)
    shown = np.clip(points, finite.min() - margin, finite.max() + margin)
    estimate, low, high = (np.exp(shown.clip(-300, 300)) if is_ratio else shown).T
    # Overlays share a row for each name, a little apart.
    layer = len(ax.collections)
    known = [tick.get_text() for tick in ax.get_yticklabels()] if layer else []
    names = list(dict.fromkeys([*known, *map(text, table.index)]))
    rows = np.array([names.index(text(name)) for name in table.index]) + 0.18 * layer
    colour, bounded = COLOURS[layer % len(COLOURS)], np.isfinite(points)
    ax.hlines(rows, low, high, color=colour)
    name = None if label is None else text(label)
    ax.plot(estimate[bounded[:, 0]], rows[bounded[:, 0]], "o", color=colour, label=name)
    for end, endless, marker in (
        (low, np.isinf(points[:, 1]), "<"),
        (high, np.isinf(points[:, 2]), ">"),
    ):
        ax.plot(end[endless], rows[endless], marker, color=colour, markerfacecolor="white")
    ax.axvline(float(is_ratio), color="black", linewidth=0.8, linestyle=":")
    if is_ratio:
        ax.set_xscale("log")
        span = np.ptp(finite)
        by_decades = LogLocator(subs=(1, 2, 5) if span < 7 else (1,))
        # A narrow axis would have no mark but 1.
        ax.xaxis.set_major_locator(MaxNLocator(6) if span < 2.5 else by_decades)
        ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set_yticks(range(len(names)), names)
    what = result.ratio if is_ratio else "estimate"
    caption = f"{what}, with {100 * result.confidence_level:g}% interval"
    if left_out := [name for name in result.table.index.drop(table.index) if name != "Intercept"]:
        caption += "\n" + text(f"not drawn: {', '.join(map(str, left_out))}", ACROSS)
    ax.set(xlabel=caption, ylim=(len(names) - 0.4, -0.6))


@draw.register
def _effect(result: Effect, ax: Axes, label: Any = None) -> None:
    """A band for a numeric column, and bars for a factor; one for each level of a response."""
    table = result.table
    has_levels = table.index.nlevels > 1
    for name, part in table.groupby(level=1, sort=False) if has_levels else [(label, table)]:
        values, style = part.index.get_level_values(0), next_style(ax)
        x = values.to_numpy(float) if result.is_curve else np.arange(len(part))
        shown, colour = "mean" if name is None else text(name), style["color"]
        if result.is_curve:
            ax.plot(x, part.estimate, label=shown, **style)
            ax.fill_between(x, part.low, part.high, color=colour, alpha=0.2, linewidth=0)
        else:
            name_columns(ax, x, values)
            ax.set_xlim(-0.5, len(x) - 0.3)
            x = x + 0.08 * len(ax.collections)
            ax.plot(x, part.estimate, "o", color=colour, label=shown)
            ax.vlines(x, part.low, part.high, color=colour)
    ax.set(
        xlabel=text(result.column),
        ylabel=f"{'probability' if has_levels else 'mean'}, with its interval",
    )
    if has_levels:
        ax.legend()


def residuals_against(fit: Fit, x: Array, name: str, ax: Axes, residuals: str = "pearson") -> None:
    """Pearson's have mean 0 under the model, so a trend in them is a fault in the mean."""
    y = fit.residuals(residuals)
    used = np.isfinite(x) & np.isfinite(y)
    x, y = x[used], y[used]
    ax.axhline(0, color=GREY, linewidth=0.8)
    dots(ax, x, y, alpha=0.6)
    if (count := min(TREND_GROUPS, x.size // 10)) > 1:
        ax.plot(*_trend(x, y, count), color=VERMILION, label="mean of neighbours")
        ax.legend()
    ax.set(xlabel=name, ylabel=f"{residuals} residual".replace("pearson", "Pearson"))


def _trend(x: Array, y: Array, count: int) -> list[Array]:
    groups = np.searchsorted(np.quantile(x, np.arange(1, count) / count), x)
    sizes = np.bincount(groups)
    return [np.bincount(groups, values)[sizes > 0] / sizes[sizes > 0] for values in (x, y)]
