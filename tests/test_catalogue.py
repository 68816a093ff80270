"""Every instance in problems/ has its known answer, on every solver that takes it."""

import runpy
from operator import attrgetter

import numpy as np
import pytest

import cigopt as cg
from tests.support import CONIC, ROOT, assert_digits

FILES = sorted((ROOT / "problems").glob("*.py"))
# Some instances have no MLE on purpose.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(params=FILES, ids=lambda path: path.stem)
def instance(request):
    return runpy.run_path(str(request.param))


def test_the_default_gives_the_known_digits(instance):
    assert "Source" in instance["__doc__"]
    assert instance["answer"]
    solution = instance["problem"].solve()
    for name, digits in instance["answer"].items():
        assert_digits(np.asarray(attrgetter(name)(solution), dtype=float), digits)


def test_each_solver_agrees_with_the_default(instance):
    value = instance["problem"].solve().value
    rows = cg.compare(instance["problem"]).set_index("solver")
    assert rows.certified[CONIC].all(), rows.message.to_dict()
    assert set(rows.status[~rows.certified]) <= {"unsupported"}
    for objective in rows.objective[rows.certified]:
        assert objective == pytest.approx(value, rel=2e-6, abs=2e-6)
