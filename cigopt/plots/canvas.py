"""What all pictures share: the dispatch on a result's type, the colours, and labels that fit."""

from collections.abc import Iterable
from functools import singledispatch
from textwrap import fill
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator

from cigopt.errors import InputError
from cigopt.util.validation import Array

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
# In characters: a line of a label, a whole label, and the width of a figure.
LINE, LONGEST, ACROSS = 40, 120, 60
# In inches: a line of text, what a figure needs beside its named rows, and the most that it gets.
LEADING, MARGIN, LARGEST = 0.21, 1.2, 40


@singledispatch
def draw(result: object, ax: Axes, **options: Any) -> None:
    """Register a function for a result's type with `@draw.register`."""
    raise InputError(f"result has no picture: got {type(result).__name__}")


def render(result: object, ax: Axes | None, options: dict[str, Any]) -> Axes:
    """Draw `result`, leaving no empty figure behind if it cannot be drawn."""
    if ax is not None:
        if not isinstance(ax, Axes):
            raise InputError(f"ax must be one matplotlib Axes; got {type(ax).__name__}")
        return _draw_over(result, ax, options)
    from matplotlib import pyplot

    figure, fresh = pyplot.subplots(layout="constrained")
    try:
        _draw_over(result, fresh, options)
    except Exception:
        pyplot.close(figure)
        raise
    make_room(fresh)
    return fresh


def _draw_over(result: object, ax: Axes, options: dict[str, Any]) -> Axes:
    """Axes that have names keep them, and a result that is given a label enters the legend."""
    names, legend = {"xlabel": ax.get_xlabel(), "ylabel": ax.get_ylabel()}, ax.get_legend()
    draw(result, ax, **options)
    ax.set(**{axis: name for axis, name in names.items() if name})
    if options.get("label") is not None and ax.get_legend() is legend:
        ax.legend()
    return ax


def make_room(ax: Axes) -> None:
    """Enlarge a figure of our own until the names along its axes stand clear of each other."""
    figure: Any = ax.figure
    size = figure.get_size_inches()
    for k, axis in enumerate((ax.xaxis, ax.yaxis)):
        if isinstance(axis.get_major_locator(), FixedLocator):
            stacked = [one for one in axis.get_ticklabels() if k or one.get_rotation()]
            # Figures written beside a row need a second line.
            lines = max([1 + bool(ax.texts), *(one.get_text().count("\n") + 1 for one in stacked)])
            size[k] = max(size[k], min(MARGIN + LEADING * lines * len(stacked), LARGEST))
    figure.set_size_inches(size)


def text(label: object, width: int = LINE) -> str:
    """A user's label as wrapped plain text: not read as mathematics, nor hidden from the legend."""
    plain = "".join(letter if letter.isprintable() else " " for letter in str(label))
    if len(plain) > LONGEST:
        plain = f"{plain[: LONGEST // 2]}\N{HORIZONTAL ELLIPSIS}{plain[-LONGEST // 2 :]}"
    plain = fill(plain, width).replace("$", r"\$")
    return f" {plain}" if plain.startswith("_") else plain


def name_rows(ax: Axes, labels: Iterable[object]) -> None:
    """Name the heights 0, 1, ..., from the top down."""
    names = [text(label) for label in labels]
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.4, -0.6)


def name_columns(ax: Axes, places: Array, labels: Iterable[object]) -> None:
    """Name places along the x axis: upright if each word has room, and otherwise on their side."""
    names, width = [str(label) for label in labels], ACROSS // len(places)
    is_upright = all(len(word) <= width for name in names for word in name.split()) and width > 0
    shown = [text(name, width if is_upright else LINE // 2) for name in names]
    ax.set_xticks(places, shown, rotation=0 if is_upright else 90)


def dots(ax: Axes, x: Array, y: Array, colour: str = BLUE, **style: Any) -> None:
    """A scatter that stays legible, and small as a file, however many points it has."""
    size = 4 if x.size < 2000 else 1
    ax.plot(x, y, "o", color=colour, markersize=size, rasterized=x.size > 5000, **style)


def next_style(ax: Axes) -> dict[str, Any]:
    """A colour and dash for the next labelled line on `ax`, so that overlays differ in both."""
    drawn = sum(not str(line.get_label()).startswith("_") for line in ax.lines)
    return {"color": COLOURS[drawn % len(COLOURS)], "linestyle": DASHES[drawn % len(DASHES)]}
