"""Every model, under every kind of penalty and constraint, through every verb.

An idle constraint changes nothing, a hand-written twin gives what the built-in gives, a binding
constraint holds everywhere, and what is not supported raises an `InputError`.

Each module of `tests/contract` may add to `MODELS`, to `VERBS`, and to the verbs that `MAY_REFUSE`.
"""

from functools import cache
from importlib import import_module

import numpy as np
import pytest

import cigopt as cg
from tests.contract.core import constraints, penalties
from tests.support import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::cigopt.BoundaryWarning")


def ends(interval):
    return [interval.low, interval.high]


def stability(problem, fit, value):
    return 1 / cg.stability(fit).distance


VERBS = {
    "solve": lambda problem, fit, value: [*fit.alpha, fit.exists, fit.loglik, *fit.fitted.ravel()],
    "errors": lambda problem, fit, value: [fit.standard_errors(k) for k in ("auto", "observed")],
    "robust errors": lambda problem, fit, value: fit.standard_errors("robust"),
    "deviance": lambda problem, fit, value: [fit.deviance, fit.df],
    "test": lambda problem, fit, value: problem.test(1, value).pvalue,
    "interval": lambda problem, fit, value: ends(problem.interval(1)),
    "profile": lambda problem, fit, value: problem.profile(1, [value]).statistic,
    "bootstrap": lambda problem, fit, value: cg.bootstrap(problem, 2, method="case").replicates,
    "stability": stability,
}
# A verb that is not listed must answer.
MAY_REFUSE = {"robust errors", "deviance", "stability", "bootstrap"}
MODELS = {}
for path in sorted((ROOT / "tests/contract").glob("*.py")):
    added = vars(import_module(f"tests.contract.{path.stem}"))
    MODELS |= added.get("MODELS", {})
    VERBS |= added.get("VERBS", {})
    MAY_REFUSE |= added.get("MAY_REFUSE", set())


@cache
def setting(model, penalty):
    plain = MODELS[model]()
    problem = plain.replace(penalty=penalties(len(plain.names))[penalty])
    if penalty == "own":
        return problem, *setting(model, "built in")[1:]
    fit = problem.solve()
    return problem, fit.alpha[1], fit.standard_errors()[1]


@cache
def answers(model, penalty, constraint):
    problem, estimate, error = setting(model, penalty)
    if added := constraints(estimate, error)[constraint]:
        problem = problem.subject_to(cap=added)
    fit, found = problem.solve(), {}
    assert "Certified" in repr(fit)
    assert "<table" in fit._repr_html_()
    for name, verb in VERBS.items():
        try:
            found[name] = np.ravel(verb(problem, fit, estimate - 2 * error)).astype(float)
        except cg.InputError as refusal:
            if name not in MAY_REFUSE:
                raise
            found[name] = str(refusal)
    return fit, found


def assert_same(one, other):
    for name, expected in one[1].items():
        if isinstance(expected, str):
            assert other[1][name] == expected, name
        else:
            np.testing.assert_allclose(other[1][name], expected, 1e-4, 1e-5, err_msg=name)


@pytest.mark.parametrize("model", MODELS)
def test_a_model_keeps_the_contract(model):
    for penalty in ("none", "built in"):
        assert_same(answers(model, penalty, "none"), answers(model, penalty, "idle"))
        assert answers(model, penalty, "idle")[0].binding == ()
        _, estimate, error = setting(model, penalty)
        (fit, found), cap = answers(model, penalty, "binding"), estimate - error
        assert (fit.alpha[1], fit.binding) == (pytest.approx(cap), ("cap",))
        assert fit.duals["cap"] > 0
        assert found["interval"][0] < found["interval"][1] <= cap + 1e-6 * error
    assert_same(answers(model, "none", "binding"), answers(model, "none", "wrapped"))
    for own, built_in in (("none", "none"), ("idle", "none"), ("wrapped", "binding")):
        assert_same(answers(model, "built in", built_in), answers(model, "own", own))
