"""`make limits`: run a job at each size in docs/limits.md, and one just past it.

Each runs in a process of its own, under a cap on memory and on processor time. At the limit its
answer must pass a check. Past it, it must be refused quickly by an error that gives the limit.
"""

import argparse
import re
import signal
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from time import process_time
from typing import NamedTuple

import cigopt as cg
from tests.stress.limit_jobs import JOBS

PAGE = Path(__file__).parents[2] / "docs" / "limits.md"
BYTES, SECONDS, SECONDS_TO_REFUSE = 8 * 10**9, 300, 10


class Outcome(NamedTuple):
    """What the library took, without the making of the data or the check; `fault` is "" if none."""

    seconds: float
    peak_bytes: float
    fault: str


def stated_limits():
    """Each row of the page, with its size."""
    rows = re.findall(r"^\| (.+) \| ([\d,e]+)( million)? \|$", PAGE.read_text("utf-8"), re.M)
    return {
        row: int(float(number.replace(",", ""))) * (10**6 if million else 1)
        for row, number, million in rows
    }


def job_of(row):
    (job,) = (job for words, job in JOBS.items() if words in row)
    return job


def attempt(row, limit, over):
    """Run the job of `row` in this process, at its `limit` or just `over` it, and judge it."""
    import resource

    job, seconds, peak = job_of(row), 0.0, 0.0

    @contextmanager
    def measured():
        nonlocal seconds, peak
        started = process_time()
        try:
            yield
        finally:
            seconds = process_time() - started
            peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    try:
        with warnings.catch_warnings(action="ignore"):
            job.run(limit, int(over), measured)
        fault = "not refused" if over else ""
    except Exception as error:
        fault = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        is_clear = (job.quoted or limit) in _numbers_in(str(error))
        if over and isinstance(error, cg.InputError) and is_clear:
            fault = "refused slowly" if seconds > SECONDS_TO_REFUSE else ""
    return Outcome(seconds, peak, fault)


def _numbers_in(message):
    return [float(one) for one in re.findall(r"\d+(?:e\+?\d+)?", message.replace(",", ""))]


def _set_caps():
    import resource

    def stop(*_):
        raise TimeoutError(f"over {SECONDS} s")

    resource.setrlimit(resource.RLIMIT_AS, (BYTES, BYTES))
    # Python sees the first cap only between calls of compiled code. The second kills the process.
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS + 10))
    signal.signal(signal.SIGXCPU, stop)


def attempt_under_caps(row, limit, over):
    context = get_context("forkserver")
    context.set_forkserver_preload(["tests.stress.limit_jobs", "cvxpy"])
    with ProcessPoolExecutor(1, context, _set_caps) as process:
        try:
            return process.submit(attempt, row, limit, over).result()
        except BrokenProcessPool:
            return Outcome(float("nan"), float("nan"), "killed for its time or memory")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.stress.limits", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the rows")
    pattern = parser.parse_args().pattern
    chosen = {row: size for row, size in stated_limits().items() if re.search(pattern, row, re.I)}
    if not chosen:
        parser.error(f"no row of {PAGE.name} matches {pattern!r}")
    print("| limit | size | at it | s | GB | past it | s | GB |\n|---|--:|---|--:|--:|---|--:|--:|")
    faults = 0
    for row, limit in chosen.items():
        cells = [row, f"{limit:,}" if limit < 1e10 else f"{limit:.0e}"]
        for over, success in ((False, "right"), (True, "refused")):
            seconds, peak, fault = attempt_under_caps(row, limit, over)
            cells += [fault or success, f"{seconds:.1f}", f"{peak / 1e9:.1f}"]
            faults += bool(fault)
        print(f"| {' | '.join(cells)} |", flush=True)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
