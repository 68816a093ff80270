from .analysis.boundary.analyse import boundary
from .analysis.compare import compare
from .analysis.posterior import Posterior, posterior
from .analysis.sensitivity.analyse import sensitivity
from .analysis.sensitivity.cuts import approximate_cut, is_cut, profile_curvature
from .analysis.sensitivity.surface import likelihood_surface
from .analysis.stability.analyse import stability
from .analysis.stability.bootstrap import cap_radius
from .core.formulation import Formulation
from .core.inference import Interval, Profile, TestResult
from .core.problem import Problem
from .core.resampling import ByCase, bootstrap
from .core.solution import Solution
from .data import Counts
from .errors import Error, Infeasible, InputError, NotConvex, SolverFailure
from .models.bases import Polynomial, Spline
from .models.curved import CurvedFamily
from .models.equations import EstimatingEquations, RegressionEquations
from .models.families import Binomial, Gamma, Normal, Poisson
from .models.finite import FiniteFamily
from .models.glm import GLM
from .models.gmodel import GModel
from .models.graphs import GraphFamily
from .models.joint import Multinomial, MultivariateNormal
from .models.mixture import Mixture
from .plots import plot
from .programs.empirical.likelihood import EmpiricalLikelihood
from .programs.existence.distance import BoundaryDistance
from .programs.existence.graph_fit import GraphFit
from .programs.existence.limit_fit import LimitFit
from .programs.existence.projection import ConeProjection
from .programs.existence.recession import Recession
from .programs.existence.runaway import RunawayFit
from .programs.existence.verdict import BoundaryWarning
from .programs.extremes.bounds import Bounds
from .programs.extremes.functionals import PosteriorMean, Ratio
from .programs.extremes.variance import MaxVariance, MinVariance
from .programs.finite.direction import SensitiveDirection
from .programs.finite.mean_profile import ProfileLikelihood
from .programs.finite.mixed import MeanParameters, MixedParameters
from .programs.fitting.fit import Fit
from .programs.fitting.penalized import PenalizedMLE
from .programs.priors.npmle import NPMLE
from .programs.priors.prior_fit import PriorFit
from .terms.band import CDFBand
from .terms.divergences import ChiSquareBall, KLBall, TotalVariationBall
from .terms.penalties import Lasso, Norm, Ridge
from .terms.regions import LikelihoodFloor, SubsetBounds, Support, UnseenMass
from .terms.roughness import Roughness
from .terms.shapes import Moment, Monotone, Symmetric, Unimodal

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

__version__: str
