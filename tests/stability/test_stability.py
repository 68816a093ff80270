import autograd.numpy as anp
import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import integrate, stats

import cigopt as cg
from cigopt.stability import curvature, spectrahedron
from cigopt.stability import shape as stability_shape
from tests.curved_models import (
    DISC,
    DTI_COUNTS,
    LINKAGE,
    LINKAGE_COUNTS,
    PUROMYCIN,
    RATE,
    dti_fit,
)
from tests.support import TOY, TOY_X, TOY_Y, assert_digits, shared_data, with_intercept

SEEDS = st.integers(0, 10**6)
TURNS = np.linspace(0, np.pi, 100, endpoint=False)
CIRCLE = np.column_stack([np.cos(TURNS), np.sin(TURNS)])


def region_of(model, data, penalty=None, **options):
    return cg.stability(cg.PenalizedMLE(model, data, penalty), **options)


def random_fit(seed, penalty=None, size=12, width=3):
    rng = np.random.default_rng(seed)
    X = with_intercept(*rng.uniform(-1, 1, (width - 1, size)))
    model = cg.GLM(X, cg.Poisson(), "identity")
    return cg.PenalizedMLE(
        model, rng.poisson(X @ np.r_[20 * width, [12] * (width - 1)]), penalty
    ).solve()


def test_toy():
    region = region_of(TOY, TOY_Y)
    assert_digits([region.distance, region.lower_bound], "2.8475028 2.8475028")
    assert_allclose(region.direction, [0, 1], atol=1e-9)
    for normal in region.along(CIRCLE).normal:
        assert_digits(normal, "-0.390 0.712 0.392 0.145 -0.049 -0.210 -0.347")
    assert region.dimension == 5
    assert "in doubt" in repr(region)


def test_penalized_toy():
    assert_digits(region_of(TOY, TOY_Y, cg.Norm(1)).distance, "2.9540762")
    assert_digits(region_of(TOY, TOY_Y, cg.Norm(1), information="observed").distance, "2.9328849")


def test_the_toy_information_varies_as_the_paper_says():
    fit = cg.PenalizedMLE(TOY, TOY_Y).solve()
    draws = fit.likelihood.draw(fit.alpha, np.random.default_rng(0), 20_000)
    ratios = draws @ (TOY_X[:, 1] / fit.fitted) ** 2 / fit.expected_information[1, 1]
    assert_allclose([ratios.mean(), ratios.std()], [1, 0.98], atol=0.02)


def test_each_quantity_is_the_papers_formula():
    fit = random_fit(1, cg.Norm(0.3))
    X, mean, penalty, u = (
        fit.problem.model.X,
        fit.fitted,
        fit.problem.penalty,
        np.array([1, -2, 2]) / 3,
    )
    velocity, slope = X / np.sqrt(mean)[:, None], penalty.gradient(fit.alpha)
    first, second = velocity @ u, -((X @ u) ** 2) / mean**1.5
    nu11, nu12, nu22 = first @ first, first @ second, second @ second
    gamma = np.sqrt(nu22 - nu12**2 / nu11) / nu11
    v = (second - nu12 / nu11 * first) / (nu11 * gamma)
    projected = v - velocity @ np.linalg.lstsq(velocity, v)[0]
    cosine = np.linalg.norm(projected)
    c = (1 - nu12 / nu11**2 * (u @ slope) + u @ penalty.hessian(fit.alpha) @ u / nu11) / gamma
    centre = velocity @ np.linalg.solve(velocity.T @ velocity, slope)
    d = (c + (first * (u @ slope) / nu11 - centre) @ v) / cosine
    found = cg.stability(fit).along(3 * u)
    assert_allclose(
        [found.curvature, np.cos(found.angle), found.offset, found.distance], [gamma, cosine, c, d]
    )
    assert_allclose(found.direction, v)
    assert_allclose(found.normal, projected / cosine)
    assert_allclose(found.critical_point, centre + d * projected / cosine)
    assert_allclose(found.original.direction, np.sqrt(mean) * v)


@given(SEEDS, st.sampled_from([None, cg.Norm(0.2), cg.Ridge(1e-3)]))
def test_information_is_singular_at_the_critical_points(seed, penalty):
    fit = random_fit(seed, penalty)
    region, X = cg.stability(fit), fit.problem.model.X
    slope, bend = fit.expansion.penalty_derivatives

    def information(y):
        assert_allclose(X.T @ (y / fit.fitted - 1), slope, atol=1e-8)
        return (X.T * y / fit.fitted**2) @ X + bend

    u = region.directions(5, seed)
    for direction, y in zip(u, region.along(u).original.critical_point, strict=True):
        assert direction @ information(y) @ direction == pytest.approx(0, abs=1e-9)
    nearest = region.along(region.direction).original.critical_point
    assert np.linalg.eigvalsh(information(nearest))[0] == pytest.approx(0, abs=1e-9)
    assert region.proximity(nearest) == pytest.approx(1)
    points = region.restore(
        np.outer([0.99, 1.01], region.distance * region.along(region.direction).normal)
    )
    assert region.contains(points).tolist() == [True, False]


@given(SEEDS, st.integers(2, 5))
def test_the_bound_and_the_distance_are_below_every_direction(seed, width):
    region = cg.stability(random_fit(seed, width=width))
    assert region.lower_bound <= region.distance <= region.along(region.directions()).distance.min()
    assert region.lower_bound == pytest.approx(region.distance, rel=1e-3)


@given(SEEDS)
def test_the_distance_does_not_depend_on_the_parametrisation(seed):
    fit = random_fit(seed)
    X = fit.problem.model.X
    mix = np.random.default_rng(seed).uniform(-0.3, 0.3, (3, 3)) + np.eye(3)

    def mean(b):
        moved = mix @ b
        return X @ (fit.alpha + 5 * anp.sinh(moved) + moved[::-1] ** 2)

    other = region_of(cg.CurvedFamily(cg.Poisson(), mean, start=[0.01] * 3), fit.likelihood.y)
    region = cg.stability(fit)
    invariants = (
        one.to_frame().drop("parameter effects", errors="ignore") for one in (other, region)
    )
    assert_allclose(*invariants, 1e-6, 1e-9)


@pytest.mark.parametrize("solver", ["CLARABEL", "SCS"])
def test_the_bounds_hold_whoever_solves(solver, monkeypatch):
    fit = random_fit(3, size=40, width=5)
    exact = cg.stability(fit, solver=solver)
    assert exact.bound == "sum of squares"
    assert exact.lower_bound == pytest.approx(exact.distance, rel=1e-6)
    monkeypatch.setattr(stability_shape, "MAX_SEMIDEFINITE", 4)
    monkeypatch.setattr(curvature, "CHUNK", 100)
    cheap = cg.stability(fit)
    assert cheap.bound == "eigenvalue"
    assert cheap.lower_bound < 0.999 * exact.distance
    assert_allclose([cheap.distance, cheap.data_proximity], [exact.distance, exact.data_proximity])


def test_linkage():
    region = region_of(LINKAGE, LINKAGE_COUNTS)
    assert_digits(region.along(1).curvature, "0.0631772")
    assert_allclose(region.information_ratio, 377.51690 / 361.26866, 1e-7)
    assert "Curvature has little or no effect" in repr(region)


def test_uncurved_families_have_no_boundary():
    def genotypes(a):
        return anp.array([(1 - a[0]) ** 2, 2 * a[0] * (1 - a[0]), a[0] ** 2])

    counts = cg.Counts([30, 50, 20])
    for model, data in (
        (cg.CurvedFamily(cg.Multinomial(), genotypes, start=0.3), counts),
        (cg.FiniteFamily.hardy_weinberg(), counts),
        (cg.GLM(TOY_X, cg.Poisson()), TOY_Y),
        (cg.GLM(TOY_X, cg.Binomial(20)), TOY_Y),
        (cg.GLM(TOY_X, cg.Gamma()), TOY_Y),
    ):
        region = region_of(model, data)
        assert region.distance == region.lower_bound == np.inf
        assert not region.along(region.directions(3)).curvature.any()
        assert region.contains(data)
        assert not region.bounded
        assert region.bootstrap(5).outside == 0
        assert "not curved" in repr(region)
    assert region_of(
        cg.FiniteFamily.hardy_weinberg(), counts, total="free"
    ).distance == pytest.approx(10)


def test_the_unit_disc():
    region = region_of(DISC, np.zeros(4))
    assert_allclose([region.distance, region.lower_bound], 1)
    assert region.bounded
    assert region.ray is None
    points = np.random.default_rng(0).standard_normal((600, 4))
    assert_allclose(region.proximity(points), np.hypot(*points[:, 2:].T))
    assert_allclose(region.slice(TURNS), 1)
    assert region.bootstrap().outside == pytest.approx(np.exp(-0.5), abs=0.025)


@pytest.mark.parametrize(("tilt", "bounded"), [(0.4, True), (0.5, False), (0.7, False)])
def test_an_ellipse_opens_into_a_parabola(tilt, bounded):
    def mean(a):
        return DISC.function(a) + tilt * anp.sum(a**2) * np.array([0, 0, 1, 0])

    region = cg.stability(cg.CurvedFamily(cg.Normal(1), mean, start=[0, 0]), alpha=[0, 0])
    assert region.bounded == bounded
    if not bounded:
        assert region.contains(region.restore(1e3 * region.ray))


def test_a_ray_keeps_the_estimate_and_never_leaves():
    for fit in (random_fit(0), random_fit(0, size=7), dti_fit(True)):
        region = cg.stability(fit)
        if region.bounded:
            assert (region.bootstrap(500).proximity > 0).all()
            continue
        assert region.contains(region.restore(1e5 * region.ray))
        assert_allclose(region.ray @ fit.expansion.geometry.velocity, 0, atol=1e-9)


def test_puromycin_has_the_intrinsic_curvature_of_bates_and_watts():
    fit = cg.PenalizedMLE(PUROMYCIN, RATE).solve()
    region, even = cg.stability(fit), CIRCLE @ np.linalg.cholesky(fit.covariance()).T
    assert_digits(np.sqrt(2 * np.mean(region.along(even).distance ** -2)), "0.04542248")
    assert_digits(region.distance, "19.066")


def test_dti():
    region = cg.stability(dti_fit(exact_bins=False), total="free")
    assert_digits([region.distance, region.lower_bound], "19.99907 19.99907")
    u = region.directions()
    normals = region.along(u).normal
    middle = normals.mean(axis=0) / np.linalg.norm(normals.mean(axis=0))
    assert np.degrees(np.arccos(normals @ middle)).mean() == pytest.approx(3.5, abs=0.15)
    exact, sampled = (region.bootstrap(1000, directions=d, sampling="poisson") for d in (None, u))
    assert (sampled.proximity <= exact.proximity).all()
    assert sampled.polar_share == pytest.approx(0.19, abs=0.04)
    assert exact.polar_share < 0.01
    fit = dti_fit(exact_bins=True)
    distances = [cg.stability(fit, total).distance for total in ("free", "fixed")]
    assert_allclose(distances, [17.38024, 43.97584], atol=1e-5, rtol=0)
    assert_digits(cg.stability(fit, "free").proximity(DTI_COUNTS), "0.0125095")
    with pytest.raises(cg.InputError, match="I-hat is not positive definite at the centre"):
        cg.stability(fit, information="observed")


def test_unbinned_observations_are_the_limit_of_fine_bins():
    grid, x = np.linspace(-3, 3, 21), np.random.default_rng(0).normal(0.3, 1.5, 300).round(2)
    edges = np.arange(-9.005, 9.01, 0.01)
    unbinned, binned = (
        region_of(cg.GModel(cg.Mixture(cg.Normal(1), grid, e), cg.Polynomial(3)), x)
        for e in (None, edges)
    )
    assert_allclose(unbinned.to_frame(), binned.to_frame(), 2e-3)
    assert unbinned.proximity(x / 2) == pytest.approx(binned.proximity(x / 2), rel=2e-3)
    assert unbinned.bootstrap(20).outside == 0


def test_before_any_data():
    fit = cg.PenalizedMLE(TOY, TOY_Y, cg.Norm(1)).solve()
    planned = cg.stability(TOY, alpha=fit.alpha, penalty=cg.Norm(1))
    assert_digits(
        [planned.distance, cg.stability(fit, alpha=fit.alpha).distance], "2.9540762 2.9540762"
    )
    assert planned.data_proximity is None
    small, large = (cg.stability(LINKAGE, alpha=0.6268215, size=n).distance for n in (197, 788))
    assert_allclose([1 / small, 2 / large], 0.0631772, 1e-6)


def test_a_face_is_the_smaller_model():
    fit = random_fit(5)
    X, y = fit.problem.model.X, fit.likelihood.y
    small = region_of(cg.GLM(X[:, :2], cg.Poisson(), "identity"), y)
    for problem in (
        fit.problem.subject_to(lambda v: v.alpha[2] <= 0),
        cg.PenalizedMLE(fit.problem.model, y, cg.Lasso(99, [0, 0, 1])),
    ):
        region = cg.stability(problem)
        shown = 7 if problem.penalty is None else 5  # Bates and Watts's two need no penalty.
        assert_allclose(region.to_frame(), small.to_frame()[:shown], 1e-6, 1e-9)
        assert "could leave that face" in repr(region)
        with pytest.raises(cg.InputError, match="keep to the face"):
            region.along([0, 0, 1])


def test_where_the_theory_fails_the_cause_is_given():
    line = cg.GLM(with_intercept(np.arange(5.0)), cg.Poisson(), "identity")
    toy = cg.PenalizedMLE(TOY, TOY_Y)
    for what, options, message in (
        (cg.PenalizedMLE(line, [0, 0, 1, 4, 10]), {}, "edge of the model's domain"),
        (
            toy.subject_to(ball=lambda v: cp.norm(v.alpha) <= 5),
            {},
            "'ball' binds, and is not linear",
        ),
        (cg.PenalizedMLE(cg.GLM([-1, 1], cg.Binomial()), [0, 1]), {}, "does not exist"),
        (toy, {"alpha": [1, 5]}, "outside the model's domain"),
        (toy, {"size": 5}, "a fit has its own"),
        (toy, {"total": "open"}, "total"),
        (TOY, {}, "alpha"),
        (LINKAGE, {"alpha": 0.5}, "size"),
        (PUROMYCIN, {"alpha": [200, 0.1]}, "sd or shape must be given"),
        (TOY_Y, {}, "fit must be"),
    ):
        with pytest.raises(cg.InputError, match=message):
            cg.stability(what, **options)


def test_the_polar_cone_of_a_half_space():
    region = region_of(TOY, TOY_Y)
    normal = region.along([0, 1]).normal
    assert region.in_polar_cone(region.restore([-normal, normal])).tolist() == [True, False]
    cloud = region.bootstrap(seed=1)
    assert cloud.cap_radius == pytest.approx(np.pi / 2, abs=0.03)
    assert (cloud.proximity == region.bootstrap(seed=1).proximity).all()


def test_cap_radius():
    radius = cg.cap_radius(0.18, 29)
    assert_digits(np.degrees(radius), "80.03")
    part, whole = (integrate.quad(lambda r: np.sin(r) ** 27, 0, end)[0] for end in (radius, np.pi))
    assert part / whole == pytest.approx(0.18)


@pytest.mark.parametrize("order", [2, 3, 8, 12])
def test_stacked_eigenvalues_agree_with_lapack(order):
    rng, identity = np.random.default_rng(order), np.eye(order)
    noise = rng.standard_normal((600, order, order))
    noise, u = noise + noise.transpose(0, 2, 1), noise[:, 0]
    squares = u[:, :, None] * u[:, None, :]
    for stack in (
        noise,
        squares,
        -squares,
        0 * noise,
        identity + 1e-7 * noise,
        identity * u.round()[:, None],
    ):
        found = spectrahedron.top_eigenvalue(spectrahedron.pack(stack))
        assert_allclose(found, np.linalg.eigvalsh(stack)[:, -1], atol=1e-11)


def test_the_picture_shows_the_boundary_and_the_data():
    region = region_of(TOY, TOY_Y)
    ax = cg.plot(region.bootstrap(200))
    assert np.nanmin(np.hypot(*ax.lines[0].get_data())) == pytest.approx(region.distance)
    fitted = cg.PenalizedMLE(TOY, TOY_Y).solve().fitted
    pearson = stats.chisquare(TOY_Y, fitted).statistic
    assert np.square(ax.collections[-1].get_offsets()).sum() == pytest.approx(pearson)
    pyplot.close(ax.figure)


def test_labels_decide():
    X = pd.DataFrame(TOY_X, list("abcdefg"), ["level", "slope"])
    model, y = cg.GLM(X, cg.Poisson(), "identity"), pd.Series(TOY_Y, X.index)
    planned = cg.stability(model, alpha=pd.Series({"slope": 2, "level": 8}))
    assert planned.distance == pytest.approx(cg.stability(TOY, alpha=[8, 2]).distance)
    region, u = region_of(model, y), {"slope": 1, "level": 0}
    for form in (u, pd.Series(u), pd.DataFrame([u])):
        assert_digits(region.along(form).distance, "2.8475028")
    other = pd.Series([0, 6, 8, 8, 10, 11, 12], X.index)
    assert_digits(region.proximity(other), "0.808")
    with pytest.raises(cg.InputError, match="different pandas indexes"):
        region.proximity(other.rename({"a": "z"}))
    with pytest.raises(cg.InputError, match="y has labels"):
        region.proximity(other[::-1].to_frame().T)


def test_a_table_is_matched_by_its_cells():
    region, other = region_of(LINKAGE, LINKAGE_COUNTS), pd.Series([110, 30, 20, 37])
    assert region.proximity(other[::-1]) == pytest.approx(region.proximity(other.to_numpy()))


def test_the_summary_does_not_vouch_for_overdispersed_counts():
    quine = shared_data("quine")
    X = pd.get_dummies(quine[["Eth", "Sex", "Age", "Lrn"]], drop_first=True).assign(one=1)
    summary = repr(region_of(cg.GLM(X.astype(float), cg.Poisson()), quine.Days))
    assert "no reason to doubt" not in summary
    assert "overdispersion and other misfit are not checked" in summary


def test_data_at_the_centre_are_on_no_side():
    assert "same information as the region's centre" in repr(region_of(TOY, TOY_X @ [8, 2]))


def test_work_that_would_take_hours_or_exhaust_memory_is_refused():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(49_000, 80))
    with pytest.raises(cg.InputError, match="2,000,000,000,000"):
        cg.stability(cg.GLM(X, cg.Binomial(), "probit"), alpha=np.zeros(80))
    region = cg.stability(cg.GLM(X[:99, :51], cg.Poisson()), alpha=np.zeros(51))
    with pytest.raises(cg.InputError, match="50,000,000"):
        region.directions(10**6)
