"""Existence, limit fits, polytopes and graph families."""

from functools import cache, partial
from itertools import product

import networkx as nx
import numpy as np
import statsmodels.api as sm
from scipy import optimize, sparse

import cigopt as cg
from cigopt.graphs import counts as graph_counts
from tests.benchmarks.harness import Job, run_r
from tests.closure_oracles import interactions
from tests.support import SHARED, shared_data

DETECT = """
seconds <- system.time(found <- detect_separation(input$X, input$y, family = binomial()))[[3]]
result <- as.numeric(found$outcome)
"""


def jobs():
    yield from _regressions()
    yield from _table()
    yield from _graphs()
    yield from _polytopes()
    yield from _distances()


@cache
def _logistic(size, kind):
    rng, width = np.random.default_rng(size), 20 if size > 100 else 4
    X = np.column_stack([np.ones(size), rng.normal(size=(size, width - 1))])
    eta = X @ rng.normal(size=width)
    y = eta > (0 if kind == "complete" else 3 * rng.logistic(size=size))
    if kind == "quasi":
        X[:, -1] = rng.random(size) < 0.05
        y |= X[:, -1] > 0
    return X, 1.0 * y


def _regressions():
    for size, kind in product((100, 10**4, 10**5), ("complete", "quasi", "no")):
        X, y = _logistic(size, kind)
        name = f"{kind} separation, {size:,} x {X.shape[1]}"

        def pose(make, X=X, y=y):
            return make(cg.GLM(X, cg.Binomial()), y)

        def signed(make, pose=pose):
            return pose(make).subject_to(lambda v: v.alpha[-1] >= -5).solve()

        peer = partial(run_r, "detectseparation", DETECT, {"X": X, "y": y})
        yield Job(
            f"verdict, {name}",
            lambda pose=pose: 1 - pose(cg.Recession).solve().exists,
            peer if size == 10**4 and kind != "no" else None,
            "detectseparation",
            50,
        )
        if kind == "no":
            yield Job(
                f"fit with its existence check, {name}",
                lambda pose=pose: pose(cg.PenalizedMLE).solve().alpha,
                lambda X=X, y=y: sm.GLM(y, X, sm.families.Binomial()).fit().params,
                "statsmodels",
                2,
            )
        else:
            yield Job(f"limit fit, {name}", lambda pose=pose: pose(cg.PenalizedMLE).solve())
        if kind == "quasi":
            yield Job(f"verdict, constrained, {name}", partial(signed, cg.Recession))
            yield Job(f"limit fit, constrained, {name}", partial(signed, cg.PenalizedMLE))
            yield Job(
                f"one-sided interval, {name}", lambda pose=pose: pose(cg.PenalizedMLE).interval(-1)
            )


def _table():
    if not (SHARED / "data").is_dir():
        return
    table = shared_data("geyer_bigcategorical")
    X, y = sparse.csr_array(interactions(table.iloc[:, :-1].to_numpy(), 4)), table.y.to_numpy()

    def one_lp():
        t = sparse.eye_array(y.size, format="csc")[:, y == 0]
        system, cost = (
            sparse.hstack([X, t], format="csr"),
            np.append(np.zeros(781), -np.ones(t.shape[1])),
        )
        bounds = [(None, None)] * 781 + [(0, 1)] * t.shape[1]
        zeros = np.zeros(y.size)
        return -optimize.linprog(
            cost, system[y == 0], zeros[y == 0], system[y > 0], zeros[y > 0], bounds
        ).fun

    model = cg.GLM(X, cg.Poisson())
    yield Job(
        "verdict, 1,024 x 781 table",
        lambda: cg.Recession(model, y).solve().value,
        one_lp,
        "one sparse LP",
    )
    yield Job("limit fit, 1,024 x 781 table", lambda: cg.PenalizedMLE(model, y).solve())


def _graphs():
    def build(*arguments):
        graph_counts._atlas.cache_clear()
        graph_counts._extended.cache_clear()
        return cg.GraphFamily(*arguments)

    for nodes in (5, 7, 9):
        yield Job(f"edge-triangle table, {nodes} nodes", partial(build, nodes))
    yield Job("table with two-stars, 9 nodes", partial(build, 9, graph_counts.ADDITIVE))
    yield Job("table of a user's statistic, 7 nodes", partial(build, 7, ["edges", nx.transitivity]))
    problem = cg.PenalizedMLE(cg.GraphFamily(9), nx.wheel_graph(9))
    yield Job("graph fit, 9 nodes", problem.solve)
    yield Job(
        "graph fit, constrained, 9 nodes", problem.subject_to(lambda v: v.alpha[1] >= 0).solve
    )


def _polytopes():
    for size in (13, 100, 1000):
        model = cg.FiniteFamily(np.ones(size), np.arange(size)[:, None] ** np.arange(1.0, 4))
        pi = np.full(size, 1 / size)
        yield Job(f"facets, cubic on {size:,} cells", lambda m=model: cg.boundary(m).facets)
        yield Job(
            f"distance to every face, cubic on {size:,} cells",
            lambda m=model, pi=pi: cg.boundary(m).distances(pi),
        )
    for size, width in ((100, 10), (1000, 300), (10_000, 300)):
        points = np.random.default_rng(0).integers(2, size=(size, width))
        boundary = cg.boundary(cg.FiniteFamily(np.ones(size), points))
        yield Job(
            f"face of a point, {size:,} x {width}",
            partial(boundary.face_of, points[:3].mean(axis=0)),
        )


def _distances():
    for size in (10, 1000, 10_000):
        rng = np.random.default_rng(size)
        distance = cg.BoundaryDistance(rng.dirichlet(np.full(size, 5)), np.arange(size) % 3 == 0)
        generators = np.abs(rng.normal(size=(size, 10)))
        projection = cg.ConeProjection(generators, rng.normal(size=10))
        for name, problem, constraint in (
            ("distance", distance, lambda v, size=size: v.pi[1] <= 0.1 / size),
            ("projection", projection, lambda v: v.projection[0] >= 1),
        ):
            yield Job(f"{name}, size {size:,}", problem.solve)
            yield Job(f"{name}, constrained, size {size:,}", problem.subject_to(constraint).solve)
