"""The result of an audit."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np

from cigopt.audit.findings import Finding, counted, listed
from cigopt.core.result import frame
from cigopt.fitting.fit import Fit
from cigopt.inference.side_by_side import TOO_NARROW, WIDER, SideBySide
from cigopt.util.plain import plain, table_by_row

if TYPE_CHECKING:
    import pandas as pd

# The verdict that each kind of finding gives, where the two intervals have no more to say.
VERDICTS = {
    "existence": "no estimate",
    "convergence": "not converged",
    "model": "model in doubt",
    "influence": "rests on few rows",
    "boundary": "on a boundary",
    "curvature": "unstable",
    "small-sample": "unchecked",
    "data": "data in doubt",
}
ABOUT_WIDTH = ("model", "curvature", "small-sample")
WIDTH = 92


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Audit(SideBySide):
    """How far a fit can be trusted.

    Attributes:
        source: What was audited, in words.
        findings: The worst first.
        unchecked: The checks that could not be made, each with the reason.
        fit: The certified fit of the same problem, for further questions.
    """

    source: str
    findings: tuple[Finding, ...]
    unchecked: Mapping[str, str]
    fit: Fit

    @property
    def trusted(self) -> bool:
        """Whether no check that could be made found more than a note."""
        return all(finding.severity == "note" for finding in self.findings)

    @property
    def verdicts(self) -> tuple[str, ...]:
        """A few words on each parameter's estimate and Wald interval."""
        return tuple(map(self._verdict, range(len(self.names))))

    @property
    def summary(self) -> str:
        """The answer in one sentence."""
        if self.trusted:
            proviso = ", though not all could be made" if self.unchecked else ""
            return f"Trusted: no check found a fault{proviso}."
        faults = sum(finding.severity != "note" for finding in self.findings)
        return f"Not to be trusted as it stands: {counted(faults, 'fault')}."

    def describe(self) -> list[str]:
        lines = [f"Audit of {self.source}", self.summary]
        lines += [
            _wrapped(f"{number}. [{finding.severity}, {finding.kind}] {finding}")
            for number, finding in enumerate(self.findings, 1)
        ]
        for why in dict.fromkeys(self.unchecked.values()):
            names = listed(name for name, reason in self.unchecked.items() if reason == why)
            lines.append(_wrapped(f"Not checked, {names}: {why}."))
        level = f"{100 * self.confidence_level:g}%"
        return [*lines, f"{level} intervals: Wald's, and from low to high the one to report."]

    def to_frame(self) -> "pd.DataFrame":
        """By parameter: estimate, wald_low, wald_high, low, high and verdict."""
        numbers = ("estimate", "wald_low", "wald_high", "low", "high")
        columns = {name: getattr(self, name) for name in numbers}
        return frame(columns | {"verdict": self.verdicts}, self.names, "parameter")

    def to_dict(self) -> dict[str, Any]:
        """The whole audit as strict JSON's types: NaN is None, and an infinity is text."""
        table = self.to_frame().assign(claimed=self.claimed, calibration=self.calibrations)
        return {
            "source": self.source,
            "trusted": self.trusted,
            "confidence_level": self.confidence_level,
            "findings": plain([asdict(finding) for finding in self.findings]),
            "unchecked": dict(self.unchecked),
            "table": table_by_row(table),
        }

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """A page that needs no other file and no network. It is also written to `path`, if given."""
        from cigopt.audit.page import audit_page

        page = audit_page(self)
        if path is not None:
            Path(path).write_text(page, encoding="utf-8")
        return page

    def _verdict(self, row: int) -> str:
        """That of the worst finding that bears on the parameter."""
        bearing = [one for one in self.findings if self.names[row] in one.parameters]
        kinds = [one.kind for one in bearing if one.severity != "note"]
        if not kinds:
            return "widened" if any(one.kind == "model" for one in bearing) else "holds"
        if "data" in kinds and self.low[row] == -np.inf and self.high[row] == np.inf:
            return "not identified"
        if kinds[0] == "existence" and np.isfinite(self.estimate[row]):
            return "set by the penalty"
        if kinds[0] in ABOUT_WIDTH and not np.isnan(self.low[row]):
            if np.isnan(self.wald_low[row]):
                return "no Wald interval"
            if self.widening[row] > TOO_NARROW:
                return "too narrow"
            if self.differs[row]:
                return "too wide" if self.widening[row] * WIDER < 1 else "off centre"
        return VERDICTS[kinds[0]]

    def __repr__(self) -> str:
        table = self.to_frame().rename_axis(None).to_string(float_format="{:.4g}".format)
        return "\n".join([*self.describe(), table])


def _wrapped(text: str) -> str:
    return fill(
        text, WIDTH, subsequent_indent="   ", break_long_words=False, break_on_hyphens=False
    )
