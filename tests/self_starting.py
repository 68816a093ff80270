"""R's self-starting curves, and their profiles by brute force.

Each curve is linear in some parameters. Those are solved exactly, and the rest are searched on a
grid and then refined, so the oracle shares neither a path nor a derivative with cigopt.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import exp
from scipy import optimize

from tests.support import shared_data


def offset_asymptote(x, a, b, c):
    return a * (1 - exp(-exp(b) * (x - c)))


def two_decays(t, a, b, c, d):
    return a * exp(-exp(b) * t) + c * exp(-exp(d) * t)


@dataclass
class Group:
    f: Any
    x: Any
    y: Any
    start: list
    linear: list
    grids: dict

    def least_squares(self, j, value, near=None):
        """The least sum of squares with parameter j at `value`; `near` rules out a relabelling."""
        linear, others = [k for k in self.linear if k != j], [k for k in self.grids if k != j]

        def squares(*rest):
            alpha = np.zeros((len(self.start), *np.shape(rest[0] if rest else 0), 1))
            alpha[j] = value
            for k, one in zip(others, rest, strict=True):
                alpha[k] = np.asarray(one)[..., None]
            left = self.y - (base := self.f(self.x, *alpha))
            done = []
            for k in linear:
                unit = alpha.copy()
                unit[k], unit[[m for m in self.linear if m != k]] = 1, 0
                column = self.f(self.x, *unit) + 0 * base
                for _ in range(2):
                    column = column / np.abs(column).max(axis=-1, keepdims=True)
                    column = column - sum(q * np.vecdot(q, column)[..., None] for q in done)
                done.append(q := column / np.linalg.norm(column, axis=-1, keepdims=True))
                left = left - q * np.vecdot(q, left)[..., None]
            total = np.vecdot(left, left)
            allowed = True if near is None else near(alpha[..., 0])
            return np.where(np.isfinite(total) & allowed, total, np.inf)

        with np.errstate(all="ignore"):
            if not others:
                return float(squares())
            mesh = [m.ravel() for m in np.meshgrid(*(self.grids[k] for k in others))]
            first = np.array(mesh)[:, squares(*mesh).argmin()]
            options = {"xatol": 1e-6, "fatol": 1e-10, "maxfev": 400}
            return optimize.minimize(
                lambda z: float(squares(*z)), first, method="Nelder-Mead", options=options
            ).fun


def co2():
    grids = {1: np.linspace(-9, 3, 80), 2: 95 - np.geomspace(1e-2, 2e3, 80)}
    for name, rows in shared_data("co2").groupby("Plant", sort=False):
        x, y = rows.conc.to_numpy(float), rows.uptake.to_numpy()
        yield name, Group(offset_asymptote, x, y, [30, -4.5, 50], [0], grids)


def indometh():
    grids = dict.fromkeys([1, 3], np.linspace(-8, 4, 90))
    grids[3] = grids[3] + 0.01
    for name, rows in shared_data("indometh").groupby("Subject"):
        x, y = rows.time.to_numpy(), rows.conc.to_numpy()
        yield name, Group(two_decays, x, y, [2, 0.6, 0.4, -1.3], [0, 2], grids)
