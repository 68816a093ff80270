"""Each family's derivatives, expression and simulator, and what it makes of its input."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mpmath import mp, mpf
from scipy import sparse, stats

import cigopt as cg
from cigopt.models.differences import differences
from cigopt.models.links import LINKS
from tests.support import with_intercept

RNG = np.random.default_rng(3)
x = RNG.normal(size=30)
X, TIMES, GRADES = with_intercept(x), np.exp(x / 2 + RNG.normal(size=30)), RNG.integers(4, size=30)
COUNTS, RIGHT, LEFT = np.round(3 * TIMES), np.arange(30) % 4 == 0, np.arange(30) % 8 == 1
# The design, the family, the responses and the link.
FAMILIES = {
    "negative binomial": (X, cg.NegativeBinomial(), COUNTS, None),
    "known size": (X, cg.NegativeBinomial(1 + x**2), COUNTS, "log"),
    **{link: (X[:, 1:], cg.Ordinal(), GRADES, link) for link in ("logit", "probit", "cloglog")},
    "multinomial": (X, cg.Multinomial(), GRADES, None),
    "weibull": (X, cg.Censored(cg.Weibull(), RIGHT, LEFT), TIMES, None),
    "known shape": (X, cg.Censored(cg.Weibull(1.5), RIGHT), TIMES, None),
    "lognormal": (X, cg.Censored(cg.LogNormal(), RIGHT, LEFT), TIMES, None),
    "known sd": (X, cg.LogNormal(0.7), TIMES, None),
    "normal": (X, cg.Censored(cg.Normal(), left=LEFT), TIMES, None),
    "binomial": (X, cg.Binomial(3), GRADES, "cloglog"),
}


def problem_of(name, change=lambda X: X, **given):
    design, family, y, link = FAMILIES[name]
    return cg.PenalizedMLE(cg.GLM(change(design), family, link, **given), y)


@pytest.mark.parametrize("name", FAMILIES)
def test_derivatives_and_scores_are_those_of_the_loss(name):
    bound = problem_of(name, offset=x**2 / 5, weights=np.arange(30) % 3).likelihood
    point = 1.2 * bound.start() + 0.1
    model, (gradient, hessian) = bound.derivatives(point), differences(bound.loss, point)
    assert model.gradient == pytest.approx(gradient, rel=1e-6, abs=1e-6)
    assert model.hessian == pytest.approx(hessian, rel=1e-5, abs=1e-5)
    cases = bound.cases(point)
    assert cases.frequencies @ cases.scores == pytest.approx(-model.gradient)
    if name != "binomial":
        assert cases.frequencies @ cases.logliks == pytest.approx(bound.loglik(point))


@pytest.mark.parametrize("name", ["known size", "logit", "multinomial", "known shape", "known sd"])
def test_the_cone_program_alone_gives_the_fit(name):
    problem = problem_of(name, offset=x**2 / 5, weights=1 + np.arange(30) % 3)
    assert problem.likelihood.conic is not None
    assert problem.to_cvxpy().solve("CLARABEL") == pytest.approx(problem.solve().loglik, 1e-7)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_sparse_design_and_a_pickle_change_nothing(name):
    fit, other = problem_of(name).solve(), problem_of(name, sparse.csr_array)
    other = pickle.loads(pickle.dumps(other.solve()))
    assert other.alpha == pytest.approx(fit.alpha)
    assert other.standard_errors("robust") == pytest.approx(fit.standard_errors("robust"))


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.sampled_from(sorted(FAMILIES)), st.integers(-8, 8), st.integers(0, 99))
def test_weights_are_copies_in_any_order_and_any_units(name, power, seed):
    (design, family, y, link), rng = FAMILIES[name], np.random.default_rng(seed)
    weights = rng.integers(1, 4, 30)
    rows = rng.permutation(np.repeat(np.arange(30), weights))
    fit = problem_of(name, weights=weights).solve()
    model = cg.GLM(design[rows] * 10.0**power, family.for_units(30, rows), link)
    other = cg.PenalizedMLE(model, y[rows]).solve()
    assert (other.loglik, other.df) == pytest.approx((fit.loglik, fit.df))
    assert other.fitted == pytest.approx(fit.fitted[rows], 1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_units_of_a_censored_response_do_not_matter(unit):
    fit = problem_of("normal").solve()
    scaled = cg.PenalizedMLE(fit.problem.model, unit * TIMES).solve()
    assert scaled.alpha == pytest.approx([*unit * fit.alpha[:2], fit.alpha[2] + np.log(unit)])


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "binomial"])
def test_a_fit_to_many_simulated_copies_recovers_the_truth(name):
    problem = problem_of(name, weights=np.full(30, 150))
    truth = problem.solve().alpha
    again = problem.simulated(truth, np.random.default_rng(1)).solve()
    assert again.df == 4500 - truth.size
    assert 0 < np.abs((again.alpha - truth) / again.standard_errors()).max() < 3.5


def test_simulated_responses_are_censored_as_the_data_were():
    y = np.maximum(x, 0)
    problem = cg.PenalizedMLE(
        cg.GLM(np.ones(30), cg.Censored(cg.Normal(), left=y == 0), weights=99), y
    )
    drawn = problem.simulated(np.array([0.5, 0.0]), np.random.default_rng(0)).likelihood
    assert (drawn.y.min(), list(drawn.family.side < 0)) == (0, list(drawn.y == 0))
    assert drawn.weights @ (drawn.y == 0) / 2970 == pytest.approx(stats.norm.cdf(-0.5), abs=0.03)


@pytest.mark.parametrize("size", [1e-4, 3, 25, 1e7, 1e15])
def test_the_negative_binomial_keeps_its_digits(size):
    def exact(y, mean, size):
        ways = mp.loggamma(y + size) - mp.loggamma(size) - mp.loggamma(y + 1)
        return ways + y * mp.log(mean / (mean + size)) + size * mp.log(size / (mean + size))

    family, y = cg.NegativeBinomial(), np.array([0, 1, 7, 1e9])
    eta = np.log([3, 1e-5, 5, 1.0001e9]), np.full(4, size)
    first, second = family.derivatives(y, *eta)
    with mp.workdps(80):
        rows = [partial(exact, mpf(a), mp.exp(b)) for a, b in zip(y, eta[0], strict=True)]
        for order, found in enumerate((family.log_density(y, *eta), first[1], second[1][1])):
            expected = [float(mp.diff(row, mpf(size), order)) for row in rows]
            assert found == pytest.approx(expected, rel=1e-8, abs=0)


def test_the_cloglog_link_keeps_its_digits_in_both_tails():
    link, eta = LINKS["cloglog"], np.array([-700, -30, -9.3, -9.1, -1, 0.5, 4, 6])
    with mp.workdps(400):
        for order, found in enumerate((link.log_mean(eta), *link.log_mean_derivatives(eta))):
            exact = [mp.diff(lambda t: mp.log(-mp.expm1(-mp.exp(t))), one, order) for one in eta]
            assert found == pytest.approx(np.array(exact, dtype=float), rel=1e-8, abs=0)
    assert np.isfinite(link.log_mean_derivatives(np.array([-1e4, 1e4]))).all()


def test_categories_may_be_text_numbers_or_a_categorical():
    words = ["none", "mild", "bad", "awful"]
    text, expected = np.array(words)[GRADES], problem_of("logit").solve().alpha
    index = pd.Index(np.arange(30)[::-1] + 100)
    design = pd.DataFrame({"x": x}, index)
    for family, y in (
        (cg.Ordinal(words), list(text)),
        (
            cg.Ordinal(),
            pd.Series(pd.Categorical(text, [*words, "unseen"], True), index).sort_index(),
        ),
    ):
        fit = cg.PenalizedMLE(cg.GLM(design, family), y).solve()
        assert fit.names == ("x", "none|mild", "mild|bad", "bad|awful")
        assert fit.alpha == pytest.approx(expected)
    binary = cg.PenalizedMLE(cg.GLM(X, cg.Binomial()), GRADES > 1).solve().alpha
    for family in (cg.Binomial(), cg.Multinomial()):
        fit = cg.PenalizedMLE(cg.GLM(X, family), np.where(GRADES > 1, "yes", "no")).solve()
        assert fit.alpha == pytest.approx(binary)


def test_a_binary_categorical_may_show_only_one_level():
    with pytest.warns(cg.BoundaryWarning):
        fit = cg.PenalizedMLE(
            cg.GLM([1, 1], cg.Binomial()), pd.Categorical(["b", "b"], ["a", "b"])
        ).solve()
    assert fit.alpha == [np.inf]


def test_a_weibull_shape_that_is_far_too_large_still_gives_the_closed_form():
    fit = cg.PenalizedMLE(cg.GLM(np.ones(30), cg.Weibull(200)), TIMES).solve("DIRECT")
    assert fit.alpha == pytest.approx([np.log(np.mean(TIMES**200)) / 200])


def test_censoring_is_matched_by_label_or_named_as_a_column():
    frame = pd.DataFrame({"one": 1.0, "x": x, "t": TIMES, "right": RIGHT, "shape": 1.5})
    expected = problem_of("known shape").solve().alpha
    for family in (
        cg.Censored(cg.Weibull(1.5), frame["right"][::-1]),
        cg.Censored(cg.Weibull("shape"), "right").with_columns(frame[::-1]),
    ):
        fit = cg.PenalizedMLE(cg.GLM(frame[["one", "x"]], family), frame["t"]).solve()
        assert fit.alpha == pytest.approx(expected)


@pytest.mark.parametrize(
    ("family", "y", "given", "message"),
    [
        (cg.Ordinal, list("abcd"), {}, "no order but the alphabet's"),
        (cg.Ordinal, [1, 1, 1, 1], {}, "at least two levels"),
        (cg.Ordinal, [1, 2, 3, 1], {}, r"columns 'alpha\[0\]' are combinations"),
        (cg.Ordinal, [1, 2, 3, 1], {"link": "log"}, "link must be one of 'logit'"),
        (cg.Multinomial, ["a", None, "b", "a"], {}, "none missing; got nan at position 1"),
        (cg.Multinomial, np.eye(4), {}, "one category for each row"),
        (cg.Multinomial, [0.5, 1.25, 3.1, 0.7], {}, "whole numbers"),
        (lambda: cg.Multinomial(["a", "b"]), list("abca"), {}, "'c', which is not one of"),
        (cg.Binomial, list("abca"), {}, r"got the categories \('a', 'b', 'c'\)"),
        (cg.NegativeBinomial, [0, 0, 0, 0], {}, "every count is 0"),
        (lambda: cg.NegativeBinomial(0), [0, 1, 2, 3], {}, "size must be positive"),
        (cg.Weibull, [1, 2, 0, 3], {}, "be positive for a Weibull"),
        (cg.LogNormal, [2, 2, 2, 2], {}, "scale cannot be estimated"),
        (cg.LogNormal, [1, 2, 3, 4], {"precision": 2}, "precision must be 1"),
        (lambda: cg.Censored(cg.Poisson()), [1, 2, 3, 4], {}, "family must be cg.Weibull"),
        (lambda: cg.Censored(cg.Normal(), [1, 2, 2, 1]), [1, 2, 3, 4], {}, "right must be true"),
        (lambda: cg.Censored(cg.Normal(), [1, 0]), [1, 2, 3, 4], {}, "right must have length 4"),
        (lambda: cg.Censored(cg.Normal(), True, True), [1, 2, 3, 4], {}, "left must be false"),
        (lambda: cg.Censored(cg.Normal(), True), [1, 2, 3, 4], {}, "scale cannot be estimated"),
        (lambda: cg.Censored(cg.Normal(), "alive"), [1, 2, 3, 4], {}, "names the column 'alive'"),
        (lambda: cg.Poisson("years"), [1, 2, 3, 4], {}, "names the column 'years'"),
    ],
)
def test_bad_input_is_refused_by_its_cause(family, y, given, message):
    with pytest.raises(cg.InputError, match=message):
        cg.PenalizedMLE(cg.GLM(np.ones(4), family(), **given), y).solve()
