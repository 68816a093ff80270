"""How many labelled graphs have each value of some statistics."""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import permutations, product
from math import comb, factorial
from typing import Any, TypeAlias

import numpy as np

from cigopt.errors import InputError
from cigopt.util import validation as check
from cigopt.util.frozen import read_only
from cigopt.util.validation import Array

# A built-in statistic's name, or a function of a graph.
Term: TypeAlias = str | Callable[[Any], float]

ATLAS_NODES = 7
EXTENDED_NODES = 9
LABELLED_NODES = 6
BRING_A_TABLE = "For a larger network, bring the counts to GraphFamily.from_table."
# These can be updated as nodes are added, which takes them two nodes past the atlas.
ADDITIVE = ("edges", "triangles", "two_stars")
# Values of a user's statistic that agree to this share of its size are one value.
ROUNDING = 1e-12


def built_in(name: str) -> Callable[[Array], Array] | None:
    """The named statistic, as a function of a stack of adjacency matrices."""
    if degree := re.fullmatch(r"degree_(\d+)", name):
        return lambda A: (A.sum(-1) == int(degree[1])).sum(-1)
    statistics: dict[str, Callable[[Array], Array]] = {
        "edges": lambda A: A.sum((-1, -2)) / 2,
        "triangles": lambda A: ((A @ A) * A).sum((-1, -2)) / 6,
        "two_stars": lambda A: (A.sum(-1) * (A.sum(-1) - 1)).sum(-1) / 2,
    }
    return statistics.get(name)


def measure(terms: Sequence[Term], adjacency: Array) -> Array:
    """A row of statistics for each of a stack of adjacency matrices."""
    columns = []
    for term in terms:
        compute = built_in(term) if isinstance(term, str) else partial(_call, term)
        assert compute is not None
        columns.append(compute(adjacency))
    return np.column_stack(columns).astype(float)


def count_graphs(nodes: int, terms: Sequence[Term]) -> tuple[Array, Array, bool]:
    """The distinct rows of statistics, how many graphs have each, and whether labels matter."""
    if nodes > ATLAS_NODES:
        if not all(term in ADDITIVE for term in terms):
            advice = f"Only {', '.join(ADDITIVE)} go up to {EXTENDED_NODES}. {BRING_A_TABLE}"
            check.within_limit("the graph", nodes, ATLAS_NODES, "nodes", advice)
        return *_extended(nodes, tuple(terms)), False
    adjacency, counts = _atlas(nodes)
    rows = measure(terms, adjacency)
    labelled = _depends_on_labels(terms, adjacency, rows)
    if labelled:
        advice = "That is the limit for a statistic that depends on which node is which."
        check.within_limit("the graph", nodes, LABELLED_NODES, "nodes", advice)
        rows, counts = measure(terms, _all_graphs(nodes)), np.ones(2 ** comb(nodes, 2))
    return *merge(rows, counts), labelled


def merge(rows: Array, counts: Array) -> tuple[Array, Array]:
    """The distinct rows, in order, with their total counts. Rounding does not tell rows apart."""
    tidy = np.array(rows)
    for column in tidy.T:
        values, position = np.unique(column, return_inverse=True)
        is_new = np.diff(values, prepend=-np.inf) > ROUNDING * np.abs(values).max()
        column[:] = values[is_new][is_new.cumsum() - 1][position]
    distinct, cell = np.unique(tidy + 0.0, axis=0, return_inverse=True)
    return distinct, np.bincount(cell, counts)


def _call(statistic: Callable[[Any], float], adjacency: Array) -> Array:
    import networkx as nx

    name, values = getattr(statistic, "__name__", "a statistic"), []
    for matrix in np.triu(adjacency):
        graph = nx.empty_graph(len(matrix))
        graph.add_edges_from(np.argwhere(matrix).tolist())
        try:
            values.append(check.scalar("its value", statistic(graph)))
        except Exception as error:
            raise InputError(
                f"statistic {name!r} must give a finite number for every graph; it failed on the "
                f"graph with edges {list(graph.edges)}: {error}"
            ) from error
    return np.array(values)


def _depends_on_labels(terms: Sequence[Term], adjacency: Array, rows: Array) -> bool:
    """Whether relabelling each of the atlas's graphs at random changes a user's statistic."""
    own = [j for j, term in enumerate(terms) if callable(term)]
    if not own:
        return False
    count, nodes, _ = adjacency.shape
    rng, tolerance = np.random.default_rng(0), ROUNDING * np.abs(rows[:, own]).max(axis=0)
    for _ in range(1 + 1000 // count):
        order = rng.permuted(np.tile(np.arange(nodes), (count, 1)), axis=1)
        shuffled = adjacency[np.arange(count)[:, None, None], order[:, :, None], order[:, None]]
        if (np.abs(measure([terms[j] for j in own], shuffled) - rows[:, own]) > tolerance).any():
            return True
    return False


def _all_graphs(nodes: int) -> Array:
    first, second = np.triu_indices(nodes, 1)
    adjacency = np.zeros((2**first.size, nodes, nodes))
    adjacency[:, first, second] = adjacency[:, second, first] = _subsets(first.size)
    return adjacency


def _subsets(size: int) -> Array:
    return np.array(list(product((0, 1), repeat=size)))


@cache
def _atlas(nodes: int) -> tuple[Array, Array]:
    """One graph of each shape, and its number of labellings: n! over its automorphisms."""
    import networkx as nx

    graphs = [graph for graph in nx.graph_atlas_g() if len(graph) == nodes]
    adjacency = np.zeros((len(graphs), nodes, nodes))
    for matrix, graph in zip(adjacency, graphs, strict=True):
        for one, other in graph.edges:
            matrix[one, other] = matrix[other, one] = 1
    first, second = np.triu_indices(nodes, 1)
    bit = np.zeros((nodes, nodes))
    bit[first, second] = bit[second, first] = 2.0 ** np.arange(first.size)
    orders = np.array(list(permutations(range(nodes))))
    codes = adjacency[:, first, second] @ bit[orders[:, first], orders[:, second]].T
    automorphisms = (codes == codes[:, :1]).sum(axis=1)
    return read_only(adjacency), read_only(factorial(nodes) / automorphisms)


@cache
def _extended(nodes: int, names: tuple[str, ...]) -> tuple[Array, Array]:
    """Add one or two nodes to each graph of the atlas, joined to every subset of its nodes.

    The statistics are the digits of one integer key, so that a change in them is one addition.
    """
    adjacency, counts = _atlas(ATLAS_NODES)
    most = measure(names, 1 - np.eye(nodes)[None])[0].astype(int) + 1
    place = dict(zip(names, np.cumprod(np.append(1, most[:0:-1]))[::-1], strict=True))
    edge, triangle, star = (place.get(name, 0) for name in ADDITIVE)
    subsets = _subsets(ATLAS_NODES)
    size = subsets.sum(axis=1)
    inside = ((subsets @ adjacency) * subsets).sum(axis=2) / 2
    stars = adjacency.sum(axis=2) @ subsets.T + size * (size - 1) / 2
    joined = (edge * size + triangle * inside + star * stars).astype(np.intp)
    keys = (measure(ADDITIVE, adjacency) @ [edge, triangle, star]).astype(np.intp)[:, None] + joined
    totals = np.zeros(most.prod())
    if nodes == ATLAS_NODES + 1:
        np.add.at(totals, keys, counts[:, None])
    else:
        shared = subsets @ subsets.T
        linked = edge + triangle * shared + star * (size[:, None] + size)
        between = np.array([star * shared, star * shared + linked])
        for count in np.unique(counts):
            alike = np.flatnonzero(counts == count)
            for part in np.array_split(alike, 1 + alike.size // 16):
                both = keys[part, None, :, None] + joined[part, None, None, :] + between
                totals += count * np.bincount(both.ravel(), minlength=totals.size)
    seen = np.flatnonzero(totals)
    rows = np.column_stack(np.unravel_index(seen, most)).astype(float)
    return read_only(rows), read_only(totals[seen])
