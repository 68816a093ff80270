"""The most likely distribution under a few linear conditions, through their multipliers.

For the conditions  sum_i pi_i g_i = 0  (or <= 0, where the multiplier is then not negative),

    -log R = max over lam of  sum_i n_i log(1 + lam'g_i),     pi_i = n_i / (N (1 + lam'g_i)),

with 1 + lam'g >= 0 in the unseen cells too. Anaya-Izquierdo et al., Theorem 4, is one condition.
"""

from functools import partial

import numpy as np
from scipy.optimize import nnls

from cigopt.linalg import Polyhedron, Quadratic, dependent_columns
from cigopt.solvers import newton
from cigopt.solvers.records import Answer, Options
from cigopt.solvers.steps import direct_step
from cigopt.validation import Array

# A point is outside the hull if changing the terms by this share could put it there.
HULL_ROUNDING = 1e-10


class OutsideHull(Exception):
    """Every distribution that meets the conditions gives some observation no mass."""


def relative_loss(counts: Array, pi: Array) -> float:
    """-log R of `pi`, in a form that keeps its digits when the counts are large."""
    total, unseen = counts.sum(), 0.0
    if not counts.all():
        seen = counts > 0
        counts, pi, unseen = counts[seen], pi[seen], pi[~seen].sum()
    change = pi * total / counts
    return float(counts @ (change - 1 - np.log(change)) + total * unseen)


def tilt(terms: Array, counts: Array, one_sided: Array, options: Options) -> Answer:
    """`pi`, its `loss` and the `multiplier` N lam. Cells with no count may take mass.

    Raises:
        OutsideHull: With a direction lam, where no lam'g_i is negative, as the proof.
    """
    # An equation that repeats others would leave its multiplier undetermined.
    kept = np.ones(one_sided.size, dtype=bool)
    equations = np.flatnonzero(~one_sided)
    if equations.size:
        kept[equations[dependent_columns(terms[:, equations])]] = False
    dual, lam = _Dual(terms if kept.all() else terms[:, kept], counts, one_sided[kept]), 0.0 * kept
    if not kept.any():
        point = {"pi": counts / counts.sum(), "loss": 0.0, "multiplier": lam}
        return Answer(point, gap=0.0, violation=0.0)
    stepper = partial(direct_step, None, dual.domain)
    found = newton.minimize(dual, lambda _: 0.0, lam[kept], stepper, options)
    lam[kept] = np.where(one_sided[kept] & (dual.reach * found.x < 1e-15), 0, found.x)
    active = kept & (~one_sided | (lam > 0))
    pi = _distribution(terms, counts, lam, active)
    if not abs((loss := relative_loss(counts, pi)) + found.value) <= 1e-3 * options.tolerance:
        pi = _corrected(pi, terms[:, active], counts)
        loss = relative_loss(counts, pi)
    miss, spread = pi @ terms, np.sqrt(pi @ terms**2)
    miss = np.where(one_sided, miss, np.abs(miss)) / np.where(spread > 0, spread, 1)
    return Answer(
        {"pi": pi, "loss": loss, "multiplier": counts.sum() * lam},
        gap=max(abs(loss + found.value) - 1e-12 * loss, 0.0),
        violation=max(float(miss.max()), 0.0),
        effort=found.effort,
    )


class _Dual:
    """-sum_i n_i log(1 + lam'g_i), as a loss for the Newton loop."""

    def __init__(self, terms: Array, counts: Array, one_sided: Array) -> None:
        self.all_terms, self.terms, self.counts, self.one_sided = terms, terms, counts, one_sided
        self.reach = np.maximum(terms.max(axis=0), -terms.min(axis=0))
        walls, bounds = -np.eye(one_sided.size)[one_sided], np.zeros(one_sided.sum())
        if not counts.all():
            seen = counts > 0
            self.terms, self.counts = terms[seen], counts[seen]
            walls, bounds = np.vstack([walls, -terms[~seen]]), np.append(bounds, counts[~seen] + 1)
        self.domain = Polyhedron(walls, bounds) if bounds.size else None

    def loss(self, lam: Array) -> float:
        tilted = self.terms @ lam
        return -float(self.counts @ np.log1p(tilted)) if tilted.min() > -1 else np.inf

    def derivatives(self, lam: Array) -> Quadratic:
        tilted = self.terms @ lam
        if tilted.max() > 10 * -tilted.min():
            self._refuse_if_endless(lam)
        inverse = 1 / (1 + tilted)
        share = self.counts * inverse
        return Quadratic.from_rows(-share @ self.terms, self.terms, share * inverse)

    def step_limit(self, lam: Array, step: Array) -> float:
        return 1.0

    def _refuse_if_endless(self, lam: Array) -> None:
        sizes = np.abs(lam) * self.reach
        for ray in (lam, lam * (sizes > HULL_ROUNDING * sizes.max())):
            rise, rounding = self.all_terms @ ray, HULL_ROUNDING * np.abs(self.all_terms) @ abs(ray)
            seen_rise = self.terms @ ray > HULL_ROUNDING * np.abs(self.terms) @ abs(ray)
            if (rise >= -rounding).all() and seen_rise.any():
                raise OutsideHull("the conditions leave some observation no probability")


def _distribution(terms: Array, counts: Array, lam: Array, active: Array) -> Array:
    tilted, seen = 1 + terms @ lam, counts > 0
    pi = np.divide(counts, tilted, out=np.zeros(counts.size), where=seen) / counts.sum()
    if not seen.all() and (walls := ~seen & (tilted < 1e-9)).any():
        # The unseen cells whose walls hold the multiplier back take the mass that is left.
        columns = terms[:, active] / np.abs(terms[:, active]).max(axis=0)
        system = np.vstack([np.ones(walls.sum()), columns[walls].T])
        pi[walls] = nnls(system, np.append(1 - pi.sum(), -pi @ columns))[0]
    return pi / pi.sum()


def _corrected(pi: Array, terms: Array, counts: Array) -> Array:
    """One primal Newton step. A rare cell with much mass has lost digits in 1 + lam'g."""
    give = pi / np.sqrt(np.where(counts > 0, counts, 1e-6 * counts[counts > 0].min()))
    system = np.vstack([give, terms.T * give])
    lengths = np.linalg.norm(system, axis=1)
    miss = np.append(pi.sum() - 1, pi @ terms) / lengths
    return np.maximum(pi - give * np.linalg.lstsq(system / lengths[:, None], miss)[0], 0)
