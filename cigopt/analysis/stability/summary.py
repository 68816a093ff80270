"""A region of stability in words."""

from math import inf
from typing import TYPE_CHECKING

from cigopt.core.face import Face

if TYPE_CHECKING:
    from cigopt.analysis.stability.region import Region

# By Efron (2.31), at this distance the information varies by a fifth, and so an sd by a tenth.
SAFE_DISTANCE = 5.0
SAFE_CHANGE = 0.1
ADVICE = "Prefer the observed standard errors, or better a likelihood interval."


def summarise(region: "Region", face: Face, data_ratio: tuple[float, float]) -> list[str]:
    """`data_ratio` is the range of the information at the data over that at the centre."""
    lines = []
    if held := [one.reason for one in face.restrictions]:
        lines.append(f"What follows is for the face on which {' and '.join(held)}.")
    if region.distance == inf:
        lines.append("The family is not curved here, so its region of stability has no boundary.")
    else:
        lines.append(
            f"The boundary of the region of stability is {region.distance:.6g} sd away "
            f"(proved at least {region.lower_bound:.6g})."
        )
        if (proximity := region.data_proximity) is not None:
            share = f"{100 * proximity:.3g}% of the way to it"
            lines.append(f"The data lie {share if proximity > 0 else 'on its open side'}.")
        if region.information_ratio is not None:
            low, high = region.information_ratio
            lines.append(f"The observed information is {low:.3g} to {high:.3g} times the expected.")
    if face.reasons:
        return [*lines, "Other data could leave that face, so the usual standard errors fail."]
    return lines + _verdict(region, data_ratio)


def _verdict(region: "Region", data_ratio: tuple[float, float]) -> list[str]:
    change = _change_in_sd(region.information_ratio or (1.0, 1.0))
    size = f"by up to {100 * change:.0f}%" if change < inf else "without limit"
    if change > SAFE_CHANGE and _change_in_sd(data_ratio) > SAFE_CHANGE:
        return [f"The usual standard errors are in doubt: the observed differ {size}.", ADVICE]
    if region.distance < SAFE_DISTANCE:
        spread = f"{100 / region.distance:.0f}%"
        return [
            f"The usual standard errors are in doubt: the information varies by {spread}.",
            ADVICE,
        ]
    if region.lower_bound < SAFE_DISTANCE:
        return ["No sign of instability was found, but the bound is too weak to rule it out."]
    if change > SAFE_CHANGE:
        return [
            "The estimate is stable, but the penalty's pull parts the two informations.",
            f"That moves a standard error {size}; check any that matters by cg.bootstrap().",
        ]
    return ["Curvature gives no reason to doubt the usual standard errors."]


def _change_in_sd(ratio: tuple[float, float]) -> float:
    low, high = ratio
    return max(low**-0.5 - 1, 1 - high**-0.5) if low > 0 else inf
