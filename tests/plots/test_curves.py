import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import cigopt as cg
from tests.support import SAXONY


def test_profiles_overlay_on_the_users_axes_and_labels_stay_text():
    ax = Figure().subplots()
    ax.set_xlabel("boys")
    profile = cg.EmpiricalLikelihood(SAXONY).profile([6.3, 6.2, 6.25])
    for label in ("$\\bad$", "_hidden"):
        assert cg.plot(profile, ax, label=label) is ax
    ax.figure.draw_without_rendering()
    first, cut, second, _ = ax.lines
    assert first.get_ydata().tolist() == profile.statistic[[1, 2, 0]].tolist()
    assert cut.get_ydata()[0] == pytest.approx(3.841459)
    assert first.get_color() != second.get_color()
    assert len(ax.get_legend().texts) == 2
    assert ax.get_xlabel() == "boys"


def test_a_performance_profile_counts_only_certified_answers():
    rows = pd.DataFrame(
        [
            ("a", "X", True, 1.0),
            ("a", "Y", True, 4.0),
            ("b", "X", False, 0.1),
            ("b", "Y", True, 9.0),
        ],
        columns=["problem", "solver", "certified", "total_time"],
    )
    x, y = cg.plot(rows, Figure().subplots()).lines
    assert np.array(x.get_data()).tolist() == [[1, 1, 6], [0, 0.5, 0.5]]
    assert np.array(y.get_data()).tolist() == [[1, 1, 4, 6], [0, 0.5, 1, 1]]


@pytest.mark.parametrize("result", [3, pd.DataFrame({"a": [1]})])
def test_what_has_no_picture_is_refused_and_leaves_no_figure(result):
    before = pyplot.get_fignums()
    with pytest.raises(cg.InputError, match="result"):
        cg.plot(result)
    assert pyplot.get_fignums() == before


def test_a_fitted_distribution_is_drawn_over_its_data():
    ax = Figure().subplots()
    fit = cg.PenalizedMLE(cg.FiniteFamily.binomial(12), SAXONY).solve()
    free = cg.EmpiricalLikelihood(SAXONY, 6).solve()
    cg.plot(free, cg.plot(fit, ax))
    assert [line.get_ydata().tolist() for line in ax.lines] == [
        fit.fitted.tolist(),
        free.pi.tolist(),
    ]
    assert len(ax.patches) == 13
