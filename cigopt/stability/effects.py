"""Bates and Watts's (1980) root mean square curvatures: intrinsic, and of the parameter effects."""

from math import sqrt

import numpy as np

from cigopt.inference import laws
from cigopt.models.dispersion import KNOWN
from cigopt.stability.curvature import Curvature
from cigopt.stability.spectrahedron import unpack
from cigopt.util.validation import Array


def relative_curvatures(at: Curvature) -> tuple[float, float]:
    """Each is relative to the curvature of the 95% confidence disc: their c times root F.

    The acceleration of the natural parameter splits into a part normal to the family, which no
    change of parameters alters, and a part along it, which some change removes.
    """
    order, dispersion = at.basis.shape[1], at.expansion.likelihood.dispersion or KNOWN
    radius = sqrt(laws.cutoff(0.95, order, dispersion.df) * dispersion.shortfall)
    normal = 0.0 if at.is_flat else _root_mean_square(at.A)
    along = _root_mean_square(at.inward[at.held :])
    return radius * normal, radius * along * (along > at.noise)


def _root_mean_square(packed: Array) -> float:
    """That of the length of (u' A u), over unit vectors u, for the matrices A in these rows."""
    if not packed.size:
        return 0.0
    faces = unpack(packed)
    order, traces = faces.shape[-1], np.trace(faces, axis1=1, axis2=2)
    return sqrt((2 * np.square(faces).sum() + traces @ traces) / (order * (order + 2)))
