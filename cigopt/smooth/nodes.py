"""The held fits that a path has passed, and what they suggest about the next."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cigopt.inference.curve import Point
from cigopt.util.validation import Array

# A profile is level if it rose by less than this over the last half of the way.
LEVEL = 1e-3
# Past this much rounding error in the loss, a held fit says little about the next.
NOISY = 1e-7


class Node(NamedTuple):
    """A held fit at `t` along the path, the statistic's slope in t, and any rounding error in it."""

    t: float
    alpha: Array
    point: Point
    slope: float
    noise: float = 0.0

    @property
    def statistic(self) -> float:
        return self.point.statistic

    @property
    def is_drowned(self) -> bool:
        return self.noise > LEVEL * max(self.statistic, 1)

    @property
    def gap(self) -> float:
        return 0.0 if self.point.answer is None else self.point.answer.gap


def neighbours(nodes: list[Node], t: float) -> tuple[Node, Node | None]:
    """The nearest node, and the nearest to it that is far enough to give a direction."""
    clean = [node for node in nodes if node.noise <= NOISY]
    near = min(clean, key=lambda node: abs(node.t - t))
    others = [one for one in clean if abs(one.t - near.t) > 1e-2 * abs(t - near.t)]
    return near, min(others, key=lambda node: abs(node.t - near.t), default=None)


def guesses(nodes: list[Node], t: float, tangent: Array) -> Iterator[Array]:
    """The parameters carried on as lines, exponentials, poles or powers in t; and unchanged."""
    near, other = neighbours(nodes, t)
    if other is None:
        yield near.alpha + (move := tangent * (t - near.t))
        yield near.alpha * np.exp(move / near.alpha)
    else:
        share, ratios = (t - near.t) / (near.t - other.t), near.alpha / other.alpha
        yield (straight := near.alpha + share * (near.alpha - other.alpha))
        curves = [near.alpha * ratios**share, near.alpha / (1 + share * (1 - ratios))]
        if near.t * other.t > 0 < t * near.t:
            curves.append(near.alpha * ratios ** (np.log(t / near.t) / np.log(near.t / other.t)))
        yield from (np.where(ratios > 0, curve, straight) for curve in curves)
    yield near.alpha


def passes_infinity(nodes: list[Node], node: Node) -> bool:
    """Whether a parameter that was growing has changed its sign. A bound may bar that way."""
    before, last = (one.alpha for one in (2 * nodes)[-2:])
    was_growing = (np.abs(last) > np.abs(before)) & (last * before > 0)
    return bool((was_growing & (last * node.alpha < -(last**2))).any())
