"""The partial effect of one column: predictions along it, with the others held."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cigopt.fitting.summary import Table

if TYPE_CHECKING:
    from cigopt.fitting.fit import Fit


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Effect(Table):
    """The mean's estimate, low and high at each value of `column`.

    Attributes:
        held: The value of each other column.
        is_curve: Whether the values are points on a scale, and not levels.
    """

    column: str
    held: Mapping[str, Any]
    is_curve: bool


def effect(
    fit: "Fit", column: str, at: Mapping[str, Any], level: float, how: Mapping[str, Any]
) -> Effect:
    """`Fit.effect`."""
    rows, is_curve = fit.model.rows_along(column, at)
    table = fit.predict(
        rows.set_axis(np.asarray(rows[column])).rename_axis(column), "mean", level, **how
    )
    held = {name: rows[name].tolist()[0] for name in rows if name != column}
    others = ", ".join(f"{name} = {value}" for name, value in held.items())
    return Effect(
        lines=(f"The mean along {column}" + f", at {others}" * bool(held),),
        table=table,
        notes=(f"{100 * level:g}% intervals by {table.attrs['calibration']}.",),
        column=column,
        held=held,
        is_curve=is_curve,
    )
