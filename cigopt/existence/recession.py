"""Whether a maximum likelihood estimate exists: Anaya-Izquierdo et al., Appendix 1; Geyer (2009)."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import cvxpy as cp
import numpy as np

from cigopt.core import constraints as rules
from cigopt.core.constraints import Constraint, Variables
from cigopt.core.diagnosis import diagnose
from cigopt.core.formulation import BuiltProblem, Formulation
from cigopt.core.problem import Problem
from cigopt.core.result import frame
from cigopt.core.solution import Solution
from cigopt.data.design import Design
from cigopt.errors import InputError
from cigopt.existence.asymptotes import fit_variables, restricted_face
from cigopt.existence.face_program import decide_face, face_routes, linear_program
from cigopt.existence.faces import prove
from cigopt.existence.scales import refuse_collapse
from cigopt.models.cone import Cone
from cigopt.models.likelihood import Model
from cigopt.models.parts import need
from cigopt.models.recession import RecessionCone
from cigopt.smooth.variables import Named
from cigopt.solvers.policy import Routes
from cigopt.solvers.records import Answer, Options
from cigopt.solvers.table import Solver
from cigopt.util import validation as check
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

CLOSE_CALL = (
    "Too close to call in floating point: some values that differ in their last digits were "
    "taken as equal, and the verdict holds only if they are"
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Certificate:
    """A proof that needs no solver. `rays` has a row for each informative row or cell.

    `rays @ direction` is negative where `fixed` and zero elsewhere, so the likelihood rises for
    ever along it. `weights @ rays` is zero, with weights that are positive wherever a ray is
    neither `fixed` nor `tight`, so no direction fixes more. Constraints on alpha add rays at the
    end, and columns for their auxiliary variables.
    """

    rays: Design
    tight: Array
    fixed: Array
    direction: Array
    weights: Array

    def check(self, tolerance: float = 1e-9) -> bool:
        """Whether both products are as stated, to this share of their terms."""
        rays, free = self.rays, ~self.fixed
        scaled, row_units, column_units = Cone(rays, self.tight).standard
        direction, weights = self.direction / column_units, self.weights / row_units
        moves = scaled @ direction
        return bool(
            not (self.fixed & self.tight).any()
            and (moves[self.fixed] < 0).all()
            and (np.abs(moves[free]) <= tolerance * np.abs(direction).max()).all()
            and (weights[free & ~self.tight] > 0).all()
            and not weights[self.fixed].any()
            and (np.abs(weights @ scaled) <= tolerance * np.abs(weights).sum()).all()
        )

    def __repr__(self) -> str:
        return f"Certificate({self.fixed.size} rays, {np.count_nonzero(self.fixed)} fixed)"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Verdict(Solution):
    """Whether the estimate exists. `value` counts the fixed rows or cells.

    Attributes:
        exists: Whether the likelihood attains its supremum.
        direction: A generic direction of recession, or zeros. It is one of many, so read what
            happens to each coefficient from the fit.
        fixed: A mask of the rows whose fitted values go to their responses, or of the cells whose
            probabilities go to 0.
        close_call: Whether the verdict rests on taking nearly equal numbers as equal.
        certificate: The proof.
    """

    exists: bool
    direction: Array
    fixed: Array
    close_call: bool
    certificate: Certificate
    names: tuple[Hashable, ...]
    noun: str

    def estimates(self) -> dict[str, float]:
        """What `cg.bootstrap` records by default; its mean is how often an estimate exists."""
        return {"exists": float(self.exists)}

    def headline(self) -> list[str]:
        verdict = (
            f"No maximum likelihood estimate: along the direction below, "
            f"{np.count_nonzero(self.fixed)} of {self.fixed.size} {self.noun}s go to the boundary"
        )
        verdict = "The maximum likelihood estimate exists" if self.exists else verdict
        return [verdict, CLOSE_CALL] if self.close_call else [verdict]

    def to_frame(self) -> "pd.DataFrame":
        return frame({"direction": self.direction}, self.names, "parameter")


class Recession(Problem[Verdict]):
    """maximise  sum t  subject to  V b + t <= 0, 0 <= t <= 1, and V b = 0 in the tight rows.

    For a regression, V is the design, with the sign changed in rows of all successes, and a row is
    tight unless its response is at an end of its range. For a finite family, V holds each cell's
    statistics less those of a cell that was seen, and the cells that were seen are tight. At the
    optimum t is 1 on the fixed rows and 0 elsewhere, and the estimate exists if none is fixed.

    A constraint on `v.alpha` or `v.eta` is one of the fit: b is kept to the directions in which it
    holds for ever. A constraint on `v.direction` applies to b as written.

    Args:
        model: A `GLM` or a `FiniteFamily`.
        data: The responses or counts.
    """

    resampling = ("case",)

    def __init__(self, model: Model, data: Any) -> None:
        check.instance("model", model, Model, "a model, such as cg.GLM(X, cg.Poisson())")
        self.likelihood = model.likelihood(data)
        recession = self.likelihood.recession
        # Any other family vouches for its cone by `is_complete`, even where it is not concave.
        is_concave = self.likelihood.convex or self.likelihood.exponential is None
        if recession is None or not (is_concave and recession.is_complete):
            raise InputError(
                f"model must be a finite family, or a GLM whose log-likelihood is concave; "
                f"got {model!r}"
            )
        refuse_collapse(recession, Options())
        self.recession: RecessionCone = recession

    def resample(self, solution: Verdict, rng: np.random.Generator, method: str) -> Self:
        """The same question for cases drawn with replacement."""
        likelihood = need(self.likelihood.sampler, "sampler", "the bootstrap").resample(rng)
        return self._replace(likelihood=likelihood, recession=likelihood.recession)

    def formulate(self) -> Formulation:
        return self._formulate(self._cone(Options()))

    def _build(self) -> BuiltProblem:
        return BuiltProblem(self.formulate(), self._split[1])

    def routes(self, options: Options) -> Routes:
        of_fit, of_direction = self._split
        if of_fit:
            alpha = cp.Variable(len(self.likelihood.names))
            form = Formulation(cp.Minimize(0), fit_variables(self.likelihood, alpha))
            diagnose(BuiltProblem(form, of_fit), options)
        cone = self._cone(options)
        routes = face_routes(cone, options)
        if not of_direction:
            return routes
        return replace(
            routes,
            direct=None,
            conic=partial(self._solve_as_written, cone, options),
            diagnose=lambda: diagnose(BuiltProblem(self._formulate(cone), of_direction), options),
        )

    def solution(self, answer: Answer) -> Verdict:
        face, recession = answer.point["face"], self.recession
        fixed = recession.spread(face.fixed[: recession.units.size])
        direction = face.direction[: len(self.likelihood.names)] * fixed.any() + 0.0
        if self._split[1]:
            direction = answer.point["direction"] + 0.0
        else:
            direction /= np.abs(direction).max() or 1.0
            answer = replace(answer, value=fixed.sum())
        cone = face.cone
        return Verdict(
            **answer.report(),
            exists=not fixed.any(),
            direction=direction,
            fixed=fixed,
            close_call=face.close_call,
            certificate=Certificate(
                rays=cone.rows,
                tight=cone.tight,
                fixed=face.fixed,
                direction=face.direction,
                weights=face.weights,
            ),
            names=self.likelihood.names,
            noun=recession.noun,
        )

    @cached_property
    def _split(self) -> tuple[dict[str, Constraint], dict[str, Constraint]]:
        """The constraints of the fit, and those on the direction."""
        of_fit: dict[str, Constraint] = {}
        of_direction: dict[str, Constraint] = {}
        for name, constraint in self.constraints.items():
            alpha, direction = (cp.Variable(len(self.likelihood.names)) for _ in range(2))
            used: set[str] = set()
            offered = {
                **fit_variables(self.likelihood, alpha),
                "direction": Named(direction, self.likelihood.names),
            }
            parts = rules.build({name: constraint}, Variables(offered, used))[name]
            on_alpha = any(one is alpha for part in parts for one in part.variables())
            if used & self.likelihood.linearised or (on_alpha and "direction" in used):
                raise InputError(
                    f"constraint {name!r} must be on v.direction alone, or be convex in v.alpha"
                )
            (of_fit if on_alpha else of_direction)[name] = constraint
        return of_fit, of_direction

    def _cone(self, options: Options) -> Cone:
        cone, of_fit = self.recession.cone, self._split[0]
        if not of_fit:
            return cone
        return restricted_face(cone, self.likelihood, of_fit, options).cone

    def _formulate(self, cone: Cone) -> Formulation:
        form, names = linear_program(cone, self.recession.units.size), self.likelihood.names
        direction = cp.multiply(cone.units, form.variables["b"])[: len(names)]
        return replace(form, variables={"direction": Named(direction, names), "names": names})

    def _solve_as_written(self, cone: Cone, options: Options, solver: Solver) -> Answer:
        """These constraints may not form a cone, so the proof covers only the direction found."""
        answer = BuiltProblem(self._formulate(cone), self._split[1]).solve(solver, options)
        if not answer.point:
            return answer
        widest, own = decide_face(cone, options), self.recession.cone
        rows, _, column_units = own.standard
        direction = answer.point["direction"]
        fixed = (rows @ (direction / column_units) < -options.tolerance) & ~own.tight
        face = prove(Cone(own.rows, ~fixed), fixed, direction / column_units, 1.0 * fixed)
        if face is None or (fixed & ~widest.fixed[: fixed.size]).any():
            return replace(answer, violation=np.inf)
        return replace(answer, point={"face": face, "direction": direction})
