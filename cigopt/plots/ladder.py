"""A ladder's intervals, the rows that carry its variance, and a regression's sensitive direction."""

import numpy as np
from matplotlib.axes import Axes

from cigopt.plots.canvas import BLUE, GREY, VERMILION, draw, name_rows, text
from cigopt.sensitivity.ladder import Ladder
from cigopt.sensitivity.row_direction import RowDirection
from cigopt.util import validation as check

ROWS_SHOWN, ROWS_NAMED = 15, 3


@draw.register
def _ladder(result: Ladder, ax: Axes, show: str = "intervals") -> None:
    """`show` is "intervals", or "rows" for those that carry the variance."""
    pictures = {"intervals": _intervals, "rows": _rows}
    pictures[check.choice("show", show, pictures)](result, ax)


def _intervals(result: Ladder, ax: Axes) -> None:
    """The interval to report stands out. An arrow is an end that is infinite."""
    table = result.to_frame()
    finite = (ends := table[["low", "estimate", "high"]].to_numpy())[np.isfinite(ends)]
    margin = np.ptp(finite) / 10 or 1.0
    limits = finite.min() - margin, finite.max() + margin
    for height, (name, row) in enumerate(zip(table.index, ends, strict=True)):
        if np.isnan(row).any():
            ax.text(np.mean(limits), height, "unavailable", color="grey", ha="center", va="center")
            continue
        low, estimate, high = shown = row.clip(*limits)
        colour, width = (BLUE, 3.0) if name == result.reported else ("grey", 1.5)
        label = "the interval to report" if name == result.reported else None
        ax.plot([low, high], [height] * 2, color=colour, linewidth=width, label=label)
        ax.plot(estimate, height, "o", color=colour)
        for end in np.flatnonzero(np.isinf(row)):
            ax.plot(shown[end], height, "<o>"[end], color=colour, clip_on=False)
    if result.value is not None:
        ax.axvline(result.value, color="black", linewidth=0.8, linestyle=":")
    working = result.working
    xlabel = f"{text(working.name)}, with its {100 * working.confidence_level:g}% interval"
    name_rows(ax, table.index)
    ax.set(xlim=limits, ylim=(len(table) - 0.5, -1.1), xlabel=xlabel)
    ax.legend(loc="upper right")


def _rows(result: Ladder, ax: Axes) -> None:
    table = result.rows.head(ROWS_SHOWN)
    places = np.arange(len(table))
    ax.barh(places, table["share"], color=BLUE, label="in the data")
    if table["expected"].notna().any():
        ax.plot(table["expected"], places, "D", color=VERMILION, label="under the working model")
    name_rows(ax, table.index)
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    xlabel = f"share of the variance of {text(result.working.name)}"
    ax.set(xlabel=xlabel, ylabel="row")
    ax.legend(loc="lower right")


@draw.register
def _direction(result: RowDirection, ax: Axes) -> None:
    """How much each response's variance grows, against its mean."""
    means, before = np.vecdot(result.values, result.fitted), result.fitted_variance
    growth = np.divide(result.variance - before, before, out=0 * before, where=before > 0)
    ax.vlines(means, 0, growth, color=GREY)
    ax.plot(means, growth, "o", color=BLUE, markersize=3.5)
    places = np.column_stack([means, growth])
    for i in np.argsort(-growth)[:ROWS_NAMED]:
        # Rows with the same predictors coincide, and so would their names.
        if np.isclose(places, places[i]).all(axis=1).sum() == 1:
            name = text(result.rows[i])
            ax.annotate(name, places[i], (4, 2), textcoords="offset points", size="small")
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    ax.set(xlabel="fitted mean", ylabel="growth of the variance")
