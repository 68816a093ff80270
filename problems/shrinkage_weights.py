"""Shrinkage when 60 of 100 units are plainly null. Source: the binomial likelihood, for 60 of 100."""

import numpy as np

import cigopt as cg

problem = cg.shrink(np.repeat([0.0, 1e6], [60, 40]), 1.0, prior="scale").problem

answer = {"value": "0.6538"}
