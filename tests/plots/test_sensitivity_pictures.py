import numpy as np
import pytest
from matplotlib.figure import Figure

import cigopt as cg
from tests.support import SAXONY

BINOMIAL = cg.FiniteFamily.binomial(12)


@pytest.fixture
def ax():
    return Figure().subplots()


def legend(ax):
    return [entry.get_text() for entry in ax.get_legend().get_texts()]


def test_each_curve_crosses_the_cut_off_at_its_interval(ax):
    result = cg.sensitivity(BINOMIAL, SAXONY)
    cg.plot(result, ax)
    assert legend(ax) == list(result.stages)
    for line in ax.get_legend_handles_labels()[0]:
        interval = result.stages[line.get_label()].interval
        assert np.interp([interval.low, interval.high], *line.get_data()) == pytest.approx(
            3.84, abs=0.02
        )


def test_a_direction_by_cell_keeps_the_users_labels(ax):
    model = cg.FiniteFamily.least_informative([1, 2, 1])
    direction = cg.SensitiveDirection(model, cg.Counts({"$a": 3, "b": 4, "c$": 5})).solve()
    ax.set_xlabel("mine")
    cg.plot(direction, ax, show="added_statistic")
    assert ax.lines[0].get_ydata() == pytest.approx(direction.added_statistic)
    assert [tick.get_text() for tick in ax.get_xticklabels()] == [r"\$a", "b", r"c\$"]
    assert ax.get_xlabel() == "mine"


@pytest.mark.parametrize("data", [SAXONY, cg.Counts(np.full(100, 3))], ids=["bars", "cdf"])
def test_extremes_share_one_picture_of_the_data(ax, data):
    for kind in (cg.MinVariance, cg.MaxVariance):
        found = kind(data).subject_to(cg.SubsetBounds()).solve()
        cg.plot(found, ax)
    assert legend(ax).count("data") == 1
    assert ax.lines[-1].get_ydata() == pytest.approx(
        found.pi if data is SAXONY else found.pi.cumsum()
    )


def test_a_large_samples_extremes_are_drawn_as_departures_from_it(ax):
    band = cg.CDFBand()
    cg.plot(cg.MaxVariance(cg.Counts(np.full(100, 30))).subject_to(band).solve(), ax)
    assert np.abs(ax.lines[0].get_ydata()).max() == pytest.approx(band.half_width(3000))


def test_cells_are_drawn_at_their_effects(ax):
    cells = cg.sensitivity(BINOMIAL, [3, 4, 4, 5, 6, 11]).cells
    cg.plot(cells, ax)
    assert legend(ax) == ["seen", "never seen"]
    assert max(line.get_ydata().max() for line in ax.lines) == pytest.approx(100 * cells.effect[0])


@pytest.mark.parametrize(
    ("parameters", "extra"),
    [("natural", ["directions of recession"]), ("mixed", []), ("mean", ["boundary"])],
)
@pytest.mark.parametrize("cell", [4, 12], ids=["interior", "limit"])
def test_contours(ax, parameters, extra, cell):
    surface = cg.likelihood_surface(BINOMIAL.free_cell(cell), [3, 4, 4, 5, 6, 7], 21)
    cg.plot(surface, ax, parameters=parameters)
    assert legend(ax) == ["working model", *extra]
    assert all(len(path) for path in ax.collections[0].get_paths())
    assert parameters == "mean" or not ax.lines[0].get_ydata().any()
