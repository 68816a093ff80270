"""`cg.glm` gives what R gives on public data, to six digits."""

import re

import numpy as np
import pandas as pd
import pytest

import cigopt as cg
from tests.support import shared_data, shared_reference

DAYS, HOUSING = "Days ~ Eth + Sex + Age + Lrn", "Sat ~ Infl + Type + Cont"
LEVELS = {
    "Sat": ["Low", "Medium", "High"],
    "Infl": ["Low", "Medium", "High"],
    "Type": ["Tower", "Apartment", "Atrium", "Terrace"],
    "Cont": ["Low", "High"],
}
CALLS = {
    "quine_poisson": (DAYS, {"family": "poisson"}),
    "quine_negative_binomial": (DAYS, {"family": cg.NegativeBinomial()}),
    "mtcars_logistic": ("am ~ wt + hp", {"family": "binomial"}),
    "mtcars_cloglog": ("am ~ wt", {"family": "binomial", "link": "cloglog"}),
    "mtcars_linear": ("mpg ~ wt + hp", {"family": "normal"}),
    "mtcars_precision_weights": ("mpg ~ wt + hp", {"precision": "inverse"}),
    "housing_ordinal": (HOUSING, {"family": "ordinal", "weights": "Freq"}),
    "housing_multinomial": (HOUSING, {"family": "multinomial", "weights": "Freq"}),
    "lung_weibull": ("time ~ age + sex", {"family": cg.Censored(cg.Weibull(), right="alive")}),
}
NEW = {"wt": 3, "hp": 120}


def table(name):
    data = shared_data(name)
    if name == "housing":
        return data.assign(**{k: pd.Categorical(data[k], v, True) for k, v in LEVELS.items()})
    added = {"mtcars": "inverse = 1000 / disp", "lung": "alive = status == 1"}
    return data.eval(added[name]) if name in added else data


def in_r_terms(fit, values):
    special = {"Intercept": "(Intercept)", "log scale": "Log(scale)"}
    names = (special.get(name, re.sub(r"\[T\.(.*)\]", r"\1", name)) for name in fit.names)
    return dict(zip(names, values, strict=True))


def errors(fit, data):
    if "size" not in fit.names:
        return fit.standard_errors()
    # R's are from the expected information with the size held, which is that of Poisson counts
    # with these prior weights.
    precision = 1 / (1 + fit.fitted / fit.alpha[-1])
    held = cg.glm(DAYS, data, "poisson", precision=precision).solve()
    return [*held.standard_errors("expected"), np.nan]


def quasi(fit, data):
    return fit.standard_errors() * np.sqrt(np.square(fit.residuals("pearson")).sum() / fit.df)


BY_NAME = {
    "coefficients": lambda fit, data: fit.alpha,
    "thresholds": lambda fit, data: fit.alpha,
    "se": errors,
    "se_quasi": quasi,
    "se_hc0": lambda fit, data: fit.standard_errors("HC0"),
    "se_hc3": lambda fit, data: fit.standard_errors("robust"),
    "se_cluster_by_cyl_hc1": lambda fit, data: fit.standard_errors("robust", cluster="cyl"),
}
OTHERS = {
    "size": lambda fit: fit.alpha[-1],
    "scale": lambda fit: np.exp(fit.alpha[-1]),
    "drop_age": lambda fit: dict(fit.anova().to_frame().loc["Age", ["statistic", "df"]]),
    "mean_at_wt_3_hp_120": lambda fit: fit.predict(NEW).estimate[0],
    "prediction_at_wt_3_hp_120": lambda fit: fit.predict(NEW, "observation").iloc[0].tolist(),
}


@pytest.mark.parametrize("name", CALLS)
def test_every_entry(name):
    reference = shared_reference("regression")
    assert reference.keys() == {"source", *CALLS}
    data, (formula, arguments) = table(name.split("_")[0]), CALLS[name]
    fit = cg.glm(formula, data, **arguments).solve()
    for entry, expected in reference[name].items():
        if entry in BY_NAME:
            found = in_r_terms(fit, BY_NAME[entry](fit, data))
            assert {key: found[key] for key in expected} == pytest.approx(expected, 1e-6), entry
        elif entry not in ("call", "note"):
            found = OTHERS[entry](fit) if entry in OTHERS else getattr(fit, entry)
            assert found == pytest.approx(expected, 1e-6), entry
