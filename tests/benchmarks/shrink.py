"""The whole table of `shrink`, beside `ash()` at its defaults."""

from functools import partial

import numpy as np

import cigopt as cg
from tests.benchmarks.harness import Job, run_r
from tests.coverage.shrink import draw

ASH = "seconds <- system.time(fit <- ash(input$x, input$se))[[1]]; result <- get_pm(fit)"


def _means(x, se):
    return cg.shrink(x, se).to_frame()["mean"].to_numpy()


def _rms(ours, theirs):
    return float(np.sqrt(np.mean(np.square(ours - np.array(theirs)))))


def jobs():
    _, x, se = draw("heavy-tailed", "spread", 10**5, 1)
    peer = partial(run_r, "ashr", ASH, {"x": x, "se": se})
    yield Job("shrink, 10^5 units", partial(_means, x, se), peer, "ashr", 20, _rms)
    yield Job("shrink, 10^6 units", partial(_means, *draw("heavy-tailed", "spread", 10**6, 1)[1:]))
