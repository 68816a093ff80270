"""The pictures of polytopes show the right points, on the user's axes and under their names."""

import networkx as nx
import numpy as np
import pytest
from matplotlib.figure import Figure

import cigopt as cg

MODEL = cg.GraphFamily(5, {"$ties$": "edges", "triangles": "triangles"})


def picture(result, **options):
    ax = cg.plot(result, Figure().subplots(), **options)
    ax.figure.draw_without_rendering()
    return ax


def test_a_polytope_and_its_polar():
    boundary = cg.boundary(MODEL)
    ax = picture(boundary)
    np.testing.assert_array_equal(ax.lines[0].get_xydata()[:-1], boundary.vertices)
    assert ax.get_xlabel() == r"\$ties\$"
    drawn = picture(boundary.polar).lines[0].get_xydata()
    assert set(map(tuple, drawn)) == set(map(tuple, boundary.polar.vertices))


def test_other_dimensions():
    segment = cg.boundary(cg.FiniteFamily.binomial(4))
    assert picture(segment).lines[0].get_xdata().tolist() == [0, 4, 0]
    assert set(picture(segment.polar).lines[0].get_xdata()) == {-0.5, 0.5}
    solid = cg.boundary(cg.GraphFamily(5, ["edges", "triangles", "two_stars"]))
    assert picture(solid, statistics=["edges", "two_stars"]).lines[0].get_ydata().max() == 30
    with pytest.raises(cg.InputError, match="one or two statistics"):
        picture(solid.polar)


def test_a_fit_on_its_polytope_and_its_distances():
    fit = cg.PenalizedMLE(MODEL, nx.house_graph()).solve()
    _, discs, _, seen = picture(fit).collections
    np.testing.assert_allclose(discs.get_sizes() / discs.get_sizes().sum(), fit.fitted)
    assert seen.get_offsets().tolist() == [[6, 1]]
    distances = cg.boundary(MODEL).distances(fit)
    np.testing.assert_array_equal(picture(distances).lines[0].get_xdata(), distances.distance)


def test_a_direction_of_recession():
    verdict = cg.Recession(MODEL, nx.cycle_graph(5)).solve()
    assert [bar.get_width() for bar in picture(verdict).patches] == [0, -1]
