"""Predictions for new rows: of their means, and of new responses."""

from collections.abc import Mapping
from math import inf
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from cigopt.data import design
from cigopt.fitting.bands import Band
from cigopt.inference import laws
from cigopt.inference.calibrations.choice import choose
from cigopt.models.dispersion import KNOWN
from cigopt.models.new_rows import NewRows
from cigopt.util import validation as check
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

    from cigopt.fitting.fit import Fit

# New responses are simulated under this many values of the parameters, and between these many
# times under each: more where the rows are few.
SCENARIOS, FEWEST, MOST = 200, 10, 1000


def predict(
    fit: "Fit", new: Any, kind: str, level: float | None, how: Mapping[str, Any]
) -> "pd.DataFrame":
    """`Fit.predict`."""
    import pandas as pd

    check.choice("kind", kind, ("mean", "observation"))
    choose(**how)
    rows: NewRows = fit.model.new_rows(new, kind)
    limit = None if fit.exists else fit.limits
    columns = {"estimate": rows.estimates(fit.point, limit)}
    if level is None:
        return pd.DataFrame(columns, rows.index)
    values = rows.limits(fit.point, limit)
    band = Band(fit, rows, values, check.level("confidence_level", level), how)
    if kind == "mean":
        ends = np.sort([rows.mean(band.low), rows.mean(band.high)], axis=0)
    else:
        ends = _responses(fit, rows, band, how.get("seed", 0))
    table = pd.DataFrame(columns | {"low": ends[0], "high": ends[1]}, rows.index)
    table.attrs["calibration"] = band.describe()
    return table


def _responses(fit: "Fit", rows: NewRows, band: Band, seed: int) -> Array:
    """The central range of the response's law, mixed over the uncertainty of its parameters.

    A target is taken to have half a t law on each side of its estimate, with the ends of its
    calibrated interval as quantiles. With normal noise the two add up to a t law exactly.
    """
    df = (fit.likelihood.dispersion or KNOWN).df
    cut = np.sqrt(laws.cutoff(band.level, 1, df))
    if (noise := rows.noise(fit.dispersion)) is not None:
        centre = band.centre
        below, above = (np.hypot(end - centre, cut * noise) for end in (band.low, band.high))
        return np.array([centre - below, centre + above]) + rows.offset
    keys = np.column_stack([band.twins, *rows.particulars()])
    _, distinct, twins = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    rng, size = np.random.default_rng(seed), distinct.size
    middles = (np.arange(SCENARIOS) + 0.5) / SCENARIOS
    scales = np.ones(SCENARIOS) if df == inf else rng.permutation(df / special.chdtri(df, middles))
    scenarios = list(zip(scales, _plausible(fit, rng), strict=True))
    repeats = int(np.clip(design.BLOCK // (SCENARIOS * size), FEWEST, MOST))
    tails, ends = [(1 - band.level) / 2, (1 + band.level) / 2], []
    for part in np.array_split(distinct, 1 + size * repeats * SCENARIOS // (4 * design.BLOCK)):
        chosen, draws = np.tile(part, repeats), []
        for scale, alpha in scenarios:
            values = band.at(chosen, rng.standard_normal(chosen.size) * np.sqrt(scale) / cut)
            dispersion = None if fit.dispersion is None else fit.dispersion * scale
            draws.append(rows.draw(chosen, values, alpha, dispersion, rng).reshape(repeats, -1))
        ends.append(np.quantile(np.vstack(draws), tails, axis=0, method="inverted_cdf"))
    return np.hstack(ends)[:, twins.ravel()]


def _plausible(fit: "Fit", rng: np.random.Generator) -> list[Array]:
    """Draws of alpha from its normal approximation, for the sake of a family's own parameters."""
    own = np.isfinite(fit.alpha) & [name in fit.model.unpenalized for name in fit.names]
    centre = np.where(np.isinf(fit.alpha), fit.alpha, fit.point)
    if fit.likelihood.exponential or not own.any():
        return [centre] * SCENARIOS
    moves = own * np.nan_to_num(fit.standard_errors()) * rng.standard_normal((SCENARIOS, own.size))
    with np.errstate(all="ignore"):
        return [centre + move * (fit.likelihood.loss(fit.point + move) < inf) for move in moves]
