"""Curves written in plain numpy."""

import numpy as np
from scipy import optimize

import cigopt as cg
from tests.benchmarks.harness import Job, NoPeer
from tests.nist import peaks

PEAKS = np.array([100, 0.0105, 100, 67, 23, 72, 179, 18])


def decay(x, a, k, c):
    return a * np.exp(-k * x) + c


def sample(f, truth, x, sd, seed=0):
    return f(x, *truth) + sd * np.random.default_rng(seed).standard_normal(x.size)


def jobs():
    for size, peer, name, target in (
        (100, _lmfit, "lmfit", 1),
        (100, _lmfit_minimize, "lmfit.minimize", None),
        (100, _curve_fit, "curve_fit", None),
        (10**4, _curve_fit, "curve_fit", None),
        (10**5, _curve_fit, "curve_fit", 1 / 1.5),
    ):
        x = np.linspace(0, 10, size)
        given = decay, x, sample(decay, [5, 0.6, 1], x, 0.2), [3.0, 1.0, 0.5]
        yield Job(
            f"Three parameters with errors, {size:,} points",
            lambda given=given: cg.nls(*given).solve().standard_errors(),
            lambda given=given, peer=peer: peer(*given),
            name,
            target,
        )
    for f, truth, x, sd in (
        (decay, np.array([5, 0.6, 1]), np.linspace(0, 10, 100), 0.2),
        (peaks, PEAKS, np.arange(1.0, 251), 2.5),
    ):
        given = f, x, sample(f, truth, x, sd), 1.05 * truth, sd
        yield Job(
            f"Fit and {truth.size} profile intervals, {x.size} points",
            lambda given=given: _intervals(*given),
            lambda given=given: _minos(*given),
            "iminuit",
            3,
        )


def _intervals(f, x, y, start, sd):
    fit = cg.nls(f, x, y, start, sd=sd).solve()
    found = (fit.interval(name, calibration="chi-square") for name in fit.names)
    return [(one.low, one.high) for one in found]


def _curve_fit(f, x, y, start):
    return np.sqrt(optimize.curve_fit(f, x, y, start)[1].diagonal())


def _peer(name):
    try:
        return __import__(name, fromlist=["_"])
    except ImportError:
        raise NoPeer(name) from None


def _lmfit(f, x, y, start):
    result = _peer("lmfit").Model(f).fit(y, x=x, **dict(zip("akc", start, strict=True)))
    return [one.stderr for one in result.params.values()]


def _lmfit_minimize(f, x, y, start):
    lmfit = _peer("lmfit")
    parameters = lmfit.create_params(**dict(zip("akc", start, strict=True)))
    result = lmfit.minimize(lambda p: f(x, **p.valuesdict()) - y, parameters)
    return [one.stderr for one in result.params.values()]


def _minos(f, x, y, start, sd):
    minuit = _peer("iminuit").Minuit(_peer("iminuit.cost").LeastSquares(x, y, sd, f), *start)
    minuit.migrad().minos(cl=0.95)
    pairs = zip(minuit.values, minuit.merrors.values(), strict=True)
    return [(value + error.lower, value + error.upper) for value, error in pairs]
