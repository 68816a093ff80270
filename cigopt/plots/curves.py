"""Deviance curves, and the performance profile of a solver comparison."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cigopt.errors import InputError
from cigopt.inference import laws
from cigopt.inference.results import Profile
from cigopt.plots.canvas import draw, next_style, text


@draw.register
def _profile(
    result: Profile, ax: Axes, label: Any = None, confidence_level: float = 0.95, **style: Any
) -> None:
    """The interval is where the curve lies below the dotted line.

    Under a calibration, it is the ratio that would have had the same p-value with none.
    """
    cut, order = laws.cutoff(confidence_level, 1, result.residual_df), result.grid.argsort()
    heights = laws.statistic_for(result.pvalue, result.residual_df)
    is_plain = np.isclose(
        result.pvalue, laws.pvalue(result.statistic, 1, result.residual_df), 1e-9, 0
    )
    heights = np.where(is_plain, result.statistic, heights)
    ylabel = "-2 log R" if is_plain.all() else "-2 log R, calibrated"
    name = text(result.name if label is None else label)
    ax.plot(result.grid[order], heights[order], label=name, **next_style(ax) | style)
    ax.axhline(cut, color="black", linewidth=0.8, linestyle=":")
    if (level := f"{100 * confidence_level:g}%") not in (one.get_text() for one in ax.texts):
        ax.text(0.01, cut, level, transform=ax.get_yaxis_transform(), va="bottom", size="small")
    ax.set(xlabel=text(result.name), ylabel=ylabel)


@draw.register
def _performance(result: pd.DataFrame, ax: Axes) -> None:
    """Dolan and More's profile. An answer that was not certified counts as never reached."""
    if not {"problem", "solver", "certified", "total_time"} <= set(result.columns):
        raise InputError("result is a table, but not one that cg.compare returned")
    times = result.assign(time=result.total_time.where(result.certified, np.inf))
    ratios = times.time / times.groupby("problem", sort=False).time.transform("min")
    count, edge = result.problem.nunique(), 1.5 * ratios[ratios < np.inf].to_numpy().max(initial=2)
    for solver, own in ratios.groupby(result.solver):
        reached = np.sort(own[own < np.inf])
        shares = np.append(np.arange(reached.size + 1), reached.size) / count
        ax.step([1, *reached, edge], shares, where="post", label=text(solver), **next_style(ax))
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set(
        xlabel="time, as a multiple of the fastest solver's",
        ylabel="share of problems certified",
        xlim=(1, edge),
        ylim=(0, 1.02),
    )
    ax.legend(loc="lower right")
