"""Fisher's linkage model, a curved multinomial. Source: the counts of Rao (1973)."""

import autograd.numpy as anp

import cigopt as cg


def cells(alpha):
    return anp.array([2 + alpha[0], 1 - alpha[0], 1 - alpha[0], alpha[0]]) / 4


problem = cg.PenalizedMLE(cg.CurvedFamily(cg.Multinomial(), cells, start=0.5), [125, 18, 20, 34])

answer = {"expected_information": "361.26866", "alpha": "0.6268215"}
