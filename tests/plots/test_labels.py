"""However many and however long, names stay whole, apart and inside the figure."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import cigopt as cg

RNG = np.random.default_rng(0)
LONG = "household income in the previous tax year, after transfers ($ of 2019, in $1,000)"
TABLE = pd.DataFrame(
    {
        LONG: np.resize(
            [f"{side} of the country" for side in ("north", "south", "east", "west")], 120
        ),
        "year": np.arange(120) % 30 + 1990,
        "y": RNG.normal(size=120),
    }
)


def fit(term):
    return cg.glm(f"y ~ {term}", TABLE).solve()


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.mark.parametrize(
    ("make", "axis", "last"),
    [
        (lambda: fit(f"`{LONG}`"), "yaxis", "[T.west of the country]"),
        (lambda: fit("C(year)"), "yaxis", "[T.2019]"),
        (lambda: cg.audit(fit("C(year)")), "yaxis", "[T.2019]"),
        (lambda: fit(f"`{LONG}`").effect(LONG), "xaxis", "west of the country"),
        (lambda: fit("C(year)").effect("year"), "xaxis", "2019"),
    ],
)
def test_names_are_legible(make, axis, last):
    ax = cg.plot(make())
    ax.figure.draw_without_rendering()
    labels = getattr(ax, axis).get_ticklabels()
    boxes = [label.get_window_extent() for label in labels]
    assert labels[-1].get_text().replace("\n", " ").endswith(last)
    assert not any(one.overlaps(other) for one, other in pairwise(boxes))
    assert min(min(box.x0, box.y0) for box in boxes) >= 0


def test_a_likelihood_of_ones_own_is_drawn_with_all_its_parameters():
    y = TABLE.y.to_numpy()[:8]
    own = cg.mle(lambda m, s: -np.log(s) - (y - m) ** 2 / s**2 / 2, [0, 1], {"s": (0.01, None)})
    assert cg.plot(own.solve()).lines[0].get_xdata() == pytest.approx([y.mean(), y.std()])


def test_what_is_not_drawn_is_named():
    assert (
        "not drawn: year, I(2 * year)"
        in cg.plot(fit("year + I(2 * year) + log(year)")).get_xlabel()
    )
