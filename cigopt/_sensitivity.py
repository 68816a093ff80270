"""Public names of the sensitivity analysis."""

from cigopt.terms.divergences import ChiSquareBall, KLBall, TotalVariationBall
from cigopt.terms.regions import Support
