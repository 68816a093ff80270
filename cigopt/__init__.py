"""How far a likelihood result can be trusted: existence, stability and model sensitivity."""

from cigopt.analysis.compare import compare
from cigopt.core.formulation import Formulation
from cigopt.core.problem import Problem
from cigopt.core.solution import Solution
from cigopt.data import Counts
from cigopt.errors import Error, Infeasible, InputError, NotConvex, SolverFailure
from cigopt.models.equations import EstimatingEquations, RegressionEquations
from cigopt.models.families import Binomial, Gamma, Normal, Poisson
from cigopt.models.finite import FiniteFamily
from cigopt.models.glm import GLM
from cigopt.plots import plot
from cigopt.programs.direction import SensitiveDirection
from cigopt.programs.distance import BoundaryDistance
from cigopt.programs.empirical import EmpiricalLikelihood
from cigopt.programs.penalized import PenalizedMLE
from cigopt.programs.projection import ConeProjection
from cigopt.programs.variance import MaxVariance, MinVariance
from cigopt.terms.penalties import Lasso, Norm, Ridge
from cigopt.terms.regions import LikelihoodFloor, SubsetBounds, UnseenMass

# isort: split
from cigopt._bayes import *
from cigopt._boundary import *
from cigopt._sensitivity import *
from cigopt._stability import *
