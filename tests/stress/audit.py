"""Audits of other libraries' fits, given in wild units and perhaps stopped early or separated.

The oracle is the same library's fit in tame units, at a tight tolerance.
"""

from functools import partial

import numpy as np
import statsmodels.api as sm
from scipy import special
from sklearn import linear_model

import cigopt as cg
from tests.stress.case import Case


class Audited:
    """An audit as a problem. A named solver gets the problem that the audit rebuilt."""

    def __init__(self, *arguments, **options):
        self.audit = partial(cg.audit, *arguments, parameters=[1], **options)

    def solve(self, solver, time_limit):
        self.report = self.audit()
        fit = self.report.fit
        return fit if solver is None else fit.problem.solve(solver, time_limit=time_limit)

    def to_cvxpy(self):
        return self.audit().fit.problem.to_cvxpy()

    def found(self, kind):
        return any(one.kind == kind and one.severity != "note" for one in self.report.findings)


def _design(rng):
    """With enough rows that chance does not separate them."""
    size, width = int(rng.integers(150, 400)), int(rng.integers(2, 5))
    X = np.column_stack([np.ones(size), rng.standard_t(8, (size, width - 1))])
    return X, X @ rng.uniform(-0.4, 0.4, width), 10.0 ** rng.integers(-3, 4, width)


def _classes(rng, eta):
    return np.argmax(np.outer(eta, [0, 1, -1]) + rng.gumbel(size=(eta.size, 3)), axis=1)


def statsmodels_fit(rng):
    X, eta, units = _design(rng)
    kind, y = [
        (sm.Logit, rng.binomial(1, special.expit(eta))),
        (sm.Probit, rng.binomial(1, special.ndtr(eta))),
        (sm.Poisson, rng.poisson(np.exp(eta + rng.uniform(0, 3)))),
        (sm.MNLogit, _classes(rng, eta)),
        (sm.NegativeBinomial, rng.poisson(np.exp(eta + 2) * rng.gamma(2, 0.5, eta.size))),
    ][rng.integers(5)]
    best = kind(y, X).fit(disp=0, method="bfgs", gtol=1e-9, maxiter=500)
    method, steps = [("newton", 50), ("bfgs", 3), ("nm", 30)][rng.integers(3)]
    result = kind(y, X * units).fit(disp=0, method=method, maxiter=steps)
    audited, distance = Audited(result), np.sqrt(2 * abs(best.llf - result.llf))

    def check(fit):
        report, estimate = audited.report, np.ravel(best.params, "F")[1] / units[1]
        error = np.ravel(best.bse, "F")[1] / units[1]
        assert abs(report.estimate[0] - estimate) < 1e-3 * error
        assert report.low[0] < estimate - error
        assert estimate + error < report.high[0]
        assert not audited.found("existence")
        if not 0.005 < distance < 0.25:
            assert audited.found("convergence") == (not distance <= 0.005), distance

    return Case(audited, best.llf, check=check)


def separated_fit(rng):
    """A group with no events adds nothing to the supremum, which is the fit of the other rows."""
    X, eta, units = _design(rng)
    group = np.arange(eta.size) < rng.integers(1, 30)
    family, y = [
        (sm.families.Binomial(), rng.binomial(1, special.expit(eta))),
        (sm.families.Poisson(), rng.poisson(np.exp(eta))),
    ][rng.integers(2)]
    whole = np.insert(X * units, 1, group * 10.0 ** rng.integers(-3, 4), axis=1)
    audited = Audited(sm.GLM(y * ~group, whole, family).fit())

    def check(fit):
        report = audited.report
        assert report.findings[0].kind == "existence"
        assert report.findings[0].rows == tuple(np.flatnonzero(group))
        assert report.estimate[0] == report.low[0] == -np.inf < report.high[0] < np.inf

    return Case(audited, sm.GLM(y[~group], X[~group], family).fit(tol=1e-12).llf, check=check)


def scikit_learn_fit(rng):
    X, eta, units = _design(rng)
    c, tight = 10 ** rng.uniform(-3, 0), {"tol": 1e-12, "max_iter": 10_000}
    newton = {"solver": "newton-cholesky", **tight}
    estimator, y = [
        (linear_model.ElasticNet(c / 3, l1_ratio=rng.uniform(0.1, 1), **tight), rng.normal(eta)),
        (linear_model.PoissonRegressor(alpha=c, **newton), rng.poisson(np.exp(eta))),
        (linear_model.LogisticRegression(C=c, **newton), rng.random(eta.size) < special.expit(eta)),
        (linear_model.LogisticRegression(C=c, **newton), _classes(rng, eta)),
    ][rng.integers(4)]
    X, weights = (X * np.sqrt(units))[:, 1:], [None, rng.uniform(0.2, 5, eta.size)][rng.integers(2)]
    estimator.fit(X, y, sample_weight=weights)
    audited = Audited(estimator, X, y, sample_weight=weights)

    def check(fit):
        report, slopes = audited.report, np.atleast_2d(estimator.coef_)[:, 0]
        slope = slopes[1] - slopes[0] if slopes.size > 1 else slopes[0]
        assert abs(report.estimate[0] - slope) < 1e-4 * (report.high[0] - report.low[0])
        assert not audited.found("convergence")
        assert not audited.found("existence")

    return Case(audited, check=check)


GENERATORS = {
    "audit of statsmodels": statsmodels_fit,
    "audit of a separated fit": separated_fit,
    "audit of scikit-learn": scikit_learn_fit,
}
