from .bayes.bounds.functionals import PosteriorMean, Ratio
from .bayes.bounds.problem import Bounds
from .bayes.gmodel.bases import Polynomial, Spline
from .bayes.gmodel.fit import PriorFit
from .bayes.gmodel.model import GModel
from .bayes.mixture.model import Mixture
from .bayes.npmle.problem import NPMLE
from .bayes.posterior import Posterior, posterior
from .boundary.analyse import boundary
from .boundary.distance import BoundaryDistance
from .boundary.projection import ConeProjection
from .bounds.variance import MaxVariance, MinVariance
from .comparison import compare
from .core.formulation import Formulation
from .core.problem import Problem
from .core.solution import Solution
from .data.counts import Counts
from .empirical.equations import EstimatingEquations, RegressionEquations
from .empirical.likelihood import EmpiricalLikelihood
from .errors import Error, Infeasible, InputError, NotConvex, SolverFailure
from .existence.recession import Recession
from .fitting.fit import Fit
from .fitting.limit_fit import BoundaryWarning, LimitFit, RunawayFit
from .fitting.penalized import PenalizedMLE
from .graphs.family import GraphFamily
from .graphs.fit import GraphFit
from .inference.resampling import ByCase, bootstrap
from .inference.results import Interval, Profile, TestResult
from .inference.target import Joint
from .models.curved import CurvedFamily
from .models.families import Binomial, Gamma, Normal, Poisson
from .models.finite import FiniteFamily
from .models.glm import GLM
from .models.joint import Multinomial, MultivariateNormal
from .plots import plot
from .sensitivity.analyse import sensitivity
from .sensitivity.cuts import approximate_cut, is_cut, profile_curvature
from .sensitivity.direction import SensitiveDirection
from .sensitivity.mean_profile import ProfileLikelihood
from .sensitivity.mixed import MeanParameters, MixedParameters
from .sensitivity.surface import likelihood_surface
from .stability.analyse import stability
from .stability.bootstrap import cap_radius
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
    "Joint",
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
