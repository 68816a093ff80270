"""The most likely distribution under a few linear conditions, through their multipliers.

For the conditions  sum_i pi_i g_i = 0  (or <= 0, where the multiplier is then not negative),

    -log R = max over lam of  sum_i n_i log(1 + lam'g_i),     pi_i = n_i / (N (1 + lam'g_i)),

with 1 + lam'g >= 0 in the unseen cells too. Anaya-Izquierdo et al., Theorem 4, is one condition.
"""

from functools import cached_property, partial

import numpy as np

from cigopt.errors import SolverFailure
from cigopt.solvers.newton import loop as newton
from cigopt.solvers.newton.steps import direct_step
from cigopt.solvers.records import Answer, Options
from cigopt.util.linalg import Polyhedron, Quadratic, dependent_columns, nnls
from cigopt.util.validation import Array

# A point is outside the hull if changing the terms by this share could put it there.
HULL_ROUNDING = 1e-10


class OutsideHull(Exception):
    """Every distribution that meets the conditions gives some observation no mass."""


def are_defined(terms: Array) -> bool:
    """Whether the terms are numbers whose squares a float can hold."""
    return bool(np.vdot(flat := terms.ravel("K"), flat) < 1e300)


def relative_loss(counts: Array, pi: Array) -> float:
    """-log R of `pi`, in a form that keeps its digits when the counts are large."""
    total, unseen = counts.sum(), 0.0
    if not counts.all():
        seen = counts > 0
        counts, pi, unseen = counts[seen], pi[seen], pi[~seen].sum()
    change = pi * total / counts
    return float(counts @ (change - 1 - np.log(change)) + total * unseen)


def least_loss(terms: Array, counts: Array, options: Options) -> tuple[float, int]:
    """-log R under equations alone, and how many of them are independent. It builds no `pi`."""
    one_sided = np.zeros(terms.shape[1], dtype=bool)
    if not are_defined(terms):
        return np.inf, terms.shape[1]
    dual = _Dual(terms, counts, one_sided, independent := ~one_sided)
    start = (first := dual.derivatives(np.zeros(one_sided.size))).newton_step
    if first.indefinite is not None:  # Only then can some equations repeat others.
        if not (independent := _independent(terms, one_sided)).any():
            return 0.0, 0
        dual, start = _Dual(terms, counts, one_sided, independent), np.zeros(independent.sum())
    try:
        with np.errstate(all="ignore"):
            # The last step is still taken, and squares what is left.
            found = dual.maximise(options, min(1e-6, options.tolerance) * dual.grain, start)
    except OutsideHull:
        return np.inf, int(independent.sum())
    if not found.gap <= options.tolerance:
        raise SolverFailure("the multipliers of the equations did not converge")
    return max(-found.value, 0.0), start.size


def tilt(
    terms: Array, counts: Array, one_sided: Array, options: Options, trial: Array | None = None
) -> Answer:
    """`pi`, its `loss` and the `multiplier` N lam. Cells with no count may take mass.

    A `trial` multiplier, from a problem much like this one, is the start if it is better than 0.

    Raises:
        OutsideHull: The proof is a direction lam in which no lam'g_i is negative.
    """
    kept, lam = _independent(terms, one_sided), np.zeros(one_sided.size)
    if not kept.any():
        point = {"pi": counts / counts.sum(), "loss": 0.0, "multiplier": lam}
        return Answer(point, gap=0.0, violation=0.0)
    dual = _Dual(terms, counts, one_sided, kept)
    start = trial[kept] / counts.sum() if trial is not None and trial.size == kept.size else None
    found = dual.maximise(options, newton.FULL_PRECISION, start)
    lam[kept] = found.x
    if one_sided.any():
        lam[kept] *= ~one_sided[kept] | (dual.reach * found.x > 1e-15)
    active = kept & (~one_sided | (lam > 0))
    pi = _distribution(terms, counts, lam, active)
    if not abs((loss := relative_loss(counts, pi)) + found.value) <= 1e-3 * options.tolerance:
        pi = _corrected(pi, terms[:, active], counts)
        loss = relative_loss(counts, pi)
    miss, spread = pi @ terms, np.sqrt(np.einsum("i,ij,ij->j", pi, terms, terms))
    miss = np.where(one_sided, miss, np.abs(miss)) / np.where(spread > 0, spread, 1)
    return Answer(
        {"pi": pi, "loss": loss, "multiplier": counts.sum() * lam},
        gap=max(abs(loss + found.value) - 1e-12 * loss, 0.0),
        violation=max(float(miss.max()), 0.0),
        effort=found.effort,
    )


def _independent(terms: Array, one_sided: Array) -> Array:
    """All but the equations that repeat others, whose multipliers would be undetermined."""
    kept, equations = np.ones(one_sided.size, dtype=bool), np.flatnonzero(~one_sided)
    if equations.size:
        columns = terms[:, equations] if one_sided.any() else terms
        kept[equations[dependent_columns(columns)]] = False
    return kept


class _Dual:
    """-sum_i n_i log(1 + lam'g_i) over the `kept` conditions, as a loss for the Newton loop."""

    def __init__(self, terms: Array, counts: Array, one_sided: Array, kept: Array) -> None:
        if np.count_nonzero(kept) < kept.size:
            terms, one_sided = terms[:, kept], one_sided[kept]
        self.all_terms, self.terms, self.counts = terms, terms, counts
        halfspaces, bounds = (
            -np.eye(one_sided.size)[one_sided],
            np.zeros(np.count_nonzero(one_sided)),
        )
        if not (least := counts.min()):
            seen = counts > 0
            self.terms, self.counts, least = terms[seen], counts[seen], counts[seen].min()
            halfspaces, bounds = (
                np.vstack([halfspaces, -terms[~seen]]),
                np.append(bounds, counts[~seen] + 1),
            )
        self.domain = Polyhedron(halfspaces, bounds) if bounds.size else None
        # The Newton decrement bounds the gap only in units of the smallest count.
        self.grain = min(1.0, float(least))
        self._roots = np.sqrt(self.counts)
        self._at: tuple[Array, Array, float] | None = None

    @cached_property
    def reach(self) -> Array:
        return np.abs(self.all_terms).max(axis=0)

    def maximise(
        self, options: Options, target: float, start: Array | None = None
    ) -> newton.Descent:
        if start is None or self.domain is not None or not self.loss(start) < 0:
            start = np.zeros(self.terms.shape[1])
        stepper = partial(direct_step, None, self.domain)
        return newton.minimize(self, lambda _: 0.0, start, stepper, options, target)

    def loss(self, lam: Array) -> float:
        if not np.count_nonzero(lam):
            return 0.0
        tilted, least = self._tilted(lam)
        return -float(self.counts @ np.log1p(tilted)) if least > -1 else np.inf

    def derivatives(self, lam: Array) -> Quadratic:
        rows = self._roots
        if np.count_nonzero(lam):
            tilted, least = self._tilted(lam)
            if tilted.max() > -10 * least:
                self._refuse_if_endless(lam, least)
            rows = rows / (1 + tilted)
        scaled = self.terms * rows[:, None]
        return Quadratic.from_scaled_rows(-(self._roots @ scaled), scaled, self.terms)

    def _tilted(self, lam: Array) -> tuple[Array, float]:
        """lam'g and its least entry, which the loss and its derivatives both need."""
        if self._at is None or self._at[0] is not lam:
            tilted = self.terms @ lam
            self._at = lam, tilted, float(tilted.min())
        return self._at[1:]

    def step_limit(self, lam: Array, step: Array) -> float:
        return 1.0

    def _refuse_if_endless(self, lam: Array, least: float) -> None:
        sizes = np.abs(lam) * self.reach
        if least < -2 * HULL_ROUNDING * lam.size * sizes.max():
            return
        for ray in (lam, lam * (sizes > HULL_ROUNDING * sizes.max())):
            rise, rounding = self.all_terms @ ray, HULL_ROUNDING * np.abs(self.all_terms) @ abs(ray)
            seen_rise = self.terms @ ray > HULL_ROUNDING * np.abs(self.terms) @ abs(ray)
            if (rise >= -rounding).all() and seen_rise.any():
                raise OutsideHull("the conditions leave some observation no probability")


def _distribution(terms: Array, counts: Array, lam: Array, active: Array) -> Array:
    tilted, seen = 1 + terms @ lam, counts > 0
    pi = np.divide(counts, tilted, out=np.zeros(counts.size), where=seen) / counts.sum()
    if not seen.all() and (halfspaces := ~seen & (tilted < 1e-9)).any():
        # The unseen cells whose edges hold the multiplier back take the mass that is left.
        columns = terms[:, active] / np.abs(terms[:, active]).max(axis=0)
        system = np.vstack([np.ones(halfspaces.sum()), columns[halfspaces].T])
        pi[halfspaces] = nnls(system, np.append(1 - pi.sum(), -pi @ columns))[0]
    return pi / pi.sum()


def _corrected(pi: Array, terms: Array, counts: Array) -> Array:
    """One primal Newton step. A rare cell with much mass has lost digits in 1 + lam'g."""
    give = pi / np.sqrt(np.where(counts > 0, counts, 1e-6 * counts[counts > 0].min()))
    system = np.vstack([give, terms.T * give])
    lengths = np.linalg.norm(system, axis=1)
    miss = np.append(pi.sum() - 1, pi @ terms) / lengths
    return np.maximum(pi - give * np.linalg.lstsq(system / lengths[:, None], miss)[0], 0)
