"""Time a job beside its peer. Each module of this folder has a `jobs()` that yields `Job`s."""

import json
import os
import shutil
import subprocess
import tempfile
import tracemalloc
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from timeit import repeat
from typing import Any

import numpy as np


class NoPeer(Exception):
    """The peer is not installed."""


@dataclass(frozen=True)
class Timed:
    """What a peer returns when it has timed itself, as one in another language must."""

    result: Any
    seconds: float


@dataclass(frozen=True)
class Job:
    """`target` is the least ratio of the peer's time to ours; `error` compares the two results."""

    name: str
    ours: Callable[[], Any]
    peer: Callable[[], Any] | None = None
    peer_name: str = ""
    target: float | None = None
    error: Callable[[Any, Any], float] | None = None


def fastest(peers):
    """The name and the function of the quickest of these peers, by a trial of each."""
    trials = {}
    for name, run in peers.items():
        with suppress(NoPeer), warnings.catch_warnings(action="ignore"):
            trials[name] = min(repeat(run, number=1, repeat=2))
            if trials[name] < 0.05:
                trials[name] = min(repeat(run, number=1, repeat=10))
    name = min(trials, key=trials.get)
    return {"peer": peers[name], "peer_name": name}


def largest_difference(ours, theirs):
    return float(np.max(np.abs(np.subtract(ours, theirs))))


def measure(job, budget=1.5):
    """The best time of each side over interleaved runs, and the peak of Python's and numpy's heap."""
    sides = {"ours": job.ours} | ({"peer": job.peer} if job.peer else {})
    best, results, spent = {}, {}, dict.fromkeys(sides, 0.0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for _ in range(300):
            for side, run in list(sides.items()):
                started = perf_counter()
                try:
                    result = run()
                except NoPeer:
                    del sides[side]
                    continue
                seconds = perf_counter() - started
                spent[side] += seconds
                if isinstance(result, Timed):
                    result, seconds = result.result, result.seconds
                    del sides[side]
                elif spent[side] > (budget if side in best else 3 * budget):
                    del sides[side]
                results[side], best[side] = result, min(seconds, best.get(side, np.inf))
        tracemalloc.start()
        job.ours()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    compared = "peer" in results
    return {
        "ours": best["ours"],
        "peer": best.get("peer"),
        "error": (job.error or largest_difference)(results["ours"], results["peer"])
        if compared
        else None,
        "peak": peak,
    }


def run_r(package, code, inputs):
    """Run `code`, which reads the list `input` and sets `result` and `seconds`.

    Each Rscript in the RSCRIPT variable (a list like PATH), and then the one on PATH, is tried.
    """
    candidates = [*os.environ.get("RSCRIPT", "").split(os.pathsep), shutil.which("Rscript")]
    for rscript in filter(None, candidates):
        probe = subprocess.run([rscript, "-e", f"library({package})"], capture_output=True)
        if probe.returncode:
            continue
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "in.json").write_text(json.dumps(inputs, default=np.ndarray.tolist))
            Path(folder, "job.R").write_text(
                f'library({package}); input <- jsonlite::fromJSON("in.json")\n{code}\n'
                'jsonlite::write_json(list(result, seconds), "out.json", digits=NA, auto_unbox=TRUE)'
            )
            subprocess.run([rscript, "job.R"], cwd=folder, check=True, capture_output=True)
            return Timed(*json.loads(Path(folder, "out.json").read_text()))
    raise NoPeer(package)
