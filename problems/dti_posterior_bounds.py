"""E(theta | X = 2) over the priors in a DKW band. Source: the DTI data of Efron (2018), section 5."""

import numpy as np

import cigopt as cg

left = [1, 1, 0, 3, 3, 4, 8, 11, 16, 16, 16, 30, 40, 28, 34, 31, 30, 23]
counts = cg.Counts([*left, 23, 28, 29, 18, 14, 19, 10, 4, 9, 10, 4, 2, 3, 0, 3, 3, 1, 1, 1])
mixture = cg.Mixture(cg.Normal(1), np.arange(-12, 19) / 5, np.linspace(-3.3, 4.1, 38))
problem = cg.Bounds(counts, cg.PosteriorMean(2), mixture).subject_to(cg.CDFBand(0.95))

answer = {"low": "-0.062313", "high": "1.897015"}
