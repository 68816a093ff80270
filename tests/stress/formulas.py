"""Monotone terms in untidy tables. The oracle pools adjacent violators among the doses' means,
which maximises the likelihood in any exponential family (Robertson, Wright and Dykstra 1988)."""

import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.optimize import isotonic_regression

import cigopt as cg
from tests.stress.case import Case

# Each family, and the law of a response at a mean.
LAWS = [
    (cg.Poisson(), stats.poisson, np.exp, 1),
    (cg.Binomial(4), lambda mean: stats.binom(4, mean / 4), lambda eta: 4 * special.expit(eta), 4),
    (cg.Normal(1), stats.norm, lambda eta: eta, 1),
]


def monotone_formula(rng):
    family, law, inverse, trials = LAWS[rng.integers(len(LAWS))]
    levels, rising = rng.integers(2, 12), bool(rng.integers(2))
    dose = rng.permutation(
        np.append(np.arange(levels), rng.integers(levels, size=rng.integers(60)))
    )
    y = law(inverse(rng.normal(0, 1, levels).cumsum().clip(-4, 4)[dose])).rvs(random_state=rng)
    cells = pd.Series(y).groupby(dose)
    means = isotonic_regression(cells.mean(), weights=cells.size(), increasing=rising).x[dose]
    table = pd.DataFrame({"y": y, "dose": dose * 10.0 ** rng.integers(-3, 4), "constant": 2.0})
    table.loc[len(table)] = [1, np.nan, 2]
    terms = f"{'increasing' if rising else 'decreasing'}(C(dose))"
    fitted = law(means)

    def check(fit):
        assert fit.dropped == [dose.size]
        np.testing.assert_allclose(trials * fit.fitted, means, 1e-2, 1e-2)

    return Case(
        cg.glm(f"y ~ {terms}" + " + constant" * int(rng.random() < 0.3), table, family),
        (fitted.logpmf(y) if family.is_discrete else fitted.logpdf(y)).sum(),
        check=check,
    )


def large_factor(rng):
    """Uneven levels, of which some are empty, beside other terms that may be aliased or separate."""
    which = rng.integers(len(LAWS))
    (family, law, inverse, trials), levels = LAWS[which], rng.integers(55, 110)
    g = rng.permutation(np.repeat(np.arange(levels), rng.geometric(rng.uniform(0.1, 0.4), levels)))
    table = pd.DataFrame({"g": g, "h": rng.integers(rng.integers(2, 9), size=g.size)})
    x, of_level = rng.normal(size=g.size), rng.normal(size=levels)[g]
    table["x"], table["of_level"] = (
        (x + rng.choice([0, 300])) * 10.0 ** rng.integers(-4, 5),
        of_level,
    )
    table["rare"], table["w"] = (
        1.0 * (rng.random(g.size) < 0.01),
        rng.choice(3, g.size, p=[0.05, 0.8, 0.15]),
    )
    table["y"] = y = law(inverse(0.5 * x + of_level + rng.uniform(-1.5, 1))).rvs(random_state=rng)
    others = [name for name in ("C(h)", "of_level", "rare") if rng.random() < 0.4]
    formula = f"y ~ {rng.choice(['', '0 + '])}{' + '.join(rng.permutation(['x', 'C(g)', *others]))}"
    dummies = [pd.get_dummies(table[name]) for name in ("g", "h")[: 1 + ("C(h)" in others)]]
    X = np.column_stack([x, *dummies, *[table.rare] * ("rare" in others)])
    means, information = _supremum(X, y, table.w.to_numpy(), which)
    used, fitted = table.w > 0, law(means)

    def check(fit):
        np.testing.assert_allclose((trials * fit.fitted)[used], means[used], atol=1e-4)
        if np.isfinite(fit.alpha[j := fit.names.index("x")]):
            error = np.sqrt(np.linalg.pinv(information, 1e-9, hermitian=True)[0, 0])
            np.testing.assert_allclose(
                fit.standard_errors()[j] * table.x.std(ddof=0) / x.std(), error, 1e-4
            )

    densities = fitted.logpmf(y) if family.is_discrete else fitted.logpdf(y)
    return Case(
        cg.glm(formula, table, family, weights="w"), table.w[used] @ densities[used], check=check
    )


def _supremum(X, y, weights, which):
    """The means and the information, by short Newton steps on the dense design."""
    inverse, alpha = LAWS[which][2], np.zeros(X.shape[1])
    for _ in range(200):
        means = inverse((X @ alpha).clip(-300, 30))
        variances = (means, means * (1 - means / 4), 1.0)[which]
        information, score = (X.T * (weights * variances)) @ X, (weights * (y - means)) @ X
        step = np.linalg.solve(information + 1e-11 * np.eye(alpha.size), score)
        if step @ score < 1e-10:
            break
        alpha += step / max(np.abs(X @ step)[weights * variances > 1e-6].max() / 2, 1)
    return means, information


GENERATORS = {"monotone formula": monotone_formula, "large factor": large_factor}
