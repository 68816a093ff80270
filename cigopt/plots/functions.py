"""A fitted curve with its bands and residuals, and the contour of two targets."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.interpolate import PchipInterpolator

from cigopt.errors import InputError
from cigopt.fitting.contour import Contour
from cigopt.fitting.fit import Fit
from cigopt.fitting.functions import FunctionFit
from cigopt.models.curve_function import CurveFunction
from cigopt.plots.canvas import dots, draw, next_style, text
from cigopt.plots.regression import regression, residuals_against
from cigopt.util import validation as check
from cigopt.util.validation import Array

# The curve is drawn through this many values of x, and its bands are solved at every eighth.
GRID, BAND_EVERY = 201, 8
BANDS = {"mean": ("the mean", 0.3), "observation": ("a new observation", 0.12)}


@draw.register
def _fit(result: FunctionFit, ax: Axes, kind: str | None = None, **options: Any) -> None:
    """`kind` is "curve" or "residuals", against x if that is one number a case; or "coefficients"."""
    x = _abscissa(result)
    kind = kind or ("coefficients" if x is None else "curve")
    if check.choice("kind", kind, ("curve", "residuals", "coefficients")) == "curve":
        if x is None:
            raise InputError(
                "kind='curve' needs a fit of cg.nls whose x is one number for each case"
            )
        _curve(result, x, ax, **options)
    elif kind == "residuals" and x is not None:
        _residuals(result, x, ax, **options)
    else:
        regression(result, ax, kind, **options)


def _abscissa(fit: Fit) -> Array | None:
    model = fit.problem.model
    if not isinstance(model, CurveFunction) or not hasattr(model.x, "shape"):
        return None
    x = np.asarray(model.x)
    return x if x.shape == (model.size,) and x.dtype == float else None


def _curve(
    fit: Fit,
    x: Array,
    ax: Axes,
    label: Any = None,
    band: str | None = "mean",
    confidence_level: float = 0.95,
    log_x: bool = False,
) -> None:
    """`band` is "mean", "observation", "both" or None. On a log axis, cases at x <= 0 are left out."""
    check.choice("band", band, (*BANDS, "both", None))
    shown = np.isfinite(x) & (x > 0 if log_x else True)
    if not shown.any():
        raise InputError("log_x needs some x above 0")
    grid = (np.geomspace if log_x else np.linspace)(x[shown].min(), x[shown].max(), GRID)
    style, model = next_style(ax), fit.problem.model
    # A response is shown on the scale of f: a binomial's as a share, and a count per unit exposure.
    with np.errstate(all="ignore"):
        scale = model.family.aligned(model.rows)[1].expectation(np.ones(x.size))
        y = fit.likelihood.response / scale  # type: ignore[attr-defined]
    rows = model.new_rows(grid, "mean")
    curve, units = rows.values(fit.point), rows.mean(np.ones(GRID))[0]
    for kind in BANDS if band == "both" else filter(None, [band]):
        table = fit.predict(grid[::BAND_EVERY], kind, confidence_level)
        ends = table[["low", "high"]].to_numpy() / (units if kind == "mean" else scale[0])
        name = None if label is not None else f"{100 * confidence_level:g}% for {BANDS[kind][0]}"
        colours = {"color": style["color"], "alpha": BANDS[kind][1], "linewidth": 0}
        if kind == "mean" or not model.family.is_discrete:
            ax.fill_between(grid, *_between(ends, curve).T, label=name, **colours)
        else:
            ax.fill_between(
                grid[::BAND_EVERY], ends[:, 0], ends[:, 1], label=name, step="mid", **colours
            )
    ax.plot(grid, curve, label="fit" if label is None else text(label), **style)
    dots(ax, x[shown], y[shown], style["color"])
    ax.set(xlabel=_x_label(fit), ylabel="response", xscale="log" if log_x else "linear")
    ax.legend()


def _between(ends: Array, curve: Array) -> Array:
    """A band on the whole grid: its distance from the curve varies more slowly than the curve does."""
    offsets, places = ends - curve[::BAND_EVERY, None], np.arange(GRID)
    if np.isfinite(offsets).all():
        return curve[:, None] + PchipInterpolator(places[::BAND_EVERY], offsets)(places)
    return curve[:, None] + offsets[np.rint(places / BAND_EVERY).astype(int)]


def _residuals(
    fit: Fit, x: Array, ax: Axes, residuals: str = "pearson", log_x: bool = False
) -> None:
    residuals_against(fit, x, _x_label(fit), ax, residuals)
    if log_x:
        ax.set_xscale("log", nonpositive="mask")


def _x_label(fit: Fit) -> str:
    return text(fit.problem.model.x_name)


@draw.register
def _contour(result: Contour, ax: Axes, label: Any = None, wald: bool = True) -> None:
    """The thin dotted line is Wald's ellipse."""
    style = next_style(ax)
    name = f"{100 * result.confidence_level:g}% likelihood" if label is None else text(label)
    joined = [row for piece in result.pieces for row in (*piece, (np.nan, np.nan))]
    ax.plot(*np.reshape(joined, (-1, 2)).T, label=name, **style)
    if wald:
        name = "Wald" if label is None else "_Wald"
        ax.plot(*result.wald.T, ":", color=style["color"], linewidth=1, label=name)
    ax.plot(*result.estimate, "+", color="black")
    ax.set(xlabel=text(result.names[0]), ylabel=text(result.names[1]))
    ax.legend()
