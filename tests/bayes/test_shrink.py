"""`shrink`, against Bayes' rule by quadrature, known priors and its own invariances."""

import json
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import cigopt as cg
from cigopt.bayes.shrinkage import panel
from tests.coverage.shrink import draw, ours

THETA, X, SE = draw("sparse", "spread", 300, 1)
RESULT = cg.shrink(X, SE)


def close(one, other, tolerance):
    np.testing.assert_allclose(np.asarray(one), np.asarray(other), atol=tolerance, rtol=0)


def by_quadrature(family, weights, x, se):
    """A fine grid with 0 in its middle, and the posterior's masses on it."""
    theta, unit = np.linspace(-40, 40, 160_001), family.dependence.unit
    laws = stats.norm(unit * family.components.mean, unit * family.components.sd)
    prior = laws.pdf(theta[:, None]) @ weights[1:] * (theta[1] - theta[0])
    prior[80_000] += weights[0]
    posterior = prior * stats.norm.pdf(x, theta, se)
    return theta, posterior / posterior.sum()


@pytest.mark.parametrize("unit", np.argsort(X / SE)[[0, 12, -5]])
def test_answers_are_bayes_rule(unit):
    result = cg.shrink(X, SE, prior="scale")
    theta, posterior = by_quadrature(result.fit.family, result.fit.weights, X[unit], SE[unit])
    mean, sign = posterior @ theta, min(posterior[:80_001].sum(), posterior[80_000:].sum())
    found = result.mean, result.lfdr, result.lfsr, result.probability(above=1, below=3)
    expected = mean, posterior[80_000], sign, posterior @ ((theta > 1) & (theta < 3))
    close([one[unit] for one in found], expected, 1e-3)
    theta, posterior = by_quadrature(
        result.central.family, result.central.weights, X[unit], SE[unit]
    )
    ends = theta[np.searchsorted(posterior.cumsum(), [0.025, 0.975])]
    close([result.low[unit], result.high[unit]], ends, 2e-3)
    close(result.sd[unit], np.sqrt(posterior @ (theta - mean) ** 2), 1e-3)


def test_selection_is_the_longest_list_within_the_rate():
    chosen = RESULT.select(fdr=0.2)
    assert RESULT.lfdr[chosen].mean() <= 0.2 < np.sort(RESULT.lfdr)[: chosen.sum() + 1].mean()
    assert RESULT.lfsr[RESULT.select(fsr=0.2)].mean() <= 0.2


@pytest.mark.parametrize("solver", ["CLARABEL", "ECOS"])
def test_the_formulation_gives_the_same_null_share(solver):
    result = cg.shrink(X[:80], SE[:80], prior="scale")
    assert result.fit.gap <= 1e-6
    assert result.problem.solve(solver, 1e-5).value == pytest.approx(result.null_share, abs=1e-4)
    assert result.problem.to_cvxpy().solve(solver) == pytest.approx(result.null_share, abs=1e-4)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.sampled_from([-1e-9, -1.0, 1e7]), st.sampled_from([0.0, 50.0]))
def test_units_origin_and_order_do_not_matter(seed, unit, origin):
    _, x, se = draw(["skewed", "dependent"][seed % 2], "spread", 150, seed)
    order = np.random.default_rng(seed).permutation(x.size)
    plain = cg.shrink(x, se)
    moved = cg.shrink(unit * (x[order] + origin), abs(unit) * se[order], null=unit * origin)
    close(moved.mean / unit - origin, plain.mean[order], 1e-3)
    close((moved.high - moved.low) / abs(unit), (plain.high - plain.low)[order], 1e-2)
    close(moved.qvalue, plain.qvalue[order], 1e-3)


@pytest.mark.parametrize(
    ("prior", "errors", "words", "most_error"),
    [
        ("sparse", "equal", "about the null value", 0.25),
        ("off centre", "equal", "its own centre", 0.37),
        ("bimodal", "equal", "any shape", 0.76),
        ("dependent", "spread", "location depending on log error", 0.13),
    ],
)
def test_it_notices_the_kind_of_prior(prior, errors, words, most_error):
    """Each limit is a tenth or so over the error of the true prior's posterior mean."""
    theta, x, se = draw(prior, errors, 2_000, 3)
    assert words in cg.shrink(x, se).families.chosen
    error, false, _, *coverage = ours(theta, x, se)
    assert error < most_error
    assert false < 0.15
    assert min(coverage) > 0.9


def test_very_noisy_units_leave_the_others_alone():
    noisy = 1e4 * np.random.default_rng(0).normal(size=20)
    result = cg.shrink(np.append(X, noisy), np.append(SE, np.full(20, 1e4)))
    close(result.mean[:300], RESULT.mean, 0.15)
    assert not result.select()[300:].any()


def test_a_covariate_moves_the_null_share():
    rng = np.random.default_rng(0)
    rich = np.arange(2_000) < 200
    real = rng.random(2_000) < np.where(rich, 0.7, 0.04)
    x = real * rng.normal(0, 3, 2_000) + rng.normal(size=2_000)
    result = cg.shrink(x, 1, pd.DataFrame({"set": np.where(rich, "a", "b"), "same": 1.0}))
    assert "null share depending on set_b" in result.families.chosen
    assert result.families.dependence_pvalue < 1e-10
    assert (result.select() & real).sum() > 1.15 * (cg.shrink(x, 1).select() & real).sum()
    close(cg.shrink(x, 1, 5.0 * rich).lfdr, result.lfdr, 1e-3)


def test_a_grid_agrees_with_the_closed_form():
    summed = cg.shrink(X, SE, kernel=stats.norm())
    close(summed.to_frame(), RESULT.to_frame(), 0.06)
    assert summed.fit.loglik == pytest.approx(RESULT.fit.loglik, abs=0.1)


def test_a_lattice_agrees_with_the_units_themselves(monkeypatch):
    _, x, se = draw("one-sided", "spread", 3_000, 0)
    exact = cg.shrink(x, se)
    monkeypatch.setattr(panel, "EXACT_UNITS", 100)
    coarse = cg.shrink(x, se)
    assert "lattice" in str(coarse)
    close(coarse.lfdr, exact.lfdr, 0.02)
    close((coarse.mean - exact.mean) / se, 0, 0.05)
    assert np.mean((coarse.low == 0) == (exact.low == 0)) > 0.98


def test_estimated_errors_keep_the_false_discovery_rate():
    rng = np.random.default_rng(0)
    theta = np.where(rng.random(1_500) < 0.8, 0, rng.normal(0, 3, 1_500))
    sd = rng.lognormal(0, 0.3, 1_500)
    x, se = rng.normal(theta, sd), sd * np.sqrt(rng.chisquare(3, 1_500) / 3)
    naive, result = cg.shrink(x, se, independent=True), cg.shrink(x, se, df=3)
    assert np.mean(theta[result.select()] == 0) < 0.15 < np.mean(theta[naive.select()] == 0)
    assert np.mean((result.low <= theta) & (theta <= result.high)) > 0.93


@pytest.mark.parametrize("kind", ["Poisson", "Binomial"])
def test_counts_follow_bayes_rule_and_near_their_conjugate_posteriors(kind):
    rng = np.random.default_rng(0)
    size = rng.integers(5, 60, 600)
    if kind == "Poisson":
        x = rng.poisson(size * (theta := rng.gamma(4, 0.1, 600)))
        truth, pmf = (
            stats.gamma(4 + x, scale=1 / (10 + size)),
            lambda t: stats.poisson.pmf(x, size * t),
        )
    else:
        x = rng.binomial(size, theta := rng.beta(3, 6, 600))
        truth, pmf = stats.beta(3 + x, 6 + size - x), lambda t: stats.binom.pmf(x, size, t)
    result = cg.shrink(x, kernel=getattr(cg, kind)(size), independent=True)
    grid, g = result.fit.grid, result.fit.g
    matrix = pmf(grid[:, None])
    close(result.mean, (grid * g) @ matrix / (g @ matrix), 1e-9)
    assert result.fit.loglik == pytest.approx(np.log(g @ matrix).sum())
    assert np.mean(np.abs(result.mean - truth.mean()) / truth.std()) < 0.2
    assert 0.92 < np.mean((result.low <= theta) & (theta <= result.high)) < 0.98
    assert result.check().pvalue > 0.05


@pytest.mark.parametrize("constraint", [cg.Moment(1, 0), cg.Symmetric(), cg.Unimodal()])
def test_a_constraint_that_the_family_meets_changes_nothing(constraint):
    free = cg.shrink(X[:100], 1, prior="scale")
    close(free.subject_to(constraint).to_frame(), free.to_frame(), 0.03)


def test_constraints_hold_in_the_prior_and_the_posteriors():
    free = cg.shrink(*draw("skewed", "equal", 100, 0)[1:])
    positive = free.subject_to(cg.Support(low=0))
    assert free.low.min() < 0 <= positive.low.min()
    assert positive.fit.g[positive.fit.grid < 0].sum() < 1e-9
    centred = free.subject_to(mean=cg.Moment(1, 0))
    assert abs(centred.fit.g @ centred.fit.grid) < 1e-5 < 0.3 < free.fit.g @ free.fit.grid
    with pytest.raises(cg.Infeasible):
        positive.subject_to(cg.Moment(1, -1))


def test_check_rejects_errors_that_are_too_large():
    assert RESULT.check().pvalue > 0.05
    assert cg.shrink(X, 2 * SE).check().pvalue < 1e-6


def test_ranks_cover_the_true_ones():
    theta, x, se = draw("no null", "spread", 200, 0)
    ranks, truth = cg.shrink(x, se).ranks(), stats.rankdata(-theta)
    assert 0.9 < np.mean((ranks.low <= truth) & (truth <= ranks.high)) < 0.995
    assert ranks.rank.sum() == pytest.approx(truth.sum())


def test_labels_are_kept_and_matched():
    names = [f"<g{k}>" for k in range(300)]
    result = cg.shrink(pd.Series(X, names), pd.Series(SE, names)[::-1])
    close(result.mean, RESULT.mean, 1e-12)
    assert list(result.to_frame().index) == list(result.select().index) == names
    assert json.loads(json.dumps(result.to_dict()))["table"]["<g7>"]["mean"] == result.mean[7]
    top = names[np.argmax(np.abs(result.mean) * (result.lfsr < 1e-3))]
    assert top in str(result)
    assert top not in result._repr_html_()
    close(pickle.loads(pickle.dumps(result)).probability(1), RESULT.probability(1), 1e-12)


@pytest.mark.parametrize(
    ("x", "arguments"),
    [
        (np.zeros(9), {"se": 1}),
        (np.full(9, 1e6), {"se": 1}),
        ([0, 1, -1, 0.5, 1e10], {"se": 1}),
        ([0.1, 2, -1, 3], {"se": [1e-9, 1, 1e9, 1]}),
        (np.zeros(9), {"kernel": cg.Poisson()}),
        ([5, 5, 5, 0], {"kernel": cg.Binomial(5)}),
    ],
)
def test_degenerate_data_have_sound_answers(x, arguments):
    table = cg.shrink(x, **arguments).to_frame()
    assert np.isfinite(table.to_numpy()).all()
    assert (table["low"] <= table["high"]).all()
    if "se" in arguments:
        assert (np.abs(table["mean"] - x) <= 3 * np.asarray(arguments["se"])).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"se": [1, 0, 1, 1]}, "se must be positive"),
        ({"se": [1, np.nan, 1, 1]}, "se"),
        ({"se": [1, 1]}, "se"),
        ({}, "needs se"),
        ({"se": 1, "kernel": cg.Poisson()}, "leave se out"),
        ({"kernel": cg.Binomial(2)}, "x must"),
        ({"se": 1, "df": 0}, "df"),
        ({"se": 1, "prior": "flat"}, "prior must be one of"),
        ({"se": 1, "covariates": [1, 2]}, "covariates"),
        ({"se": 1, "covariates": {"a": [1, 2]}}, "covariates"),
        ({"se": 1, "covariates": {"a": ["u", None, "v", "v"]}}, "missing value in 'a'"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(cg.InputError, match=message):
        cg.shrink([1, 2, 3, 4], **arguments)


def test_the_plotted_marginal_follows_the_histogram():
    result = cg.shrink(*draw("skewed", "spread", 3_000, 0)[1:])
    ax = cg.plot(result, kind="marginal")
    close(ax.lines[0].get_ydata(), ax.patches[0].get_data().values, 0.04)
    assert cg.plot(result).collections[0].get_offsets().shape[0] < 3_000
    assert cg.plot(result, kind="prior").lines[0].get_ydata()[-1] == pytest.approx(1)
    plt.close("all")
