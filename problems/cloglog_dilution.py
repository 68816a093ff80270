"""A dilution assay: 12 of 20 tubes grow at a volume of 2. Source: closed form, -log(8 / 20) / 2."""

import numpy as np

import cigopt as cg

problem = cg.PenalizedMLE(cg.GLM([1], cg.Binomial(20), "cloglog", offset=np.log(2)), [12])

answer = {"alpha": "-0.780569"}
