"""Every model of the contract can be audited, plain and under a penalty and a binding constraint.

It is not one of the contract's `VERBS`, since it runs most of them again.
"""

import json

import pytest

import cigopt as cg
from tests.contract.core import constraints
from tests.test_contract import MODELS, setting

pytestmark = pytest.mark.filterwarnings("ignore::cigopt.BoundaryWarning")


@pytest.mark.parametrize("model", MODELS)
def test_the_audit_keeps_the_contract(model):
    plain, estimate, error = setting(model, "none")
    if plain.model.default_penalty is not None:
        with pytest.raises(cg.InputError, match="cannot be audited"):
            cg.audit(plain)
        return
    report = cg.audit(plain, parameters=[1])
    assert report.low[0] < report.estimate[0] == estimate < report.high[0]
    assert report.wald_high[0] > estimate + 1.95 * error

    problem, estimate, error = setting(model, "built in")
    held = problem.subject_to(cap=constraints(estimate, error)["binding"])
    report = cg.audit(held, parameters=[1])
    assert report.low[0] < report.high[0] <= estimate - error + 1e-6 * error
    assert any(one.kind == "boundary" and "'cap'" in one.message for one in report.findings)
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["trusted"] is False
