"""`cigopt solve FILE` and `cigopt compare PATH...`."""

import argparse
import runpy
import sys
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cigopt.analysis.compare import compare
from cigopt.core.problem import Problem
from cigopt.errors import Error, InputError

if TYPE_CHECKING:
    import pandas as pd

FILES = (
    "A problem file is a Python script, which is run. It sets `problem`, or `problems` to a "
    "dictionary of them by name."
)
FORMATS = {
    "objective": "{:.10g}".format,
    "gap": "{:.1e}".format,
    "violation": "{:.1e}".format,
    **dict.fromkeys(("compile_time", "solve_time", "total_time"), "{:.4f}".format),
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line. The status is 1 if a file could not be read or a solve failed."""
    given = _parser().parse_args(arguments)
    try:
        return int(given.run(given))
    except (Error, OSError) as error:
        _complain(error)
        return 1


def load(path: Path) -> dict[str, Problem[Any]]:
    """The problems that a file declares, by name."""
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    # As `python FILE` would, let it import the modules beside it.
    folder = str(path.resolve().parent)
    sys.path.insert(0, folder)
    try:
        names = runpy.run_path(str(path))
    except Exception as error:
        raise InputError(f"{path} failed to run: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)
    several = names.get("problems")
    found = {path.stem: names["problem"]} if "problem" in names else {}
    if isinstance(several, Mapping):
        found = {f"{path.stem}: {name}": problem for name, problem in several.items()}
    if not found or not all(isinstance(problem, Problem) for problem in found.values()):
        raise InputError(f"{path} declares no unsolved problem. {FILES}")
    return found


def _solve(given: argparse.Namespace) -> bool:
    problems, failed = load(given.file), False
    for name, problem in problems.items():
        if len(problems) > 1:
            print(f"\n{name}")
        try:
            print(problem.solve(given.solver, given.tolerance, given.time_limit))
        except Error as error:
            _complain(error)
            failed = True
    return failed


def _compare(given: argparse.Namespace) -> bool:
    if given.csv and not given.csv.parent.is_dir():
        raise InputError(f"--csv: the folder {given.csv.parent} does not exist")
    files = [
        file
        for path in given.paths
        for file in (sorted(path.glob("[!_.]*.py")) if path.is_dir() else [path])
    ]
    problems: dict[str, Problem[Any]] = {}
    failed = False
    for file in dict.fromkeys(files):
        try:
            loaded = load(file)
        except InputError as error:
            _complain(error)
            failed = True
            continue
        for name, problem in loaded.items():
            problems[f"{name} ({file})" if name in problems else name] = problem
    if not problems:
        raise InputError(f"no problem was found. {FILES}")
    solvers = given.solvers and [name for part in given.solvers for name in part.split(",")]
    results = compare(problems, solvers, given.tolerance, given.time_limit)
    print(results.drop(columns="message").to_string(index=False, formatters=FORMATS, na_rep=""))
    for row in results[results.status == "error"].itertuples():
        print(f"{row.problem}, {row.solver}: {row.message}")
    if given.csv:
        _as_text(results).to_csv(given.csv, index=False)
    return failed


def _as_text(results: "pd.DataFrame") -> "pd.DataFrame":
    """A leading quote stops a spreadsheet from running a name as a formula."""
    return results.replace(r"^(\s*[=+\-@]|[\t\r])", r"'\1", regex=True)


def _complain(error: Exception) -> None:
    print(f"cigopt: {error}", file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="cigopt", epilog=FILES)
    parser.add_argument("--version", action="version", version=version("cigopt"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    solve = commands.add_parser("solve", help="print a file's certified solution", epilog=FILES)
    solve.add_argument("file", type=Path, metavar="FILE")
    solve.add_argument("--solver", help="run this solver alone")
    solve.set_defaults(run=_solve)

    rank = commands.add_parser("compare", help="rank solvers on files or folders", epilog=FILES)
    rank.add_argument("paths", type=Path, nargs="+", metavar="PATH")
    rank.add_argument("--solvers", nargs="+", metavar="NAME", help="such as CLARABEL SCS DEFAULT")
    rank.add_argument("--csv", type=Path, metavar="FILE", help="also write the table to this file")
    rank.set_defaults(run=_compare)

    for command in (solve, rank):
        command.add_argument("--tolerance", type=float, default=1e-6, help="default: 1e-6")
        command.add_argument("--time-limit", type=float, metavar="SECONDS", help="for each solve")
    return parser
