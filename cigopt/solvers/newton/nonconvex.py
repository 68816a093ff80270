"""What Newton's method needs when the loss is not convex: more starts, and a way off a saddle."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from cigopt.errors import SolverFailure, Unsupported
from cigopt.solvers.newton.loop import Descent, Loss, Step, Stepper
from cigopt.solvers.records import Options, OutOfTime
from cigopt.util.linalg import Polyhedron, Quadratic
from cigopt.util.validation import Array

# A parameter is looked at only if its standard error is this many times its size and its travel.
SUSPECT = 30

# A kink is taken to pass through a point that is this many standard errors from it.
KINK = 1e-9

Descend = Callable[[Array], Descent]
Steppers = Callable[[Polyhedron | None], Stepper]


def scatter(loss: Loss, start: Array, count: int, seed: int) -> Iterator[Array]:
    """`start`, and then `count` random points of the domain, in the parameters' own units."""
    yield start
    if not count:
        return
    rng = np.random.default_rng(seed)
    errors = 1 / np.linalg.norm(loss.derivatives(start).root, axis=0)
    for _ in range(count):
        spread = np.abs(start) + errors * 10 ** rng.uniform(0, 1.5)
        move = spread * rng.standard_t(3, start.size)
        shares = (
            share for share in 0.5 ** np.arange(30) if loss.loss(start + share * move) < np.inf
        )
        yield start + next(shares, 0.0) * move


def best_of(descend: Descend, starts: Iterable[Array], options: Options) -> Descent:
    """The lowest of the descents that converge. The earliest wins a tie."""
    best = next(descents := _descents(descend, starts))
    for found in descents:
        effort = best.effort + found.effort
        best = replace(found if _beats(found, best, options) else best, effort=effort)
    return best


def first_sound(
    descend: Descend, starts: Iterable[Array], is_sound: Callable[[Descent], bool], options: Options
) -> Descent:
    """The lowest descent so far, as soon as that `is_sound` or the starts run out.

    A search that stalls lower down shows that one which converged has found no optimum.
    """
    best = next(descents := _descents(descend, starts))
    while not is_sound(best) and (found := next(descents, None)):
        is_close = abs(found.value - best.value) <= 10 * options.tolerance
        wins = _beats(found, best, options) if is_close else found.value < best.value
        wins |= is_close and is_sound(found)
        best = replace(found if wins else best, effort=best.effort + found.effort)
    return best


def _descents(descend: Descend, starts: Iterable[Array]) -> Iterator[Descent]:
    """Those that do not fail. If all do, the last failure is raised."""
    failure, has_failed = "there was no start", True
    for start in starts:
        try:
            yield descend(start)
            has_failed = False
        except (OutOfTime, Unsupported):
            raise
        except (SolverFailure, np.linalg.LinAlgError) as error:
            failure = str(error)
    if has_failed:
        raise SolverFailure(failure)


def suspects_at(loss: Loss, x: Array, model: Quadratic, start: Array) -> Array:
    """The parameters along which the quadratic model fails, as it does at no true optimum."""
    basis, found = model.basis, []
    errors, sizes = np.linalg.norm(basis, axis=1), np.maximum(np.abs(x - start), np.abs(x))
    for j in np.flatnonzero(~(errors <= SUSPECT * sizes)):
        step = 1e-2 * basis @ basis[j] / errors[j]
        ahead, here, behind = (loss.loss(x + side * step) for side in (1, 0, -1))
        if not 0.5e-4 < ahead + behind - 2 * here < 2e-4:
            found.append(j)
    return np.array(found, dtype=int)


def along_kink(
    loss: Loss, stepper: Stepper, descend: Descend, found: Descent, options: Options
) -> Descent:
    """Go on from a descent that a kink has stopped, as one does in a broken line.

    The step takes the mixture of the gradients on the two sides that makes it shortest. Where that
    step vanishes, the point is stationary in Clarke's (1975) sense.
    """
    for _ in range(8):
        x, model = found.x, found.model
        nudge = KINK * (found.last.target - x) / np.sqrt(found.gap)
        if (
            found.gap <= options.tolerance
            or not loss.loss(x + nudge) + loss.loss(x - nudge) < np.inf
        ):
            break
        ahead, behind = (loss.derivatives(x + side * nudge).gradient for side in (1, -1))
        if not ahead @ nudge > 0 > behind @ nudge:
            break
        one, other = (
            model.root @ (stepper(x, replace(model, gradient=side)).target - x)
            for side in (ahead, behind)
        )
        share = np.clip(one @ (one - other) / np.square(one - other).sum(), 0, 1)
        step = stepper(x, replace(model, gradient=ahead + share * (behind - ahead)))
        gap = float(np.square(model.root @ (step.target - x)).sum() + (ahead - behind) @ nudge)
        trials = (x + length * (step.target - x) for length in 0.5 ** np.arange(12))
        lower = next((one for one in trials if loss.loss(one) < found.value - 1e-12), None)
        if lower is None or gap <= 1e-2 * options.tolerance:
            return replace(found, gap=gap, last=step) if gap < found.gap else found
        found = descend(lower)
    return found


def past_saddles(
    descend: Descend,
    found: Descent,
    ways_down: Callable[[Descent], Iterable[Array]],
    options: Options,
) -> Descent:
    """Descend again from each point that `ways_down` offers, until none leads lower."""
    for _ in range(20):
        if not (starts := list(ways_down(found))):
            return found
        try:
            other = best_of(descend, starts, options)
        except (OutOfTime, Unsupported):
            raise
        except SolverFailure:
            return found
        if other.value >= found.value - options.tolerance or not _beats(other, found, options):
            return found
        found = replace(other, effort=found.effort + other.effort)
    raise SolverFailure("the Newton steps kept ending at saddle points")


def lower_points(
    objective: Callable[[Array], float], x: Array, hessian: Array, basis: Array, least: float
) -> Iterator[Array]:
    """Points below `x`, each way along the direction of least curvature in the span of `basis`.

    There are none if that curvature is above `least`.
    """
    if not basis.size:
        return
    values, vectors = np.linalg.eigh(basis.T @ hessian @ basis)
    if values[0] > least:
        return
    here = objective(x)
    for direction in (basis @ vectors[:, 0], -basis @ vectors[:, 0]):
        trials = (x + length * direction for length in 0.25 ** np.arange(14))
        lower = (trial for trial in trials if objective(trial) < here - 1e-9 - 1e-12 * abs(here))
        if (point := next(lower, None)) is not None:
            yield point


def step_within_domain(
    loss: Loss,
    tangents: Callable[[Array], Polyhedron | None],
    free: Stepper,
    steppers: Steppers,
    x: Array,
    model: Quadratic,
) -> Step:
    """A step that minds curved edges, by Kelley's cutting planes: those it crosses join as tangents."""
    step, cuts = free(x, model), Polyhedron(np.zeros((0, x.size)), np.zeros(0))
    for _ in range(60):
        if loss.loss(step.target) < np.inf or (halfspaces := tangents(step.target)) is None:
            break
        if not (crossed := halfspaces.crossed(step.target, np.zeros(0, dtype=int))).size:
            break
        rows, bound = halfspaces.matrix[crossed], halfspaces.bound[crossed]
        # Cuts that are nearly parallel lose digits, so the last small miss is projected away.
        back = halfspaces.nearest(step.target, model.basis)
        if back is not None and (np.abs(model.root) @ np.abs(back - step.target)).max() <= 1e-10:
            return replace(step, target=back)
        # A tangent drawn far away, on an edge that bends outward, could cut off x itself.
        wrong = Polyhedron(rows, bound).excess(x) > 0
        if wrong.any() and (near := tangents(x)) is not None:
            rows[wrong], bound[wrong] = near.matrix[crossed[wrong]], near.bound[crossed[wrong]]
        cuts = Polyhedron(np.vstack([cuts.matrix, rows]), np.append(cuts.bound, bound))
        before, step = step.target, steppers(cuts)(x, model)
        if np.array_equal(before, step.target):
            break
    return step


def _beats(one: Descent, other: Descent, options: Options) -> bool:
    def unconverged(found: Descent) -> bool:
        return not max(found.gap, found.last.violation) <= options.tolerance

    return (unconverged(one), one.value + 1e-3 * options.tolerance) < (
        unconverged(other),
        other.value,
    )
