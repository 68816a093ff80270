"""The coefficients along a penalty's path, and the curve of its cross-validation."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cigopt.fitting.cross_validation import CrossValidation
from cigopt.fitting.path import FitPath
from cigopt.plots.canvas import COLOURS, GREY, draw, next_style, text

STRENGTH = "strength of the penalty, c"


@draw.register
def _coefficients(path: FitPath, ax: Axes, **style: Any) -> None:
    """The penalized coefficients. Those that are largest along the way are coloured and named."""
    order = path.c.argsort()
    c, alpha = path.c[order], path.alpha[order]
    free = path.fits[0].problem.penalty.unpenalized(len(path.names))
    sizes = np.where(np.isfinite(alpha), np.abs(alpha), 0).sum(axis=0)
    if free is not None and not free.all():
        sizes[free] = 0
    ranked = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    ax.axhline(0, color="black", linewidth=0.8)
    if (rest := ranked[len(COLOURS) :]).size:
        ax.plot(c, alpha[:, rest], color=GREY, linewidth=0.6)
    for j in ranked[: len(COLOURS)]:
        ax.plot(c, alpha[:, j], label=text(path.names[j]), **next_style(ax) | style)
    ax.set(xscale="log", xlabel=STRENGTH, ylabel="coefficient")
    if ranked.size:
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


@draw.register
def _validation(result: CrossValidation, ax: Axes, label: Any = None, **style: Any) -> None:
    """The band is one standard error each way. The marks are the best and the simplest strength."""
    order = result.c.argsort()
    c, deviance, error = (one[order] for one in (result.c, result.deviance, result.standard_error))
    name = text(result.fit.problem.penalty.name if label is None else label)
    [line] = ax.plot(c, deviance, label=name, **next_style(ax) | style)
    colour = line.get_color()
    ax.fill_between(c, deviance - error, deviance + error, color=colour, alpha=0.2, linewidth=0)
    marks = ("o", "best", result.best), ("s", "simplest within one se", result.simplest)
    for marker, meaning, at in marks:
        height = deviance[c.searchsorted(at)]
        ax.scatter(at, height, color=colour, marker=marker, label=f"{meaning}, {at:.3g}", zorder=3)
    ax.set(xscale="log", xlabel=STRENGTH, ylabel="deviance per held-out case")
    ax.legend()
