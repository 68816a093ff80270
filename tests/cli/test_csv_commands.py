import json

import numpy as np
import pandas as pd
import pytest

import cigopt as cg
from cigopt.cli import main

RNG = np.random.default_rng(5)
DATA = pd.DataFrame(
    {
        "y": RNG.poisson(5, 40),
        "x": RNG.normal(size=40).round(2),
        "pay": RNG.uniform(1000, 3000, 40).round(1),
        "site": ["None", "Zürich"] * 20,
    }
)
DATA["wild"] = DATA.y * RNG.choice([0, 1, 7], 40)
CLEAN = DATA.to_csv(index=False, lineterminator="\n")
FORMULA = "y ~ x + pay + site"


@pytest.fixture
def run(tmp_path, capsys):
    def run(command, text, *options, encoding="utf-8"):
        path = tmp_path / "data.csv"
        path.write_bytes(text.encode(encoding))
        status = main([command, str(path), *options])
        return status, *capsys.readouterr()

    return run


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def changed(column, value, row=3):
    table = DATA.astype(str)
    table.loc[row, column] = value
    return table.to_csv(index=False)


def grouped(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    ("text", "options", "encoding"),
    [
        (CLEAN.replace("ü", "u\N{COMBINING DIAERESIS}", 1), [], "utf-8"),
        (CLEAN.replace("\n", "\r\n"), [], "utf-8-sig"),
        (CLEAN.replace(",", " , ") + ",,,,\n\n", [], "utf-8"),
        (DATA.to_csv(index=False, sep="\t"), ["--sep", "tab", "--encoding", "utf-16"], "utf-16"),
        (
            DATA.to_csv(sep=";", decimal=","),
            ["--sep=;", "--decimal=,", "--encoding=cp1252"],
            "cp1252",
        ),
        (
            DATA.to_csv(sep=";", float_format=grouped),
            ["--sep=;", "--decimal=,", "--thousands=."],
            "utf-8",
        ),
        (f"Survey\n\n{CLEAN}Total,,,,\n", ["--skip-rows=2", "--skip-footer=1"], "utf-8"),
    ],
    ids=["accents", "windows", "padded", "unicode text", "european", "thousands", "titled"],
)
def test_a_file_as_people_save_it_gives_the_librarys_own_audit(run, text, options, encoding):
    found = run(
        "audit", text, FORMULA, "--family", "poisson", "--json", *options, encoding=encoding
    )
    assert found[0] == 0
    assert strict(found[1]) == cg.audit(cg.glm(FORMULA, DATA, "poisson")).to_dict()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (changed("x", "1,5"), "line 5, column 'x': '1,5' is not a number. Pass --decimal ','"),
        (DATA.to_csv(decimal=","), "--decimal ','"),
        (changed("pay", "1,250"), "--thousands ','"),
        (changed("x", "unknown"), "--missing='unknown'"),
        (changed("x", "<0.1"), "write C(x)"),
        (changed("y", "many"), "line 5, column 'y'"),
        (DATA.assign(x=[f"{k % 4} kg" for k in range(40)]).to_csv(), "'0 kg' is not a number"),
        (DATA.assign(x=[f"${k % 4}.50" for k in range(40)]).to_csv(), "'$0.50' is not a number"),
        (DATA.assign(x=[f"2020-01-0{1 + k % 4}" for k in range(40)]).to_csv(), "not a number"),
        (DATA.assign(x=[f"id{k}" for k in range(40)]).to_csv(), "different words"),
        (changed("site", "zürich"), "only in how it is typed"),
        (changed("site", "Zürich."), "only in how it is typed"),
        (f"{CLEAN}{DATA.y.sum()},,,,\n", "the sum of 'y'"),
        (CLEAN.replace("y", "Y", 1), "did you mean 'Y'"),
        (DATA.to_csv(sep=";"), "--sep ';'"),
        (DATA.to_csv(sep=";", decimal=","), "--sep"),
        (f"Survey\n{CLEAN}", "--skip-rows"),
        (f"Survey,,,,\n{CLEAN}", "--skip-rows"),
        (f"{CLEAN}200,3,80000,Total,9\n", "--skip-footer 1"),
        (CLEAN + CLEAN, "second row of names"),
        (CLEAN.replace("wild", "x"), "2 columns named 'x'"),
        (CLEAN.replace("pay", "pays"), "did you mean 'pays'"),
        (f"{CLEAN}1,2,3,None,5,6\n", "line 42"),
        ("y,x,pay,site\n", "no rows of data"),
        ("", "nothing in line 1"),
    ],
    ids=lambda one: one[-20:].strip(),
)
def test_what_could_be_misread_stops_with_its_cause(run, text, cause):
    status, printed, complaint = run("audit", text, FORMULA, "--family", "poisson")
    assert (status, printed) == (2, "")
    assert cause in complaint


def test_another_encoding_is_named(run):
    assert "--encoding" in run("audit", CLEAN, FORMULA, encoding="cp1252")[2]


def test_missing_values_are_counted_and_categories_can_be_declared(run):
    report = strict(run("audit", changed("x", "?"), FORMULA, "--missing", "?", "--json")[1])
    assert [one["rows"] for one in report["findings"] if one["kind"] == "data"] == [[3]]
    text = DATA.assign(kids=["1", "2", "3 or more", "1"] * 10).to_csv()
    assert run("audit", text, "y ~ kids")[0] == 2
    assert "C(kids)[T.3 or more]" in strict(run("audit", text, "y ~ C(kids)", "--json")[1])["table"]


@pytest.mark.parametrize("term", ["I(open('made', 'w'))", "I(x.__class__)", "np.save('made', x)"])
def test_a_formula_cannot_run_python(run, term, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, _, complaint = run("audit", CLEAN, f"y ~ {term}")
    assert status == 2
    assert "only columns" in complaint
    assert "--skip-rows" not in complaint
    assert not list(tmp_path.glob("made*"))


def test_the_status_says_whether_to_trust_and_infinity_is_strict_json(run, tmp_path):
    assert run("audit", CLEAN, "wild ~ x", "--family", "poisson")[0] == 1
    text, page = DATA.assign(up=DATA.x > 0).to_csv(), tmp_path / "report.html"
    status, printed, _ = run(
        "audit", text, "up ~ x", "--family=binomial", "--json", f"--html={page}"
    )
    assert status == 1
    assert strict(printed)["table"]["x"]["high"] == "Infinity"
    assert "does not exist" in page.read_text(encoding="utf-8")


def test_the_report_cannot_overwrite_the_data(run, tmp_path):
    assert run("audit", CLEAN, FORMULA, "--html", str(tmp_path / "data.csv"))[0] == 2
    assert (tmp_path / "data.csv").read_text(encoding="utf-8") == CLEAN


def test_trials_and_weights_name_columns(run):
    table = DATA.assign(n=DATA.y + 4, w=[1, 2] * 20)
    options = "--family=binomial", "--trials=n", "--weights=w", "--json"
    expected = cg.audit(cg.glm("y ~ x", table, cg.Binomial("n"), weights="w"))
    assert strict(run("audit", table.to_csv(), "y ~ x", *options)[1]) == expected.to_dict()


def test_sensitivity_of_a_column_and_of_a_coefficient(run, tmp_path):
    printed = run("sensitivity", CLEAN, "--column", "pay", "--family", "gamma", "--json")[1]
    assert strict(printed) == cg.sensitivity(cg.Gamma(), DATA.pay).to_dict()
    page = tmp_path / "page.html"
    options = "wild ~ x", "--target=x", "--family=poisson", f"--html={page}"
    assert run("sensitivity", CLEAN, *options)[0] == 1
    assert "common dispersion" in page.read_text(encoding="utf-8")
    assert run("sensitivity", CLEAN)[0] == 2


def test_shrink_names_its_rows_and_reports_those_left_out(run):
    table = pd.DataFrame({"b": DATA.x * 3, "s": 1.0}).set_axis([f"g{k}" for k in range(40)])
    text = table.to_csv(index_label="gene") + "lost,NA,1\n"
    status, printed, complaint = run(
        "shrink", text, "--estimate=b", "--se=s", "--id=gene", "--json"
    )
    assert status == 0
    assert strict(printed) == cg.shrink(table.b, table.s).to_dict()
    assert "1 row with a missing value: lost" in complaint
