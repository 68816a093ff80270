"""Public names of the sensitivity analysis."""

from cigopt.analysis.cuts import approximate_cut, is_cut, profile_curvature
from cigopt.analysis.sensitivity import sensitivity
from cigopt.analysis.surface import likelihood_surface
from cigopt.programs.mean_profile import ProfileLikelihood
from cigopt.programs.mixed import MeanParameters, MixedParameters
from cigopt.terms.divergences import ChiSquareBall, KLBall, TotalVariationBall
from cigopt.terms.regions import Support
