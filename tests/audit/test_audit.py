import json
from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

import cigopt as cg
from cigopt.audit import parabola
from tests.coverage import audit as study
from tests.support import TOY, shared_data, with_intercept


def faults(report):
    return [one.kind for one in report.findings if one.severity != "note"]


def counts(seed=0, size=150, shape=None):
    result, _ = study.counts(np.random.default_rng(seed), size, shape=shape)
    return pd.DataFrame(result.model.exog[:, 1:], columns=list("xgz")).assign(y=result.model.endog)


def test_a_sound_fit_is_trusted_and_keeps_its_default_intervals():
    fit = cg.glm("y ~ x + g + z", counts(), "poisson").solve()
    report = cg.audit(fit, confidence_level=0.9)
    assert report.trusted
    assert not report.unchecked
    table = report.to_frame()
    assert list(table) == ["estimate", "wald_low", "wald_high", "low", "high", "verdict"]
    interval = fit.interval("x", 0.9)
    assert table.loc["x", ["low", "high", "verdict"]].tolist() == [
        interval.low,
        interval.high,
        "holds",
    ]
    assert report.wald_high == pytest.approx(fit.alpha + 1.644854 * fit.standard_errors())


def test_over_dispersion_overturns_the_effect_of_sex_on_absence():
    fit = cg.glm("Days ~ Eth + Sex + Age + Lrn", shared_data("quine"), "poisson").solve()
    report = cg.audit(fit)
    worst = report.findings[0]
    assert (worst.kind, worst.severity) == ("model", "serious")
    assert worst.value == pytest.approx(13.16691, rel=1e-5)  # R's quasipoisson
    assert "Sex[T.M] (p = 0.33, not 0.00015)" in worst.message
    assert report.low[2] == fit.interval("Sex[T.M]", calibration="robust").low


def test_the_row_that_drives_a_slope_is_named_with_its_effect():
    engel = sm.datasets.engel.load_pandas().data
    report = cg.audit(cg.glm("foodexp ~ income", engel))
    assert faults(report) == ["model", "influence"]
    rest = engel.drop(index=list(report.findings[1].rows))
    assert f"about {np.polyfit(rest.income, rest.foodexp, 1)[0]:.4g}" in report.findings[1].message


def test_rows_that_mask_each_other_are_found_together():
    rng = np.random.default_rng(1)
    x = np.append(rng.normal(size=300), [4.0] * 3)
    y = np.append(rng.normal(size=300), [3.9] * 3)
    found = {one.kind: one for one in cg.audit(cg.glm("y ~ x", {"x": x, "y": y})).findings}
    assert sorted(found["influence"].rows) == [300, 301, 302]
    assert f"about {np.polyfit(x[:300], y[:300], 1)[0]:.4g}" in found["influence"].message


def test_a_bent_mean_is_found():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"x": rng.uniform(0, 3, 200)})
    data["y"] = data.x**2 + rng.normal(size=200)
    assert any("bend" in one.message for one in cg.audit(cg.glm("y ~ x", data)).findings)
    assert cg.audit(cg.glm("y ~ x + I(x**2)", data)).trusted


def test_separation_does_not_hide_over_dispersion():
    data = counts(shape=0.5).assign(dead=lambda d: d.index % 10 == 0)
    report = cg.audit(cg.glm("y ~ x + dead", data.assign(y=data.y * ~data.dead), "poisson"))
    assert faults(report)[:2] == ["existence", "model"]
    assert set(range(0, 150, 10)) == set(report.findings[0].rows)
    assert report.verdicts[1:] == ("too narrow", "no estimate")
    assert report.low[2] == -np.inf < report.high[2] < np.inf


def test_a_binding_constraint_is_a_boundary_and_holds_in_the_interval():
    problem = cg.glm("y ~ x + g + z", counts(), "poisson")
    report = cg.audit(problem.subject_to(cap=lambda v: v.alpha["x"] <= 0.35))
    assert faults(report) == ["boundary"]
    assert report.high[1] == pytest.approx(0.35)


def test_strong_curvature_is_reported_with_its_distance():
    fit = cg.PenalizedMLE(TOY, [1, 0, 0, 1, 0, 2, 1]).solve()
    found = {one.kind: one for one in cg.audit(fit).findings}
    assert found["curvature"].value == pytest.approx(cg.stability(fit).distance)


def test_two_counts_are_too_few_for_wald_and_cannot_test_a_variance():
    report = cg.audit(cg.glm("y ~ g", {"y": [1, 30], "g": ["a", "b"]}, "poisson"))
    assert faults(report) == ["small-sample"]
    assert "saturated" in report.unchecked["variance"]


def test_a_large_sample_takes_walds_interval_only_where_it_is_the_likelihoods(monkeypatch):
    data = counts(size=4000).assign(rare=lambda d: d.index < 3)
    fit = cg.glm("y ~ x + g + z + rare", data, "poisson").solve()
    profiled = cg.audit(fit)
    monkeypatch.setattr(parabola, "LARGE_DESIGN", 0)
    quick = cg.audit(fit)
    assert [rule == parabola.RULE for rule in quick.calibrations] == [True] * 4 + [False]
    for ends in ("low", "high"):
        moves = (getattr(quick, ends) - getattr(profiled, ends)) / fit.standard_errors()
        assert np.abs(moves).max() < parabola.SLACK


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.sampled_from([1e-6, 1e6]))
def test_units_and_the_order_of_rows_change_nothing(seed, unit):
    data = counts(seed, 60, shape=3)
    other = data.assign(x=data.x * unit).sample(frac=1, random_state=seed)
    first, second = (cg.audit(cg.glm("y ~ x + g", one, "poisson")) for one in (data, other))
    assert first.verdicts == second.verdicts
    assert [one.rows for one in first.findings] == [one.rows for one in second.findings]
    assert second.low * [1, unit, 1] == pytest.approx(first.low, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("name", [name for name in study.DESIGNS if "Slight" not in name])
def test_each_design_of_the_study_gets_its_verdict(name):
    trusted, caught = study.rates(name, 2)[:2]
    assert (caught == 100) if study.DESIGNS[name][1] else (trusted >= 50)


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_stands_alone_and_labels_stay_text(tmp_path):
    names = ["<script>alert(1)</script>", "$x^$ & {{ 7 * 7 }} 数\x07"]
    X = pd.DataFrame(with_intercept(np.arange(6.0)), columns=names, index=[*"abcde", "<b>f"])
    report = cg.audit(cg.PenalizedMLE(cg.GLM(X, cg.Binomial()), [0, 0, 0, 1, 1, 1]))
    page = report.to_html(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == page
    parsed = Tags(page)
    assert not parsed.tags & {"script", "b", "link"}
    assert all(name in parsed.text for name in names)
    (source,) = parsed.sources
    picture = ElementTree.fromstring(b64decode(source.removeprefix("data:image/svg+xml;base64,")))
    assert names[0] in "".join(picture.itertext())
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False)) == report.to_dict()


def test_the_picture_shows_a_wald_interval_at_its_share_of_the_width():
    report = cg.audit(cg.glm("y ~ x", counts(shape=0.5), "poisson"), parameters="x")
    bars = [line.get_xdata() for line in cg.plot(report, Figure().subplots()).lines]
    wald, ours = (np.ptp(ends) for ends in bars if len(ends) == 2)
    assert ours / wald == pytest.approx(report.widening[0])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"fit": [1, 2]}, "got list"),
        ({"y": [1, 2]}, "holds its own data"),
        ({"parameters": ["w"]}, "'w' is not one of the parameters"),
        ({"parameters": []}, "at least one"),
        ({"parameters": [9]}, "parameters"),
        ({"confidence_level": 95}, "confidence_level"),
        ({"time_limit": 1e-9}, "time limit"),
        ({"fit": cg.PenalizedMLE(cg.GModel(cg.Mixture(cg.Normal(1))), [0, 1, 5])}, "GModel cannot"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(cg.Error, match=cause):
        cg.audit(**{"fit": cg.glm("y ~ x", counts(), "poisson")} | arguments)


def test_a_far_row_is_a_fault_only_if_it_is_out_of_line():
    x, noise = np.append(np.linspace(-1, 1, 100), 6), np.append(np.cos(np.arange(100)), 0)
    for miss, severity in ((1.3, "note"), (4, "warning")):
        report = cg.audit(cg.glm("y ~ x", {"x": x, "y": noise + miss * (x == 6)}))
        (found,) = (one for one in report.findings if one.kind == "influence")
        assert (found.severity, found.rows) == (severity, (100,))


def test_a_large_factor_is_audited_as_its_dense_design_is():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(840) % 210, "x": rng.normal(size=840)})
    data["y"] = rng.poisson(np.exp(2 + data.x / 4) * rng.gamma(9, 1 / 9, 840)) + 300 * (
        data.index == 5
    )
    problem = cg.glm("y ~ x + C(g)", data, "poisson")
    dense = cg.PenalizedMLE(cg.GLM(problem.model.X.toarray(), cg.Poisson()), data.y)
    first, second = (cg.audit(one, parameters=[1]) for one in (problem, dense))
    assert "model" in faults(first)
    assert faults(first) == faults(second)
    assert [one.value for one in first.findings] == pytest.approx(
        [one.value for one in second.findings]
    )
    assert first.high == pytest.approx(second.high)
    with pytest.raises(cg.InputError, match="211 parameters; the limit is 200"):
        cg.audit(problem)
