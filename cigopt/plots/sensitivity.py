"""Deviance curves overlaid, a direction by cell, extreme distributions, and likelihood contours."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from cigopt.boundary.analyse import boundary
from cigopt.bounds.variance import VarianceBound
from cigopt.core.simplex import Distribution
from cigopt.data.counts import Counts
from cigopt.errors import InputError
from cigopt.fitting.fit import Fit
from cigopt.inference import laws
from cigopt.models.finite_likelihood import FiniteLikelihood
from cigopt.plots.canvas import BLUE, GREY, VERMILION, draw, name_columns, next_style, text
from cigopt.plots.regression import regression
from cigopt.sensitivity.cell_effects import CellEffects
from cigopt.sensitivity.direction import Direction
from cigopt.sensitivity.mean_profile import ProfileFit
from cigopt.sensitivity.result import Sensitivity
from cigopt.sensitivity.surface import Surface
from cigopt.util import validation as check
from cigopt.util.validation import Array

# Past this many cells, markers and bars would run together.
CROWDED = 80
# Past this many observations, a distribution function near the data's lies on top of it.
LARGE_SAMPLE = 500
CONTOURS = (0.5, 0.8, 0.95, 0.99, 0.999)


@draw.register
def _curves(result: Sensitivity, ax: Axes, grid: Any = None) -> None:
    """Each interval is where its curve lies below the dotted line."""
    level = result.working.confidence_level
    for name, profile in result.profiles(grid).items():
        draw(profile, ax, label=name, confidence_level=level)
    ax.set(ylim=(0, 2 * laws.cutoff(level)), xlabel="mean")
    ax.legend(loc="upper center")


@draw.register
def _direction(result: Direction, ax: Axes, show: str = "omega", label: object = None) -> None:
    """`show` is "omega", the change of probabilities, or "added_statistic"."""
    heights = getattr(result, check.choice("show", show, ("omega", "added_statistic")))
    _by_cell(ax, result.data, heights, show if label is None else label)
    ax.axhline(0, color="black", linewidth=0.8)
    ax.set_ylabel(show.replace("_", " "))


@draw.register
def _extreme(result: VarianceBound, ax: Axes, label: object = None) -> None:
    """With many cells and observations, how far its distribution function is from the data's."""
    label = f"{result.extreme.lower()} variance, {result.value:.4g}" if label is None else label
    if not (_is_crowded(result.data) and result.data.total > LARGE_SAMPLE):
        _over_data(ax, result.data, result.pi, label)
        return
    ax.step(result.values, result.omega.cumsum(), where="post", label=text(label), **next_style(ax))
    if "data" not in ax.get_legend_handles_labels()[1]:
        ax.axhline(0, color=GREY, linewidth=2, zorder=1, label="data")
    ax.margins(y=0.4)  # Room for the legend.
    _name_cells(ax, result.data)
    ax.set_ylabel("cumulative probability, less the data's")
    ax.legend(loc="upper right")


@draw.register
def _distribution(result: Distribution, ax: Axes, label: object = "solution") -> None:
    if np.isnan(result.pi).any():
        raise InputError("result has no distribution to draw: its mean is outside the hull")
    _over_data(ax, result.data, result.pi, label)


@draw.register
def _fit(result: Fit, ax: Axes, **options: Any) -> None:
    """A finite family's fit over its data; for any other, its coefficients or residuals."""
    if isinstance(result.likelihood, FiniteLikelihood):
        _over_data(ax, result.likelihood.data, result.fitted, options.get("label", "fitted"))
    else:
        regression(result, ax, **options)


@draw.register
def _profile_fit(result: ProfileFit, ax: Axes, label: object = None) -> None:
    _over_data(ax, result.data, result.pi, result.model.title if label is None else label)


@draw.register
def _cells(result: CellEffects, ax: Axes) -> None:
    values, seen = result.values, result.data.counts[result.cells] > 0
    ax.vlines(values, 0, 100 * result.effect, color=GREY)
    for chosen, name, face in ((seen, "seen", BLUE), (~seen, "never seen", "white")):
        if chosen.any():
            effects = 100 * result.effect[chosen]
            ax.plot(values[chosen], effects, "o", color=BLUE, markerfacecolor=face, label=name)
    _name_cells(ax, result.data)
    ax.set_ylabel("shift of an end, % of the width")
    if not seen.all():
        ax.legend()


@draw.register
def _contours(result: Surface, ax: Axes, parameters: str = "mixed") -> None:
    """`parameters` is "natural", "mixed" or "mean". Contours bound joint confidence regions."""
    check.choice("parameters", parameters, ("natural", "mixed", "mean"))
    kinds = ["mean", "natural"] if parameters == "mixed" else [parameters] * 2
    x, y = (getattr(result, kind)[..., j] for j, kind in enumerate(kinds))
    levels = {laws.cutoff(level, 2): f"{100 * level:g}%" for level in CONTOURS}
    lines = ax.contour(x, y, result.deviance, list(levels), colors=BLUE, linewidths=1)
    working = [getattr(result.working, kind)[:, j] for j, kind in enumerate(kinds)]
    ax.plot(*working, color="black", label="working model")
    near = result.deviance < 1.2 * max(levels)
    box = np.array(
        [_padded(np.append(one[near], w)) for one, w in zip((x, y), working, strict=True)]
    )
    box[1, 1] += np.ptp(box[1]) / 5  # Room for the legend.
    if parameters == "mean":
        corners = boundary(result.model).vertices
        ax.plot(*np.vstack([corners, corners[:1]]).T, "--", color=VERMILION, label="boundary")
    elif parameters == "natural":
        _recession(ax, result, box)
    ax.set(xlim=box[0], ylim=box[1])
    ax.clabel(lines, list(levels)[2:3], fmt=levels, fontsize="small")
    first, second = (
        text(f"{kind} parameter of {name}")
        for kind, name in zip(kinds, result.model.names, strict=True)
    )
    ax.set(xlabel=first, ylabel=second)
    ax.locator_params(axis="x", nbins=5)
    ax.legend(loc="upper left", fontsize="small")


def _recession(ax: Axes, result: Surface, box: Array) -> None:
    """A ray from the best fit along each facet's outward normal."""
    best, sizes = result.natural.reshape(-1, 2)[result.deviance.argmin()], np.ptp(box, axis=1)
    for i, facet in enumerate(boundary(result.model).facets):
        ray = np.array([best, best + 2 * facet.normal / np.linalg.norm(facet.normal / sizes)])
        label = None if i else "directions of recession"
        ax.plot(*ray.T, "--", color=VERMILION, linewidth=0.7, zorder=1, label=label)


def _padded(values: Array) -> Array:
    return np.array([values.min(), values.max()]) + np.ptp(values) * np.array([-0.08, 0.08])


def _is_crowded(data: Counts) -> bool:
    """Whether bars would be too thin to see, as they are where two cells lie close together."""
    return len(data) > 1 and bool(np.ptp(data.values) >= CROWDED * np.diff(data.values).min())


def _over_data(ax: Axes, data: Counts, pi: Array, label: object) -> None:
    """With many cells, the distribution functions; otherwise probabilities over the data's bars."""
    crowded, fresh = _is_crowded(data), "data" not in ax.get_legend_handles_labels()[1]
    if crowded:
        if fresh:
            own = data.frequencies.cumsum()
            ax.step(data.values, own, where="post", color=GREY, linewidth=4, label="data")
        ax.step(data.values, pi.cumsum(), where="post", label=text(label), **next_style(ax))
        _name_cells(ax, data)
    else:
        if fresh:
            width = 0.8 * (np.diff(data.values).min() if len(data) > 1 else 1)
            ax.bar(data.values, data.frequencies, width, color=GREY, label="data")
        _by_cell(ax, data, pi, label)
        ax.margins(y=0.3)  # Room for the legend.
    ax.set_ylabel("cumulative " * crowded + "probability")
    ax.legend()


def _by_cell(ax: Axes, data: Counts, heights: Array, label: object) -> None:
    marker = "o" if len(data) <= CROWDED else None
    style: dict[str, Any] = {"marker": marker, "markersize": 3.5, "linewidth": 1} | next_style(ax)
    gaps = np.diff(data.values)
    if marker and gaps.size and gaps.max() > 1.5 * gaps.min():
        style |= {"linestyle": "", "markersize": 6}  # A line would show mass between the cells.
    ax.plot(data.values, heights, label=text(label), **style)
    _name_cells(ax, data)


def _name_cells(ax: Axes, data: Counts) -> None:
    if data.labels is not None and len(data) <= 20:
        name_columns(ax, data.values, data.labels)
    elif (data.values % 1 == 0).all():
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set_xlabel("value")
