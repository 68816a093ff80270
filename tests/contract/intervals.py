"""Targets that are not one parameter."""

import cigopt as cg


def joint_test(problem, fit, value):
    return fit.test(cg.Joint(0, 1), [fit.alpha[0], value], calibration="chi-square").statistic


VERBS = {"joint test": joint_test}
