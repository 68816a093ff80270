"""Links, families, likelihoods and hints of a user's own, against built-ins and peers."""

import cvxpy as cp
import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special, stats
from statsmodels.othermod.betareg import BetaModel

import cigopt as cg
from examples import new_family, new_likelihood, new_link
from tests.contract.core import COUNTS, X
from tests.support import CONIC, SAXONY, with_intercept


class OwnPoisson(cg.Family):
    concave = True

    def log_density(self, y, eta):
        return y * eta - np.exp(eta) - special.gammaln(y + 1)

    def expression(self, y, eta):
        return cp.multiply(y, eta) - cp.exp(eta) - special.gammaln(y + 1)


def test_a_link_agrees_with_statsmodels():
    fit = cg.PenalizedMLE(new_link.model, new_link.killed).solve()
    counts = np.column_stack([new_link.killed, np.subtract(new_link.exposed, new_link.killed)])
    law = sm.families.Binomial(sm.families.links.Cauchy())
    peer = sm.GLM(counts, new_link.model.X, law).fit(tol=1e-13)
    assert [*fit.alpha, *fit.standard_errors()] == pytest.approx([*peer.params, *peer.bse], 1e-5)


def test_separation_is_proved_under_any_link():
    model = cg.GLM(with_intercept([-2, -1, 1, 2]), cg.Binomial(), new_link.Cauchit())
    with pytest.warns(cg.BoundaryWarning):
        fit = cg.PenalizedMLE(model, [0, 0, 1, 1]).solve()
    assert (fit.alpha[1], fit.existence.evidence) == (np.inf, "certificate")


def test_a_family_agrees_with_statsmodels():
    fit = cg.PenalizedMLE(new_family.model, new_family.shares).solve()
    peer = BetaModel(new_family.shares, new_family.model.X).fit(method="newton", disp=False)
    assert fit.names == ("Intercept", "x", "log precision")
    assert [*fit.alpha, fit.loglik] == pytest.approx([*peer.params, peer.llf], 1e-6)
    assert fit.standard_errors() == pytest.approx(peer.bse, 1e-5)


def test_a_likelihood_agrees_with_statsmodels():
    fit, time = cg.PenalizedMLE(new_likelihood.likelihood).solve(), new_likelihood.time
    peer = sm.PHReg(time.clip(max=2), new_likelihood.X, time < 2).fit()
    assert [*fit.alpha, *fit.standard_errors()] == pytest.approx([*peer.params, *peer.bse], 1e-5)
    for feature in (cg.stability, lambda fit: cg.bootstrap(fit.problem), lambda fit: fit.influence):
        with pytest.raises(cg.InputError, match="needs a likelihood whose"):
            feature(fit)


@pytest.mark.parametrize("solver", [None, *CONIC])
def test_a_family_with_an_expression_is_one_cone_program(solver):
    own = cg.PenalizedMLE(cg.GLM(X, OwnPoisson()), COUNTS).solve(solver)
    assert own.value == pytest.approx(
        cg.PenalizedMLE(cg.GLM(X, cg.Poisson()), COUNTS).solve().value
    )
    assert own.attempts[-1].route == ("conic" if solver else "direct")


@pytest.mark.parametrize("unit", [1e-4, 1, 1e4])
def test_a_likelihood_with_no_recession_cone_is_probed(unit):
    class Zeros(cg.Likelihood):
        convex = True

        def start(self):
            return [0, 0]

        def loss(self, alpha):
            return -stats.poisson.logpmf([3, 0], np.exp(alpha * unit)).sum()

    with pytest.warns(cg.BoundaryWarning):
        fit = cg.PenalizedMLE(Zeros()).solve()
    assert fit.alpha * unit == pytest.approx([np.log(3), -np.inf])
    assert fit.existence.evidence == "probe"


def test_derivatives_that_are_wrong_are_refused():
    class Family(OwnPoisson):
        def derivatives(self, y, eta):
            return [y - np.exp(eta)], [[-2 * np.exp(eta)]]

    class Link(new_link.Cauchit):
        def mean_derivatives(self, eta):
            return 1 / (1 + eta**2), -2 * eta / (1 + eta**2) ** 2

    class Likelihood(cg.Likelihood):
        start, loss = lambda self: [0.0], lambda self, a: a[0] ** 2

        def derivatives(self, alpha):
            return cg.Quadratic.from_hessian(alpha, 2 * np.eye(1))

    for arguments in (
        (cg.GLM(X, Family()), COUNTS),
        (cg.GLM(X, cg.Binomial(20), Link()), COUNTS),
        (Likelihood(),),
    ):
        with pytest.raises(cg.InputError, match="derivatives of .* disagree"):
            cg.PenalizedMLE(*arguments)


def test_any_constraint_may_carry_hints():
    def floor(v):
        return cg.LikelihoodFloor(deviance=4)(v)

    floor.hints = cg.Hints(
        reach=cg.LikelihoodFloor(deviance=4).hints.reach, describe=lambda data: "mine"
    )
    own = cg.MaxVariance(SAXONY).subject_to(floor).solve()
    assert (
        own.value == cg.MaxVariance(SAXONY).subject_to(cg.LikelihoodFloor(deviance=4)).solve().value
    )
    assert "floor: mine" in repr(own)


def test_a_problem_shows_what_users_need_and_no_machinery():
    shown = {name for name in dir(cg.PenalizedMLE(new_likelihood.likelihood)) if name[0] != "_"}
    assert {"solve", "subject_to", "interval", "penalty", "constraints"} <= shown
    assert not {"routes", "answer", "solve_with", "subject"} & shown
