"""The commands and their options."""

import argparse
from pathlib import Path
from typing import Any

from cigopt import __version__
from cigopt.models.formula import FAMILIES
from cigopt.problem_files import FILES

FORMULA = (
    'such as "y ~ x + C(group) + offset(log(time))". It may use columns, arithmetic and the '
    "documented transforms. Put `backticks` round a name with spaces"
)
COLUMNS = {
    "trials": "the number of trials behind each binomial count",
    "offset": "a known term of the linear predictor",
    "weights": "frequencies",
    "precision": "prior weights, by which the variance is divided",
}


def parser() -> argparse.ArgumentParser:
    """Each command sets `run`, the name of its function, and `failure`, its status for no answer."""
    about = "How far a likelihood result can be trusted."
    whole = argparse.ArgumentParser(prog="cigopt", description=about)
    whole.add_argument("--version", action="version", version=__version__)
    commands = whole.add_subparsers(required=True, metavar="COMMAND")
    _add_analyses(commands)
    _add_problems(commands)
    return whole


def _add_analyses(commands: Any) -> None:
    def analysis(name: str, job: str, statuses: str) -> Any:
        command = commands.add_parser(
            name, help=job, epilog=f"Exit status: {statuses}, 2 no answer."
        )
        _add_file(command)
        command.add_argument("--level", type=float, default=0.95, help="default: 0.95")
        command.add_argument("--json", action="store_true", help="print strict JSON")
        command.set_defaults(run=f"cigopt.cli.analyses:run_{name}", failure=2)
        return command

    audit = analysis("audit", "say how far a regression can be trusted", "0 trusted, 1 not trusted")
    sensitivity = analysis(
        "sensitivity",
        "how much of an interval comes from the model",
        "0 the model stands, 1 it is rejected",
    )
    shrink = analysis("shrink", "empirical Bayes for many noisy estimates", "0 done")

    audit.add_argument("formula", metavar="FORMULA", help=FORMULA)
    audit.add_argument("--parameters", nargs="+", metavar="NAME", help="report on these only")
    sensitivity.add_argument("formula", nargs="?", metavar="FORMULA", help=FORMULA)
    sensitivity.add_argument("--target", metavar="NAME", help="a coefficient of the formula")
    sensitivity.add_argument("--column", help="in place of a formula: ask about this one's mean")
    families = ", ".join(name.replace(" ", "-") for name in FAMILIES)
    for command in (audit, sensitivity):
        command.add_argument("--html", type=Path, metavar="FILE", help="also write a report")
        command.add_argument("--time-limit", type=float, metavar="SECONDS")
        model = command.add_argument_group("the model")
        model.add_argument("--family", default="normal", help=f"{families}; default: normal")
        model.add_argument("--link", help="default: the family's usual one")
        for name, meaning in COLUMNS.items():
            model.add_argument(f"--{name}", metavar="COLUMN", help=meaning)

    shrink.add_argument("--estimate", required=True, metavar="COLUMN")
    shrink.add_argument("--se", required=True, metavar="COLUMN", help="the standard errors")
    shrink.add_argument("--covariates", nargs="+", default=[], metavar="COLUMN")
    shrink.add_argument("--prior", default="auto", choices=("auto", "scale", "free"))
    shrink.add_argument("--df", type=float, help="of the standard errors, if they are estimates")


def _add_problems(commands: Any) -> None:
    """The status of each is 1 unless every problem has a certified answer."""
    solve = commands.add_parser("solve", help="print a file's certified solution", epilog=FILES)
    solve.add_argument("file", type=Path, metavar="FILE")
    solve.add_argument("--solver", help="run this solver alone")
    solve.set_defaults(run="cigopt.cli.problems:run_solve")

    rank = commands.add_parser("compare", help="rank solvers on files or folders", epilog=FILES)
    rank.add_argument("paths", type=Path, nargs="+", metavar="PATH")
    rank.add_argument("--solvers", nargs="+", metavar="NAME", help="such as CLARABEL SCS DEFAULT")
    rank.add_argument("--csv", type=Path, metavar="FILE", help="also write the table to this file")
    rank.set_defaults(run="cigopt.cli.problems:run_compare")

    for command in (solve, rank):
        command.add_argument("--tolerance", type=float, default=1e-6, help="default: 1e-6")
        command.add_argument("--time-limit", type=float, metavar="SECONDS", help="for each solve")
        command.set_defaults(failure=1)


def _add_file(command: argparse.ArgumentParser) -> None:
    """The options that `Sheet` reads."""
    command.add_argument("file", type=Path, metavar="CSV", help="a table with a row of names")
    group = command.add_argument_group("reading the file")
    group.add_argument("--sep", default=",", metavar="CHAR", help="or 'tab' or 'space'; default: ,")
    group.add_argument("--decimal", default=".", choices=".,", metavar="MARK", help="default: .")
    group.add_argument("--thousands", metavar="MARK", help="default: none")
    group.add_argument("--encoding", default="utf-8", help="such as cp1252; default: utf-8")
    group.add_argument("--skip-rows", type=_count, default=0, metavar="N", help="above the names")
    group.add_argument("--skip-footer", type=_count, metavar="N", help="rows below the data")
    group.add_argument("--id", metavar="COLUMN", help="names the rows; default: 0, 1, ...")
    group.add_argument(
        "--missing", action="append", default=[], metavar="WORD", help="also means a missing value"
    )


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be a whole number of rows; got {text!r}")
    return int(text)
