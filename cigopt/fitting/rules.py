"""Which calibration the structure of a fit calls for."""

from collections.abc import Mapping
from math import inf
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np

from cigopt.errors import InputError
from cigopt.fitting.incidental import given_totals, refuse_bias
from cigopt.fitting.information import Expansion
from cigopt.fitting.satterthwaite import Jackknife
from cigopt.inference.calibrations.base import Calibration
from cigopt.inference.calibrations.chi_square import ChiSquare
from cigopt.inference.calibrations.delegated import Automatic, OnAnother, Robust, Within
from cigopt.inference.calibrations.edge import Edge
from cigopt.inference.calibrations.faces import Faces
from cigopt.inference.calibrations.modified_root import ModifiedRoot
from cigopt.inference.calibrations.wald import Estimate, Wald
from cigopt.models.likelihood import Likelihood, can_interpolate
from cigopt.models.parts import need
from cigopt.smooth.active_set import ActiveSet
from cigopt.util.linalg import Quadratic, cholesky, expanded
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.fitting.curves import FitCurve
    from cigopt.fitting.fit import Fit

UNPENALIZED = "the unpenalized likelihood, with {}; it need not be centred on the estimate"
# The directions over which the ratio of a sandwich to the model's variance is averaged.
MOST_DIRECTIONS = 50


def default_rule(curve: "FitCurve") -> Calibration:
    """The first of these that applies."""
    fit, likelihood = curve.fit, curve.problem.likelihood
    if likelihood.own_ratio:
        return OnAnother(curve, ChiSquare(), f"{{}}, since {likelihood.own_ratio}")
    if curve.problem.penalty is not None:
        return _without_penalty(curve, Automatic())
    if fit.misspecification:
        return OnAnother(curve, robust_rule(curve, None), f"{{}}, since {fit.misspecification}")
    if (rule := given_totals(curve)) is not None:
        return rule
    refuse_bias(curve, is_corrected=True)
    is_normal = likelihood.dispersion is not None and not curve.has_shape
    edge_df, reason = 0 if is_normal else curve.edge_df, curve.irregularity(faces=False)
    if curve.has_inequalities:
        return Faces(regular=not reason, least=edge_df)
    if edge_df:
        return Edge(edge_df)
    if reason is None:
        return ModifiedRoot()
    return (
        ChiSquare() if is_normal else OnAnother(curve, ChiSquare(), f"{{}}; no r*, since {reason}")
    )


def robust_rule(curve: "FitCurve", cluster: Any) -> Calibration:
    """Wald's statistic on the sandwich; under inequalities, the profile of that normal law."""
    fit, target = curve.fit, curve.target
    if curve.problem.penalty is not None:
        return _without_penalty(curve, Robust(cluster))
    if curve.is_on_boundary:
        rule = "{}, scaled by the variance that the other rows show"
        return OnAnother(
            curve, Edge(curve.edge_df or curve.df + 1, variance_factor(fit, cluster)), rule
        )
    refuse_bias(curve, is_corrected=False)
    jackknife, basis = _jackknife(fit, cluster)
    covariance, df = jackknife.covariance(target.jacobian(fit.point) @ basis)
    kind = "robust errors" if cluster is None else "clustered robust errors"
    rule = f"{kind} (HC3, on {df:.3g} degrees of freedom)"
    wald = Wald(Estimate(target.value(fit.point), covariance, df), rule)
    if (target.matrix is not None and not curve.has_inequalities) or not np.isfinite(
        covariance
    ).all():
        return wald
    basis = expanded(basis)
    whole = jackknife.covariance(np.eye(basis.shape[1]))[0]
    if not np.isfinite(whole).all() or (root := cholesky(whole, 1e-6)) is None:
        if not curve.has_inequalities:
            return wald
        # With too few clusters for every direction, the model's shape takes the target's scale.
        root = np.eye(len(whole)) * np.sqrt(
            covariance.trace() / np.square(target.jacobian(fit.point) @ basis).sum()
        )
    normal = curve.under(_Normal(curve.problem.likelihood, fit.point, basis, root), df)
    inner = Faces(regular=False) if curve.has_inequalities else ChiSquare()
    return OnAnother(normal, inner, f"{rule}, with {{}}")


def variance_factor(fit: "Fit", cluster: Any = None) -> float:
    """How many times the model's variance the sandwich is, on average over the directions."""
    jackknife, basis = _jackknife(fit, cluster)
    size = basis.shape[1]
    chosen = np.unique(np.linspace(0, size - 1, min(size, MOST_DIRECTIONS), dtype=int))
    each = [jackknife.covariance(np.eye(1, size, j))[0].item() for j in chosen]
    if not (known := [variance for variance in each if 0 < variance < inf]):
        raise InputError("a robust calibration needs residuals, and every case is fitted exactly")
    return float(np.mean(known))


def _jackknife(fit: "Fit", cluster: Any) -> tuple[Jackknife, Array]:
    """On the space that equalities leave, since other data could free the fit from the rest."""
    likelihood, face = fit.existence.problem.likelihood, fit.face
    if not fit.exists and fit.existence.evidence == "probe":
        raise InputError("a robust calibration needs an estimate, or a limit that is proved")
    equalities = tuple(one for one in face.restrictions if not one.one_sided)
    expansion = fit.expansion
    if face.reasons:
        expansion = Expansion(likelihood, None, fit.point, ActiveSet(face.scale, equalities))
    with np.errstate(all="ignore"):
        cases = need(likelihood.cases(fit.point), "cases", "a robust calibration")
    clusters = None if cluster is None else fit.clusters(cluster)
    return Jackknife(cases, expansion.axes, clusters), expansion.axes


def _without_penalty(curve: "FitCurve", inner: Calibration) -> Calibration:
    """A penalized ratio is centred on a biased estimate, so it is the plain one that is inverted."""
    causes = []
    if can_interpolate(curve.fit.likelihood):
        try:
            return _debiased(curve)
        except InputError as error:
            causes.append(error)
    try:
        plain = curve.fit.unpenalized(curve.options)
        return OnAnother(plain.curve(curve.target, curve.options), inner, UNPENALIZED)
    except InputError as error:
        rule = f"nothing, since only the penalty determines the fit ({[*causes, error][0]})"
        return Wald(Estimate(np.zeros(curve.df), np.full((curve.df, curve.df), inf)), rule)


def _debiased(curve: "FitCurve") -> Calibration:
    from cigopt.fitting.debiased import debiased  # It fits a lasso, and so imports the fits.

    rows = curve.target.matrix
    if rows is None or len(rows) > 1:
        raise InputError("with so few rows for each parameter, only one linear target has a rule")
    value, error = debiased(curve.fit, rows[0], curve.options)
    rule = "the debiased lasso, which takes most coefficients to be 0"
    wald = Wald(Estimate(np.array([value]), np.array([[error**2]])), rule)
    return Within(wald) if curve.problem.constraints else wald


class _Normal(Likelihood):
    """The normal law, with covariance  basis root' root basis',  of the estimate with no inequality.

    Constraints see the variables of `original`.
    """

    convex = True

    def __init__(self, original: Likelihood, point: Array, basis: Array, root: Array) -> None:
        self.original, self.names, self.linearised = original, original.names, original.linearised
        self.point, self.domain, self.size = point, original.domain, original.size
        with np.errstate(all="ignore"):
            model = original.derivatives(point)
        self.centre = point - basis @ (model.gradient @ basis)
        # What equalities fix keeps the model's own curvature.
        inside = np.linalg.pinv(model.root @ basis) @ model.root
        across = model.root - model.root @ basis @ inside
        self.rows = np.vstack([np.linalg.solve(root.T, inside), across])

    def start(self) -> Array:
        return self.point

    def loss(self, alpha: Array) -> float:
        return float(np.square(self.rows @ (alpha - self.centre)).sum()) / 2

    def derivatives(self, alpha: Array) -> Quadratic:
        gradient = (self.rows @ (alpha - self.centre)) @ self.rows
        return Quadratic.from_rows(gradient, self.rows, np.ones(len(self.rows)))

    def variables(self, alpha: cp.Expression, at: Array) -> Mapping[str, Any]:
        return self.original.variables(alpha, at)
