"""Is the estimate on a boundary, or near instability?"""

from collections.abc import Iterator

import numpy as np

from cigopt.audit.evidence import Evidence
from cigopt.audit.findings import Finding
from cigopt.errors import InputError
from cigopt.stability.analyse import stability
from cigopt.stability.summary import SAFE_DISTANCE

# The data are near instability once they lie this share of the way to the region's boundary.
NEAR = 0.5


def boundary(evidence: Evidence) -> Iterator[Finding]:
    """Constraints, kinks of the penalty and edges of the domain that hold the estimate."""
    fit, table = evidence.fit, evidence.table
    face = fit.face
    if not face.reasons:
        return
    held = np.zeros(face.scale.size, dtype=bool)
    for one in face.restrictions:
        if one.one_sided:
            held |= True if one.normals is None else one.normals.any(axis=0)
    lost = face.basis(one_sided=False).shape[1] - face.basis().shape[1]
    fixes = f", which fixes {lost} of its {held.size} dimensions" * bool(lost)
    message = f"The fit is on a boundary: {' and '.join(face.reasons)}{fixes}."
    advice = (
        "Wald intervals take that as given, though other data could undo it. Report the "
        "intervals here."
    )
    bound = {name for name, one in zip(fit.identified.names, held, strict=True) if one}
    names = evidence.names(np.array([name in bound for name in table.names]) | table.differs)
    yield Finding("boundary", "warning", message, advice, float(lost), names)


def curvature(evidence: Evidence) -> Iterator[Finding]:
    """The region of stability, Efron (3.25)."""
    fit, table = evidence.fit.identified, evidence.table
    if (form := fit.likelihood.exponential) is None:
        raise InputError("the region of stability is for curved exponential families")
    if form.uncurved or not fit.exists:
        return
    differs, expansion = table.differs & ~evidence.is_robust, fit.expansion
    # The region is dear, and cannot matter while the intervals and the two informations agree.
    ratios = np.linalg.eigvalsh(expansion.observed_on(expansion.basis))
    if not differs.any() and ratios.min(initial=1) > 1 - NEAR / 2:
        return
    region = stability(fit, time_limit=evidence.time_limit())
    proximity = region.data_proximity or 0.0
    if proximity < NEAR and not (region.distance < SAFE_DISTANCE and differs.any()):
        return
    place = f", and the data lie {100 * proximity:.0f}% of the way there" * (proximity >= 0.005)
    message = (
        f"The model is strongly curved: the estimate would stop being a maximum for data "
        f"{region.distance:.2g} standard deviations from the fit{place}."
    )
    advice = "Report the likelihood intervals here, and try other starts for a second optimum."
    names = table.names if proximity >= NEAR else evidence.names(differs)
    yield Finding("curvature", "warning", message, advice, region.distance, names)
