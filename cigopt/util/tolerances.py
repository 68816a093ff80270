"""The thresholds that more than one folder judges rounding by."""

import numpy as np

EPS = float(np.finfo(float).eps)
# Below this pivot, forming X'X has cost half the digits.
WEAK_PIVOT = 1e-4
# A column is taken as a combination of the others when less than this share of it is new.
RANK_TOLERANCE = 1e-11
# Gives a flat direction a little curvature, so that a step along it is long but finite.
DAMPING = 1e-5
# A combination of columns is zero when it cancels to this share of its terms.
TIE = 1e-13
