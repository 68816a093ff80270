import numpy as np
import pytest

import cigopt as cg
from tests.support import CONIC, SAXONY, assert_digits

BINOMIAL = cg.FiniteFamily.binomial(12)
PROBLEM = cg.SensitiveDirection(BINOMIAL, SAXONY)


def test_saxony():
    direction = PROBLEM.solve()
    assert_digits(direction.value, "4.056020")
    assert_digits(direction.omega[:3], "0.0013384 0.0117768 0.0426712")


@pytest.mark.parametrize("solver", CONIC)
@pytest.mark.parametrize("epsilon", [1e-4, 1.0])
def test_the_cone_program_gives_the_closed_form(solver, epsilon):
    direction = cg.SensitiveDirection(BINOMIAL, SAXONY, epsilon).solve(solver)
    assert direction.value / epsilon == pytest.approx(4.056020, abs=4e-6)
    assert direction.omega / epsilon == pytest.approx(PROBLEM.solve().omega, abs=1e-4)
    assert direction.duals["epsilon"] == pytest.approx(4.056020, rel=1e-4)


def test_the_square_has_no_gain_twice_and_the_cube_comes_next():
    altham = cg.FiniteFamily.binomial(12, "altham")
    assert cg.SensitiveDirection(altham, SAXONY).solve().value == 0
    cubic = cg.SensitiveDirection(altham, SAXONY, power=3).solve()
    x = SAXONY.values
    assert cubic.omega @ np.vander(x, 3) == pytest.approx(0, abs=1e-11)
    assert cubic.omega @ x**3 == pytest.approx(cubic.value)
    assert cubic.omega**2 @ (1 / cubic.fitted) == pytest.approx(1)
    assert np.polyval(np.polyfit(x, cubic.added_statistic, 3), x) == pytest.approx(
        cubic.added_statistic
    )


def test_an_indicator_has_no_gain():
    direction = cg.SensitiveDirection(BINOMIAL.with_interest(lambda x: x > 8), SAXONY).solve()
    assert direction.value == 0
    assert not direction.omega.any()


@pytest.mark.parametrize("solver", [None, *CONIC])
def test_holding_a_cell_is_the_same_as_freeing_it_in_the_regression(solver):
    root = np.sqrt(PROBLEM.solve().fitted)
    held = np.column_stack([root, root * SAXONY.values, SAXONY.values == 6])
    gain = np.sqrt(np.linalg.lstsq(held, root * SAXONY.values**2)[1][0])
    direction = PROBLEM.subject_to(lambda v: v.omega[6] == 0).solve(solver)
    assert direction.value == pytest.approx(gain, abs=4e-6)


def test_a_resample_has_its_own_fit():
    PROBLEM.solve()
    other = cg.Counts([5, 9, 4, 1] + [0] * 9)
    assert (
        PROBLEM.with_data(other).solve().value
        == cg.SensitiveDirection(BINOMIAL, other).solve().value
    )


@pytest.mark.parametrize(("name", "value"), [("epsilon", 0), ("power", 1), ("model", "binomial")])
def test_bad_input(name, value):
    with pytest.raises(cg.InputError, match=name):
        cg.SensitiveDirection(**{"model": BINOMIAL, "data": SAXONY, name: value})
