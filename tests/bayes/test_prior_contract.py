"""`shrink` with each kind of noise, under each kind of constraint, through every verb.

An idle constraint changes nothing beyond the grid's own error, a hand-written twin gives what the
built-in gives, and a binding constraint holds for the prior and for every posterior.
"""

import json

import numpy as np
import pytest
from scipy import stats

import cigopt as cg

RNG = np.random.default_rng(11)
SE, SIZES = RNG.uniform(0.5, 1.5, 60), RNG.integers(10, 60, 60)
EFFECT = np.where(np.arange(60) < 35, 0, RNG.normal(0, 2.5, 60))
X, RATE = RNG.normal(EFFECT, SE), 1 / (1 + 2 * np.exp(-EFFECT / 2))
# The arguments, and a least effect that binds.
NOISES = {
    "normal": ({"x": X, "se": SE}, -0.5),
    "t": ({"x": X, "se": SE, "df": 6}, -0.5),
    "own law": ({"x": X, "se": SE, "kernel": stats.logistic()}, -0.5),
    "poisson": ({"x": RNG.poisson(SIZES * RATE), "kernel": cg.Poisson(SIZES)}, 0.25),
    "binomial": ({"x": RNG.binomial(SIZES, RATE), "kernel": cg.Binomial(SIZES)}, 0.25),
}


def answers(result):
    assert "certified" in repr(result)
    assert "<table" in result._repr_html_()
    assert len(json.loads(json.dumps(result.to_dict()))["table"]) == 60
    assert result.ranks().rank.mean() == pytest.approx(30.5)
    assert (result.select(0.1) == (result.qvalue <= 0.1)).all()
    above = result.probability(above=result.fit.null)
    return np.r_[result.to_frame().to_numpy().ravel(), above, result.null_share]


@pytest.mark.parametrize("noise", NOISES)
def test_shrink_keeps_the_contract(noise):
    arguments, least = NOISES[noise]
    free = cg.shrink(**arguments, prior="scale", independent=True)
    assert free.check().pvalue > 0.01
    idle = free.subject_to(lambda v: v.g <= 2)
    np.testing.assert_allclose(answers(idle), answers(free), atol=0.03)
    assert idle.fit.binding == ()

    held = free.subject_to(cg.Support(low=least))
    assert free.low.min() < least <= held.low.min()
    assert not held.fit.g[held.fit.grid < least].any()
    assert not held.probability(below=least - 1e-9).any()

    mean = free.fit.g @ free.fit.grid
    bound = free.fit.g @ np.abs(free.fit.grid - mean) / 2
    own = free.subject_to(cap=lambda v: np.abs(v.grid - mean) @ v.g <= bound)
    built_in = free.subject_to(cap=cg.Moment(np.abs, high=bound, about=mean))
    assert own.fit.g @ np.abs(own.fit.grid - mean) <= bound * (1 + 1e-6)
    np.testing.assert_allclose(own.to_frame(), built_in.to_frame(), atol=1e-6)
