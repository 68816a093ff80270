import matplotlib
import pytest
from hypothesis import HealthCheck, settings

from cigopt.inference.calibrations.choice import BY_NAME

matplotlib.use("Agg")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="module")
def first_order():
    """For a module about the likelihood ratio itself: its verbs default to the chi-square law."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(BY_NAME, "auto", BY_NAME["chi-square"])
        yield
