import numpy as np
import pytest

import cigopt as cg
from cigopt.bounds.within_band import extreme_variance


@pytest.mark.parametrize("kind", [cg.MinVariance, cg.MaxVariance])
@pytest.mark.parametrize("seed", range(4))
def test_the_closed_form_is_the_linear_programs_answer(kind, seed):
    rng, band = np.random.default_rng(seed), cg.CDFBand()
    counts = rng.poisson(3, 150) if seed % 2 else np.ones(150)
    data = cg.Counts(counts, rng.lognormal(0, 1 + seed / 3, 150))
    solved = kind(data).subject_to(band=band).solve("HIGHS")
    found = extreme_variance(data, band.half_width(data.total), kind is cg.MaxVariance, "band")
    assert max(found.gap, found.violation) < 1e-10
    assert (found.value, found.binding) == (pytest.approx(solved.value), solved.binding)
    assert found.duals["mean"] == pytest.approx(solved.duals["mean"], abs=1e-6)
    assert np.sum(found.duals["band"], 1) == pytest.approx(
        np.sum(solved.duals["band"], 1), abs=1e-5
    )
