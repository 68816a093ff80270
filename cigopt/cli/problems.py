"""`cigopt solve FILE` and `cigopt compare PATH...`."""

import argparse
from contextlib import ExitStack
from typing import TYPE_CHECKING

from cigopt.cli.output import complain, require_writable
from cigopt.comparison import compare
from cigopt.errors import Error, InputError
from cigopt.problem_files import FILES, explain, opened

if TYPE_CHECKING:
    import pandas as pd

FORMATS = {
    "objective": "{:.10g}".format,
    "gap": "{:.1e}".format,
    "violation": "{:.1e}".format,
    **dict.fromkeys(("compile_time", "solve_time", "total_time"), "{:.4f}".format),
}


def run_solve(given: argparse.Namespace) -> bool:
    """Whether any problem of the file has no certified answer."""
    failed = False
    with opened(given.file) as problems:
        for name, problem in problems.items():
            if len(problems) > 1:
                print(f"\n{name}")
            try:
                print(problem.solve(given.solver, given.tolerance, given.time_limit))
            except (Error, SystemExit) as error:
                complain(explain(error, given.file))
                failed = True
    return failed


def run_compare(given: argparse.Namespace) -> bool:
    """The same, for several files and solvers."""
    import pandas as pd

    require_writable("--csv", given.csv)
    files = [
        file
        for path in given.paths
        for file in (sorted(path.glob("[!_.]*.py")) if path.is_dir() else [path])
    ]
    solvers = given.solvers and [name for part in given.solvers for name in part.split(",")]
    tables, taken, failed = [], set[str](), False
    for file in dict.fromkeys(files):
        with ExitStack() as stack:
            try:
                loaded = stack.enter_context(opened(file))
            except InputError as error:
                complain(error)
                failed = True
                continue
            named = {f"{name} ({file})" if name in taken else name: loaded[name] for name in loaded}
            taken.update(named)
            tables.append(compare(named, solvers, given.tolerance, given.time_limit))
    if not tables:
        raise InputError(f"no problem was found. {FILES}")
    results = pd.concat(tables, ignore_index=True)
    print(results.drop(columns="message").to_string(index=False, formatters=FORMATS, na_rep=""))
    for row in results[results.status.isin(["error", "infeasible"])].itertuples():
        print(f"{row.problem}, {row.solver}: {row.message}")
    if given.csv:
        _as_text(results).to_csv(given.csv, index=False)
    solved = results.groupby("problem", sort=False).certified.any()
    for name in solved.index[~solved]:
        complain(f"{name}: no solver's answer was certified")
    return failed or not solved.all()


def _as_text(results: "pd.DataFrame") -> "pd.DataFrame":
    """A leading quote stops a spreadsheet from running a name as a formula."""
    return results.replace(r"^(\s*[=+\-@]|[\t\r])", r"'\1", regex=True)
