"""The directions in which constraints and a penalty let the parameter go on for ever.

They are read from the compiled cone program: if  b - A x  lies in a cone, then x can go on along d
exactly when  -A d  does. Curved cones are replaced by as many supporting planes as are needed.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from itertools import compress
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cigopt import validation as check
from cigopt.core.constraints import Constraint
from cigopt.core.formulation import Formulation, Posed
from cigopt.errors import SolverFailure
from cigopt.models import design
from cigopt.models.base import Likelihood
from cigopt.models.glm import MAX_COLUMNS
from cigopt.programs.face_program import decide
from cigopt.programs.faces import Cone, Face
from cigopt.solvers import table
from cigopt.solvers.cones import Cones, triangle
from cigopt.solvers.records import Options
from cigopt.validation import Array

MAX_ROUNDS = 100
NEGLIGIBLE = 1e-10


def fit_variables(likelihood: Likelihood, alpha: cp.Expression) -> dict[str, Any]:
    """What a constraint of a fit sees."""
    return {"alpha": alpha, **likelihood.variables(alpha, np.zeros(alpha.size))}


def restricted_face(
    cone: Cone,
    likelihood: Likelihood,
    constraints: Mapping[str, Constraint],
    options: Options,
) -> Face:
    """The face of `cone` within the recession cone of `constraints`.

    The cone of the result has more rows than `cone`, and a column for each auxiliary variable.
    """
    A, cones = _compile(likelihood, constraints)
    advice = "They decide whether the estimate exists; write them on v.alpha, or linearly."
    extra = A.shape[1] - cone.rows.shape[1]
    check.within_limit("the set of constraints", extra, MAX_COLUMNS, "auxiliary variables", advice)
    blocks = list(_curved_blocks(A, cones))
    for _ in range(MAX_ROUNDS):
        walls = design.stack([A[cones.linear], *(block.walls() for block in blocks)])
        face = decide(cone.restrict(walls, np.arange(walls.shape[0]) < cones.zero.stop), options)
        if not face.span.null[: cone.rows.shape[1]].any():
            return face
        images = [design.dense(face.images(block.A)) for block in blocks]
        if not (
            sum(block.narrow(image) for block, image in zip(blocks, images, strict=True))
            or sum(block.cut(-(block.A @ face.direction)) for block in blocks)
            or sum(block.release(image) for block, image in zip(blocks, images, strict=True))
        ):
            return face
    raise SolverFailure(
        "whether the estimate exists under these curved constraints is too close to call; "
        "bound the parameters, or add a penalty"
    )


def _compile(likelihood: Likelihood, constraints: Mapping[str, Constraint]) -> tuple[Any, Cones]:
    """A, with the columns of alpha first, and the cones."""
    width = len(likelihood.names)
    alpha = cp.Variable(width)
    form = Formulation(cp.Minimize(cp.sum(alpha)), fit_variables(likelihood, alpha))
    posed = Posed(form, constraints)
    problem = posed.to_cvxpy()
    posed.compile(problem, table.CLARABEL)  # It names a constraint that holds a NaN.
    data = problem.get_problem_data("CLARABEL", ignore_dpp=True)[0]
    own = data["param_prob"].var_id_to_col[alpha.id] + np.arange(width)
    order = np.append(own, np.setdiff1d(np.arange(data["c"].size), own))
    A = design.scale_rows(sparse.csr_array(data["A"][:, order]), 1.0 * np.isfinite(data["b"]))
    return A, Cones(data["dims"])


class _Block(ABC):
    """A curved cone, held as planes: each row p of a matrix says that p' slack >= 0.

    Attributes:
        A: Its rows of the program, so that a direction d has slack -A d.
        planes: Supporting planes.
        implications: Pairs of a plane, and the planes that hold if it is always met with equality.
            No finite number of supporting planes could stand in for these.
        growth: The coordinate that, by going to infinity, lifts the implications.
    """

    planes: Array
    implications: list[tuple[Array, Array]]
    growth: Array

    def __init__(self, A: Any) -> None:
        self.A, self.axes = A, np.eye(A.shape[0])
        self.implied, self.released = self.axes[:0], False

    def walls(self) -> Any:
        return sparse.csr_array(np.vstack([self.planes, self.implied])) @ self.A

    def narrow(self, images: Array) -> bool:
        """Add what follows from the planes that no direction leaves. Returns whether any did."""
        met = [_vanishes(plane, images) for plane, _ in self.implications]
        implied = [planes for _, planes in compress(self.implications, met)]
        self.implications = list(compress(self.implications, np.logical_not(met)))
        self.implied = np.vstack([self.implied, *implied])
        return any(met)

    def cut(self, slack: Array) -> bool:
        """Add a plane that cuts `slack` off, if it is outside the cone."""
        if self.released or not slack.any():
            return False
        plane = self.tangent(slack / np.abs(slack).max())
        outside = bool(plane @ slack < -NEGLIGIBLE * np.abs(plane).max() * np.abs(slack).max())
        self.planes = np.vstack([self.planes, plane]) if outside else self.planes
        return outside

    def release(self, images: Array) -> bool:
        """Under x^2 <= y no ray moves x, but once y can go to infinity a curve does."""
        if not len(self.implied) or _vanishes(self.growth, images):
            return False
        self.planes, self.implied = self.growth[None], self.axes[:0]
        self.implications, self.released = [], True
        return True

    @abstractmethod
    def tangent(self, point: Array) -> Array:
        """A supporting plane that cuts `point` off if it is outside."""

    def _vanishing(self, coordinates: Any) -> Array:
        return np.vstack([self.axes[coordinates], -self.axes[coordinates]])


def _vanishes(plane: Array, images: Array) -> bool:
    return bool((np.abs(plane @ images) <= NEGLIGIBLE * np.abs(plane) @ np.abs(images)).all())


class _SecondOrder(_Block):
    """|tail| <= head."""

    def __init__(self, A: Any) -> None:
        if A.shape[0] > 2 * A.shape[1] + 2:  # A norm over all observations needs only p rows.
            A = design.stack([A[:2], design.compress(A[2:])])
        super().__init__(A)
        self.growth = head = self.axes[0]
        self.planes = np.vstack([head, head + self.axes[1:], head - self.axes[1:]])
        # cvxpy writes a square as a cone whose first two rows differ by a constant.
        rest = self._vanishing(slice(2, None))
        self.implications = [(head + axis, rest) for axis in self._vanishing(slice(1, 2))]

    def tangent(self, point: Array) -> Array:
        return np.append(np.linalg.norm(point[1:]), -point[1:])


class _Exponential(_Block):
    """y exp(x / y) <= z."""

    def __init__(self, A: Any) -> None:
        super().__init__(A)
        x, y, z = self.axes
        self.planes, self.growth = np.array([y, z]), z
        self.implications = [(y, np.array([-x])), (z, np.array([-x, -y]))]

    def tangent(self, point: Array) -> Array:
        x, y, _ = point
        ratio = np.clip(x / y, -30, 30) if y > 0 else np.copysign(30.0, x)
        return np.array([-1.0, ratio - 1, np.exp(-ratio)])


class _Semidefinite(_Block):
    def __init__(self, A: Any, order: int) -> None:
        super().__init__(A)
        self.order, (row, column, _) = order, triangle(order)
        self.planes = self.axes[row == column]
        self.growth = self.planes.sum(axis=0)
        self.implications = [
            (plane, self._vanishing((row == j) != (column == j)))
            for j, plane in enumerate(self.planes)
        ]

    def tangent(self, point: Array) -> Array:
        row, column, weight = triangle(self.order)
        square = np.zeros((self.order, self.order))
        square[row, column] = point / weight
        lowest = np.linalg.eigh(square)[1][:, 0]
        return lowest[row] * lowest[column] * weight


class _Power(_Block):
    """|last| <= prod base^exponents."""

    def __init__(self, A: Any, exponents: Array) -> None:
        super().__init__(A)
        self.exponents = exponents
        self.planes = self.axes[:-1]
        self.growth = self.planes.sum(axis=0)
        self.implications = [(plane, self._vanishing([-1])) for plane in self.planes]

    def tangent(self, point: Array) -> Array:
        base = np.maximum(point[:-1], 1e-12)
        slopes = self.exponents * np.prod(base**self.exponents) / base
        return np.append(slopes, -np.sign(point[-1]))


def _curved_blocks(A: Any, cones: Cones) -> Iterator[_Block]:
    for head, size in zip(cones.soc_heads, cones.soc_sizes, strict=True):
        yield _SecondOrder(A[head : head + size])
    yield from (_Semidefinite(A[rows], order) for rows, order in cones.psd_rows())
    for start in range(cones.exp.start, cones.exp.stop, 3):
        yield _Exponential(A[start : start + 3])
    yield from (_Power(A[rows], exponents) for rows, exponents in cones.power_rows())
