"""Altham's family with its second parameter at 0 is the binomial. Source: closed form."""

import cigopt as cg

problem = cg.MixedParameters(cg.FiniteFamily.binomial(3, "altham"), mean=1.5, nuisance=0)

answer = {"pi": "0.125000 0.375000 0.375000 0.125000"}
