"""Relative entropies of ratios that a tight budget holds close to 1, in cones that keep their digits.

With a count n in a cell, a likelihood region holds its ratio 1 + x within about n^(-1/2) of 1. An
exponential cone then needs log(1 + x) to 1/n, which no solver delivers. But

    x - log(1 + x)             = x^2 times the integral over 0 < t < 1 of  t / (1 + t x),
    (1 + x) log(1 + x) - x     = x^2 times the integral of  (1 - t) / (1 + t x),

and Gauss quadrature turns each into well-scaled second-order cones.
"""

import cvxpy as cp
import numpy as np
from cvxpy.transforms import indicator
from scipy import special

from cigopt.util.validation import Array

# A cell whose weight is this many times the budget has |x| < 0.1. There three nodes are right
# to 2e-10 of the budget.
HEAVY = 250.0
NODES = 3
# Until some cell's weight is this many times the budget, exponential cones do well and cost less.
NEEDED = 1_500.0


def is_heavy(weights: Array, budget: float) -> Array:
    """The cells whose ratio must stay close to 1 if their entropy is to be within `budget`."""
    return (weights > HEAVY * budget) & (weights.max() > NEEDED * budget)


def near_one(
    ratio: cp.Expression, weights: Array, budget: float, *, reverse: bool
) -> cp.Expression:
    """sum_i weights_i f(ratio_i) over heavy cells: f(r) is r - 1 - log r if `reverse`, and
    otherwise r log r - r + 1. It is for use on the small side of an inequality.
    """
    roots, shares = special.roots_jacobi(NODES, int(not reverse), int(reverse))
    cell, node = np.divmod(np.arange(weights.size * NODES), NODES)
    x, terms = ratio[cell] - 1, cp.Variable(cell.size)
    standard = cp.multiply(np.sqrt(weights / budget)[cell], x)
    divisor = 1 + cp.multiply((1 + roots[node]) / 2, x)
    # standard^2 <= terms * divisor
    cones = cp.SOC(terms + divisor, cp.vstack([2 * standard, terms - divisor]), axis=0)
    return (budget * shares[node] / 4) @ terms + indicator([cones], err_tol=np.inf)
