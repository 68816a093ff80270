"""Wald intervals beside the intervals to report."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from cigopt.inference.side_by_side import SideBySide
from cigopt.plots.canvas import BLUE, VERMILION, draw, name_rows

# The axis runs this far each way, in units of the half-width of the interval to report.
REACH = 2.2
MOST_ROWS = 30
WALD, ZERO = "#777777", {"marker": "|", "color": "black", "markersize": 20, "linestyle": ""}


@draw.register
def _side_by_side(result: SideBySide, ax: Axes) -> None:
    """Each parameter has its own units, so each row has its own scale, with the ends written in."""
    differs = result.differs
    shown = np.sort(np.argsort(~differs, kind="stable")[:MOST_ROWS])
    for row, j in enumerate(shown):
        ours = np.array([result.low[j], result.estimate[j], result.high[j]])
        theirs = np.array([result.wald_low[j], result.claimed[j], result.wald_high[j]])
        centre, unit = _scale(ours, theirs)
        _bar(ax, row - 0.17, theirs, centre, unit, VERMILION if differs[j] else WALD, 1.5)
        _bar(ax, row + 0.17, ours, centre, unit, BLUE, 3)
        if abs(centre) < REACH * unit:
            ax.plot([-centre / unit], [row], **ZERO)  # type: ignore[arg-type]
    name_rows(ax, (result.names[j] for j in shown))
    ax.set(xlim=(-REACH - 0.6, REACH + 0.6), xticks=[])
    left_out = len(result.names) - shown.size
    ax.set_xlabel(
        f"{100 * result.confidence_level:g}% intervals, each row on its own scale"
        + f"\n{left_out} more are not shown" * bool(left_out)
    )
    ax.tick_params(left=False)
    ax.spines[:].set_visible(False)
    keys = {
        "to report": Line2D([], [], color=BLUE, linewidth=3),
        "Wald, agrees": Line2D([], [], color=WALD),
        "Wald, differs": Line2D([], [], color=VERMILION),
        "zero": Line2D([], [], **ZERO | {"markersize": 10}),  # type: ignore[arg-type]
    }
    ax.legend(
        keys.values(),
        keys,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        handlelength=1.2,
        ncols=4,
        frameon=False,
        fontsize="small",
    )


def _scale(ours: np.ndarray, theirs: np.ndarray) -> tuple[float, float]:
    """The centre and the half-width of the interval to report, or of what there is in its place."""
    for ends in (ours[::2], theirs[::2]):
        if np.isfinite(ends).all() and ends[1] > ends[0]:
            return float(ends.mean()), float(np.ptp(ends) / 2)
        if (finite := ends[np.isfinite(ends)]).size == 1:
            return float(finite[0]), float(abs(finite[0])) or 1.0
    return float(np.nan_to_num(ours[1], posinf=0, neginf=0)), 1.0


def _bar(
    ax: Axes, row: float, values: np.ndarray, centre: float, unit: float, colour: str, width: float
) -> None:
    places = (values - centre) / unit
    if abs(places[1]) <= REACH:
        ax.plot([places[1]], [row], "o", color=colour, markersize=width + 3)
    if np.isnan(places[::2]).any():
        return
    ends = places[::2].clip(-REACH, REACH)
    ax.plot(ends, [row, row], color=colour, linewidth=width, solid_capstyle="butt")
    for side, end, place, value in zip((-1, 1), ends, places[::2], values[::2], strict=True):
        if end != place:
            ax.plot([end], [row], ">" if end > 0 else "<", color=colour, markersize=6)
        ax.annotate(
            f"{value:.3g}".replace("-", "\N{MINUS SIGN}").replace("inf", "\N{INFINITY}"),
            (end, row),
            (6 * side, 0),
            textcoords="offset points",
            color=colour,
            fontsize="x-small",
            ha="left" if side > 0 else "right",
            va="center",
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.5},
        )
