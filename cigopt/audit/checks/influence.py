"""Do a few rows drive an estimate?"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cigopt.audit.evidence import Evidence
from cigopt.audit.findings import Finding, listed
from cigopt.data import design
from cigopt.fitting.robust import FULL_LEVERAGE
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
    cases, axes, leverage = evidence.cases
    if fit.dispersion == 0 or not axes.shape[1]:
        return
    counts, estimates = cases.frequencies, evidence.pick(fit.alpha)
    # Over-dispersion makes every row move the estimate further, which is another finding's concern.
    lengths = np.concatenate(
        [design.lengths(part, 1) for part in design.images(cases.scores, axes)]
    )
    if cases.roots is None:
        dispersion = counts @ lengths**2 / axes.shape[1]
    else:
        squares = lengths**2 / np.where(leverage > 0, leverage, np.inf)
        dispersion = counts @ squares / max(counts @ (1 - leverage), 1)
    wanted, scale = design.dense(axes[evidence.places]), np.sqrt(max(dispersion, 1))
    errors = np.linalg.norm(wanted, axis=1) * scale
    worst = {
        row: max(_deletions(evidence, wanted[row] * scale / errors[row], scale))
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


def _deletions(evidence: Evidence, weights: Array, scale: float) -> Iterator[Deletion]:
    """The cases that singly pull hardest each way, taken together, since they mask each other."""
    cases, axes, leverage = evidence.cases
    free = np.where(leverage > FULL_LEVERAGE, np.inf, 1 - leverage)
    singly, most = cases.scores @ (axes @ weights) / free, min(max(FEW), free.size)
    yield Deletion(False, 0.0, 0.0, [])
    for pulls in (singly, -singly):
        top = np.argpartition(-pulls, most - 1)[:most]
        top = top[np.argsort(-pulls[top])]
        scores = design.dense(cases.scores[top] @ axes) / scale
        roots = None if cases.roots is None else design.dense(cases.roots[top] @ axes)
        for size in range(1, most + 1):
            step, variance = scores[:size].sum(axis=0), 0.0
            if roots is not None:
                left = np.eye(size) - (few := roots[:size]) @ few.T
                if np.linalg.eigvalsh(left)[0] < 1 - FULL_LEVERAGE:
                    break  # Without them some parameter has no data at all.
                step = step + np.linalg.solve(left, few @ step) @ few
                variance = (along := few @ weights) @ np.linalg.solve(left, along)
            move = float(step @ weights)
            excess = abs(move) / FEW[size]
            is_fault = excess > DOMINANT or (excess > 1 and move**2 > DISCORDANT**2 * variance)
            yield Deletion(bool(is_fault), excess, move, top[:size].tolist())
