"""`make stress`: judge each solver on generated instances, and print a Markdown table."""

import argparse
import sys
from collections import Counter, defaultdict
from time import perf_counter

from joblib import Parallel, delayed

from cigopt.util.progress import progress
from tests.stress import runner
from tests.stress.runner import CRASHED, LOOSE, REFUSED, RIGHT, UNSUPPORTED, WRONG
from tests.support import CONIC


def run(kind, seed, solvers, bare):
    started = perf_counter()
    case, verdicts = runner.generate(kind, seed), {}
    for name in solvers:
        verdicts[name] = runner.judge(case, None if name == "default" else name)
        # Only on the conic route is `to_cvxpy` the whole problem and not a local model.
        if bare and name != "default" and runner.is_conic(case, name):
            timed_out = "time_limit" in verdicts[name][1]
            verdicts[f"bare {name}"] = (
                verdicts[name] if timed_out else runner.judge_bare(case, name)
            )
    return kind, seed, verdicts, perf_counter() - started


def show(title, tallies, verdicts):
    print(f"\n| {title} | instances | {' | '.join(verdicts)} |\n{'|---' * (len(verdicts) + 2)}|")
    for name, tally in tallies.items():
        cells = [tally.total() - tally[UNSUPPORTED], *(tally[verdict] for verdict in verdicts)]
        print(f"| {name} | {' | '.join(f'{cell:,}' for cell in cells)} |")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.stress")
    parser.add_argument(
        "kinds", nargs="*", help=f"default: all of {', '.join(runner.generators())}"
    )
    parser.add_argument("-n", "--instances", type=int, default=5_000, help="over all the kinds")
    parser.add_argument("--seed", type=int, default=0, help="of each kind's first instance")
    parser.add_argument("--solvers", nargs="+", default=["default", *CONIC])
    parser.add_argument("--bare", action="store_true", help="also judge cvxpy's unchecked answers")
    parser.add_argument("--jobs", type=int, default=1)
    given = parser.parse_args()
    kinds = given.kinds or list(runner.generators())
    each = -(-given.instances // len(kinds))
    tasks = [
        delayed(run)(kind, given.seed + seed, given.solvers, given.bare)
        for seed in range(each)
        for kind in kinds
    ]
    by_solver, by_kind, faults = defaultdict(Counter), defaultdict(Counter), 0
    results = Parallel(given.jobs, return_as="generator")(tasks)
    for kind, seed, verdicts, seconds in progress(results, "instances", len(tasks)):
        if seconds > 10:
            print(f"{kind}, seed {seed}: took {seconds:.0f} s", file=sys.stderr, flush=True)
        for name, (verdict, why) in verdicts.items():
            by_solver[name][verdict] += 1
            fault = verdict in (WRONG, CRASHED) and not name.startswith("bare")
            faults += fault
            if name == "default":
                by_kind[kind][verdict] += 1
            if fault or (name == "default" and verdict != RIGHT):
                line = f"{kind}, seed {seed}, {name}: {verdict}: {why[:400]}"
                print(line, file=sys.stderr, flush=True)
    bare = {name: by_solver.pop(name) for name in list(by_solver) if name.startswith("bare")}
    show("solver", by_solver, (RIGHT, WRONG, REFUSED, CRASHED))
    if bare:
        show("solver", bare, (RIGHT, LOOSE, WRONG, REFUSED))
    show("kind, by default", by_kind, (RIGHT, WRONG, REFUSED, CRASHED))
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
