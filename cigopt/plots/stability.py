"""A slice of the region of stability, with the data and the bootstrap cloud."""

import numpy as np
from matplotlib.axes import Axes

from cigopt.errors import InputError
from cigopt.plots.canvas import BLUE, GREY, ORANGE, SKY, VERMILION, draw, text
from cigopt.stability.bootstrap import RegionBootstrap
from cigopt.stability.region import Region


@draw.register
def _region(result: Region, ax: Axes, label: str | None = None, replicates: int = 1000) -> None:
    _slice(result, result.bootstrap(replicates) if replicates else None, ax, label)


@draw.register
def _bootstrap(result: RegionBootstrap, ax: Axes, label: str | None = None) -> None:
    _slice(result.region, result, ax, label)


def _slice(region: Region, cloud: RegionBootstrap | None, ax: Axes, label: str | None) -> None:
    """The first axis points at the nearest boundary point, and the plane holds the data."""
    if region.dimension is None:
        raise InputError("result has no picture: unbinned observations have no data vector")
    data, distance = region.data_place, region.distance
    reach = max(4.5, 1.15 * np.abs(data).max() if data is not None else 0)
    right = max(reach, 1.2 * distance) if distance < np.inf else reach
    height = max(reach, 0.35 * right)
    angles = np.linspace(-np.pi, np.pi, 2881)
    radii, far = region.slice(angles), 10 * (right + height)
    x, y = np.minimum(radii, far) * [np.cos(angles), np.sin(angles)]
    name = "region of stability" if label is None else text(label)
    ax.fill(x, y, color=SKY, alpha=0.18, linewidth=0, label=name)
    ax.plot(np.where(radii < far, x, np.nan), y, color=BLUE)
    if cloud is not None and cloud.places is not None:
        # A point may be inside this slice and still outside the region, in another direction.
        out = cloud.proximity >= 1
        x, y = cloud.places.T
        ax.scatter(x[~out], y[~out], s=5, color=GREY, linewidths=0, label="simulated")
        if out.any():
            ax.scatter(x[out], y[out], s=16, color=ORANGE, marker="x", label="simulated, outside")
    if distance < np.inf:
        ax.plot([0, distance], [0, 0], ":", color=BLUE, label=f"distance {distance:.3g}")
    ax.scatter(0, 0, color="black", marker="+", label="centre")
    if data is not None:
        ax.scatter(data[0], data[1], s=70, color=VERMILION, marker="^", label="data", zorder=3)
    ax.set(xlim=(-height, right), ylim=(-height, height))
    ax.set_xlabel("toward the nearest boundary point (sd)" if distance < np.inf else "sd")
    ax.set_ylabel("across (sd)")
    ax.legend(loc="lower left", fontsize="small", ncols=2)
