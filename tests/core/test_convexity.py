"""What is discrete is refused wherever it stands, and exponents are solved as written."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import optimize

import cigopt as cg
from tests.support import CONIC, TOY, TOY_X, TOY_Y


class Custom(cg.Problem):
    def __init__(self, build):
        self.build = build

    def formulate(self):
        return self.build()


NOT_CONVEX = {
    "finite set": lambda x: cp.FiniteSet(x, [0, 1, 2]),
    "integer": lambda x: x == cp.Variable(integer=True),
    "boolean": lambda x: x == cp.Variable(boolean=True),
    "partly integer": lambda x: x == cp.Variable(2, integer=[(0,)])[0],
    "hidden finite set": lambda x: cp.transforms.indicator([cp.FiniteSet(x, [0, 1])]) <= 0,
    "reverse convex": lambda x: cp.square(x) >= 1,
    "nearly linear": lambda x: cp.power(x, 1.0003) >= 1,
}


@pytest.mark.parametrize("kind", NOT_CONVEX)
@pytest.mark.parametrize("place", ["domain", "own", "added", "objective"])
def test_what_is_not_convex_is_refused_by_name(kind, place):
    def build():
        x = cp.Variable()
        bad, loss = NOT_CONVEX[kind](x), cp.square(x - 0.4)
        return cg.Formulation(
            cp.Minimize(loss + cp.transforms.indicator([bad]) if place == "objective" else loss),
            {"x": x},
            {"own": bad} if place == "own" else {},
            [bad] if place == "domain" else [],
        )

    added = {"added": lambda v: NOT_CONVEX[kind](v.x)} if place == "added" else {}
    with pytest.raises(cg.NotConvex) as caught:
        Custom(build).subject_to(**added).solve()
    assert caught.value.name == place


def test_an_integer_variable_is_refused_by_name():
    def build():
        count = cp.Variable(integer=True)
        return cg.Formulation(cp.Minimize(cp.square(count - 0.4)), {"count": count})

    with pytest.raises(cg.NotConvex, match="variable 'count'"):
        Custom(build).solve()


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_a_power_near_one_is_not_read_as_one(solver):
    """With the mean at 1, pi is (t, 1 - 2t, t), and the variance is 2t."""
    p = 1.0003

    def total(t):
        return 2 * t**p + (1 - 2 * t) ** p

    problem = cg.MaxVariance([0, 1, 2]).subject_to(
        lambda v: cp.sum(cp.power(v.pi, p)) <= total(0.45)
    )
    assert problem.solve(solver).value == pytest.approx(0.9, abs=1e-5)


def test_a_power_that_is_truly_infeasible_is_called_so():
    with pytest.raises(cg.Infeasible):
        cg.MaxVariance([0, 1, 2]).subject_to(lambda v: cp.sum(v.pi**1.0003) <= 0.999).solve()


@pytest.mark.parametrize("p", [1.0003, 2.0004, np.pi])
def test_a_norm_has_its_dual_norm_as_support(p):
    slope = np.array([1.0, 1.0, 1.0])

    def build():
        x = cp.Variable(3)
        return cg.Formulation(cp.Maximize(slope @ x), {"x": x}, domain=[cp.pnorm(x, p) <= 1])

    assert Custom(build).solve().value == pytest.approx(3 ** (1 - 1 / p), abs=1e-6)


def test_a_geometric_mean_keeps_a_small_weight():
    """Cobb-Douglas: the best shares of a budget are the weights."""
    weights = np.array([0.0003, 0.4, 0.5997])

    def build():
        x = cp.Variable(3)
        return cg.Formulation(cp.Maximize(cp.geo_mean(x, weights)), {"x": x}, domain=[sum(x) <= 1])

    assert Custom(build).solve().value == pytest.approx(np.prod(weights**weights), abs=1e-6)


def test_an_approximate_power_cone_is_solved_exactly():
    def build():
        x = cp.Variable(3)
        domain = [cp.PowCone3DApprox(x[0], x[1], x[2], 0.0003), x[0] + x[1] <= 1]
        return cg.Formulation(cp.Maximize(x[2]), {"x": x}, domain=domain)

    assert Custom(build).solve().value == pytest.approx(0.0003**0.0003 * 0.9997**0.9997, abs=1e-6)


def test_rounding_that_cannot_be_undone_is_named():
    def build():
        x, s = cp.Variable(nonneg=True), cp.Variable(nonneg=True)
        domain = [s == 1, cp.perspective(x**1.0003, s) <= 2]
        return cg.Formulation(cp.Maximize(x), {"x": x}, domain=domain)

    with pytest.raises(cg.InputError, match="rounds an exponent .*1.0003"):
        Custom(build).solve()


def test_a_fit_holds_a_power_as_written():
    top = 2 ** (1 / 1.0003)
    fit = cg.PenalizedMLE(TOY, TOY_Y).subject_to(lambda v: v.alpha[1] ** 1.0003 <= 2).solve()
    level = optimize.brentq(lambda a: (TOY_Y / (TOY_X @ [a, top]) - 1).sum(), 6.1, 20)
    assert fit.alpha[1] == pytest.approx(top, abs=1e-6)
    assert fit.alpha[0] == pytest.approx(level, abs=1e-3)
    assert fit.face.reasons


@pytest.mark.parametrize("solver", CONIC)
def test_a_fraction_needs_no_power_cone(solver):
    problem = cg.MaxVariance([0, 1, 2]).subject_to(lambda v: v.pi[0] ** 1.5 <= 0.125)
    assert problem.solve(solver).value == pytest.approx(0.5, abs=1e-5)
