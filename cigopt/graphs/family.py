"""Exponential random graph models that are small enough to be exact: Rinaldo et al. (2009)."""

import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cigopt.data.counts import Counts
from cigopt.data.labels import Rows, column_labels, positions_of
from cigopt.errors import InputError
from cigopt.graphs.counts import (
    BRING_A_TABLE,
    EXTENDED_NODES,
    ROUNDING,
    Term,
    built_in,
    count_graphs,
    measure,
    merge,
)
from cigopt.graphs.fit import GraphFit, GraphLimitFit
from cigopt.models.finite import FiniteFamily
from cigopt.util import validation as check
from cigopt.util.frozen import read_only
from cigopt.util.tables import column_names, labels_of
from cigopt.util.validation import Array

Terms = Term | Iterable[Term] | Mapping[Hashable, Term]


class GraphFamily(FiniteFamily):
    """Pr(graph) proportional to  exp(statistics(graph)' alpha),  over simple undirected graphs.

    A cell is one value of the statistics, and its base weight is the number of labelled graphs
    that have it. The data are a networkx graph, a list of them, or rows of their statistics.
    Probabilities and log-likelihoods are those of the cells.

    Args:
        nodes: At most 7; at most 9 for edges, triangles and two-stars alone.
        statistics: A list, or a dictionary by name, of "edges", "triangles", "two_stars",
            "degree_k" (the number of nodes of degree k), "degrees" (those for every k from 1), or
            functions of a graph whose nodes are 0, 1, ... A function that depends on which node is
            which is counted over every labelled graph, up to 6 nodes.

    Attributes:
        table: The statistics of each cell, as they were given.
        multiplicities: The number of graphs in each cell.
    """

    nodes: int | None
    terms: tuple[Term, ...] | None
    columns: tuple[Hashable, ...]
    table: Array
    multiplicities: Array
    fit_type, limit_type = GraphFit, GraphLimitFit

    def __init__(self, nodes: int, statistics: Terms = ("edges", "triangles")) -> None:
        size = check.integer("nodes", nodes, 2)
        check.within_limit("the graph", size, EXTENDED_NODES, "nodes", BRING_A_TABLE)
        names, terms = _read_terms(statistics, size)
        table, counts, self.is_labelled = count_graphs(size, terms)
        vars(self).update(_attributes(table, counts, names), nodes=size, terms=terms)
        self.title = f"{size} nodes: {', '.join(map(str, names))}"

    @classmethod
    def from_table(
        cls,
        table: ArrayLike,
        multiplicities: ArrayLike,
        statistics: Terms | None = None,
        nodes: int | None = None,
    ) -> Self:
        """A family of any size, from counts made elsewhere.

        Args:
            table: A row for each value of the statistics. Repeated rows are merged.
            multiplicities: How many graphs have each row.
            statistics: What the columns are, so that the data can be graphs. By default they are
                read from a pandas table's column names, if those are built in.
            nodes: The size that a graph must have, if known.
        """
        rows = check.matrix("table", table)
        multiplicities = Rows("table", table).align("multiplicities", multiplicities)[1]
        counts = check.vector("multiplicities", multiplicities, len(rows))
        possible = check.non_negative("multiplicities", counts) > 0
        size = None if nodes is None else check.integer("nodes", nodes, 2)
        names, terms = column_labels(table, rows.shape[1], "alpha"), None
        if statistics is not None:
            columns, (names, terms) = names, _read_terms(statistics, size)
            if set(columns) == set(names):
                rows = rows[:, positions_of("statistics", names, columns)]
        elif all(built_in(_spelling(str(name))) for name in names):
            terms = tuple(_spelling(str(name)) for name in names)
        if len(names) != rows.shape[1]:
            raise InputError(
                f"statistics names {len(names)} columns, but table has {rows.shape[1]}"
            )
        if not possible.any():
            raise InputError("multiplicities are all zero")
        return cls(2, "edges")._replace(
            **_attributes(*merge(rows[possible], counts[possible]), names),
            nodes=size,
            terms=terms,
            title=", ".join(map(str, names)),
        )

    def measure(self, graphs: Any) -> Array:
        """The statistics of a graph, or a row of them for each of a list of graphs."""
        if self.terms is None:
            raise InputError(
                "this family was not told what its columns are, so it cannot measure a graph; "
                "pass statistics= to from_table, or give the data as rows of statistics"
            )
        matrices = [self._adjacency(one) for one in ([graphs] if _is_graph(graphs) else graphs)]
        if len({len(matrix) for matrix in matrices}) != 1:
            raise InputError("data must hold one or more graphs with the same number of nodes")
        rows = measure(self.terms, np.array(matrices))
        return rows[0] if _is_graph(graphs) else rows

    def tabulate(self, data: Any) -> Counts:
        if isinstance(data, Counts):
            return super().tabulate(data)
        if not _is_graph(data) and np.iterable(data) and not hasattr(data, "shape"):
            data = list(data)
        if _is_graph(data) or (isinstance(data, list) and any(map(_is_graph, data))):
            data = self.measure(data)
        given = self._in_order(data)
        rows, width = check.numbers("data", given), self.table.shape[1]
        if rows.ndim > 2 or (rows.shape[-1:] != (width,) and (width > 1 or rows.ndim == 2)):
            raise InputError(
                f"data must be networkx graphs, or rows of {width} statistics; "
                f"got an array of shape {rows.shape}"
            )
        distinct, times = np.unique(rows.reshape(-1, width), axis=0, return_counts=True)
        counts = np.bincount([self._cell(row) for row in distinct], times, len(self.table))
        return Counts(counts, self.values)._replace(labels=self.labels)

    def _in_order(self, data: Any) -> Any:
        """A labelled table's statistics, matched by name. Its other columns are left out."""
        if len(self.columns) > 1 and labels_of(data) is not None and data.ndim == 1:
            data = data.to_frame().T
        labels = column_names(data) if len(getattr(data, "shape", ())) == 2 else None
        if labels is None or labels == tuple(range(len(labels))):
            return data
        spelled = {_spelling(str(label)): label for label in labels}
        if missing := [name for name in self.columns if _spelling(str(name)) not in spelled]:
            raise InputError(f"data has no statistic {missing[0]!r}; it has {list(labels)}")
        columns = (data[spelled[_spelling(str(name))]] for name in self.columns)
        return np.column_stack([check.vector("data", column) for column in columns])

    def _cell(self, row: Array) -> int:
        tolerance = 10 * ROUNDING * np.abs(self.table).max(axis=0)
        matches = np.flatnonzero((np.abs(self.table - row) <= tolerance).all(axis=1))
        if not matches.size:
            raise InputError(f"data has the statistics {row.tolist()}, which no graph here has")
        return int(matches[0])

    def _adjacency(self, graph: Any) -> Array:
        import networkx as nx

        check.instance("each of data", graph, nx.Graph, "a networkx graph")
        if graph.is_directed() or graph.is_multigraph() or nx.number_of_selfloops(graph):
            raise InputError("data must be simple graphs: undirected, with no loops or multi-edges")
        if self.nodes not in (None, len(graph)):
            raise InputError(
                f"data has a graph with {len(graph)} nodes, but the family has {self.nodes}; "
                f"isolated nodes count, so add them"
            )
        is_numbered = set(graph) == set(range(len(graph)))
        if self.is_labelled and not is_numbered:
            raise InputError("data must number its nodes from 0, since a statistic depends on them")
        return nx.to_numpy_array(graph, range(len(graph)) if is_numbered else None, weight=None)


def _attributes(table: Array, counts: Array, names: tuple[Hashable, ...]) -> dict[str, Any]:
    if len(table) < 2:
        raise InputError("statistics are the same for every graph, so there is nothing to fit")
    whole = (table % 1 == 0).all() and np.abs(table).max() < 2**53
    labels = tuple(map(tuple, (table.astype(int) if whole else table).tolist()))
    is_single = table.shape[1] == 1
    family = FiniteFamily(counts, table, table[:, 0] if is_single else None)
    return {
        "log_base": family.log_base,
        "statistics": family.statistics,
        "values": family.values,
        "labels": None if is_single else labels,
        "names": names,
        "columns": names,
        "table": family.statistics,
        "multiplicities": read_only(counts),
    }


def _read_terms(given: Terms, nodes: int | None) -> tuple[tuple[Hashable, ...], tuple[Term, ...]]:
    listed = given if np.iterable(given) and not isinstance(given, str) else [given]
    pairs = listed.items() if isinstance(listed, Mapping) else ((None, term) for term in listed)
    names: list[Hashable] = []
    terms: list[Term] = []
    for name, term in pairs:
        if callable(term):
            own = getattr(term, "__name__", "<lambda>")
            found = [(f"statistic[{len(names)}]" if own == "<lambda>" else own, term)]
        elif term == "degrees" and nodes is not None:
            name, found = None, [(f"degree_{k}", f"degree_{k}") for k in range(1, nodes)]
        elif isinstance(term, str) and built_in(_spelling(term)):
            found = [(term, _spelling(term))]
        else:
            raise InputError(
                f"statistics must be 'edges', 'triangles', 'two_stars', 'degree_k' for a number k, "
                f"'degrees' or functions of a graph; got {term!r}"
            )
        names += [label if name is None else name for label, _ in found]
        terms += [one for _, one in found]
    if not terms or len(set(terms)) < len(terms):
        raise InputError("statistics must list at least one statistic, and none twice")
    return tuple(names), tuple(terms)


def _spelling(name: str) -> str:
    """One spelling for "two-stars", "two stars" and "twostars", and for "degree2"."""
    return re.sub(r"^(two|degree)[-_ ]?(?=stars|\d)", r"\1_", name)


def _is_graph(value: object) -> bool:
    return hasattr(value, "adj") and hasattr(value, "is_directed")
