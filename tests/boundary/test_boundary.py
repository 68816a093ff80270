"""Mean polytopes, against known face numbers, brute force and Theorem 3."""

import itertools
from collections import Counter
from math import comb

import cloudpickle
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cigopt as cg
from tests import closure_oracles as oracle
from tests.support import CONIC


def hull(points):
    return cg.boundary(cg.FiniteFamily(np.ones(len(points)), points))


def grid(levels, dimension):
    return np.array(list(itertools.product(range(levels), repeat=dimension)), dtype=float)


def face_numbers(boundary):
    counts = Counter(face.dimension for face in boundary.faces)
    return [counts[k] for k in range(boundary.dimension)]


def test_the_edge_triangle_polytope():
    boundary = cg.boundary(cg.GraphFamily(9, ["edges", "triangles"]))
    assert boundary.vertices.tolist() == [[0, 0], [20, 0], [27, 27], [30, 44], [32, 56], [36, 84]]
    assert len({cell for facet in boundary.facets for cell in facet.cells}) == 29
    assert "6 vertices, 6 facets" in repr(cloudpickle.loads(cloudpickle.dumps(boundary)))


@pytest.mark.parametrize(("levels", "dimension"), [(4, 1), (4, 2), (3, 3), (3, 4), (2, 6)])
def test_cubes_full_of_ties(levels, dimension):
    boundary = hull(np.tile(grid(levels, dimension), (2, 1)))
    assert face_numbers(boundary) == [
        comb(dimension, k) * 2 ** (dimension - k) for k in range(dimension)
    ]
    assert all(face.cells.size == 2 * levels**face.dimension for face in boundary.faces)
    lattice = boundary.lattice
    assert len(lattice) == 3**dimension + 1
    assert nx.dag_longest_path_length(lattice) == dimension + 1
    assert lattice.number_of_edges() == 2 * dimension * 3 ** (dimension - 1) + 2**dimension


@pytest.mark.parametrize(("size", "degree", "facets"), [(500, 3, 996), (41, 4, 779), (14, 6, 210)])
def test_polynomial_families_have_cyclic_polytopes(size, degree, facets):
    boundary = hull(np.arange(size)[:, None] ** np.arange(1.0, degree + 1))
    assert (len(boundary.vertices), len(boundary.facets)) == (size, facets)


@pytest.mark.parametrize(("levels", "facets"), [(2, 16), (3, 207)])
def test_tables_with_no_three_way_interaction(levels, facets):
    boundary = cg.boundary(cg.GLM(oracle.interactions(grid(levels, 3), 2), cg.Poisson()))
    assert (len(boundary.facets), len(boundary.lineality)) == (facets, 1)


def test_a_segment_and_a_point():
    segment = hull([[0, 0, 7], [1, 2, 7], [1, 2, 7], [3, 6, 7]])
    assert segment.vertices.tolist() == [[0, 0, 7], [3, 6, 7]]
    assert sorted(segment.lattice) == [(), (0,), (0, 1, 2, 3), (3,)]
    assert segment.contains([2, 4, 7])
    assert not segment.contains([2, 4, 7.001])
    point = hull([[1, 2], [1, 2]])
    assert (point.dimension, point.vertices.tolist(), point.facets) == (0, [[1, 2]], ())
    assert (len(point.lattice), point.distances([0.5, 0.5]).faces) == (2, ())
    assert point.contains([1, 2])


def facets_by_brute_force(points):
    lifted, found = np.column_stack([points, np.ones(len(points))]), set()
    for rows in itertools.combinations(lifted, points.shape[1]):
        sides = np.round([np.linalg.det([*rows, point]) for point in lifted])
        if sides.any() and (sides.min() >= 0 or sides.max() <= 0):
            found.add(tuple(np.flatnonzero(sides == 0)))
    return found


@given(st.integers(0, 2**32 - 1), st.sampled_from([1, 2, 3, 4, 6]))
def test_facets_agree_with_brute_force_when_flat_and_in_any_units(seed, dimension):
    rng = np.random.default_rng(seed)
    points = oracle.small_design(rng, 9, dimension + 1)[:, 1:]
    flat = np.column_stack([points, points @ rng.integers(-2, 3, dimension)]) + rng.integers(9)
    boundary = hull(flat * 10 ** rng.uniform(-9, 9, dimension + 1))
    assert {tuple(facet.cells) for facet in boundary.facets} == facets_by_brute_force(points)
    assert sum((-1) ** k * n for k, n in enumerate(face_numbers(boundary))) == 1 - (-1) ** dimension
    for face in boundary.faces[:: 1 + len(boundary.faces) // 4]:
        assert np.array_equal(np.flatnonzero(boundary.limit(face.normal)), face.cells)
        found = boundary.face_of(face.vertices.mean(axis=0))
        assert (found.cells.tolist(), found.dimension) == (face.cells.tolist(), face.dimension)


def test_the_polar_of_a_cube_and_its_normal_cones():
    boundary = hull(grid(2, 3) * [2, 4, 8])
    expected = np.vstack([np.diag([1, 0.5, 0.25]), -np.diag([1, 0.5, 0.25])])
    assert set(map(tuple, boundary.polar.vertices.round(12))) == set(map(tuple, expected))
    assert set(map(tuple, boundary.face_of([2, 4, 3]).normal_cone)) == {(1, 0, 0), (0, 1, 0)}
    assert all(
        facet.offset == (boundary.vertices @ facet.normal).max() for facet in boundary.facets
    )


def test_the_limit_is_where_the_family_goes():
    model = cg.GraphFamily(4)
    alpha, direction = np.array([0.3, -0.1]), np.array([2, -1]) / np.sqrt(5)
    far = model.probabilities(alpha + 200 * direction)
    np.testing.assert_allclose(cg.boundary(model).limit(direction, alpha), far, atol=1e-12)
    np.testing.assert_allclose(cg.boundary(model).limit([0, 0]), model.multiplicities / 64)


def test_distances_are_those_of_theorem_3_nearest_first():
    model = cg.FiniteFamily.binomial(4, "altham")
    fit = cg.PenalizedMLE(model, cg.Counts([1, 5, 9, 3, 2])).solve()
    found = cg.boundary(model).distances(fit)
    assert (len(found.faces), found.faces[0].cells.tolist()) == (10, [1, 2])
    assert (np.diff(found.to_frame().distance) >= 0).all()
    for face, squared in zip(found.faces, found.squared, strict=True):
        problem = cg.BoundaryDistance(fit.fitted, np.setdiff1d(range(5), face.cells))
        assert squared == pytest.approx(problem.solve("CLARABEL").value, rel=1e-5)
    extreme = cg.boundary(cg.FiniteFamily.binomial(2)).distances([1, 1e-40, 0]).squared
    assert extreme.tolist() == [1e-40, np.inf]


def test_in_hundreds_of_dimensions_listing_is_refused_and_the_rest_works():
    points = 1.0 * (np.random.default_rng(0).random((600, 200)) < 0.5)
    boundary = hull(points)
    for name in ("vertices", "facets", "polar", "lattice"):
        with pytest.raises(cg.InputError, match="too large to list"):
            getattr(boundary, name)
    assert "too many facets" in repr(boundary)
    assert boundary.face_of(points.mean(axis=0)).dimension == 200
    assert not boundary.contains(np.full(200, 0.99))
    face = boundary.face_of(points[:3].mean(axis=0))
    assert face.cells.tolist() == np.flatnonzero(boundary.limit(face.normal)).tolist() == [0, 1, 2]


@pytest.mark.parametrize("solver", ["HIGHS", *CONIC])
def test_membership_by_each_solver(solver):
    boundary = hull(grid(3, 2))
    assert boundary.face_of([2, 0.5], solver).cells.tolist() == [6, 7, 8]
    assert not boundary.contains([2.1, 0.5], solver)


def test_bad_input():
    boundary = hull(grid(2, 2))
    for call, cause in [
        (lambda: cg.boundary([[0, 1]]), "finite family"),
        (lambda: cg.boundary(cg.GLM(np.eye(2), cg.Binomial())), "Recession"),
        (lambda: boundary.limit([1, 2, 3]), "length 2"),
        (lambda: boundary.face_of([2, 2]), "outside"),
        (lambda: boundary.distances([1, 1, 1, 1]), "sum to 1"),
        (lambda: hull(np.eye(30)).lattice, "over 100,000 faces"),
    ]:
        with pytest.raises(cg.InputError, match=cause):
            call()
