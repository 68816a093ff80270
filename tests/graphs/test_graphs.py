"""Graph families, against published counts and an enumeration by networkx."""

from collections import Counter
from itertools import combinations, compress, product
from math import comb

import cloudpickle
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cigopt as cg
from tests.support import assert_digits

KITE = nx.Graph([(0, 1), (0, 2), (1, 2), (1, 3), (2, 3), (3, 4)])


def every_graph(nodes):
    pairs = list(combinations(range(nodes), 2))
    for chosen in product([0, 1], repeat=len(pairs)):
        graph = nx.empty_graph(nodes)
        graph.add_edges_from(compress(pairs, chosen))
        yield graph


def counts_of(model):
    return dict(zip(map(tuple, model.table), model.multiplicities, strict=True))


@pytest.mark.parametrize(
    ("nodes", "cells", "triangle_free"),
    [(7, 110, 133_501), (8, 228, 4_682_270), (9, 444, 246_348_115)],
)
def test_edges_and_triangles(nodes, cells, triangle_free):
    model = cg.GraphFamily(nodes, ["edges", "triangles"])
    assert len(model.table) == cells
    assert model.multiplicities[model.table[:, 1] == 0].sum() == triangle_free
    pairs = comb(nodes, 2)
    by_edges = np.bincount(model.table[:, 0].astype(int), model.multiplicities)
    assert by_edges.tolist() == [comb(pairs, k) for k in range(pairs + 1)]


@pytest.mark.parametrize("nodes", [8, 9])
def test_two_stars_past_the_atlas(nodes):
    model = cg.GraphFamily(nodes, ["two-stars", "triangles", "edges"])
    stars, triangles, edges = model.table.T
    # With m edges, a given k are all present with probability C(m, k) / C(pairs, k).
    pairs, triples = comb(nodes, 2), comb(nodes, 3)
    for m in range(pairs + 1):
        means = np.average([stars, triangles], axis=1, weights=model.multiplicities * (edges == m))
        expected = 3 * triples * comb(m, 2) / comb(pairs, 2), triples * comb(m, 3) / comb(pairs, 3)
        np.testing.assert_allclose(means, expected)
    cubic = model.multiplicities[(edges == 12) & (stars == 24)].sum()
    assert nodes == 9 or cubic == 19_355  # Labelled cubic graphs on 8 nodes.


def test_every_kind_of_statistic_against_enumeration():
    def by_hand(graph):
        degrees = [degree for _, degree in graph.degree]
        stars, triangles = sum(comb(d, 2) for d in degrees), sum(nx.triangles(graph).values()) / 3
        return (
            graph.size(),
            triangles,
            stars,
            degrees.count(1),
            nx.number_connected_components(graph),
        )

    terms = ["edges", "triangles", "two_stars", "degree_1", nx.number_connected_components]
    model = cg.GraphFamily(5, terms)
    assert counts_of(model) == Counter(map(by_hand, every_graph(5)))
    assert model.names[-1] == "number_connected_components"
    assert cg.GraphFamily(4, "degrees").measure(nx.star_graph(3)).tolist() == [3, 0, 1]


def test_a_statistic_that_depends_on_labels_is_counted_over_labelled_graphs():
    def within(graph):
        return sum(one % 2 == other % 2 for one, other in graph.edges)

    model = cg.GraphFamily(5, {"ties": "edges", "within": within})
    assert counts_of(model) == {
        (a + b, a): comb(4, a) * comb(6, b) for a in range(5) for b in range(7)
    }
    np.testing.assert_allclose(cg.PenalizedMLE(model, KITE).solve().alpha, [np.log(2), -np.log(2)])
    with pytest.raises(cg.InputError, match="number its nodes"):
        model.measure(nx.relabel_nodes(KITE, str))
    with pytest.raises(cg.InputError, match="limit is 6"):
        cg.GraphFamily(7, [within])


def test_rounding_in_a_statistic_makes_no_new_cell():
    model = cg.GraphFamily(5, ["edges", nx.average_clustering])
    exact = {(graph.size(), round(nx.average_clustering(graph), 9)) for graph in every_graph(5)}
    assert (len(model.table), model.is_labelled) == (len(exact), False)


def test_edges_alone_are_independent_coins():
    graphs = [KITE, nx.path_graph("abcde"), nx.empty_graph(5)]
    fit = cg.PenalizedMLE(cg.GraphFamily(5, ["edges"]), graphs).solve()
    np.testing.assert_allclose(fit.fitted, stats.binom.pmf(range(11), 10, 1 / 3))
    assert fit.standard_errors() == pytest.approx(np.sqrt(1 / 10 + 1 / 20))


def test_a_graph_on_an_edge_of_the_polytope():
    model, diamond = cg.GraphFamily(4, ["edges", "triangles"]), nx.diamond_graph()
    direction = cg.Recession(model, diamond).solve().direction
    np.testing.assert_allclose(2 * direction / direction[0], [2, -1])
    with pytest.warns(cg.BoundaryWarning):
        fit = cg.PenalizedMLE(model, diamond).solve()
    assert model.table[fit.fitted > 0].tolist() == [[4, 0], [5, 2], [6, 4]]
    assert_digits(fit.fitted[fit.fitted > 0], "0.18301 0.63397 0.18301")
    assert (fit.exists, fit.degenerate) == (False, False)


def test_degeneracy_is_apart_from_existence():
    model = cg.GraphFamily(9, ["edges", "triangles"])
    clique = nx.disjoint_union(nx.complete_graph(7), nx.empty_graph(2))
    fit = cloudpickle.loads(cloudpickle.dumps(cg.PenalizedMLE(model, clique).solve()))
    assert (fit.exists, fit.degenerate) == (True, True)
    np.testing.assert_allclose(fit.fitted @ model.table, [21, 35])
    assert "Degenerate" in repr(fit)
    assert not cg.PenalizedMLE(model, nx.wheel_graph(9)).solve().degenerate


def test_constraints_intervals_and_sensitivity():
    model = cg.GraphFamily(5)
    problem = cg.PenalizedMLE(model, KITE)
    coins = problem.subject_to(lambda v: v.alpha[1] == 0).solve()
    assert coins.alpha[0] == pytest.approx(np.log(6 / 4))
    drop = 2 * (problem.solve().loglik - coins.loglik)
    assert problem.test("triangles").statistic == pytest.approx(drop)
    alone = cg.sensitivity(model, KITE)
    assert alone.empirical is None
    assert alone.working.low < 6 < alone.working.high
    sample = [nx.gnp_random_graph(5, 0.5, seed) for seed in range(30)]
    free = cg.EmpiricalLikelihood([graph.size() for graph in sample]).interval()
    assert cg.sensitivity(model, sample).empirical.low == pytest.approx(free.low, abs=1e-3)


def test_a_table_gives_the_same_fit():
    model = cg.GraphFamily(5)
    table = pd.DataFrame(np.tile(model.table[::-1], (2, 1)), columns=["edges", "triangles"])
    halves = np.tile(model.multiplicities[::-1], 2) / 2
    expected = cg.PenalizedMLE(model, KITE).solve().alpha
    named, bare = (cg.GraphFamily.from_table(one, halves) for one in (table, table.to_numpy()))
    shuffled = pd.DataFrame({"triangles": [2], "edges": [6]})
    for family, data in ((named, KITE), (named, shuffled), (bare, [6, 2]), (bare, [[6, 2]] * 2)):
        np.testing.assert_allclose(cg.PenalizedMLE(family, data).solve().alpha, expected)
    with pytest.raises(cg.InputError, match="cannot measure a graph"):
        cg.PenalizedMLE(bare, KITE)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: cg.GraphFamily(10, ["edges"]), "limit is 9"),
        (lambda: cg.GraphFamily(8, ["edges", "degree_0"]), "limit is 7"),
        (lambda: cg.GraphFamily(1), "at least 2"),
        (lambda: cg.GraphFamily(4, ["squares"]), "got 'squares'"),
        (lambda: cg.GraphFamily(4, []), "at least one"),
        (lambda: cg.GraphFamily(4, ["edges", "edges"]), "none twice"),
        (lambda: cg.GraphFamily(4, [nx.diameter]), "'diameter' must give a finite number"),
        (lambda: cg.GraphFamily(2, ["triangles"]), "same for every graph"),
        (lambda: cg.GraphFamily.from_table([[0], [1]], [1, -1]), "negative"),
        (lambda: cg.GraphFamily(4).tabulate(KITE), "5 nodes"),
        (lambda: cg.GraphFamily(5).tabulate(KITE.to_directed()), "undirected"),
        (lambda: cg.GraphFamily(2, "edges").tabulate(nx.Graph([(0, 0), (0, 1)])), "no loops"),
        (lambda: cg.GraphFamily(5).tabulate([KITE, 3]), "networkx graph"),
        (lambda: cg.GraphFamily(5).tabulate([]), "empty"),
        (lambda: cg.GraphFamily(5).tabulate([1, 1]), "no graph here has"),
        (lambda: cg.GraphFamily(5).tabulate(nx.to_numpy_array(KITE)), "rows of 2 statistics"),
    ],
)
def test_bad_input(build, cause):
    with pytest.raises(cg.InputError, match=cause):
        build()
