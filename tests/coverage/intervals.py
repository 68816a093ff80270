"""Coverage of 95% intervals, and size of 5% tests, in percent."""

import os
import re
import warnings
import zlib
from itertools import chain

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import cigopt as cg
from tests.coverage._designs import JOINT, ORDERS, REGULAR, RESTRICTED
from tests.coverage._enumerated import ENUMERATED

SAMPLES = 2_000
DESIGNS = REGULAR | RESTRICTED | JOINT | ORDERS
# The environment variable ONLY picks the designs whose names match it.
ONLY = os.environ.get("ONLY", "")


def ends(interval):
    return interval.low, interval.high


def wald(sample):
    """statsmodels' interval. One that it cannot give covers nothing."""
    try:
        return sample.peer.fit().conf_int()[sample.target]
    except (ValueError, np.linalg.LinAlgError):
        return np.nan, np.nan


def interval_record(sample, with_ends):
    """Whether each method's interval holds the truth, by its test; and now and then, by its ends."""
    fit, truth, target = sample.problem.solve(), sample.truth, sample.target
    record = dict.fromkeys(("high", "low", "wald", "disagree"), np.nan)
    for method, calibration in (("default", sample.calibration), ("first", "chi-square")):
        record[method] = fit.test(target, truth, calibration=calibration).pvalue > 0.05
        record[f"{method} width"] = np.nan
        if with_ends:
            low, high = ends(fit.interval(target, calibration=calibration))
            record[f"{method} width"] = high - low
        if with_ends and method == "default":
            # A constraint can put an end on the truth itself.
            record["disagree"] = record[method] != (low - 1e-6 <= truth <= high + 1e-6)
    record["high"] = (
        not record["default"]
        and fit.interval(target, 0.5, calibration=sample.calibration).low > truth
    )
    record["low"] = not record["default"] and not record["high"]
    if sample.peer is not None:
        low, high = wald(sample)
        record["wald"] = low <= truth <= high
    return record


def test_record(sample, with_ends):
    fit = sample.problem.solve()
    if sample.truth is None:
        return {"default": fit.test_constraint(sample.target).pvalue <= 0.05, "first": np.nan}
    methods = {"default": "auto", "first": "chi-square"}
    return {m: fit.test(sample.target, calibration=c).pvalue <= 0.05 for m, c in methods.items()}


def run(name, seeds):
    record, records = interval_record if name in REGULAR | RESTRICTED else test_record, []
    with warnings.catch_warnings(action="ignore"):
        for seed in seeds:
            rng = np.random.default_rng([zlib.crc32(name.encode()), seed])
            try:
                records.append(record(DESIGNS[name](rng), seed % 10 == 0))
            except cg.Error as error:
                print(f"{name}, seed {seed}: {error}".splitlines()[0])
    return records


def simulate(name, count, jobs=1):
    batches = np.array_split(np.arange(count), jobs)
    return pd.DataFrame(chain(*Parallel(jobs)(delayed(run)(name, s) for s in batches)), dtype=float)


def enumerate_coverage(design, calibration):
    problems, target, truths, law = design()
    with warnings.catch_warnings(action="ignore"):
        low, high = np.transpose(
            [ends(p.interval(target, calibration=calibration)) for p in problems]
        )
    return 100 * (law * ((low <= truths[:, None]) & (truths[:, None] <= high))).sum(axis=1)


def table(header, rows):
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for name, cells in rows:
        shown = (cell if isinstance(cell, str) else f"{cell:.1f}" for cell in cells)
        print(f"| {name} | {' | '.join(shown)} |".replace("*", "†"), flush=True)
    print()


def interval_rows(designs, count, jobs):
    for name in (name for name in designs if re.search(ONLY, name)):
        records = simulate(name, count, jobs)
        # A sample that failed covers nothing.
        share, widths = 100 * records.sum() / count, records.median()
        peer = share["wald"] if records["wald"].notna().any() else ""
        width = f"{widths['default width'] / widths['first width']:.2f}"
        yield name, [*share[["default", "high", "low", "first"]], peer, width]
        if records["disagree"].any():
            print(f"{name}: test and interval disagree on {records['disagree'].sum():g} samples")


def test_rows(count, jobs):
    for name in (name for name in JOINT | ORDERS if re.search(ONLY, name)):
        default, first = 100 * simulate(name, count, jobs).mean()
        yield name, [default, first if name in JOINT else ""]


def enumerated_rows():
    for name in (name for name in ENUMERATED if re.search(ONLY, name)):
        found = [enumerate_coverage(ENUMERATED[name], one) for one in ("auto", "chi-square")]
        yield name, [summary(one) for one in found for summary in (np.mean, np.min)]


def study(share, jobs):
    count = round(share * SAMPLES)
    columns = ["default", "too high", "too low", "chi-square", "Wald", "width"]
    table(["Regular design", *columns], interval_rows(REGULAR, count, jobs))
    table(["With constraints or a penalty", *columns], interval_rows(RESTRICTED, count, jobs))
    table(["Enumerated", "mean", "least", "chi-square: mean", "least"], enumerated_rows())
    table(["Test", "size", "chi-square"], test_rows(count, jobs))
