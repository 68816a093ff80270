"""G-models in `PenalizedMLE`."""

import cloudpickle
import cvxpy as cp
import numpy as np
import pytest
from scipy import optimize, special, stats

import cigopt as cg
from tests.mixtures import DTI, DTI_EDGES, DTI_GRID, DTI_MODEL, spike_and_slab
from tests.support import CONIC, assert_digits, shared_data, shared_reference

PROBLEM = cg.PenalizedMLE(DTI_MODEL, DTI)
TWO_CELLS = cg.GModel(cg.Mixture.from_matrix([[0.8, 0.2], [0.2, 0.8]]), [0, 1])


@pytest.fixture(scope="module")
def fit():
    return PROBLEM.solve()


def test_dti_with_exact_bins(fit):
    assert_digits([fit.g[12], -fit.value], "0.654032 1539.805216")
    distances = [cg.stability(fit, total=total).distance for total in ("free", "fixed")]
    assert distances == pytest.approx([17.38024, 43.97584], abs=1e-5)


def test_dti_as_in_the_paper():
    P = 0.2 * stats.norm.pdf(np.linspace(-3.2, 4, 37)[:, None] - DTI_GRID)
    model = cg.GModel(cg.Mixture.from_matrix(P, DTI_GRID), cg.Polynomial(7), spike=0)
    fit = cg.PenalizedMLE(model, DTI).solve()
    found = [fit.g[12], -fit.value, cg.stability(fit, total="free").distance]
    assert_digits(found, "0.644400 1542.071496 19.99907")


@pytest.mark.parametrize(
    ("name", "basis", "spike"),
    [
        ("dti_efron2018", cg.Polynomial(7), 0),
        ("prostate", cg.Spline(5), 0),
        ("butterfly", cg.Spline(5), None),
    ],
)
def test_agrees_with_deconvolver(name, basis, spike):
    reference = shared_reference(f"gmodel_{name}")
    mixture = cg.Mixture.from_matrix(reference["P"], reference["theta"])
    # The peer adds a constant column for the butterflies, which counts in its trace of s''.
    basis = reference["Q"] if name == "butterfly" else basis
    fit = cg.PenalizedMLE(cg.GModel(mixture, basis, spike), cg.Counts(reference["y"])).solve()
    ours = {"g": fit.g, "SE.g": fit.g_se, "Bias.g": fit.g_bias, "G": fit.cdf, "SE.G": fit.cdf_se}
    for key, found in (ours | {"S": fit.information_ratio, "objective": -fit.value}).items():
        np.testing.assert_allclose(found, reference[key], atol=1e-6, rtol=0, err_msg=key)


def test_agrees_with_deconvolver_on_binomial_units():
    reference, surg = shared_reference("gmodel_surg"), shared_data("surg")
    grid = np.array(reference["theta"])
    fit = cg.PenalizedMLE(cg.GModel(cg.Mixture(cg.Binomial(surg.n), grid)), surg.s).solve()
    np.testing.assert_allclose(fit.g, reference["g"], atol=1e-6, rtol=0)
    assert -fit.value == pytest.approx(reference["objective"], abs=1e-6)
    # A bare matrix of likelihoods gets the outer product of scores, which is what the peer uses.
    matrix = stats.binom.pmf(surg.s.to_numpy()[:, None], surg.n.to_numpy()[:, None], grid)
    bare = cg.PenalizedMLE(cg.GModel(cg.Mixture.from_matrix(matrix, grid)), None).solve()
    np.testing.assert_allclose(bare.g_se, reference["SE.g"], atol=1e-6, rtol=0)
    np.testing.assert_allclose(bare.g_bias, reference["Bias.g"], atol=1e-6, rtol=0)


def test_the_kink_at_zero():
    assert_digits(cg.PenalizedMLE(TWO_CELLS, cg.Counts([16, 4])).solve().alpha, "-1.431957")
    flat = cg.PenalizedMLE(TWO_CELLS, cg.Counts([11, 9])).solve()
    assert flat.alpha.tolist() == [0.0]
    assert flat.to_frame().g_se.isna().all()
    for name in ("g_se", "g_bias", "cdf_se"):
        with pytest.raises(cg.InputError, match="kink"):
            getattr(flat, name)


def test_with_no_penalty_a_limit_is_not_called_an_estimate():
    with pytest.warns(cg.BoundaryWarning, match="run off"):
        limit = cg.PenalizedMLE(TWO_CELLS, cg.Counts([19, 1]), cg.Norm(0)).solve()
    assert not limit.exists
    assert limit.g == pytest.approx([1, 0], abs=1e-9)
    assert "run off" in repr(limit)
    inside = cg.PenalizedMLE(TWO_CELLS, cg.Counts([13, 7]), cg.Norm(0)).solve()
    assert inside.exists
    assert inside.g == pytest.approx([0.75, 0.25])
    assert inside.g_se == pytest.approx(np.sqrt(0.65 * 0.35 / 20) / 0.6)


def test_remark_i_gives_the_derivatives_of_log_f(fit):
    likelihood, u, step = fit.likelihood, np.random.default_rng(0).normal(size=8), 1e-3
    geometry = likelihood.geometry(fit.alpha)
    behind, here, ahead = (np.log(likelihood.fitted(fit.alpha + t * u)) for t in (-step, 0, step))
    root, second = geometry.root_variance, (ahead - 2 * here + behind) / step**2
    np.testing.assert_allclose(geometry.velocity @ u / root, (ahead - behind) / 2 / step, atol=1e-7)
    np.testing.assert_allclose(
        geometry.acceleration(slice(None), u[:, None]).ravel() / root, second, atol=1e-5
    )
    assert u @ fit.observed_information @ u == pytest.approx(-DTI.counts @ second, rel=1e-5)


@pytest.mark.parametrize("sd", [1.0, np.resize([0.7, 1.5], 400)], ids=["common", "per unit"])
def test_unbinned_data_have_the_geometry_of_very_fine_bins(sd):
    x, regions = spike_and_slab(400).round(2), []
    for edges in (None, np.arange(-12.005, 13, 0.01)):
        model = cg.GModel(cg.Mixture(cg.Normal(sd), DTI_GRID, edges), cg.Polynomial(3), spike=0)
        fit = cg.PenalizedMLE(model, x).solve()
        region = cg.stability(fit)
        regions.append([region.distance, *fit.g_se])
    np.testing.assert_allclose(*regions, rtol=1e-3)


def test_per_unit_information_is_the_sum_over_units():
    rng = np.random.default_rng(1)
    exposure, grid = rng.uniform(0.5, 4, 300), np.linspace(0.2, 6, 20)
    x = rng.poisson(exposure * rng.gamma(3, 0.7, 300))
    fit = cg.PenalizedMLE(
        cg.GModel(cg.Mixture(cg.Poisson(exposure), grid), cg.Spline(3)), x
    ).solve()
    joint = stats.poisson.pmf(np.arange(80)[:, None, None], exposure[:, None] * grid) * fit.g
    joint, Q = joint.reshape(-1, grid.size), cg.Spline(3)(grid)
    scores = joint @ (Q - fit.g @ Q) / np.sqrt(joint.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(fit.expected_information, scores.T @ scores, rtol=2e-3)
    assert np.log(fit.fitted).sum() == pytest.approx(fit.loglik)


@pytest.mark.parametrize("method", ["parametric", "case"])
def test_standard_errors_match_the_spread_of_refits(method):
    rng = np.random.default_rng(5)
    trials = rng.integers(5, 30, 3000)
    x = rng.binomial(trials, rng.beta(2, 3, 3000))
    model = cg.GModel(cg.Mixture(cg.Binomial(trials), np.linspace(0.02, 0.98, 25)), cg.Spline(3))
    problem = cg.PenalizedMLE(model, x)
    refits = cg.bootstrap(problem, 300, method=method, seed=0)
    assert refits.failed == 0
    np.testing.assert_allclose(refits.standard_errors, problem.solve().g_se, rtol=0.15)


def test_a_spike_joins_a_default_grid():
    fit = cg.PenalizedMLE(
        cg.GModel(cg.Mixture(cg.Normal(1)), spike=0.333), spike_and_slab(3000) + 0.333
    ).solve()
    assert fit.grid[fit.g.argmax()] == 0.333
    assert fit.g.max() == pytest.approx(0.8, abs=0.06)


def test_a_matrix_basis_follows_the_grid_as_given(fit):
    mixture = cg.Mixture(cg.Normal(1), DTI_GRID[::-1], DTI_EDGES)
    model = cg.GModel(mixture, cg.Polynomial(7)(DTI_GRID)[::-1], spike=0)
    np.testing.assert_allclose(cg.PenalizedMLE(model, DTI).solve().g, fit.g, atol=1e-10)


def test_the_path_is_the_fits_at_each_strength(fit):
    path = fit.path([4, 0.25, 1, 1000])
    for c, g in zip(path.c, path.g, strict=True):
        np.testing.assert_allclose(
            g, cg.PenalizedMLE(DTI_MODEL, DTI, cg.Norm(c)).solve().g, atol=1e-8
        )
    table = path.to_frame().sort_index()
    assert table.loglik.is_monotonic_decreasing
    assert table.information_ratio.is_monotonic_increasing


def test_the_goodness_of_fit_test_has_its_level_and_power(fit):
    rng, likelihood = np.random.default_rng(3), fit.likelihood
    draws = [cg.PenalizedMLE(DTI_MODEL, likelihood.simulate(fit.alpha, rng)) for _ in range(200)]
    pvalues = np.array([one.solve().goodness_of_fit().pvalue for one in draws])
    assert 0.01 <= (pvalues < 0.05).mean() <= 0.1
    narrow = cg.PenalizedMLE(cg.GModel(cg.Mixture(cg.Normal(1))), 0.7 * rng.normal(size=1000))
    test = narrow.solve().goodness_of_fit()
    assert test.pvalue < 1e-6
    assert test.observed.sum() == 1000
    assert test.expected.min() >= 5


def test_the_distance_from_the_npmle_keeps_the_constraints(fit):
    npmle, shape = cg.NPMLE(DTI_MODEL.mixture, DTI), cg.Moment(1, 0.2)
    assert fit.distance_from_npmle() == pytest.approx(npmle.solve().loglik - fit.loglik)
    held = PROBLEM.subject_to(shape, small=lambda v: v.alpha[0] <= 9).solve()
    expected = npmle.subject_to(shape).solve().loglik - held.loglik
    assert held.distance_from_npmle() == pytest.approx(expected, abs=1e-6)
    assert 0 < held.goodness_of_fit().pvalue < fit.goodness_of_fit().pvalue


@pytest.mark.parametrize("solver", [None, *CONIC])
def test_a_constraint_on_g_agrees_with_slsqp(fit, solver):
    Q = np.column_stack([DTI_GRID == 0, cg.Polynomial(7)(DTI_GRID)])
    P = np.diff(stats.norm.cdf(DTI_EDGES[1:-1, None] - DTI_GRID), axis=0, prepend=0, append=1)
    peer = optimize.minimize(
        lambda a: np.linalg.norm(a) - DTI.counts @ np.log(P @ special.softmax(Q @ a)),
        fit.alpha,
        method="SLSQP",
        constraints={"type": "ineq", "fun": lambda a: special.softmax(Q @ a)[12] - 0.8},
        tol=1e-11,
    )
    found = PROBLEM.subject_to(null=lambda v: v.g[12] >= 0.8).solve(solver)
    assert found.value == pytest.approx(-peer.fun, abs=2e-6)
    assert found.g[12] == pytest.approx(0.8, abs=1e-6)
    assert (found.status, found.binding) == ("local", ("null",))


def test_impossible_constraints_on_g_are_named():
    problem = PROBLEM.subject_to(
        null=lambda v: v.g[12] >= 0.9, tail=lambda v: v.g[20] >= 0.2, idle=lambda v: v.alpha[0] <= 9
    )
    with pytest.raises(cg.Infeasible) as caught:
        problem.solve()
    assert set(caught.value.names) == {"null", "tail"}


def test_a_fit_travels(fit):
    repr(fit)
    np.testing.assert_array_equal(cloudpickle.loads(cloudpickle.dumps(fit)).g_se, fit.g_se)


class ThirdDifferences:
    def expression(self, alpha):
        return cp.sum_squares(cp.diff(alpha, 3))


@pytest.mark.parametrize("penalty", [cg.Roughness(1, 3), ThirdDifferences()])
@pytest.mark.parametrize("constrained", [False, True])
def test_a_penalty_that_leaves_a_point_mass_free_has_no_estimate(penalty, constrained):
    z = 0.7 * stats.norm.ppf((np.arange(60) + 0.5) / 60)
    model = cg.GModel(cg.Mixture(cg.Normal(1), np.linspace(-3, 3, 13)), np.eye(13))
    problem = cg.PenalizedMLE(model, z, penalty)
    if constrained:
        problem = problem.subject_to(lambda v: v.alpha[7] - v.alpha[5] >= 1)
    with pytest.warns(cg.BoundaryWarning):
        fit = problem.solve()
    assert (fit.exists, fit.existence.evidence) == (False, "probe")
    assert fit.g[6] == pytest.approx(1)
    assert fit.loglik == pytest.approx(stats.norm.logpdf(z).sum(), abs=1e-6)
    assert fit.goodness_of_fit().pvalue >= 0
    assert "No maximum" in repr(fit)
