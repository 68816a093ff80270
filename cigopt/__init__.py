"""How far a likelihood result can be trusted: existence, stability and model sensitivity."""

from cigopt.analysis.boundary.analyse import boundary
from cigopt.analysis.compare import compare
from cigopt.analysis.posterior import Posterior, posterior
from cigopt.analysis.sensitivity.analyse import sensitivity
from cigopt.analysis.sensitivity.cuts import approximate_cut, is_cut, profile_curvature
from cigopt.analysis.sensitivity.surface import likelihood_surface
from cigopt.analysis.stability.analyse import stability
from cigopt.analysis.stability.bootstrap import cap_radius
from cigopt.core.formulation import Formulation
from cigopt.core.inference import Interval, Profile, TestResult
from cigopt.core.problem import Problem
from cigopt.core.resampling import ByCase, bootstrap
from cigopt.core.solution import Solution
from cigopt.data import Counts
from cigopt.errors import Error, Infeasible, InputError, NotConvex, SolverFailure
from cigopt.models.bases import Polynomial, Spline
from cigopt.models.curved import CurvedFamily
from cigopt.models.equations import EstimatingEquations, RegressionEquations
from cigopt.models.families import Binomial, Gamma, Normal, Poisson
from cigopt.models.finite import FiniteFamily
from cigopt.models.glm import GLM
from cigopt.models.gmodel import GModel
from cigopt.models.graphs import GraphFamily
from cigopt.models.joint import Multinomial, MultivariateNormal
from cigopt.models.mixture import Mixture
from cigopt.plots import plot
from cigopt.programs.empirical.likelihood import EmpiricalLikelihood
from cigopt.programs.existence.distance import BoundaryDistance
from cigopt.programs.existence.graph_fit import GraphFit
from cigopt.programs.existence.limit_fit import LimitFit
from cigopt.programs.existence.projection import ConeProjection
from cigopt.programs.existence.recession import Recession
from cigopt.programs.existence.runaway import RunawayFit
from cigopt.programs.existence.verdict import BoundaryWarning
from cigopt.programs.extremes.bounds import Bounds
from cigopt.programs.extremes.functionals import PosteriorMean, Ratio
from cigopt.programs.extremes.variance import MaxVariance, MinVariance
from cigopt.programs.finite.direction import SensitiveDirection
from cigopt.programs.finite.mean_profile import ProfileLikelihood
from cigopt.programs.finite.mixed import MeanParameters, MixedParameters
from cigopt.programs.fitting.fit import Fit
from cigopt.programs.fitting.penalized import PenalizedMLE
from cigopt.programs.priors.npmle import NPMLE
from cigopt.programs.priors.prior_fit import PriorFit
from cigopt.terms.band import CDFBand
from cigopt.terms.divergences import ChiSquareBall, KLBall, TotalVariationBall
from cigopt.terms.penalties import Lasso, Norm, Ridge
from cigopt.terms.regions import LikelihoodFloor, SubsetBounds, Support, UnseenMass
from cigopt.terms.roughness import Roughness
from cigopt.terms.shapes import Moment, Monotone, Symmetric, Unimodal

__all__ = [
    "GLM",
    "NPMLE",
    "Binomial",
    "BoundaryDistance",
    "BoundaryWarning",
    "Bounds",
    "ByCase",
    "CDFBand",
    "ChiSquareBall",
    "ConeProjection",
    "Counts",
    "CurvedFamily",
    "EmpiricalLikelihood",
    "Error",
    "EstimatingEquations",
    "FiniteFamily",
    "Fit",
    "Formulation",
    "GModel",
    "Gamma",
    "GraphFamily",
    "GraphFit",
    "Infeasible",
    "InputError",
    "Interval",
    "KLBall",
    "Lasso",
    "LikelihoodFloor",
    "LimitFit",
    "MaxVariance",
    "MeanParameters",
    "MinVariance",
    "MixedParameters",
    "Mixture",
    "Moment",
    "Monotone",
    "Multinomial",
    "MultivariateNormal",
    "Norm",
    "Normal",
    "NotConvex",
    "PenalizedMLE",
    "Poisson",
    "Polynomial",
    "Posterior",
    "PosteriorMean",
    "PriorFit",
    "Problem",
    "Profile",
    "ProfileLikelihood",
    "Ratio",
    "Recession",
    "RegressionEquations",
    "Ridge",
    "Roughness",
    "RunawayFit",
    "SensitiveDirection",
    "Solution",
    "SolverFailure",
    "Spline",
    "SubsetBounds",
    "Support",
    "Symmetric",
    "TestResult",
    "TotalVariationBall",
    "Unimodal",
    "UnseenMass",
    "approximate_cut",
    "bootstrap",
    "boundary",
    "cap_radius",
    "compare",
    "is_cut",
    "likelihood_surface",
    "plot",
    "posterior",
    "profile_curvature",
    "sensitivity",
    "stability",
]
