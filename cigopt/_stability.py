"""Public names for stability."""

from cigopt.analysis.stability import stability
from cigopt.analysis.stability_bootstrap import cap_radius
from cigopt.core.resampling import ByCase, bootstrap
from cigopt.models.curved import CurvedFamily
from cigopt.models.joint import Multinomial, MultivariateNormal
from cigopt.terms.roughness import Roughness
