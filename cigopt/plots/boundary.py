"""A mean polytope, its polar, and a graph family's fit on its polytope."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from cigopt.boundary.analyse import Boundary, boundary
from cigopt.boundary.parts import FaceDistances, Polar
from cigopt.errors import InputError
from cigopt.existence.recession import Verdict
from cigopt.graphs.fit import GraphFit
from cigopt.inference.target import read_contrast
from cigopt.models.finite import FiniteFamily
from cigopt.plots.canvas import BLUE, GREEN, GREY, VERMILION, draw, name_rows, text
from cigopt.util.validation import Array

NEAREST_FACES, LARGEST_STEPS = 15, 30
# The area, in square points, of the disc for a cell that holds all the mass.
WHOLE_MASS = 2500


@draw.register
def _polytope(
    result: Boundary, ax: Axes, statistics: Sequence[Any] | None = None, label: object = None
) -> None:
    """With more than two statistics, the shadow on the two named; by default the first two."""
    points = _outline(result.model, statistics, ax, label)
    ax.scatter(
        points[:, 0],
        points[:, 1],
        s=6,
        color=GREY,
        linewidths=0,
        zorder=1,
        rasterized=len(points) > 5000,
    )


@draw.register
def _polar(result: Polar, ax: Axes, label: object = None) -> None:
    """Each arrow is a facet's direction of recession; between two lies a vertex's normal cone."""
    if len(result.names) > 2 or not len(result.vertices):
        raise InputError(
            f"a polar can be drawn for one or two statistics that vary; got {len(result.names)}"
        )
    corners = _in_plane(result.vertices)
    _polygon(ax, corners[np.argsort(np.arctan2(*corners.T[::-1]))], VERMILION, label)
    for corner in corners:
        style = {"arrowstyle": "-|>", "color": "black", "linewidth": 0.8, "shrinkA": 0}
        ax.annotate("", corner, (0, 0), arrowprops=style)
    _name_axes(ax, [f"natural parameter of {name}" for name in result.names])
    ax.locator_params(axis="x", nbins=4)  # Its ticks have many digits.


@draw.register
def _graph_fit(result: GraphFit, ax: Axes, statistics: Sequence[Any] | None = None) -> None:
    """A disc's area is the fitted probability of the graphs with those statistics."""
    likelihood = result.likelihood
    points = _outline(likelihood.model, statistics, ax, None)
    shown, cell = np.unique(points, axis=0, return_inverse=True)
    area = WHOLE_MASS * np.bincount(cell, result.fitted)
    ax.scatter(shown[:, 0], shown[:, 1], s=3, color=GREY, linewidths=0)
    ax.scatter(
        shown[:, 0], shown[:, 1], s=area, color=GREEN, alpha=0.6, linewidths=0, clip_on=False
    )
    ax.scatter([], [], s=60, color=GREEN, alpha=0.6, linewidths=0, label="fitted probability")
    seen = points[likelihood.data.counts > 0]
    ax.scatter(
        seen[:, 0], seen[:, 1], s=70, marker="x", color=VERMILION, zorder=4, label="observed"
    )
    findings = ["no estimate: the fit is on a face"] * (not result.exists)
    findings += ["degenerate"] * result.degenerate
    ax.legend(title=", ".join(findings).capitalize() or None, loc="upper left")


@draw.register
def _distances(result: FaceDistances, ax: Axes) -> None:
    table = result.to_frame().head(NEAREST_FACES)
    ax.plot(table["distance"], np.arange(len(table)), "o", color=BLUE)
    name_rows(ax, table["vertices"])
    ax.set(xlabel="Fisher distance", ylabel="face, by its vertices")
    if (table["distance"] > 0).all() and np.isfinite(table["distance"]).any():
        ax.set_xscale("log")


@draw.register
def _direction(result: Verdict, ax: Axes) -> None:
    """Past `LARGEST_STEPS` parameters, those that the direction moves most."""
    shown = np.sort(np.argsort(-np.abs(result.direction), kind="stable")[:LARGEST_STEPS])
    ax.barh(np.arange(shown.size), result.direction[shown], color=BLUE)
    name_rows(ax, (result.names[j] for j in shown))
    ax.axvline(0, color="black", linewidth=0.8)
    share = f", in {shown.size} of {len(result.names):,} parameters" * (
        shown.size < len(result.names)
    )
    ax.set_xlabel(
        "no direction of recession" if result.exists else f"a direction of recession{share}"
    )


def _outline(model: FiniteFamily, chosen: Sequence[Any] | None, ax: Axes, label: object) -> Array:
    """Draw the hull of two of the statistics, and return each cell's place in that plane."""
    if chosen is None:
        chosen, names = list(np.eye(len(model.names))[:2]), list(model.names[:2])
    elif isinstance(chosen, str) or len(chosen) != 2:
        raise InputError(f"statistics must name two of the model's statistics; got {chosen!r}")
    else:
        names = [read_contrast(one, model.names)[0] for one in chosen]
    axes = np.array([read_contrast(one, model.names)[1] for one in chosen])
    points = _in_plane(model.statistics @ axes.T)
    shadow = boundary(FiniteFamily(np.ones(len(points)), points))
    _polygon(ax, shadow.vertices, BLUE, label)
    _name_axes(ax, names)
    for axis, column in zip((ax.xaxis, ax.yaxis), points.T, strict=True):
        if column.any() and (column % 1 == 0).all():
            axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    return points


def _polygon(ax: Axes, corners: Array, colour: str, label: object) -> None:
    ax.fill(*corners.T, color=colour, alpha=0.08, linewidth=0, zorder=0)
    closed = np.vstack([corners, corners[:1]])
    shown = None if label is None else text(label)
    ax.plot(*closed.T, "o-", color=colour, markersize=4, linewidth=1.2, label=shown)


def _in_plane(points: Array) -> Array:
    return points if points.shape[1] == 2 else np.column_stack([points, np.zeros(len(points))])


def _name_axes(ax: Axes, names: Sequence[Hashable]) -> None:
    ax.set_xlabel(text(names[0]))
    if len(names) > 1:
        ax.set_ylabel(text(names[1]))
    else:
        ax.set_yticks([])
