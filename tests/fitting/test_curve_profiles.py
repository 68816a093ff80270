"""Profiles that are not convex, their contours and their bands, against brute force."""

import numpy as np
import pytest
from matplotlib import pyplot
from numpy import exp, inf
from numpy.testing import assert_allclose
from scipy import optimize, stats

import cigopt as cg
from tests.benchmarks.curves import decay
from tests.curved_models import CONCENTRATION, RATE
from tests.self_starting import co2, indometh
from tests.support import assert_digits

X, Y = np.arange(8.0), np.array([6.04, 5.2, 4.62, 3.7, 4.1, 3.59, 2.97, 2.9])
DOSES = np.array([0, 0.1, 0.3, 1, 3, 10, 30])
PUROMYCIN = cg.nls(lambda x, Vm, K: Vm * x / (K + x), CONCENTRATION, RATE, [200, 0.1])
# Marske (1967), as given by Bates and Watts (1988).
OXYGEN = cg.nls(
    lambda t, a, k: a * (1 - exp(-k * t)),
    [1, 2, 3, 4, 5, 7],
    [8.3, 10.3, 19, 16, 15.6, 19.8],
    [20, 0.5],
)


def ends(interval):
    return [interval.low, interval.high]


def ratio(fit, squares):
    """The F statistic of a held sum of squares, over its 95% point."""
    return (squares / fit.deviance - 1) * fit.df / stats.f.ppf(0.95, 1, fit.df)


def hill(x, a, b, c, h):
    return a + (b - a) / (1 + (x / c) ** h)


def check_group(group):
    """Each finite end is where brute force crosses the cut-off, and no infinite one does."""
    fit = cg.nls(group.f, group.x, group.y, group.start).solve()
    for j, (estimate, error) in enumerate(zip(fit.alpha, fit.standard_errors(), strict=True)):
        # Swapping the two decays is another labelling of the same curve, and not this path.
        near = (lambda a: a[1] > a[3]) if fit.alpha.size == 4 else None
        for side, end in zip((-1, 1), ends(fit.interval(j)), strict=True):
            held = end if np.isfinite(end) else estimate + side * min(4 * error, 3 + 30 * (j == 0))
            step = 1e-4 * side * error
            inside, outside = (
                ratio(fit, group.least_squares(j, held + s, near)) for s in (-step, step)
            )
            assert inside < 1
            assert (outside > 1) == np.isfinite(end)
            assert fit.test(j, held - step).pvalue > 0.05
            assert (fit.test(j, held + step).pvalue < 0.05) == np.isfinite(end)


@pytest.mark.parametrize(("groups", "name"), [(co2, "Qn1")])
def test_self_starting_curves(groups, name):
    check_group(dict(groups())[name])


def test_an_end_where_the_profile_jumps():
    group = dict(co2())["Mc3"]
    fit = cg.nls(group.f, group.x, group.y, [15, -3, 0]).solve()
    assert_digits([fit.interval("c").high, fit.test("c", 94.9).statistic], "95.0000 0.34")
    assert fit.test("c", 95.01).pvalue < 0.05


def test_neither_overflow_nor_another_branch_is_an_end():
    group = dict(indometh())[3]
    fit = cg.nls(group.f, group.x, group.y, group.start).solve()
    assert_digits(ends(fit.interval("b")), "1.1345 inf")
    assert fit.test("b", 20).pvalue > 0.05
    low = optimize.brentq(lambda a: ratio(fit, group.least_squares(0, a)) - 1, 3, 4, xtol=1e-5)
    assert_allclose(ends(fit.interval("a")), [low, inf], 1e-5)


def test_a_valley_is_followed_to_infinity_and_through_it():
    fit = cg.nls(decay, X, Y, [3, 0.3, 3]).solve()
    assert_digits(ends(fit.interval("c")), "-inf 3.37803")
    low, high = ends(fit.interval("k"))
    assert low < 0
    for k in (low, high):
        assert ratio(fit, np.polyfit(exp(-k * X), Y, 1, full=True)[1][0]) == pytest.approx(1)


def test_a_bound_closes_the_way_through_infinity():
    fit = cg.nls(decay, X, Y, [3, 0.3, 3], {"c": (0, None)}).solve()
    low = fit.interval("k", calibration="chi-square").low
    assert ratio(fit, np.linalg.lstsq(exp(-low * X)[:, None], Y)[1][0]) == pytest.approx(1)
    assert fit.interval("c").low == 0


def test_a_step_has_no_estimate():
    y = [0, 0.1, -0.1, 0, 0.05, -0.05, 1.1, 0.9, 1, 1.05, 0.95, 1]
    with pytest.warns(cg.BoundaryWarning, match=r"\+inf: 'b'"):
        fit = cg.nls(
            lambda x, a, b, c: a / (1 + exp(-b * (x - c))), range(12), y, [1, 1, 5]
        ).solve()
    assert fit.alpha == pytest.approx([1, inf, 5.5], abs=0.5)
    assert fit.alpha[0] == pytest.approx(1)
    assert_allclose(ends(fit.interval("c")), [5, 6], 1e-5)


@pytest.mark.parametrize("y", [[96, 93, 87, 68, 40, 16, 8], [96, 99, 84, 80, 58, 44, 30]])
def test_an_ed90_has_the_interval_that_it_has_as_a_parameter(y):
    def by_ed90(x, a, b, log_ed90, h):
        return a + (b - a) / (1 + 9 * (x / exp(log_ed90)) ** h)

    fit = cg.nls(hill, DOSES, y, [0, 100, 1, 1]).solve()
    found = fit.interval(lambda p: p["c"] * 9 ** (1 / p["h"]))
    assert np.isinf(found.high) == (y[-1] == 30)
    for dose in np.minimum(ends(found), 1e12):

        def squares(h, dose=dose):
            shape = by_ed90(DOSES, 1, 0, np.log(dose), h)
            return np.polyfit(shape / shape.max(), y, 1, full=True)[1][0]

        first = min(np.geomspace(0.05, 1.0 if dose > 1e3 else 10, 60), key=squares)
        least = ratio(fit, optimize.minimize_scalar(squares, bounds=(first / 1.2, first * 1.2)).fun)
        assert least < 1 if dose == 1e12 else least == pytest.approx(1, abs=1e-4)


def test_an_end_that_cannot_be_found_leaves_the_other():
    def fragile(x, Vm, K):
        return Vm * x / (K + x) * exp(1e5 * max(float(K) - 0.07, 0) * 1e300)

    found = cg.nls(fragile, CONCENTRATION, RATE, [200, 0.05]).interval("K")
    assert found.low == pytest.approx(PUROMYCIN.interval("K").low)
    assert np.isnan(found.high)
    assert "could not be followed" in found.calibration


def test_a_band_is_the_profile_of_the_curve_and_a_new_observation_adds_its_noise():
    fit, dose = PUROMYCIN.solve(), 0.4
    twin = cg.nls(
        lambda x, m, K: m * (K + dose) / dose * x / (K + x), CONCENTRATION, RATE, [180, 0.1]
    )
    assert_allclose(fit.predict([dose]), twin.interval("m").to_frame(), 1e-7)
    assert_allclose(fit.predict([0]), 0)
    x, t = np.arange(8.0), stats.t.ppf(0.975, 6)
    line = cg.nls(lambda x, a, b: a + b * x, x, Y, [1, 1]).solve()
    half = t * np.sqrt(line.dispersion * (1 + 1 / 8 + (9 - 3.5) ** 2 / 42))
    centre = np.polyval(np.polyfit(x, Y, 1), 9)
    assert_allclose(line.predict([9], "observation"), [[centre, centre - half, centre + half]])


@pytest.mark.parametrize(
    ("problem", "level", "closed"), [(OXYGEN, 0.8, True), (OXYGEN, 0.95, False)]
)
def test_a_contour_is_a_level_of_the_sum_of_squares(problem, level, closed):
    fit = problem.solve()
    found = cg.contour(fit, "a", "k", level)
    squares = [
        np.square(problem.model.function(one) - fit.likelihood.y).sum()
        for one in found.to_frame().to_numpy()
    ]
    assert_allclose(squares, fit.deviance * (1 + 2 / 4 * stats.f.ppf(level, 2, 4)), 1e-5)
    assert (found.closed, "open" in repr(found)) == (closed, not closed)
    if closed:  # It reaches as far as the profile at the same cut-off does.
        same = stats.f.cdf(2 * stats.f.ppf(level, 2, 4), 1, 4)
        assert_allclose(found.to_frame().agg(["min", "max"]).a, ends(fit.interval("a", same)), 5e-3)


def test_a_contour_profiles_the_other_parameters():
    fit = cg.PenalizedMLE(cg.GLM(np.vander(X, 3), cg.Poisson()), [1, 0, 4, 3, 9, 6, 14, 30]).solve()
    for point in cg.contour(fit, 0, 1).pieces[0][::15]:
        assert fit.test(cg.Joint(0, 1), point, calibration="chi-square").pvalue == pytest.approx(
            0.05, 1e-4
        )


def test_parameter_effects_curvature_is_that_of_bates_and_watts():
    region = cg.stability(PUROMYCIN)
    assert_digits([region.parameter_effects, region.intrinsic], "0.2121 0.0920")
    assert "Wald" not in repr(region)
    # A line has no intrinsic curvature, however its slope is written.
    bent = cg.stability(cg.nls(lambda x, a: exp(a) * x, [1, 2], [1, 2], [1], sd=1))
    assert_allclose([bent.intrinsic, bent.parameter_effects], [0, 1.959964 / np.sqrt(5)], 1e-6)
    assert "Wald intervals may mislead" in repr(bent)
    assert "little or no effect" not in repr(bent)


def test_the_pictures_hold_the_fit():
    fit = PUROMYCIN.solve()
    ax = cg.plot(fit)
    (curve, points), (band,) = ax.lines, ax.collections
    assert_allclose(curve.get_ydata()[[0, -1]], fit.fitted[[0, -1]])
    assert_allclose(points.get_ydata(), RATE)
    assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(fit.predict([1.1]).high.item())
    residuals = cg.plot(fit, kind="residuals", residuals="response").lines[-1]
    assert_allclose(residuals.get_xydata().T, [CONCENTRATION, RATE - fit.fitted])
    assert cg.plot(cg.contour(fit, 0, 1)).get_ylabel() == "K"
    pyplot.close("all")
