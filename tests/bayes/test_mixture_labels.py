"""Whatever a mixture is given with labels is matched by them."""

import numpy as np
import pandas as pd
import pytest

import cigopt as cg
from tests.mixtures import spike_and_slab

X = pd.Series(spike_and_slab(30), [f"gene {i}" for i in range(30)])
SD = pd.Series(np.linspace(0.3, 3, 30), X.index)
GRID = np.arange(-10, 21, 3) * 0.1
MIXTURE = cg.Mixture(cg.Normal(1), GRID)


def test_each_unit_keeps_its_own_sd_in_fits_and_refits():
    ordered, reverse = (cg.NPMLE(cg.Mixture(cg.Normal(sd), GRID), X) for sd in (SD, SD[::-1]))
    pd.testing.assert_frame_equal(*(cg.posterior(p.solve()).to_frame() for p in (ordered, reverse)))
    refits = [
        p.resample(p.solve(), np.random.default_rng(0), "parametric").solve().loglik
        for p in (ordered, reverse)
    ]
    assert refits[0] == pytest.approx(refits[1])


def test_vectors_over_the_grid_follow_their_values():
    g = pd.Series(np.arange(1, 12) / 66, GRID.round(1))
    plain, labelled = (cg.Posterior(MIXTURE, one, X) for one in (g.to_numpy(), g[::-1]))
    np.testing.assert_allclose(labelled.mean, plain.mean)
    np.testing.assert_allclose(plain.expectation(g[::-1]), plain.expectation(g.to_numpy()))
    basis = pd.DataFrame({"t": GRID, "square": GRID**2}, GRID)
    np.testing.assert_array_equal(cg.GModel(MIXTURE, basis[::-1]).basis, basis)
    assert cg.Bounds(X, g[::-1], MIXTURE).solve().greatest.pi[-1] == 1
    with pytest.raises(cg.InputError, match="g has the label"):
        cg.Posterior(MIXTURE, g.set_axis(GRID + 1), X)


def test_a_vector_over_the_data_follows_their_values():
    found = cg.Bounds([5, 2, 9], pd.Series({9: 1.0, 2: 0.0, 5: 0.0})).solve()
    assert found.greatest.pi.tolist() == [0, 0, 1]


def test_a_curve_of_posterior_means_pairs_x_with_its_sd():
    x, sd = X[:2], SD.iloc[[0, 1]] * [1, 5]
    curves = (cg.PosteriorMean(x, kernel=cg.Normal(one)) for one in (sd, sd[::-1]))
    bands = [cg.Bounds(X, one, MIXTURE).subject_to(cg.CDFBand()).solve().high for one in curves]
    np.testing.assert_allclose(*bands)


@pytest.mark.parametrize("rows", [["a", "b", "c"], [7, 3, 5]])
def test_counts_follow_the_rows_of_a_matrix_and_the_grid_its_columns(rows):
    P = pd.DataFrame(np.eye(3), rows, ["u", "v", "w"])
    mixture = cg.Mixture.from_matrix(P, pd.Series({"w": 2, "u": 0, "v": 1}))
    fit = cg.NPMLE(mixture, cg.Counts({rows[2]: 1, rows[0]: 3})).solve()
    assert fit.g == pytest.approx([0.75, 0, 0.25])
