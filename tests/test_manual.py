"""The examples, and the code in the README and the manual, run as they stand."""

import re
import runpy

import pytest
from matplotlib import pyplot

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n*```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)
# A certificate's figures are rounding errors, which differ between machines.
CERTIFICATE = re.compile(r"gap \S+, violation \S+")

# Some pages show a fit that does not exist.
pytestmark = pytest.mark.filterwarnings("ignore::cigopt.BoundaryWarning")


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


def words(printed):
    return CERTIFICATE.sub("", printed).split()


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_a_page_prints_what_it_shows(page, capsys):
    names = {"__name__": "__main__"}
    for code, shown in BLOCK.findall(page.read_text()):
        exec(compile(code, page.name, "exec"), names)
        printed = capsys.readouterr().out
        if shown:
            assert words(printed) == words(shown), printed


@pytest.mark.parametrize(
    "script", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name
)
def test_an_example_runs_and_reports(script, capsys, tmp_path):
    runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr()
    assert printed.out.strip() or list(tmp_path.glob("figures/*"))
    assert not printed.err
