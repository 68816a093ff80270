"""Every instance in problems/ has its known answer, on every solver that takes it."""

import inspect
import re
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


def test_every_kind_of_problem_family_and_penalty_has_an_instance():
    public = {name: getattr(cg, name) for name in cg.__all__}
    bases = (cg.Problem, cg.Family, cg.Penalty)
    kinds = {
        name
        for name, one in public.items()
        if inspect.isclass(one) and issubclass(one, bases) and one not in bases
    }
    doors = {"glm", "nls", "mle", "shrink", "GModel", "GraphFamily", "EstimatingEquations"}
    used = {name for path in FILES for name in re.findall(r"cg\.(\w+)", path.read_text())}
    assert (kinds | doors) - used == {"Regression"}  # Which `cg.glm` makes.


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
    assert (rows.version != "").all()
    assert set(rows.status[~rows.certified]) <= {"unsupported"}
    for objective in rows.objective[rows.certified]:
        assert objective == pytest.approx(value, rel=2e-6, abs=2e-6)
