"""What an audit finds, and the words in which it is said."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

Kind: TypeAlias = Literal[
    "existence",
    "convergence",
    "model",
    "influence",
    "boundary",
    "curvature",
    "small-sample",
    "data",
]
Severity: TypeAlias = Literal["serious", "warning", "note"]

LISTED = 4
# Past this share of rows with gaps, why values are missing can matter more than sampling error.
MUCH_MISSING = 0.2


@dataclass(frozen=True)
class Finding:
    """One thing that a reader of the result needs to know.

    Attributes:
        kind: "existence", "convergence", "model", "influence", "boundary", "curvature",
            "small-sample" or "data".
        severity: "serious" if an estimate or a conclusion is wrong, "warning" if an interval cannot
            be taken as it stands, and "note" if the result holds all the same.
        message: What was found.
        advice: What to do about it.
        value: The number on which the message rests.
        parameters: Those that it bears on.
        rows: The labels of the rows that it names.
    """

    kind: Kind
    severity: Severity
    message: str
    advice: str
    value: float
    parameters: tuple[Hashable, ...] = ()
    rows: tuple[Hashable, ...] = ()

    def __str__(self) -> str:
        return f"{self.message} {self.advice}"


def worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """By severity, and then with causes before their symptoms."""
    severities, kinds = get_args(Severity), get_args(Kind)
    return tuple(
        sorted(findings, key=lambda one: (severities.index(one.severity), kinds.index(one.kind)))
    )


def severity_of_gaps(share: float) -> Severity:
    """That of leaving out, or filling in, this share of the rows."""
    return "warning" if share > MUCH_MISSING else "note"


def listed(labels: Iterable[object]) -> str:
    """The first few labels, as in a sentence."""
    words = [str(label) for label in labels]
    if len(words) > LISTED + 1:
        words[LISTED:] = [f"{len(words) - LISTED:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(count: float, noun: str) -> str:
    """As in "1 row" and "2 rows"."""
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def p_is(pvalue: float) -> str:
    """A p-value to two figures."""
    return "p < 1e-15" if pvalue < 1e-15 else f"p = {pvalue:.2g}"
