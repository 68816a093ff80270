"""An effect on ordered grades that may not be positive, though the data lean that way.

Source: closed form. The thresholds are the logits of the pooled shares, 1/4 and 2/3.
"""

import cigopt as cg

model = cg.GLM([0, 0, 0, 1, 1, 1], cg.Ordinal(), weights=[10, 14, 6, 5, 11, 14])
problem = cg.PenalizedMLE(model, [1, 2, 3, 1, 2, 3]).subject_to(lambda v: v.alpha[0] <= 0)

answer = {"alpha": "0.000000 -1.098612 0.693147"}
