import pickle

import networkx as nx
import numpy as np
import pytest
from scipy import stats

import cigopt as cg
from tests import finite_oracles as oracle
from tests.support import SAXONY, assert_digits

binomial = cg.FiniteFamily.binomial
EXAMPLE = cg.Counts(oracle.like_example_2())


def ends(model, data=EXAMPLE):
    interval = cg.ProfileLikelihood(model, data).interval()
    return np.array([interval.low, interval.high])


def shift(model, other, data=EXAMPLE):
    return np.abs(ends(model, data) - other).max() / np.ptp(other)


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_saxony(solver):
    result = cg.sensitivity(
        binomial(12), SAXONY, region=cg.SubsetBounds(0.95, False), solver=solver
    )
    table = result.to_frame()
    assert list(table.index) == ["working model", "+ quadratic", "empirical likelihood"]
    assert_digits(table[["low", "high"]], "6.187193 6.273952 6.183746 6.277394 6.183757 6.277406")
    assert_digits(table["deviance"], "97.0065 14.4686 0.0000")
    assert_digits([result.least.value, result.greatest.value], "3.318999 3.673969")
    assert (result.stopped, result.directions[0].verdict) == ("reached", "needed")
    assert "7.4% narrower" in result.summary
    assert "not a 95% region" in result.summary


class TestTheClaimsOfExample2:
    def test_the_direction_is_quadratic_and_gives_althams_model(self):
        added = cg.SensitiveDirection(binomial(40), EXAMPLE).solve().added_statistic
        assert np.polyval(np.polyfit(EXAMPLE.values, added, 2), EXAMPLE.values) == pytest.approx(
            added
        )
        assert ends(binomial(40).extend(added)) == pytest.approx(ends(binomial(40, "altham")))

    def test_a_cubic_all_but_reaches_empirical_likelihood(self):
        interval = cg.EmpiricalLikelihood(EXAMPLE).interval()
        free, altham = np.array([interval.low, interval.high]), binomial(40, "altham")
        assert shift(binomial(40), free) > 0.1
        assert shift(altham.extend(lambda x: x**3), free) < min(shift(altham, free) / 4, 1e-3)

    def test_random_directions_and_the_central_cell_are_insensitive(self):
        rng, working = np.random.default_rng(0), ends(binomial(40))
        directions = rng.normal(size=(20, 41)) * (EXAMPLE.counts > 0)
        assert np.median([shift(binomial(40).extend(one), working) for one in directions]) < 0.01
        assert shift(binomial(40).free_cell(18), working) < 0.01
        assert shift(binomial(40, "altham"), working) > 0.15

    def test_an_outlying_largest_value_is_sensitive_and_near_the_boundary(self):
        data = cg.Counts(EXAMPLE.counts + (EXAMPLE.values == 36))
        table = cg.sensitivity(binomial(40), data).cells.to_frame()
        assert table.index[0] == 36
        assert table.effect[36] > 8 * table.effect[18]
        fitted = stats.binom.pmf(np.arange(41), 40, data.mean / 40)
        for cell in (18, 36):
            assert table.distance[cell] == pytest.approx(
                cg.BoundaryDistance(fitted, [cell]).solve().value
            )


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (binomial(40), cg.Counts(oracle.like_example_2(3, 12))),
        (binomial(6), cg.Counts([9, 0, 0, 1, 0, 0, 0])),
        (cg.FiniteFamily.poisson(15), cg.Counts.from_samples([0, 1, 1, 2, 9], range(16))),
        (binomial(12, "double"), SAXONY),
    ],
    ids=["sparse", "at an end", "outlier", "two parameters"],
)
def test_each_cells_interval_is_that_of_the_model_with_it_freed(model, data):
    cells = cg.sensitivity(model, data).cells
    expected = np.array([ends(model.free_cell(value), data) for value in cells.values])
    assert np.column_stack([cells.low, cells.high]) == pytest.approx(expected, abs=1e-6)
    assert (np.diff(cells.effect) <= 1e-9).all()


def test_a_tail_probability_is_an_exact_cut():
    result = cg.sensitivity(binomial(12).with_interest(lambda x: x >= 10), SAXONY)
    assert (result.stopped, result.directions) == ("exact cut", ())
    for end in (result.working.low, result.working.high):
        ratio = stats.binom.logpmf(233, 6115, [233 / 6115, end])
        assert 2 * (ratio[0] - ratio[1]) == pytest.approx(3.841459, abs=1e-5)


def test_the_search_goes_on_until_it_agrees_or_is_stopped():
    data = cg.Counts(oracle.like_example_2(1, 15))
    result = cg.sensitivity(binomial(40), data)
    *_, before, last = (stage for name, stage in result.stages.items() if "empirical" not in name)
    free = [stage for name, stage in result.stages.items() if "empirical" in name]
    assert [cut.name for cut in result.directions[:2]] == ["quadratic", "cubic"]
    assert min(map(last.distance_to, free)) <= 0.01 < min(map(before.distance_to, free))
    assert "never seen" in result.summary
    assert cg.sensitivity(binomial(40), data, max_directions=1).stopped == "max_directions"


def test_a_model_that_has_the_square_starts_at_the_cube():
    result = cg.sensitivity(binomial(12, "altham"), SAXONY, max_cells=4)
    assert_digits(result.stages["+ cubic"].deviance, "13.0881")
    assert "the 4 of 13" in repr(result.cells)


def test_raw_data_get_a_region_on_the_cdf():
    x = np.random.default_rng(0).gamma(2, size=150)
    result = cg.sensitivity(cg.FiniteFamily.least_informative(np.ones(150), x), x)
    assert result.greatest.binding == ("CDFBand",)
    assert result.least.value < x.var() < result.greatest.value
    assert "not a confidence bound" in result.summary


def test_one_graph_gives_the_model_based_parts_only():
    result = cg.sensitivity(cg.GraphFamily(5), nx.house_graph())
    assert result.empirical is result.cells is result.greatest is None
    assert result.working.low < 6 < result.working.high
    assert result.exists
    triangle_free = cg.sensitivity(cg.GraphFamily(5), nx.cycle_graph(5))
    assert not triangle_free.exists
    assert "no maximum likelihood estimate" in triangle_free.summary


def test_named_regions_pickling_and_time_limit():
    region = {"floor": cg.LikelihoodFloor(deviance=3.841459), "runs": cg.SubsetBounds()}
    result = pickle.loads(pickle.dumps(cg.sensitivity(binomial(12), SAXONY, region=region)))
    assert result.greatest.binding == ("floor",)
    assert_digits(result.greatest.value, "3.609778")
    with pytest.raises(cg.SolverFailure, match="time_limit"):
        cg.sensitivity(binomial(12), SAXONY, time_limit=1e-4)


def test_the_surface_is_the_deviance_in_every_parameter():
    model = binomial(12, "altham")
    surface = cg.likelihood_surface(model, SAXONY, 21)
    best = cg.PenalizedMLE(model, SAXONY).solve().loglik
    loglik = np.log(model.probabilities(surface.natural)) @ SAXONY.counts
    assert surface.deviance == pytest.approx(2 * (best - loglik), abs=1e-7)
    assert surface.mean == pytest.approx(model.mean(surface.natural))
    assert surface.deviance.min() < 2 < 12 < surface.deviance[:, [0, -1]].min()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": cg.Poisson()}, "model must be a FiniteFamily"),
        ({"data": [1, 99]}, "data has the value 99"),
        ({"confidence_level": 95}, "confidence_level"),
        ({"max_cells": 0}, "max_cells"),
        ({"region": cg.SubsetBounds}, "is a class"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(cg.InputError, match=message):
        cg.sensitivity(**{"model": binomial(12), "data": SAXONY} | arguments)


def test_a_large_tables_cells_are_those_of_the_model_with_each_freed():
    x = np.random.default_rng(1).uniform(size=1200)
    model = cg.FiniteFamily.least_informative(np.ones(1200), x)
    cells = cg.sensitivity(model, x, max_cells=2).cells
    expected = np.array([ends(model.free_cell(value), x) for value in cells.values])
    assert np.column_stack([cells.low, cells.high]) == pytest.approx(expected, abs=1e-8)
