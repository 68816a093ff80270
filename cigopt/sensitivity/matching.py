"""From means to natural parameters, for many points at once.

Each point is the convex problem  minimise log sum_i w_i exp(d_i' theta),  where d_i is cell i's
statistics less the wanted mean. Its optimum has  E d = 0.
"""

import numpy as np
from scipy import sparse

from cigopt.existence.face_program import decide_face
from cigopt.existence.limits import Limits
from cigopt.models.cone import Cone
from cigopt.models.finite_likelihood import normalise, safe_share
from cigopt.solvers.records import Options
from cigopt.util.linalg import dependent_columns
from cigopt.util.tolerances import EPS
from cigopt.util.validation import Array

MAX_STEPS = 300


def tilt(log_weights: Array, offsets: Array, start: float = 0.0) -> Array:
    """theta for one statistic, with cells along the last axis. `offsets` must take both signs.

    The equation is solved as  log E(d; d > 0) = log E(-d; d < 0),  which is nearly linear in theta
    and loses no digits however close the mean is to an end.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        sides = log_weights + np.log(np.maximum(np.array([offsets, -offsets]), 0))
        theta = np.full(sides.shape[1:-1], start)
        low, high = theta - np.inf, theta + np.inf
        for _ in range(MAX_STEPS):
            exponents = sides + theta[..., None] * offsets
            tops = exponents.max(-1)
            terms = np.exp(exponents - tops[..., None])
            totals = terms.sum(-1)
            levels, derivatives = tops + np.log(totals), np.vecdot(terms, offsets) / totals
            miss = levels[0] - levels[1]
            trial = theta - miss / (derivatives[0] - derivatives[1])
            # Newton's last step squares what is left.
            settled = np.abs(miss) <= 1e-9 + 16 * EPS * np.abs(levels[0])
            if settled.all():
                return trial
            low, high = np.where(miss < 0, theta, low), np.where(miss > 0, theta, high)
            # A step to the far end of the bracket could be answered by one straight back.
            sound = settled | (np.abs(trial - theta) < 0.75 * (high - low))
            theta = np.where(sound, trial, (low + high) / 2)
    return theta


def match_means(log_weights: Array, offsets: Array, options: Options) -> Array:
    """theta for several statistics: `offsets` is points by cells by statistics.

    A mean on the boundary gives a theta far enough out to be the limit within rounding. One that
    is proved to be outside gives NaN.
    """
    count, _, width = offsets.shape
    log_pi = normalise(log_weights) + np.zeros((count, 1))
    theta, previous, live = np.zeros((count, width)), np.full(count, np.inf), np.arange(count)
    # Sums over the cells run several times faster along the last axis.
    rows = np.ascontiguousarray(offsets.mT)
    sizes = np.abs(rows)
    for _ in range(MAX_STEPS):
        options.time_left()
        step, decrement = _newton_steps(np.exp(log_pi), rows, sizes.max(-1))
        change = (step[:, None] @ rows)[:, 0]
        share = safe_share(log_pi, change)
        for _ in range(50):
            moved = log_pi + share[:, None] * change
            there = normalise(moved)
            fall = -np.vecdot(np.exp(there), moved - there)
            if not (short := fall < 1e-4 * share * decrement - 1e-14).any():
                break
            share[short] /= 2
        theta[live] += share[:, None] * step
        reached = theta[live, None]
        outside = (reached @ rows < -1e-12 * np.abs(reached) @ sizes).all((1, 2))
        stalled = (0.9 * previous <= decrement) & (decrement < 1e-13)
        theta[live[outside]] = np.nan
        if not (going := ~(outside | stalled | (decrement < 1e-20))).any():
            break
        live, rows, sizes = live[going], rows[going], sizes[going]
        log_pi, previous = there[going], decrement[going]
    return theta


def limit_of(rows: Array, held: Array, alpha: Array, options: Options) -> tuple[Array, Array]:
    """The cells that vanish, and alpha, in the limit that keeps the `held` cells.

    `rows` are the statistics less a point of that face. An entry of alpha becomes infinite or, if
    undetermined, NaN. Where the held cells lie on no proper face, nothing changes.
    """
    if dependent_columns(rows[held]):
        face = decide_face(Cone(rows, held), options)
        if face.fixed.any():
            every = sparse.eye_array(alpha.size, format="csr")
            return face.fixed, Limits(face, len(rows)).of(every, alpha, options)
    return np.zeros(len(rows), dtype=bool), alpha


def _newton_steps(pi: Array, rows: Array, reach: Array) -> tuple[Array, Array]:
    """Each point's step and squared decrement. QR keeps the digits that a Hessian would lose."""
    mean = np.vecdot(rows, pi[:, None])
    weighted = np.sqrt(pi)[:, None] * (rows - mean[..., None])
    lengths = np.sqrt(np.vecdot(weighted, weighted)) + 1e-40 * reach
    damping = 1e-9 * lengths[:, None] * np.eye(mean.shape[1])
    basis = np.linalg.inv(np.linalg.qr(np.concatenate([weighted, damping], axis=2).mT, mode="r"))
    standard = (mean[:, None] @ basis)[:, 0]
    return -np.vecdot(basis, standard[:, None]), np.vecdot(standard, standard)
