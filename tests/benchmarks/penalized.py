"""Lasso and elastic net.

Ours includes building the model, the existence check and the certificate. Each peer runs at the
loosest of its tolerances that brings the KKT residual under `RESIDUAL`, as a share of the penalty's
strength; ours is smaller still. The difference shown is the larger of the two residuals.
"""

import warnings
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from time import process_time

import numpy as np
import pandas as pd
from scipy import special

import cigopt as cg
from tests.benchmarks.harness import Job, run_r

RESIDUAL = 1e-6
SHAPES = [(5000, 200), (500, 2000)]
FAMILIES = {"normal": cg.Normal(1), "logistic": cg.Binomial()}
# The ridge beside the lasso, the correlation, the fraction, and whether by formula too.
SETTINGS = [(0, 0.5, 10, True), (1, 0.5, 10, False), (0, 0, 30, False), (0, 0.9, 3, False)]


@cache
def data(size, width, kind, correlation=0.5):
    """Neighbouring columns have that correlation, and twenty have an effect."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((size, width))
    for j in range(1, width):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    eta = X[:, rng.choice(width, 20, replace=False)] @ rng.choice([-0.5, 0.5], 20) + 0.3
    y = rng.normal(eta) if kind == "normal" else 1.0 * rng.binomial(1, special.expit(eta))
    return X, np.column_stack([np.ones(size), X]), y, np.abs((y - y.mean()) @ X).max()


def residual(full, y, kind, absolute, squared, alpha):
    eta, beta = full @ alpha, alpha[1:]
    slope = ((eta if kind == "normal" else special.expit(eta)) - y) @ full
    rest = slope[1:] + squared * beta
    miss = np.where(beta == 0, np.abs(rest) - absolute, np.abs(rest + absolute * np.sign(beta)))
    return max(miss.max(), abs(slope[0])) / absolute


def net(absolute, squared):
    return cg.Lasso(absolute) + cg.Ridge(squared / 2) if squared else cg.Lasso(absolute)


def problem(full, y, kind, *weights):
    return cg.PenalizedMLE(cg.GLM(full, FAMILIES[kind]), y, net(*weights), unpenalized=["alpha[0]"])


def estimators(kind, total, share, size):
    """Each peer, as a function of its tolerance."""
    from sklearn.linear_model import ElasticNet, LogisticRegression

    mix = {"alpha": total / size, "l1_ratio": share}
    if kind == "normal":
        yield "scikit-learn", lambda tol: ElasticNet(**mix, tol=tol, max_iter=10**5)
    else:
        saga = partial(LogisticRegression, C=1 / total, l1_ratio=share, solver="saga")
        yield "scikit-learn", lambda tol: saga(tol=tol, max_iter=60)
    if find_spec("glum"):
        from glum import GeneralizedLinearRegressor as Glum

        family = "normal" if kind == "normal" else "binomial"
        yield "glum", lambda tol: Glum(**mix, family=family, gradient_tol=tol)
    if find_spec("skglm"):
        import skglm

        own = skglm.ElasticNet if kind == "normal" else skglm.SparseLogisticRegression
        yield "skglm", lambda tol: own(**mix, tol=tol)


def best_peer(X, y, kind, absolute, squared, check):
    def run(make, tolerance):
        fit = make(tolerance).fit(X, y)
        return np.append(fit.intercept_, fit.coef_)

    found = {}
    for name, make in estimators(kind, absolute + squared, absolute / (absolute + squared), len(y)):
        for tolerance in 10.0 ** -np.arange(5, 12):
            started = process_time()
            if check(run(make, tolerance)) <= RESIDUAL:
                started = process_time()
                run(make, tolerance)
                found[process_time() - started] = name, partial(run, make, tolerance)
                break
            if name == "scikit-learn" and process_time() - started > 0.3:
                break  # Its stochastic gradients are by then far behind the others.
    return found[min(found)] if found else ("none converged", None)


def singles(size, width, kind, ridge, correlation, fraction, by_formula):
    """The strength is a `fraction` of the one that leaves no column in."""
    X, full, y, top = data(size, width, kind, correlation)
    weights = top / fraction, ridge * top / fraction
    check = partial(residual, full, y, kind, *weights)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        name, peer = best_peer(X, y, kind, *weights, check)
    job = Job(
        f"{'Elastic net' if ridge else 'Lasso'} at 1/{fraction}, {kind}, {size:,} x {width:,}, "
        f"correlation {correlation}",
        lambda: problem(full, y, kind, *weights).solve().alpha,
        peer,
        name,
        2,
        lambda *both: max(map(check, both)),
    )
    yield job
    if by_formula:
        table = pd.DataFrame(X).add_prefix("x")
        given = "y ~ " + " + ".join(table), table.assign(y=y), FAMILIES[kind]
        yield replace(
            job,
            name=f"{job.name}, by formula",
            ours=lambda: cg.glm(*given, penalty=net(*weights)).solve().alpha,
        )


GLMNET = """
X <- matrix(input$X, length(input$y)); y <- input$y; lambda <- input$c / length(y)
glmnet.control(fdev=0, devmax=1)
run <- function(thresh) glmnet(X, y, input$family, lambda=lambda, standardize=FALSE,
                               thresh=thresh, maxit=1e7)
for (thresh in input$thresholds) {
  fit <- run(thresh); beta <- as.matrix(fit$beta)
  slope <- crossprod(X, predict(fit, X, type="response") - y) / rep(input$c, each=ncol(X))
  if (max(ifelse(beta == 0, abs(slope) - 1, abs(slope + sign(beta)))) <= input$residual) break
}
seconds <- min(replicate(2, system.time(run(thresh))[["user.self"]])); result <- t(as.matrix(coef(fit)))
"""


def path(size, width, kind, thresholds, name, target):
    X, full, y, top = data(size, width, kind)
    c = top * np.geomspace(1, 0.01, 50)
    family = "gaussian" if kind == "normal" else "binomial"
    inputs = {"X": X.ravel("F"), "y": y, "c": c, "family": family}
    inputs |= {"thresholds": thresholds, "residual": RESIDUAL}

    def worst(*both):
        rows = (pair for side in both for pair in zip(c, np.array(side), strict=True))
        return max(residual(full, y, kind, strength, 0, alpha) for strength, alpha in rows)

    return Job(
        f"50-point lasso path, {kind}, {size:,} x {width:,}",
        lambda: problem(full, y, kind, 1, 0).path(c).alpha,
        partial(run_r, "glmnet", GLMNET, inputs),
        name,
        target,
        worst,
    )


def jobs():
    for shape in SHAPES:
        for kind in FAMILIES:
            for setting in SETTINGS:
                yield from singles(*shape, kind, *setting)
    for shape in SHAPES:
        for kind in FAMILIES:
            yield path(*shape, kind, [1e-14, 1e-16, 1e-18, 1e-20], "glmnet", 2)
            yield path(*shape, kind, [1e-7], "glmnet, default tolerance", None)
