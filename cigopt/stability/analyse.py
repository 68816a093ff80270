"""The region of stability: Efron (3.25) and (4.29), computed exactly."""

from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh

from cigopt.data.labels import by_name
from cigopt.errors import InputError
from cigopt.fitting.fit import Fit
from cigopt.fitting.information import Expansion
from cigopt.fitting.penalized import PenalizedMLE
from cigopt.models.likelihood import Likelihood, Model
from cigopt.smooth.active_set import ON_EDGE
from cigopt.solvers import table
from cigopt.solvers.records import Options
from cigopt.stability.curvature import Curvature
from cigopt.stability.effects import relative_curvatures
from cigopt.stability.region import ROUNDING, Region
from cigopt.stability.shape import nearest_boundary
from cigopt.stability.spectrahedron import unpack
from cigopt.util import validation as check
from cigopt.util.frozen import Lazy
from cigopt.util.validation import Array


def stability(
    fit: Fit | PenalizedMLE | Model,
    total: str = "fixed",
    information: str = "penalized",
    *,
    alpha: ArrayLike | None = None,
    size: float | None = None,
    penalty: Any = None,
    solver: str | None = None,
    tolerance: float = 1e-6,
    time_limit: float | None = None,
) -> Region:
    """The region of stability of a fit, or of a model at a chosen parameter.

    Args:
        fit: A `Fit`, or a `PenalizedMLE` to solve. With `alpha`, also a model that has no data yet.
        total: For multinomial data. "free" lets the total vary, as Efron's section 5 does.
        information: "penalized" for the region of J-hat (4.7); "observed" for that of I-hat (2.15).
        alpha: The parameter at which to work, in place of the estimate.
        size: The planned number of observations, for a multinomial model with no data.
        penalty: The planned penalty, for a model with no data.
        solver: For the semidefinite programs; like `tolerance` and `time_limit`, as for `solve`.

    Raises:
        InputError: The theory gives no answer at this point. The message says why.
    """
    fixed = check.choice("total", total, ("fixed", "free")) == "fixed"
    penalized = check.choice("information", information, ("penalized", "observed")) == "penalized"
    options = table.options(solver, tolerance, time_limit)
    expansion = _expand(fit, alpha, size, penalty, options)
    # A large design that is known to be uncurved is never made dense, unless vectors are asked for.
    uncurved, options_later = expansion.form.uncurved, replace(options, deadline=inf)
    curvature = Lazy(
        partial(Curvature, expansion, fixed, penalized, options_later if uncurved else options)
    )
    try:
        if ON_EDGE in expansion.face.reasons:
            raise InputError(f"{ON_EDGE}, where a response has no variance and (3.1) fails")
        if not expansion.basis.size:
            raise InputError("the constraints fix every parameter")
        at: Curvature | None = None if uncurved else curvature.expression
    except InputError as error:
        raise InputError(f"there is no region of stability: {error}") from error
    distance, direction, lower_bound, bound = inf, None, inf, "eigenvalue"
    moved: Array = np.zeros(1)
    ratios: Array = np.ones(1)
    if at is not None and not at.is_flat:
        distance, direction, lower_bound, bound = nearest_boundary(at, options)
        if alpha is None:
            moved = np.linalg.eigvalsh(unpack(at.hessian_change_of(expansion.likelihood)))
    if at is not None and alpha is None:
        ratios = eigh(expansion.observed_on(at.basis, penalized), at.expected, eigvals_only=True)
    proximity = float(moved[-1]) if abs(moved[-1]) > ROUNDING / distance else 0.0
    effects: tuple[float | None, float | None] = None, None
    if expansion.penalty is None:
        effects = (0.0, 0.0) if at is None else relative_curvatures(at)
    return Region(
        intrinsic=effects[0],
        parameter_effects=effects[1],
        distance=distance,
        direction=direction,
        lower_bound=lower_bound,
        bound=bound,
        data_proximity=proximity if alpha is None else None,
        information_ratio=(float(ratios[0]), float(ratios[-1])) if alpha is None else None,
        _data_ratio=(1 - moved[-1], 1 - moved[0]),
        _expansion=expansion,
        _curvature=curvature,
        _options=options_later,
    )


def _expand(
    fit: Any, alpha: ArrayLike | None, size: float | None, penalty: Any, options: Options
) -> Expansion:
    if not isinstance(fit, Model) and (size is not None or penalty is not None):
        raise InputError("size and penalty are for a model with no data; a fit has its own")
    if not isinstance(fit, Fit | PenalizedMLE | Model):
        raise InputError(f"fit must be a fit, a PenalizedMLE or a model; got {type(fit).__name__}")
    if alpha is None:
        if isinstance(fit, Model):
            raise InputError("alpha, the parameter to work at, is needed for a model with no data")
        if isinstance(fit, PenalizedMLE):
            fit = fit.solve_with(replace(options, solver=None))
        if not fit.exists:
            raise InputError("there is no region of stability: the estimate does not exist")
        return fit.expansion
    problem = fit.problem if isinstance(fit, Fit) else fit
    names = problem.names
    point = by_name("alpha", alpha, names)
    if isinstance(problem, Model):
        size = None if size is None else check.positive_scalar("size", size)
        problem = PenalizedMLE(problem, _planned_data(problem, point, size), penalty)
    with np.errstate(all="ignore"):
        if not problem.likelihood.loss(point) < inf:
            raise InputError("alpha is outside the model's domain")
    return Expansion(
        problem.likelihood, problem.penalty, point, problem._smooth.face(point, 0.0, ())
    )


def _planned_data(model: Model, alpha: Array, size: float | None) -> Likelihood:
    try:
        likelihood = model.planned(alpha, size)
    except InputError as error:
        raise InputError(f"no data can be planned at this alpha: {error}") from error
    if likelihood.dispersion is not None:
        raise InputError("with no data, the family's sd or shape must be given")
    return likelihood
