"""A picture as a file's bytes, drawn without pyplot or a display."""

import warnings
from io import BytesIO

from matplotlib import rc_context
from matplotlib.figure import Figure

from cigopt.plots import plot
from cigopt.plots.canvas import make_room


def as_svg(result: object, height: float) -> bytes:
    """The picture of `result`, at least so many inches high."""
    figure, drawn = Figure((8, height), layout="constrained"), BytesIO()
    # The browser sets the text, in fonts that have letters which matplotlib's lack.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "cigopt"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        make_room(plot(result, figure.subplots()))
        figure.savefig(drawn, format="svg", metadata={"Date": None})
    return drawn.getvalue()
