"""The options of the commands that read a CSV file."""

import argparse
from pathlib import Path
from typing import Any

from cigopt.models.formula import FAMILIES

FAILED = 2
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


def add_commands(commands: Any) -> None:
    """The status of each is 0 if nothing is wrong, 1 for a fault, and 2 if there is no answer."""
    audit = commands.add_parser(
        "audit",
        help="fit a regression, and say how far it can be trusted",
        epilog="Exit status: 0 trusted, 1 not trusted, 2 no answer.",
    )
    sensitivity = commands.add_parser(
        "sensitivity",
        help="how much of an interval comes from the model",
        epilog="Exit status: 0 the model is not rejected, 1 it is, 2 no answer.",
    )
    shrink = commands.add_parser(
        "shrink",
        help="empirical Bayes for many noisy estimates",
        epilog="Exit status: 0 done, 2 no answer.",
    )
    for command in (audit, sensitivity, shrink):
        _add_file(command)
        command.add_argument("--level", type=float, default=0.95, help="default: 0.95")
        command.add_argument("--json", action="store_true", help="print strict JSON")
        command.set_defaults(failure=FAILED)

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
