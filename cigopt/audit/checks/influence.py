"""Do a few rows drive an estimate?"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cigopt.audit.evidence import Evidence
from cigopt.audit.findings import Finding, listed
from cigopt.fitting.robust import FULL_LEVERAGE, leverages
from cigopt.util.validation import Array

# So many rows are a few if leaving them out moves an estimate by more than so many standard errors.
FEW = {1: 1.0, 2: 1.7, 3: 2.2}
# Rows of high leverage do that under a true model too, and the intervals allow for it. So it is a
# fault only if the move is this many of its own standard deviations, or this many times too long.
DISCORDANT, DOMINANT = 3.0, 2.0


class Deletion(NamedTuple):
    """Leaving out `cases` takes `move` standard errors off an estimate: `excess` times too many."""

    is_fault: bool
    excess: float
    move: float
    cases: list[int]


def influence(evidence: Evidence) -> Iterator[Finding]:
    """One Newton step from the fit (Pregibon 1981), which is exact for least squares."""
    fit, table = evidence.core, evidence.table
    cases, scores, roots = evidence.cases
    if fit.dispersion == 0 or not scores.size:
        return
    basis, counts = fit.expansion.basis, cases.frequencies
    leverage, wanted, estimates = leverages(cases, basis), *map(evidence.pick, (basis, fit.alpha))
    free = np.where(leverage > FULL_LEVERAGE, np.inf, 1 - leverage)
    # Over-dispersion makes every row move the estimate further, which is another finding's concern.
    lengths = np.square(scores).sum(axis=1)
    if roots is None:
        dispersion = counts @ lengths / basis.shape[1]
    else:
        squares = lengths / np.where(leverage > 0, leverage, np.inf)
        dispersion = counts @ squares / max(counts @ (1 - leverage), 1)
    scale = np.sqrt(max(dispersion, 1))
    errors = np.linalg.norm(wanted, axis=1) * scale
    worst = {
        row: max(_deletions(wanted[row] * scale / errors[row], scores / scale, roots, free))
        for row in np.flatnonzero((errors > 0) & np.isfinite(estimates)).tolist()
    }
    if not (found := {row: one for row, one in worst.items() if one.excess > 1}):
        return
    row = max(found, key=found.__getitem__)
    is_fault, _, move, few = found[row]
    rows, several = evidence.labels(few), len(few) > 1
    some = ("one case of " + "each of " * several) * bool(counts[few].max() > 1)
    message = (
        f"Without {some}row{'s' * several} {listed(rows)}, {table.names[row]} would move by "
        f"{abs(move):.1f} standard errors, from {estimates[row]:.4g} to about "
        f"{estimates[row] - move * errors[row]:.4g}."
    )
    advice = f"Check {'those rows' if several else 'that row'}, and report the fit both ways."
    names = tuple(table.names[j] for j, one in found.items() if one.is_fault == is_fault)
    if is_fault:
        yield Finding("influence", "warning", message, advice, abs(move), names, rows)
    else:
        advice = "That comes from unusual predictors, which the intervals allow for; check those."
        yield Finding("influence", "note", message, advice, abs(move), names, rows)


def _deletions(
    weights: Array, scores: Array, roots: Array | None, free: Array
) -> Iterator[Deletion]:
    """The cases that singly pull hardest each way, taken together, since they mask each other."""
    singly, most = scores @ weights / free, min(max(FEW), len(scores))
    yield Deletion(False, 0.0, 0.0, [])
    for pulls in (singly, -singly):
        top = np.argpartition(-pulls, most - 1)[:most]
        top = top[np.argsort(-pulls[top])]
        for size in range(1, most + 1):
            few, step = top[:size], scores[top[:size]].sum(axis=0)
            variance = 0.0
            if roots is not None:
                left = np.eye(size) - roots[few] @ roots[few].T
                if np.linalg.eigvalsh(left)[0] < 1 - FULL_LEVERAGE:
                    break  # Without them some parameter has no data at all.
                step = step + np.linalg.solve(left, roots[few] @ step) @ roots[few]
                variance = (along := roots[few] @ weights) @ np.linalg.solve(left, along)
            move = float(step @ weights)
            excess = abs(move) / FEW[size]
            is_fault = excess > DOMINANT or (excess > 1 and move**2 > DISCORDANT**2 * variance)
            yield Deletion(bool(is_fault), excess, move, few.tolist())
