"""Which inequalities of a polyhedral cone can hold strictly, with a proof either way.

By Goldman and Tucker's theorem, the rows of  V b <= 0  split in two. One direction b makes every
*fixed* row strictly negative, and positive weights on the other rows sum them to zero, so that no
direction moves any of those.
"""

from dataclasses import dataclass

import numpy as np

from cigopt.data import design
from cigopt.data.design import Design, Span
from cigopt.data.levels import Arrow, Levels, levels_of
from cigopt.errors import SolverFailure
from cigopt.models.cone import Cone
from cigopt.solvers.newton import loop as newton
from cigopt.solvers.records import Options
from cigopt.util.linalg import Quadratic
from cigopt.util.tolerances import EPS, TIE, WEAK_PIVOT
from cigopt.util.validation import Array

# Among rows of length 1, a column this short is measured against the whole matrix's scale.
FAINT = 1e-2
# Past this many columns, a Newton step costs more than taking the equalities out first.
WIDE = 50
TOO_CLOSE = (
    "whether the estimate exists is too close to call in floating point; "
    "centre and scale the columns, or add a penalty"
)


@dataclass(frozen=True)
class Face:
    """The split of a cone's rows. All but `span` are in the cone's own units.

    Attributes:
        fixed: The rows that `direction` makes strictly negative; it leaves the others at zero.
        weights: They sum the rows to zero, and are positive on each inequality that is not fixed.
        span: That of the rows that are not fixed, in the cone's standard units.
        residual: The worst miss of a row that should be zero, as a share of its terms.
        close_call: Whether rows were taken as tied that differ by more than their rounding.
    """

    cone: Cone
    fixed: Array
    direction: Array
    weights: Array
    span: Span
    residual: float = 0.0
    close_call: bool = False

    def moves(self, count: int) -> bool:
        """Whether any direction moves one of the first `count` variables."""
        return bool(design.lengths(self.span.null[:count], 0).any())

    def images(self, rows: Design) -> Design:
        """`rows` in coordinates of the space that the cone spans: zero if no direction moves them."""
        return self.span.images(design.scale_columns(rows, self.cone.units))


def find_face(cone: Cone, options: Options) -> Face:
    """The split, by Newton's method on a function that has a minimum only if nothing is fixed."""
    if (levels := levels_of(cone.rows)) is not None and (face := _of_levels(cone, levels)):
        return face
    rows, row_units, column_units = cone.standard
    if WIDE < rows.shape[1] < 2 * cone.tight.sum() and (face := _across_ties(cone, options)):
        return face
    span = Span(rows, FAINT)
    search = _Search(cone, span)
    if not span.basic.size or cone.tight.all():
        nothing = np.zeros(cone.tight.size, dtype=bool)
        return Face(cone, nothing, 0 * column_units, ~cone.tight * row_units, span)
    with np.errstate(all="ignore"):
        newton.minimize(search, lambda _: 0.0, np.zeros(span.basic.size), search.step, options, 0)
    if search.face is None:
        raise SolverFailure(TOO_CLOSE)
    return search.face


def _of_levels(cone: Cone, levels: Levels) -> Face | None:
    """The face on which only whole levels of a factor recede, if the tight rows hold all else."""
    members, tight, whole = levels.members, cone.tight, levels.unweighted
    moments = levels.moments(1.0 * tight)
    rises = np.bincount(members.indices, np.sign(members.data), levels.block.size)
    counts = np.bincount(members.indices, minlength=levels.block.size)
    recedes = (moments.totals == 0) & (np.abs(rises) == counts)
    if moments.root is None:
        return None
    model = Arrow(
        np.zeros(cone.rows.shape[1]),
        levels,
        moments.totals + recedes * whole.totals,
        moments.means,
        moments.root,
    )
    if not (
        model.pivots > WEAK_PIVOT**2 * np.sqrt(levels.joined(whole.totals, whole.squares))
    ).all():
        return None
    direction = levels.joined(-np.sign(rises) * recedes, np.zeros(levels.border.size)) * cone.units
    fixed = cone.rows @ direction < 0
    weights = 1.0 * ~(tight | fixed)
    weights += tight * (cone.rows @ model.solve(-weights @ cone.rows))
    span = Span(design.identity(direction.size, cone.rows)[direction == 0])
    return Face(cone, fixed, direction, weights, span)


def _across_ties(cone: Cone, options: Options) -> Face | None:
    """Search only the few directions that the tight rows leave, as in a large sparse table."""
    rows, tight = cone.standard[0], cone.tight
    span = Span(rows[tight], FAINT)
    if tight.all() or not (span.others.size and span.basic.size):
        return None
    images = span.images(rows[~tight])
    try:
        inner = find_face(Cone(images, np.zeros(images.shape[0], dtype=bool)), options)
    except SolverFailure:
        return None
    fixed, weights = np.zeros(tight.size, dtype=bool), np.zeros(tight.size)
    fixed[~tight], weights[~tight] = inner.fixed, inner.weights
    level, pull = rows[tight][:, span.basic], (weights @ rows)[span.basic]
    weights[tight] = level @ design.quadratic(pull, level, np.ones(level.shape[0])).newton_step
    return prove(cone, fixed, span.null @ inner.direction, weights)


def prove(cone: Cone, fixed: Array, direction: Array, weights: Array) -> Face | None:
    """The face that a rough direction and weights, in standard units, prove; or None."""
    rows, row_units, column_units = cone.standard
    free = rows[~fixed] if fixed.any() else rows
    span = Span(free, FAINT)
    free_part = direction[span.others] * fixed.any()
    direction, reach = span.null @ free_part, abs(span.null) @ np.abs(free_part)
    moves, terms = rows @ direction, abs(rows) @ reach
    if not (moves[fixed] < -10 * TIE * terms[fixed]).all() or span.contains(rows[fixed]).any():
        return None
    balanced = balance(free[:, span.basic], cone.tight[~fixed], weights[~fixed])
    if balanced is None:
        return None
    weights = np.zeros(fixed.size)
    weights[~fixed] = balanced
    misses = np.abs(moves[~fixed])
    rounding = (1 + np.sqrt(direction.size)) * EPS * terms[~fixed]
    return Face(
        cone,
        fixed,
        direction * column_units,
        weights * row_units,
        span,
        float(misses.max(initial=0) / (reach.max() or 1.0)),
        bool((misses > rounding).any()),
    )


def balance(rows: Design, tight: Array, weights: Array) -> Array | None:
    """Nearby weights that sum these independent columns to zero, and stay positive where needed.

    Least squares changes no weight by more than the decrement times itself, so a decrement below 1,
    rounding included, proves that exact positive weights exist.
    """
    if tight.all():
        return np.zeros(tight.size)
    for _ in range(3):
        if not (weights[~tight] > 0).all():
            return None
        if not rows.shape[1]:
            return weights
        squares = np.where(tight, np.abs(weights).max(), weights) ** 2
        model = design.quadratic(weights @ rows, rows, squares)
        rounding = EPS * (np.abs(weights) @ abs(rows)) @ abs(model.axes)
        decrement = np.linalg.norm(np.abs(model.gradient @ model.axes) + rounding)
        weights = weights + squares * (rows @ model.newton_step)
        if decrement < 0.5 and model.indefinite is None:
            return weights
    return None


class _Search:
    """minimise  sum_i f(v_i' b), where f is u^2 / 2 for a tight row, and otherwise falls as -log|u|.

    The slopes f' are the weights. A Newton step would double a fixed row's distance and take its
    weight to zero, while the other weights settle.
    """

    def __init__(self, cone: Cone, span: Span) -> None:
        rows = cone.standard[0]
        self.cone, self.span = cone, span
        self.rows = rows[:, span.basic] if span.others.size else rows
        self.face: Face | None = None
        self._guess = np.zeros(0, dtype=bool)

    def loss(self, b: Array) -> float:
        u = self.rows @ b
        weights = _weights(u)[0]
        return float(np.where(self.cone.tight, u * u / 2, u * weights / 2 + np.log(weights)).sum())

    def derivatives(self, b: Array) -> Quadratic:
        u, tight = self.rows @ b, self.cone.tight
        weights, root = _weights(u)
        self._at = u, np.where(tight, u, weights), np.where(tight, 1.0, weights / root)
        return design.quadratic(self._at[1] @ self.rows, self.rows, self._at[2])

    def step_limit(self, b: Array, step: Array) -> float:
        return 1.0

    def step(self, b: Array, model: Quadratic) -> newton.Step:
        """Newton's step; or none, which ends the search, once a face is proved."""
        (u, weights, curvature), loose = self._at, ~self.cone.tight
        step = model.newton_step
        move = self.rows @ step
        balanced = weights + curvature * move
        kept = np.where(loose, balanced / weights, 1.0)
        if (u + move).max() < 0 and loose.all():
            guess, ripe = loose, True
        else:
            guess = kept < 0.5
            ripe = not guess.any() or np.array_equal(guess, self._guess)
        self._guess = guess
        if ripe:
            direction = np.zeros(self.cone.rows.shape[1])
            direction[self.span.basic] = b + step
            self.face = prove(self.cone, guess, direction, balanced)
        return newton.Step(b if self.face else b + step)


def _weights(u: Array) -> tuple[Array, Array]:
    """The positive root of  w - 1 / w = u, without cancellation, and  w + 1 / w."""
    root = np.sqrt(u * u + 4)
    larger = (root + np.abs(u)) / 2
    return np.where(u > 0, larger, 1 / larger), root
