"""The normal laws that a prior is a mixture of, placed where the data can tell them apart."""

from dataclasses import dataclass

import numpy as np

from cigopt.bayes.shrinkage.panel import Panel
from cigopt.util.validation import Array

# The narrowest law, in standard errors of the more precise units.
NARROWEST = 0.25
RATIO, MOST_SCALES = np.sqrt(2), 24
# Laws with centres of their own: how many may share a width, and the ratio of the widths.
MOST_CENTRES, WIDER, MOST_WIDTHS = 32, 2.5, 4


@dataclass(frozen=True)
class Components:
    """Normal laws, on the kernel's stabilised scale."""

    mean: Array
    sd: Array

    def take(self, kept: Array) -> "Components":
        """Some of them."""
        return Components(self.mean[kept], self.sd[kept])

    def mirrored(self) -> "Components":
        """With the mirror image of each, so that a constraint of symmetry can be met."""
        pairs = np.array([np.append(self.mean, 0 - self.mean), np.tile(self.sd, 2)])
        return Components(*np.unique(pairs, axis=1))


def scales(panel: Panel, position: Array, error: Array) -> Components:
    """Laws about 0, from one too narrow to see to one that reaches every unit (Stephens 2017)."""
    precise = panel.quantile(error, 0.1)
    low, high = NARROWEST * precise, max(1.5 * (np.abs(position) - error).max(), 2 * precise)
    count = min(int(np.log(high / low) / np.log(RATIO) + 1.5), MOST_SCALES)
    return Components(np.zeros(count), np.geomspace(low, high, count))


def anywhere(panel: Panel, position: Array, error: Array) -> Components:
    """`scales`, and laws of several widths wherever there are units precise enough to see them."""
    about, (precise, usual) = scales(panel, position, error), panel.quantile(error, [0.1, 0.5])
    sharp = panel.take(error <= usual)
    low, high = sharp.quantile(position[error <= usual], [0.02, 0.98])
    # As many as the bins of a histogram of these units, by Rice's rule.
    bins = min(2 * panel.counts.sum() ** (1 / 3), MOST_CENTRES)
    width = max(NARROWEST * precise, (high - low) / bins / 1.5)
    means, sds = [about.mean], [about.sd]
    for sd in width * WIDER ** np.arange(MOST_WIDTHS):
        seeing = error <= max(usual, 4 * sd)
        cells, which = np.unique(np.round(position[seeing] / (1.5 * sd)), return_inverse=True)
        held = np.bincount(which, panel.counts[seeing])
        cells = np.sort(cells[np.lexsort((np.abs(cells), -held))[:MOST_CENTRES]])
        means.append(1.5 * sd * cells[cells != 0])
        sds.append(np.full(means[-1].size, sd))
    return Components(np.concatenate(means), np.concatenate(sds))


SHAPES = {"scale": scales, "free": anywhere}
