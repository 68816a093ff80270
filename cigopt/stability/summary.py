"""A region of stability in words."""

from math import inf, isclose
from typing import TYPE_CHECKING

from cigopt.smooth.active_set import ActiveSet

if TYPE_CHECKING:
    from cigopt.stability.region import Region

# By Efron (2.31), at this distance the information varies by a fifth, and so an sd by a tenth.
SAFE_DISTANCE = 5.0
SAFE_CHANGE = 0.1
# Bates and Watts's (1988, section 7.3) bound on a relative curvature.
SAFE_EFFECTS = 0.3
ADVICE = "Prefer the observed standard errors, or better a likelihood interval."
HARMLESS = "Curvature has little or no effect on the standard errors."
SCOPE = "This takes the model as right: overdispersion and other misfit are not checked."


def summarise(region: "Region", face: ActiveSet, data_ratio: tuple[float, float]) -> list[str]:
    """`data_ratio` is the range of the information at the data over that at the centre."""
    lines = []
    if held := [one.reason for one in face.restrictions]:
        lines.append(f"What follows is for the face on which {' and '.join(held)}.")
    if region.distance == inf:
        lines.append("The family is not curved here, so its region of stability has no boundary.")
    else:
        lines.append(f"The boundary of the region of stability is {_how_far(region)}.")
        if region.data_proximity is not None:
            lines.append(_place(region.data_proximity, data_ratio))
        if region.information_ratio is not None:
            low, high = region.information_ratio
            lines.append(f"The observed information is {low:.3g} to {high:.3g} times the expected.")
    if face.reasons:
        return [*lines, "Other data could leave that face, which the usual standard errors ignore."]
    verdict = _verdict(region, data_ratio)
    if (effects := region.parameter_effects or 0.0) <= SAFE_EFFECTS:
        return lines + verdict
    warning = (
        f"Wald intervals may mislead: the parameter-effects curvature, {effects:.3g}, is above "
        f"{SAFE_EFFECTS}. Use interval()."
    )
    return [*lines, warning, *(line for line in verdict if line != HARMLESS)]


def _how_far(region: "Region") -> str:
    if isclose(region.lower_bound, region.distance, rel_tol=1e-4):
        return f"{region.distance:.6g} sd away (proved at least {region.lower_bound:.6g})"
    return f"between {region.lower_bound:.6g} and {region.distance:.6g} sd away"


def _place(proximity: float, data_ratio: tuple[float, float]) -> str:
    if proximity >= 1:
        return f"The data lie outside the region, {proximity:.3g} times as far as its boundary."
    if proximity > 0:
        return f"The data lie {100 * proximity:.3g}% of the way to it."
    if isclose(data_ratio[1], 1, rel_tol=1e-6):
        return "The data give the same information as the region's centre."
    return "The data lie on its open side."


def _verdict(region: "Region", data_ratio: tuple[float, float]) -> list[str]:
    change = _change_in_sd(region.information_ratio or (1.0, 1.0))
    doubt, size = "The usual standard errors are in doubt", f"by up to {100 * change:.0f}%"
    if change == inf:
        return [
            f"{doubt}: the observed information is not positive definite.",
            "Prefer a likelihood interval.",
        ]
    if change > SAFE_CHANGE and _change_in_sd(data_ratio) > SAFE_CHANGE:
        return [f"{doubt}: the observed differ {size}.", ADVICE]
    if region.distance < SAFE_DISTANCE:
        spread = f"about {100 / region.distance:.0f}%"
        return [f"{doubt}: the information varies by {spread} between data sets.", ADVICE]
    lines = []
    if region.lower_bound < SAFE_DISTANCE:
        lines.append("No strong curvature was found, but the bound is too weak to rule it out.")
    if change > SAFE_CHANGE:
        lines += [
            "The penalty's pull parts the observed and the expected information.",
            f"That moves a standard error {size}; check any that matters by cg.bootstrap().",
        ]
    return [*(lines or [HARMLESS]), SCOPE]


def _change_in_sd(ratio: tuple[float, float]) -> float:
    low, high = ratio
    return max(low**-0.5 - 1, 1 - high**-0.5) if low > 0 else inf
