"""A decreasing prior, seen without noise. Source: Grenander's estimate, which pools 12 with 18."""

import numpy as np

import cigopt as cg

mixture = cg.Mixture.from_matrix(np.eye(4))
problem = cg.NPMLE(mixture, cg.Counts([60, 12, 18, 10])).subject_to(cg.Monotone())

answer = {"g": "0.600000 0.150000 0.150000 0.100000"}
