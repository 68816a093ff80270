"""`make bench`, or `make bench JOBS="module ..."`: print a Markdown table for each module."""

import pkgutil
import sys
from importlib import import_module
from pathlib import Path

from tests.benchmarks.harness import measure


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1e3 * seconds:.3g} ms"


def row(job, found):
    cells = [
        job.name,
        duration(found["ours"]),
        f"{found['peak'] / 1e6:.1f}",
        job.peer_name if job.peer else "",
    ]
    if found["peer"] is None:
        return [*cells, "not installed" if job.peer else "", "", "", ""]
    ratio = found["peer"] / found["ours"]
    target = "" if job.target is None else f"{job.target:.2g}".replace("1e+02", "100")
    missed = " (missed)" if job.target and ratio < job.target else ""
    shown = f"{ratio:.0f}" if ratio >= 100 else f"{ratio:.3g}"
    return [*cells, duration(found["peer"]), shown, target + missed, f"{found['error']:.0e}"]


def main(chosen):
    header = ["job", "cigopt", "peak MB", "peer", "its time", "ratio", "target", "difference"]
    modules = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    for name in chosen or [name for name in modules if name not in ("__main__", "harness")]:
        module = import_module(f"tests.benchmarks.{name}")
        print(f"\n### {module.__doc__.splitlines()[0].rstrip('.')}\n")
        print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
        for job in module.jobs():
            print(f"| {' | '.join(row(job, measure(job)))} |", flush=True)


main(sys.argv[1:])
