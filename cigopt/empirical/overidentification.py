"""The test of what the data are told beyond the definition of the parameter."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality

from cigopt.core.result import Result, frame
from cigopt.inference import laws
from cigopt.solvers.records import Answer

if TYPE_CHECKING:
    import pandas as pd

# Side information is said to be contradicted below this p-value.
CONTRADICTED = 0.01


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Overidentification(Result):
    """-2 log R of the best fit against the data's own frequencies (Qin and Lawless 1994).

    Attributes:
        df: One for each surplus equation, equality, and inequality that binds.
        tested: What is under test, in words.
    """

    statistic: float
    df: int
    tested: str

    @property
    def pvalue(self) -> float:
        """By the chi-square law; 1 if there is nothing to test."""
        return float(laws.pvalue(self.statistic, self.df)) if self.df else 1.0

    @property
    def contradiction(self) -> str | None:
        """That the data contradict it, in words, if they do."""
        if self.pvalue >= CONTRADICTED:
            return None
        return f"the data contradict {self.tested}, p {self.pvalue:.2g}"

    def describe(self) -> list[str]:
        return [f"Over-identification test of {self.tested or 'nothing: no equation is surplus'}"]

    def to_frame(self) -> "pd.DataFrame":
        columns = {"statistic": [self.statistic], "df": [self.df], "pvalue": [self.pvalue]}
        return frame(columns, ["over-identification"])


def side_information(
    built: Mapping[str, list[cp.Constraint]], answer: Answer
) -> Overidentification:
    """The test of the constraints alone, from the best fit under them."""
    rows = {}
    for name, parts in built.items():
        duals = answer.duals[name] if len(parts) != 1 else [answer.duals[name]]
        rows[name] = sum(
            part.size if isinstance(part, Equality | cp.Zero) else _binding(dual, name, answer)
            for part, dual in zip(parts, duals, strict=True)
        )
    held = [name for name, count in rows.items() if count] or rows
    return Overidentification(
        statistic=max(2 * answer.point["loss"], 0.0),
        df=sum(rows.values()),
        tested=f"the side information {', '.join(map(repr, held))}",
    )


def _binding(dual: object, name: str, answer: Answer) -> int:
    if name not in answer.binding:
        return 0
    sizes = np.abs(np.ravel(dual[0] if isinstance(dual, tuple) else np.asarray(dual)))
    return int(np.count_nonzero(sizes > 1e-6 * sizes.max()))
