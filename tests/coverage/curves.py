"""Curves: poor starts beside curve_fit, and R's self-starting examples beside brute force."""

import warnings
from time import process_time

import numpy as np
from scipy import optimize

import cigopt as cg
from tests.benchmarks.curves import PEAKS, decay, sample
from tests.fitting.test_curve_profiles import check_group, hill
from tests.nist import peaks
from tests.self_starting import co2, indometh, two_decays

CURVES = {
    "decay": (decay, [5, 0.6, 1], np.linspace(0, 10, 50), 0.2, 1.0),
    "dose-response": (hill, [5, 95, 2, 1.2], np.geomspace(0.03, 100, 24), 3, 1.0),
    "two decays": (two_decays, [2, 0.6, 0.6, -1.3], np.linspace(0.25, 8, 30), 0.02, 0.7),
    "decay and two peaks": (peaks, PEAKS, np.arange(1.0, 251), 2.5, 0.15),
}


def study(share, jobs):
    print(
        "| curve | starts | best optimum, cigopt | curve_fit | slowest, s |\n|---|---|---|---|---|"
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, setting in CURVES.items():
            count = max(1, round(75 * share))
            ours, theirs, seconds = poor_starts(*setting, count)
            print(f"| {name} | {count} | {ours} | {theirs} | {seconds:.2f} |", flush=True)
    # The profile of the plant Mc3 jumps, beyond the grid that brute force searches.
    groups = [group for name, group in (*co2(), *indometh()) if name != "Mc3"]
    for group in (chosen := groups[: max(1, round(share * len(groups)))]):
        check_group(group)
    print(f"\nEvery interval of {len(chosen)} groups matches brute force.")


def poor_starts(f, truth, x, sd, decades, count):
    """Each parameter starts at up to `decades` powers of ten from the truth."""
    y, rng = sample(f, truth, x, sd), np.random.default_rng(1)

    def squares(start):
        return np.square(f(x, *optimize.curve_fit(f, x, y, start)[0]) - y).sum()

    least, ours, theirs, slowest = squares(truth) * (1 + 1e-6), 0, 0, 0.0
    for start in truth * 10 ** rng.uniform(-decades, decades, (count, len(truth))):
        theirs += _or_worst(squares, start) <= least
        began = process_time()
        ours += _or_worst(lambda start: cg.nls(f, x, y, start).solve().deviance, start) <= least
        slowest = max(slowest, process_time() - began)
    return ours, theirs, slowest


def _or_worst(squares, start):
    try:
        return squares(start)
    except (RuntimeError, cg.Error):
        return np.inf
