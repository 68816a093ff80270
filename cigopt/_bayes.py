"""Empirical Bayes."""

from cigopt.models.bases import Polynomial, Spline
from cigopt.models.gmodel import GModel
from cigopt.models.mixture import Mixture
