"""Coverage of 95% intervals, and size of 5% tests, in percent."""

import os
import warnings
import zlib
from time import process_time

import numpy as np
from joblib import Parallel, delayed

import cigopt as cg
from tests.coverage._designs import JOINT, ORDERS, REGULAR, RESTRICTED
from tests.coverage._enumerated import ENUMERATED

SAMPLES = 2_000
DESIGNS = REGULAR | RESTRICTED | JOINT | ORDERS
# The environment variable ONLY picks the designs whose names hold it.
ONLY = os.environ.get("ONLY", "")


def ends(interval):
    return interval.low, interval.high


def wald(sample):
    """statsmodels' interval. One that it cannot give covers nothing."""
    try:
        return sample.peer.fit().conf_int()[sample.target]
    except (ValueError, np.linalg.LinAlgError):
        return np.nan, np.nan


def interval_record(sample):
    """For the default, the first-order interval and Wald's: each end less the truth, and the time."""
    fit, record = sample.problem.solve(), []
    for calibration in (sample.calibration, "chi-square"):
        started = process_time()
        found = ends(fit.interval(sample.target, calibration=calibration))
        record.append([*np.subtract(found, sample.truth), process_time() - started])
    peer = (np.nan, np.nan) if sample.peer is None else wald(sample)
    return [*record, [*np.subtract(peer, sample.truth), sample.peer is not None]]


def test_record(sample):
    fit = sample.problem.solve()
    if sample.truth is None:
        return [fit.test_constraint(sample.target).pvalue, np.nan]
    return [fit.test(sample.target, calibration=one).pvalue for one in ("auto", "chi-square")]


def run(name, seeds):
    record, records = interval_record if name in REGULAR | RESTRICTED else test_record, []
    with warnings.catch_warnings(action="ignore"):
        for seed in seeds:
            rng = np.random.default_rng([zlib.crc32(name.encode()), seed])
            try:
                records.append(record(DESIGNS[name](rng)))
            except cg.Error as error:
                print(f"{name}, seed {seed}: {error}".splitlines()[0])
    return records


def simulate(name, count, jobs=1):
    batches = np.array_split(np.arange(count), jobs)
    return np.concatenate(Parallel(jobs)(delayed(run)(name, seeds) for seeds in batches))


def covered(records):
    """A constraint can put an end on the truth itself."""
    return 100 * np.mean((records[..., 0] <= 1e-6) & (records[..., 1] >= -1e-6), axis=0)


def enumerate_coverage(design, calibration):
    problems, target, truths, law = design()
    with warnings.catch_warnings(action="ignore"):
        low, high = np.transpose([ends(p.interval(target, calibration=calibration)) for p in problems])
    return 100 * (law * ((low <= truths[:, None]) & (truths[:, None] <= high))).sum(axis=1)


def table(header, rows):
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for name, cells in rows:
        shown = (cell if isinstance(cell, str) else f"{cell:.1f}" for cell in cells)
        print(f"| {name} | {' | '.join(shown)} |".replace("*", "†"), flush=True)
    print()


def interval_rows(designs, count, jobs):
    for name in (name for name in designs if ONLY in name):
        records = simulate(name, count, jobs)
        # A sample that failed covers nothing.
        default, first, peer = covered(records) * len(records) / count
        widths = np.median(records[:, :2, 1] - records[:, :2, 0], axis=0)
        tails = 100 * np.mean(records[:, 0, :2] * [1, -1] > 1e-6, axis=0)
        ratios = widths[0] / widths[1], np.divide(*records[:, :2, 2].sum(axis=0))
        yield name, [default, *tails, first, peer if records[0, 2, 2] else "", *(f"{r:.2f}" for r in ratios)]


def test_rows(count, jobs):
    for name in (name for name in JOINT | ORDERS if ONLY in name):
        default, first = 100 * np.mean(simulate(name, count, jobs) <= 0.05, axis=0)
        yield name, [default, first if name in JOINT else ""]


def enumerated_rows():
    for name in (name for name in ENUMERATED if ONLY in name):
        found = [enumerate_coverage(ENUMERATED[name], one) for one in ("auto", "chi-square")]
        yield name, [summary(one) for one in found for summary in (np.mean, np.min)]


def study(share, jobs):
    count = round(share * SAMPLES)
    columns = ["default", "too high", "too low", "chi-square", "Wald", "width", "time"]
    table(["Regular design", *columns], interval_rows(REGULAR, count, jobs))
    table(["With constraints or a penalty", *columns], interval_rows(RESTRICTED, count, jobs))
    table(["Enumerated", "mean", "least", "chi-square: mean", "least"], enumerated_rows())
    table(["Test", "size", "chi-square"], test_rows(count, jobs))
