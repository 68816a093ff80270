"""Empirical Bayes: g-models, the NPMLE, posteriors and bounds."""

from functools import partial

import numpy as np
import pandas as pd

import cigopt as cg
from tests.benchmarks.harness import Job, run_r
from tests.mixtures import DTI, DTI_EDGES, DTI_GRID, spike_and_slab
from tests.support import SHARED

RATES = np.arange(1, 100) / 100
# The least time over some runs. R's own clock is too coarse for the quick ones.
TIMED = """
seconds <- Inf
for (run in 1:{runs}) {{
  started <- Sys.time(); fit <- {call}
  seconds <- min(seconds, as.numeric(Sys.time() - started, units = "secs"))
}}
"""
BINOMIAL = 'deconv(tau = input$grid, X = cbind(input$trials, {x}), family = "Binomial")'
BOOTSTRAP = f"""{{
  g <- {BINOMIAL.format(x="input$x")}$stats[, "g"]
  replicate(input$refits, {{
    x <- rbinom(length(input$x), input$trials, sample(input$grid, length(input$x), TRUE, g))
    {BINOMIAL.format(x="x")}$stats[, "g"]
  }})
}}"""


def jobs():
    yield from _against_deconvolver()
    yield from _against_mixsqp()
    yield from _on_their_own()


def _prior(model, data):
    """All that deconvolveR reports."""
    fit = cg.PenalizedMLE(model, data).solve()
    return fit.g, fit.g_se, fit.g_bias, fit.cdf_se, fit.information_ratio


def _deconvolver(call, inputs, runs, result='fit$stats[, "g"]'):
    code = TIMED.format(call=call, runs=runs) + f"result <- {result}"
    return partial(run_r, "deconvolveR", code, inputs)


def _g_error(ours, theirs):
    return float(np.abs(ours[0] - theirs).max())


def _real_or_like(name, like):
    """A public data set where it is beside the project, and otherwise a simulation like it."""
    path = SHARED / "data" / f"{name}.csv"
    return (name, pd.read_csv(path)) if path.exists() else (f"data like {name}", pd.DataFrame(like))


def _binomial_units(size, rng):
    trials = rng.integers(1, 70, size)
    return {"n": trials, "s": rng.binomial(trials, rng.beta(0.4, 1.5, size).clip(0.01, 0.99))}


def _against_deconvolver():
    def dti():
        return cg.GModel(cg.Mixture(cg.Normal(1), DTI_GRID, DTI_EDGES), cg.Polynomial(7), spike=0)

    call = """deconv(tau = input$grid, y = input$y, Q = cbind(input$grid == 0, poly(input$grid, 7)),
      P = sapply(input$grid, function(t) diff(c(0, pnorm(input$inner, t), 1))))"""
    inputs = {"grid": DTI_GRID, "y": DTI.counts, "inner": DTI_EDGES[1:-1]}
    peer = _deconvolver(call, inputs, 30)
    yield Job("g-model, DTI", lambda: _prior(dti(), DTI), peer, "deconvolveR", 2, _g_error)

    rng = np.random.default_rng(2027)
    name, table = _real_or_like("prostate_z", {"z": spike_and_slab(6033, 0.95)})
    z, grid = table.z.to_numpy(), np.arange(-18, 19) / 5
    edges = np.linspace(z.min().round(1), z.max().round(1), 40)

    def prostate():
        return _prior(cg.GModel(cg.Mixture(cg.Normal(1), grid, edges), spike=0), z)

    # The peer drops what is outside its bins, so its answer is taken from a second call with all.
    call = 'deconv(tau = input$grid, X = input$z, family = "Normal", deltaAt = 0)'
    result = """deconv(tau = input$grid, y = tabulate(1 + findInterval(input$z, input$inner)),
      P = sapply(input$grid, function(t) diff(c(0, pnorm(input$inner, t), 1))),
      Q = fit$Q)$stats[, "g"]"""
    peer = _deconvolver(call, {"grid": grid, "z": z, "inner": edges[1:-1]}, 30, result)
    yield Job(f"g-model, {name}", prostate, peer, "deconvolveR", 2, _g_error)

    name, surg = _real_or_like("surg", _binomial_units(844, rng))
    many = pd.DataFrame(_binomial_units(10**5, rng))
    for label, units, runs, target in (
        (name, surg, 5, 10),
        ("100,000 binomial units", many, 1, 100),
    ):
        trials, x = units.n.to_numpy(), units.s.to_numpy()

        def ours(trials=trials, x=x):
            return _prior(cg.GModel(cg.Mixture(cg.Binomial(trials), RATES)), x)

        inputs = {"grid": RATES, "trials": trials, "x": x}
        peer = _deconvolver(BINOMIAL.format(x="input$x"), inputs, runs)
        yield Job(f"g-model, {label}", ours, peer, "deconvolveR", target, _g_error)

    def refits():
        model = cg.GModel(cg.Mixture(cg.Binomial(surg.n), RATES))
        return cg.bootstrap(cg.PenalizedMLE(model, surg.s), 200).standard_errors

    inputs = {"grid": RATES, "trials": surg.n.to_numpy(), "x": surg.s.to_numpy(), "refits": 200}
    peer = _deconvolver(BOOTSTRAP, inputs, 1, "apply(fit, 1, sd)")
    yield Job(f"200-refit bootstrap, {name}", refits, peer, "deconvolveR", 30)


def _against_mixsqp():
    call = """{
      L <- dnorm(outer(input$x, input$grid, "-"))
      mixsqp(L, control = list(verbose = FALSE))
    }"""
    code = TIMED.format(call=call, runs=1) + "result <- sum(log(L %*% fit$x))"
    for size in (10**4, 10**5):
        x = spike_and_slab(size)
        grid = np.linspace(x.min(), x.max(), 300)
        yield Job(
            f"NPMLE, n = {size:,}, 300 grid points",
            lambda x=x, grid=grid: cg.NPMLE(cg.Mixture(cg.Normal(1), grid), x).solve().loglik,
            partial(run_r, "mixsqp", code, {"x": x, "grid": grid}),
            "mixsqp",
            10,
            # How far ours falls short of the peer's log-likelihood.
            lambda ours, theirs: max(theirs - ours, 0.0),
        )


def _on_their_own():
    mixture, band = cg.Mixture(cg.Normal(1)), cg.CDFBand()
    for size in (100, 10**4, 10**5):
        x, n = spike_and_slab(size), f"n = {size:,}"
        problems = {
            "g-model": (cg.PenalizedMLE, (cg.GModel(mixture, spike=0), x), cg.Moment(1, 0.3)),
            "NPMLE": (cg.NPMLE, (mixture, x), cg.Unimodal(0)),
        }
        for name, (kind, arguments, constraint) in problems.items():
            yield Job(f"{name}, default grid, {n}", partial(_solve, kind, arguments))
            yield Job(
                f"{name} with {constraint!r}, {n}", partial(_solve, kind, arguments, constraint)
            )
        fit = cg.PenalizedMLE(cg.GModel(mixture, spike=0), x).solve()
        yield Job(f"posterior table, {n}", lambda fit=fit: cg.posterior(fit).to_frame())
        arguments = (x, cg.PosteriorMean(2), mixture)
        yield Job(f"bounds on a posterior mean, {n}", partial(_solve, cg.Bounds, arguments, band))
        arguments = (x.round(1), cg.Ratio(lambda t: t * (t > 0), lambda t: t > 0))
        yield Job(
            f"bounds on a ratio over a table, {n}", partial(_solve, cg.Bounds, arguments, band)
        )
    curve = (
        DTI,
        cg.PosteriorMean(np.linspace(-3, 4, 15)),
        cg.Mixture(cg.Normal(1), edges=DTI_EDGES),
    )
    yield Job("band at 15 points, DTI", partial(_solve, cg.Bounds, curve, band))

    rng, t = np.random.default_rng(2027), np.arange(1_001)
    table = cg.Counts(rng.poisson(20, t.size))
    for name, functional in (("a tail", t > 666), ("a wave", np.sin(t / 80))):
        solve = partial(_solve, cg.Bounds, (table, functional), cg.SubsetBounds())
        yield Job(f"bounds on {name} under subset bounds, 1,001 cells", solve)

    rng = np.random.default_rng(2027)
    sd = rng.uniform(0.5, 2, 10**6)
    x = np.where(rng.random(sd.size) < 0.8, 0, rng.normal(2, 1.5, sd.size)) + rng.normal(0, sd)
    unequal = cg.Mixture(cg.Normal(sd), np.linspace(-4, 10, 300))
    yield Job(
        "NPMLE, n = 1,000,000, unequal sds, 300 points", partial(_solve, cg.NPMLE, (unequal, x))
    )


def _solve(kind, arguments, *constraints):
    return kind(*arguments).subject_to(*constraints).solve()
