"""The greatest variance on 0..40 with mean 18. Source: Anaya-Izquierdo et al. (2017), Figure 12."""

import cigopt as cg

problem = cg.MaxVariance(cg.Counts.from_samples([17, 19], support=range(41)))

answer = {"value": "396.000000"}
