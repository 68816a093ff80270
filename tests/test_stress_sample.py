import pytest

from tests.stress import runner


@pytest.mark.parametrize("kind", runner.generators())
def test_the_first_generated_instances_are_solved_and_none_is_wrongly_certified(kind):
    for seed in range(6):
        case = runner.generate(kind, seed)
        verdict, why = runner.judge(case, None)
        assert verdict == runner.RIGHT, f"seed {seed}: {why}"
        verdict, why = runner.judge(case, "CLARABEL")
        assert verdict not in (runner.WRONG, runner.CRASHED), f"seed {seed}: {why}"


@pytest.mark.parametrize(("kind", "seed"), [("nls", 8000021), ("nonlinear interval", 8000061)])
def test_a_pole_at_zero_is_not_leapt(kind, seed):
    assert runner.judge(runner.generate(kind, seed), None) == (runner.RIGHT, "")
