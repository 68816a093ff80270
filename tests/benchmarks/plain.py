"""Logistic and Poisson fits with errors, beside the quickest of the peers."""

from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from formulaic import model_matrix
from scipy import special
from sklearn import linear_model

import cigopt as cg
from tests.benchmarks.harness import Job, NoPeer, fastest

MEANS = {"Binomial": special.expit, "Poisson": np.exp}


def _with_errors(X, name, alpha):
    """scikit-learn has no errors of its own."""
    mean = MEANS[name](X @ alpha)
    weights = mean * (1 - mean) if name == "Binomial" else mean
    return alpha, np.sqrt(np.linalg.inv((X.T * weights) @ X).diagonal())


def _scikit_learn(solver, X, y, name):
    """At a tolerance that gives the same digits."""
    how = {"fit_intercept": False, "tol": 1e-8, "max_iter": 1000, "solver": solver}
    if name == "Binomial":
        return _with_errors(
            X, name, linear_model.LogisticRegression(C=np.inf, **how).fit(X, y).coef_[0]
        )
    return _with_errors(X, name, linear_model.PoissonRegressor(alpha=0, **how).fit(X, y).coef_)


def _glum(X, y, name):
    try:
        from glum import GeneralizedLinearRegressor
    except ImportError as error:
        raise NoPeer("glum") from error
    how = {"family": name.lower(), "alpha": 0, "fit_intercept": False, "gradient_tol": 1e-8}
    return _with_errors(X, name, GeneralizedLinearRegressor(**how).fit(X, y).coef_)


def _statsmodels(kinds, first, second, name):
    fit = kinds[name == "Poisson"](first, second).fit(disp=0)
    return fit.params, fit.bse


def _by_formula(peer, formula, table, name):
    y, X = model_matrix(formula, table, output="numpy")
    return peer(np.asarray(X), np.ravel(y), name)


def _ours(build):
    fit = build().solve()
    return fit.alpha, fit.standard_errors()


def _jobs(X, y, name, title):
    family = getattr(cg, name)
    table = pd.DataFrame(X[:, 1:]).add_prefix("x").assign(y=y)
    formula = "y ~ " + " + ".join(table.columns[:-1])
    others = {
        "scikit-learn": partial(_scikit_learn, "lbfgs"),
        "scikit-learn, Newton": partial(_scikit_learn, "newton-cholesky"),
        "glum": _glum,
    }
    peers = {key: partial(peer, X, y, name) for key, peer in others.items()}
    peers["statsmodels"] = partial(_statsmodels, (sm.Logit, sm.Poisson), y, X, name)
    ours = partial(_ours, lambda: cg.PenalizedMLE(cg.GLM(X, family()), y))
    yield Job(title, ours, target=2, **fastest(peers))
    peers = {key: partial(_by_formula, peer, formula, table, name) for key, peer in others.items()}
    peers["statsmodels"] = partial(_statsmodels, (smf.logit, smf.poisson), formula, table, name)
    ours = partial(_ours, lambda: cg.glm(formula, table, family()))
    yield Job("the same, by formula", ours, target=2, **fastest(peers))


def jobs():
    rng = np.random.default_rng(1801)
    shapes = (200, 5, 0), (10**4, 20, 0), (10**4, 20, 0.5), (5 * 10**5, 20, 0), (5 * 10**5, 20, 0.5)
    for size, width, correlation in shapes:
        Z = np.sqrt(1 - correlation) * rng.standard_normal((size, width - 1))
        X = np.column_stack(
            [np.ones(size), Z + np.sqrt(correlation) * rng.standard_normal((size, 1))]
        )
        eta = X @ rng.normal(0, width**-0.5, width)
        shape = f"{size:,} x {width}" + (", correlated" if correlation else "")
        yield from _jobs(X, rng.binomial(1, special.expit(eta)), "Binomial", f"logistic, {shape}")
        yield from _jobs(X, rng.poisson(np.exp(eta)), "Poisson", f"Poisson, {shape}")
