"""Public names for stability."""

from cigopt.core.resampling import ByCase, bootstrap
from cigopt.models.curved import CurvedFamily
from cigopt.models.joint import Multinomial, MultivariateNormal
from cigopt.terms.roughness import Roughness
