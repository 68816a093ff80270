"""The calibration that a verb's arguments ask for."""

from typing import Any, TypedDict

from cigopt.errors import InputError
from cigopt.inference.calibrations.base import Calibration
from cigopt.inference.calibrations.bootstrap import Simulated
from cigopt.inference.calibrations.chi_square import Bartlett, ChiSquare
from cigopt.inference.calibrations.delegated import Automatic, Robust
from cigopt.inference.calibrations.exact import Exact
from cigopt.inference.calibrations.modified_root import ModifiedRoot
from cigopt.util import validation as check

BY_NAME: dict[str, Calibration] = {
    "auto": Automatic(),
    "chi-square": ChiSquare(),
    "r*": ModifiedRoot(),
    "exact": Exact(1.0, "the exact conditional law"),
    "mid-p": Exact(0.5, "the conditional law's mid-p"),
    "robust": Robust(),
}


class Calibrating(TypedDict, total=False):
    """The keywords with which a verb chooses its calibration."""

    calibration: str | Calibration
    cluster: Any
    bartlett: bool
    bootstrap: int | None
    seed: int
    n_jobs: int


def choose(
    calibration: str | Calibration = "auto",
    cluster: Any = None,
    bartlett: bool = False,
    bootstrap: int | None = None,
    seed: int = 0,
    n_jobs: int = 1,
) -> Calibration:
    """The one calibration that these arguments name."""
    if cluster is not None:
        if calibration not in ("auto", "robust") or bartlett or bootstrap is not None:
            raise InputError("cluster is for the robust calibration, and goes with no other")
        return Robust(cluster)
    named = calibration not in ("auto", "chi-square")
    asked = {"calibration": named, "bartlett": bartlett, "bootstrap": bootstrap is not None}
    if len(given := [name for name, wanted in asked.items() if wanted]) > 1:
        raise InputError(f"{given[0]} and {given[1]} are two calibrations; choose one")
    if bootstrap is not None:
        return Simulated(bootstrap, seed, n_jobs)
    if bartlett:
        return Bartlett()
    if isinstance(calibration, Calibration):
        return calibration
    return BY_NAME[check.choice("calibration", calibration, BY_NAME)]
