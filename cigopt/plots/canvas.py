"""What all pictures share: the dispatch on a result's type, the colours, and safe labels."""

from functools import singledispatch
from typing import Any

from matplotlib.axes import Axes

from cigopt.errors import InputError

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#E69F00",
    "#CC79A7",
    "#56B4E9",
)
GREY = "#BBBBBB"
DASHES = ("-", "--", "-.", ":")


@singledispatch
def draw(result: object, ax: Axes, **options: Any) -> None:
    """Register a function for a result's type with `@draw.register`."""
    raise InputError(f"result has no picture: got {type(result).__name__}")


def render(result: object, ax: Axes | None, options: dict[str, Any]) -> Axes:
    """Draw `result`, leaving no empty figure behind if it cannot be drawn."""
    if ax is not None:
        if not isinstance(ax, Axes):
            raise InputError(f"ax must be one matplotlib Axes; got {type(ax).__name__}")
        draw(result, ax, **options)
        return ax
    from matplotlib import pyplot

    figure, fresh = pyplot.subplots(layout="constrained")
    try:
        draw(result, fresh, **options)
    except Exception:
        pyplot.close(figure)
        raise
    return fresh


def text(label: object) -> str:
    """A user's label as plain text: not read as mathematics, nor hidden from the legend."""
    plain = str(label).replace("$", r"\$")
    return f" {plain}" if plain.startswith("_") else plain


def next_style(ax: Axes) -> dict[str, Any]:
    """A colour and dash for the next labelled line on `ax`, so that overlays differ in both."""
    drawn = sum(not str(line.get_label()).startswith("_") for line in ax.lines)
    return {"color": COLOURS[drawn % len(COLOURS)], "linestyle": DASHES[drawn % len(DASHES)]}
