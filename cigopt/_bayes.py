"""Empirical Bayes."""

from cigopt.analysis.posterior import Posterior, posterior
from cigopt.models.bases import Polynomial, Spline
from cigopt.models.gmodel import GModel
from cigopt.models.mixture import Mixture
from cigopt.programs.bounds import Bounds
from cigopt.programs.functionals import PosteriorMean, Ratio
from cigopt.programs.npmle import NPMLE
from cigopt.programs.prior_fit import PriorFit
from cigopt.terms.band import CDFBand
from cigopt.terms.shapes import Moment, Monotone, Symmetric, Unimodal
