"""A factor that is eliminated gives what the dense design does, at any number of levels."""

import itertools
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special

import cigopt as cg
from cigopt.data.levels import levels_of

pytestmark = pytest.mark.filterwarnings("ignore::cigopt.BoundaryWarning")


def panel(seed, levels=56, each=8):
    rng = np.random.default_rng(seed)
    size = levels * each
    g, x, z = rng.permutation(size) % levels, rng.normal(size=size), rng.normal(size=size)
    eta = 0.4 * x - 0.2 * z + rng.normal(0, 0.4, levels)[g]
    columns = {
        "count": rng.poisson(np.exp(1 + eta)),
        "real": eta + rng.normal(size=size),
        "time": rng.gamma(4, np.exp(eta) / 4),
        "hits": rng.binomial(30, special.expit(eta)),
        "yes": 1 * (rng.logistic(size=size) < eta),
    }
    return pd.DataFrame({"g": g, "h": rng.integers(5, size=size), "x": x, "z": z, **columns})


def both(formula, data, family, link=None, order=slice(None)):
    """The fits of one design, held as a sparse matrix and as an array."""
    X = cg.glm(formula, data, family, link).model.X[:, order]
    assert levels_of(X) is not None
    y = data[formula.split()[0]].to_numpy()
    return [cg.PenalizedMLE(cg.GLM(one, family, link), y).solve() for one in (X, X.toarray())]


def answers(fit, data):
    intervals = [{}, {"calibration": "robust"}, {"cluster": data.g}, {"cluster": data.h}]
    ends = [(one.low, one.high) for one in (fit.interval(1, **how) for how in intervals)]
    errors = [fit.standard_errors(kind) for kind in ("auto", "observed", "HC3", "HC1")]
    errors += [fit.standard_errors(cluster=data.h), fit.covariance("HC0").diagonal()]
    tests = fit.test(cg.Joint(1, 2), [0.35, -0.15]).pvalue, fit.test(1, 0.35).pvalue
    return np.concatenate([fit.alpha, *ends, *errors, tests, fit.leverage, [fit.aic, fit.df]])


@pytest.mark.parametrize(
    ("response", "family", "link"),
    [
        ("count", cg.Poisson(), None),
        ("real", cg.Normal(), None),
        ("time", cg.Gamma(), "log"),
        ("time", cg.Normal(), "log"),
        ("count", cg.NegativeBinomial(20), None),
        ("hits", cg.Binomial(30), "probit"),
    ],
)
def test_every_answer_is_that_of_the_dense_design(response, family, link):
    data = panel(0)
    found = [answers(fit, data) for fit in both(f"{response} ~ x + z + C(g)", data, family, link)]
    assert_allclose(*found, rtol=2e-5, atol=1e-8)


def test_a_second_factor_and_shuffled_columns():
    data = panel(1)
    data["k"] = np.random.default_rng(0).permutation(len(data)) % 60
    data = pd.concat([data, data.assign(g=data.g + 56 * (1 + data.index % 2))], ignore_index=True)
    order = np.r_[0:3, 3 + np.random.default_rng(0).permutation(data.g.nunique() + 58)]
    ours, dense = both("real ~ x + z + C(g) + C(k)", data, cg.Normal(), order=order)
    assert_allclose([ours.alpha, ours.standard_errors()], [dense.alpha, dense.standard_errors()])


@pytest.mark.parametrize("empty", [[3, 20, 21, 40, 41, 55], [0, 7, 8, 9, 30]])
def test_levels_with_no_counts_go_to_the_limit(empty):
    data = panel(2)
    data.loc[data.g.isin(empty), "count"] = 0
    ours, dense = both("count ~ x + z + C(g)", data, cg.Poisson())
    assert_array_equal(ours.fixed, data.g.isin(empty))
    assert_allclose(answers(ours, data), answers(dense, data), rtol=2e-5, atol=1e-8)
    level = np.eye(ours.alpha.size)[2 + empty[1]] - np.eye(ours.alpha.size)[3]
    assert ours.interval(level).high == pytest.approx(dense.interval(level).high, rel=1e-5)
    assert cg.Recession(ours.model, data["count"].to_numpy()).solve().certificate.check()


def test_separated_levels_of_a_logistic_fit():
    data = panel(3, each=4)
    data.loc[data.g == 0, "yes"] = 0
    ours, dense = both("yes ~ x + z + C(g)", data, cg.Binomial())
    assert {*map(str, ours.alpha[3:])} == {"inf", "nan"}
    assert_allclose(ours.alpha, dense.alpha, rtol=1e-7)
    assert ours.interval(1).low == pytest.approx(dense.interval(1).low, rel=1e-6)


def test_what_the_levels_span_is_not_estimable():
    data = panel(4).assign(of_level=lambda d: np.sqrt(d.g % 3), w=lambda d: 1 * (d.g != 9))
    plain = cg.glm("count ~ x + C(g)", data, "poisson", weights="w").solve()
    assert plain.aliased == ("C(g)[T.9]",)
    fit = cg.glm("count ~ x + of_level + C(g)", data, "poisson", weights="w").solve()
    moved = [f"C(g)[T.{j}]" for j in range(56) if j % 3 or j == 9]
    assert fit.aliased == ("of_level", *moved)
    assert fit.interval("x").low == pytest.approx(plain.interval("x").low)
    assert_allclose(
        fit.predict(data[:40], confidence_level=None),
        plain.predict(data[:40], confidence_level=None),
    )


def test_unused_levels_of_a_sparse_matrix_are_nan():
    data = panel(9)
    dummies = pd.get_dummies(pd.Categorical(data.g, range(60)), dtype=float).to_numpy()
    X, y = sparse.csr_array(np.column_stack([data.x, dummies])), data["count"].to_numpy()
    fit, used = (cg.PenalizedMLE(cg.GLM(one, cg.Poisson()), y).solve() for one in (X, X[:, :57]))
    assert_allclose(fit.standard_errors(), [*used.standard_errors(), *[np.nan] * 4])
    new = np.eye(61)[[3, 59]]
    assert_allclose(fit.predict(new), [used.predict(new[:1, :57]).iloc[0], [np.nan] * 3])
    with pytest.raises(cg.InputError, match="combinations of others"):
        cg.PenalizedMLE(cg.GLM(sparse.hstack([X[:, [0]], X]), cg.Poisson()), y).solve()


def test_a_level_that_is_one_cluster_has_no_clustered_interval():
    fit = cg.glm("count ~ x + C(h)", panel(8), "poisson").solve()
    assert fit.interval("C(h)[T.2]", cluster="h").high == np.inf
    assert fit.interval("x", cluster="h").high < np.inf


def test_penalties_and_constraints_take_the_dense_model():
    data = panel(5)
    found = [
        fit.problem.replace(penalty=cg.Ridge(2.0)).subject_to(lambda v: v.alpha[1] <= 0.3).solve()
        for fit in both("count ~ x + C(g)", data, cg.Poisson())
    ]
    assert_allclose(found[0].alpha, found[1].alpha, atol=1e-6)


def test_a_logistic_interval_is_that_of_the_conditional_likelihood():
    data = panel(6, 60, 5)

    def loglik(beta):
        total = 0.0
        for x, y in groups:
            sums = [sum(some) for some in itertools.combinations(x, y.sum())]
            total += beta * x @ y - special.logsumexp(beta * np.array(sums))
        return total

    groups = [(one.x.to_numpy(), one.yes.to_numpy()) for _, one in data.groupby("g")]
    best = optimize.minimize_scalar(lambda beta: -loglik(beta), (0, 1)).x

    def information(beta):
        return (2 * loglik(beta) - loglik(beta - 1e-3) - loglik(beta + 1e-3)) / 1e-6

    root = np.sqrt(2 * (loglik(best) - loglik(0.0)))
    modified = root + np.log(best * np.sqrt(information(best)) / root) / root
    test = cg.glm("yes ~ x + C(g)", data, "binomial").solve().test("x")
    assert test.pvalue == pytest.approx(2 * special.ndtr(-modified), rel=1e-4)
    assert "given the total" in test.calibration


def test_matched_pairs_are_not_taken_at_twice_their_log_odds_ratio():
    pairs = np.repeat([[1, 0], [0, 1], [1, 1]], [300, 100, 50], axis=0)
    data = {"y": pairs.ravel(), "treated": [1, 0] * 450, "pair": np.arange(900) // 2}
    fit = cg.glm("y ~ treated + C(pair)", data, "binomial").solve()
    interval = fit.interval("treated")
    assert interval.estimate == pytest.approx(2 * np.log(3))
    assert_allclose(
        [interval.low, interval.high],
        np.log(3) + np.array([-1.96, 1.96]) * np.sqrt(4 / 300),
        atol=5e-3,
    )
    assert "can bias the other estimates" in repr(fit)
    with pytest.raises(cg.InputError, match="robust errors leave all of that"):
        fit.interval("treated", calibration="robust")
    with pytest.raises(cg.InputError, match=r"r\* may leave"):
        cg.glm("y ~ treated + C(pair)", data, "binomial", "probit").interval("treated")


def test_nothing_is_square_in_the_levels():
    data = panel(7, 6000, 3)
    tracemalloc.start()
    fit = cg.glm("count ~ x + z + C(g)", data, "poisson").solve()
    interval, audit = fit.interval("x", cluster="g"), cg.audit(fit, parameters=["x"])
    errors = [fit.standard_errors(kind)[1] for kind in ("auto", "robust")]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2  # An eighth of one dense matrix.
    assert not fit.exists
    assert not audit.unchecked

    # Given its level's total, a Poisson sample is multinomial.
    X = data[["x", "z"]].to_numpy()
    shares = pd.Series(np.exp(X @ fit.alpha[1:3]))
    means = (
        shares
        / shares.groupby(data.g).transform("sum")
        * data.groupby("g")["count"].transform("sum")
    )
    assert_allclose((data["count"] - means) @ X, 0, atol=1e-7)
    assert_allclose(fit.fitted, means, atol=1e-9)
    assert interval.low < fit.alpha[1] - errors[0] < fit.alpha[1] + errors[0] < interval.high
    assert pickle.loads(pickle.dumps(fit)).standard_errors()[1] == errors[0]
    sized = cg.glm("count ~ x + z + C(g)", data, cg.NegativeBinomial(1e9)).solve()
    assert_allclose(sized.standard_errors(), fit.standard_errors(), rtol=1e-6)
    assert np.isnan(fit.anova()["pvalue"]["C(g)"])
    for refused in (
        fit.covariance,
        fit.problem.replace(penalty=cg.Norm(1.0)).solve,
        fit.problem.subject_to(lambda v: v.alpha[1] <= 0).solve,
    ):
        with pytest.raises(cg.InputError, match="limit is 5,000"):
            refused()


def test_a_wide_design_with_no_factor_is_refused():
    X = sparse.random_array((400, 5001), density=0.2, rng=0)
    with pytest.raises(cg.InputError, match="the limit is 5,000"):
        cg.GLM(X, cg.Poisson())


def test_levels_that_are_each_all_one_response_leave_no_row():
    data = panel(0).assign(yes=lambda table: table.g % 2)
    for fit in both("yes ~ 0 + C(g)", data, cg.Binomial()):
        assert_array_equal(fit.alpha, np.tile([-np.inf, np.inf], 28))
        assert fit.test(1).pvalue == pytest.approx(0.5**8)
