"""Existence and limit fits on small integer designs, by methods that share nothing with cigopt."""

import itertools

import numpy as np
from scipy import optimize, special


def rays(X, y, trials=None):
    """The rows V of  V b <= 0, and which are equalities. No `trials` means a Poisson response."""
    top = np.zeros(len(y), dtype=bool) if trials is None else y == trials
    return np.where(top[:, None], -X, X), ~(top | (y == 0))


def fixed_rows(V, tight, bounds=None):
    """By scipy's simplex method. `bounds` are those of the direction."""
    size, width = V.shape
    found = optimize.linprog(
        np.append(np.zeros(width), -np.ones(size)),
        np.hstack([V, np.eye(size)]),
        np.zeros(size),
        np.hstack([V, 0 * np.eye(size)])[tight],
        np.zeros(tight.sum()),
        [*(bounds or [(None, None)] * width), *[(0, 1)] * size],
    )
    assert found.status == 0
    return found.x[width:] > 0.5


def coefficient_limits(V, tight, fixed, bounds=None):
    """0 for a finite coefficient, and otherwise +inf, -inf or NaN, from its range over directions."""
    width, limits = V.shape[1], []
    for axis in np.eye(width):
        ends = []
        for sign in (1, -1):
            found = optimize.linprog(
                sign * axis, V, -1.0 * fixed, V[tight], np.zeros(tight.sum()), bounds or (None, None),
                options={"presolve": False},
            )  # fmt: skip
            ends.append(sign * (found.fun if found.status == 0 else -np.inf))
        low, high = ends
        if low > 1e-9 or high < -1e-9:
            limits.append(np.copysign(np.inf, low))
        else:
            limits.append(0.0 if high - low < 1e-9 else np.nan)
    return np.array(limits)


def kinds(alpha):
    """`alpha` with each finite entry set to 0."""
    return np.where(np.isfinite(alpha), 0.0, alpha)


def best_loglik(X, y, trials=None, bounds=None):
    """The maximum of a canonical likelihood that has one."""
    if not len(y):
        return 0.0

    def loss(b):
        eta = X @ b
        if trials is None:
            return np.exp(eta).sum() - y @ eta, (np.exp(eta) - y) @ X
        return trials @ np.logaddexp(0, eta) - y @ eta, (trials * special.expit(eta) - y) @ X

    constant = -special.gammaln(y + 1).sum()
    if trials is not None:
        constant += (special.gammaln(trials + 1) - special.gammaln(trials - y + 1)).sum()
    return constant - _minimum(loss, X.shape[1], bounds)


def best_finite_loglik(log_base, statistics, counts):
    """The same for a finite family."""

    def loss(b):
        log_pi = special.log_softmax(log_base + statistics @ b)
        return -counts @ log_pi, (counts.sum() * np.exp(log_pi) - counts) @ statistics

    return -_minimum(loss, statistics.shape[1], None)


def small_design(rng, rows=None, columns=None):
    """Integers from -2 to 2 with an intercept, of full rank."""
    while True:
        width = columns or rng.integers(2, 6)
        X = rng.integers(-2, 3, (rows or rng.integers(width + 1, 4 * width + 2), width)) * 1.0
        X *= rng.random(X.shape) < rng.uniform(0.3, 1)
        X[:, 0] = 1
        if np.linalg.matrix_rank(X) == width:
            return X


def small_regression(rng):
    """A design, responses with many at an end of their range, and the trials or None."""
    X = small_design(rng)
    eta = X @ rng.normal(0, 1.5, X.shape[1])
    if rng.random() < 0.4:
        return X, rng.poisson(np.exp(np.minimum(eta - 1, 3))) * 1.0, None
    trials = rng.integers(1, rng.integers(2, 5), len(X)) * 1.0
    return X, rng.binomial(trials.astype(int), special.expit(eta)) * 1.0, trials


def _minimum(loss, width, bounds):
    point, options = np.zeros(width), {"ftol": 0, "gtol": 1e-11, "maxcor": 30}
    with np.errstate(all="ignore"):
        for _ in range(3):
            found = optimize.minimize(
                loss, point, jac=True, method="L-BFGS-B", bounds=bounds, options=options
            )
            point = found.x
    return found.fun


def interactions(factors, order):
    """The treatment-coded design of all interactions up to `order` among the columns of levels."""
    dummies = [[column == level for level in np.unique(column)[1:]] for column in factors.T]
    terms = (chosen for k in range(order + 1) for chosen in itertools.combinations(dummies, k))
    products = (parts for term in terms for parts in itertools.product(*term))
    return np.column_stack([np.prod([np.ones(len(factors)), *parts], axis=0) for parts in products])
