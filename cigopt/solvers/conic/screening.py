"""Solve a program with far more inequalities than variables on the few rows that matter.

Rows join as a solution breaks them and leave once they are slack. The caller certifies the result
on the whole program, where the rows left out have a multiplier of zero.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from cigopt.solvers.conic import backends
from cigopt.solvers.conic.backends import Claim
from cigopt.solvers.conic.chain import Chain
from cigopt.solvers.conic.program import ConeProgram, Point
from cigopt.solvers.records import Effort, Options
from cigopt.solvers.table import Solver
from cigopt.util.validation import Array

FEW_ROWS = 6_000
ROWS_PER_VARIABLE = 20
MAX_ROUNDS = 100
SEEDS = 3
# A row with more slack than this share of its bound is let go.
SLACK = 0.1


def run(
    program: ConeProgram, chain: Chain, solver: Solver, accuracy: float, options: Options
) -> Claim:
    """What `solver` makes of `program`, which `chain` compiled."""

    def solve(some: ConeProgram) -> Claim:
        return backends.run(some, chain, solver, accuracy, options.time_left())

    cones = program.cones
    if cones.dims.nonneg <= max(FEW_ROWS, ROWS_PER_VARIABLE * program.c.size):
        return solve(program)
    rows, inequality = program.columns.tocsr(), np.zeros(program.b.size, dtype=bool)
    inequality[cones.nonneg] = True
    room, held = np.abs(program.b) + 1e-9, ~inequality
    for _ in range(SEEDS):  # The tightest rows, such as a variable's own bounds, always stay.
        rest = np.flatnonzero(~held)
        held[_worst_for_each_variable(rows, rest, 1 / room[rest])] = True
    permanent = held.copy()
    effort, reached = Effort(), -np.inf
    for _ in range(MAX_ROUNDS):
        claim = solve(_restricted(program, rows, held))
        effort += claim.effort
        if claim.point is None:
            if "infeasible" not in claim.status:
                break
            ray = None if claim.ray is None else _spread(claim.ray, held)
            return replace(claim, effort=effort, ray=ray)
        x = claim.point.x
        excess = rows @ x - program.b
        broken = np.flatnonzero(~held & (excess > accuracy))
        if not broken.size:
            return Claim(claim.status, Point(x, _spread(claim.point.y, held)), effort)
        if program.objective(x) > reached + 1e-7:  # Letting go only after progress cannot cycle.
            held &= permanent | (excess > -SLACK * room)
        reached = max(reached, program.objective(x))
        if broken.size > x.size:
            scores = excess[broken], excess[broken] / room[broken]
            broken = np.concatenate([_worst_for_each_variable(rows, broken, s) for s in scores])
        held[broken] = True
    return solve(program)


def _worst_for_each_variable(rows: Any, candidates: Array, scores: Array) -> Array:
    """For each variable and each sign of its coefficient, the candidate that scores highest."""
    some = rows[candidates]
    slot = 2 * some.indices + (some.data > 0)
    owner = np.repeat(np.arange(candidates.size), np.diff(some.indptr))
    highest = np.zeros(2 * rows.shape[1])
    np.maximum.at(highest, slot, scores[owner])
    top = scores[owner] == highest[slot]
    return candidates[owner[top][np.unique(slot[top], return_index=True)[1]]]


def _restricted(program: ConeProgram, rows: Any, held: Array) -> ConeProgram:
    cones = program.cones.resized(nonneg=int(held[program.cones.nonneg].sum()))
    A = sparse.csc_array(rows[held])
    return replace(program, A=A, b=program.b[held], cones=cones, compressed=A)


def _spread(y: Array, held: Array) -> Array:
    whole = np.zeros(held.size)
    whole[held] = y
    return whole
