import pandas as pd
import pytest

from cigopt.cli import main
from tests.support import ROOT

HEAD = "import cigopt as cg\nbase = cg.MaxVariance([0, 1, 2, 5])\n"


def test_solve_prints_the_solution(capsys):
    assert main(["solve", str(ROOT / "problems/toy_norm.py"), "--solver", "direct"]) == 0
    assert "6.837124" in capsys.readouterr().out


def test_a_users_file_can_import_its_neighbour(tmp_path, capsys):
    (tmp_path / "_my_data.py").write_text(HEAD)
    (tmp_path / "mine.py").write_text("from _my_data import base as problem")
    assert main(["compare", str(tmp_path), "--solvers", "scs,direct", "highs"]) == 0
    printed = capsys.readouterr()
    assert printed.out.count("mine") == 3
    assert not printed.err


def test_names_stay_text_in_the_csv(tmp_path):
    (tmp_path / "=cmd.py").write_text(HEAD + "problems = {'a,\"b\"': base}")
    (tmp_path / "el.py").write_text(HEAD + "problem = cg.EmpiricalLikelihood([0, 1, 2, 5], 1)")
    csv = tmp_path / "out.csv"
    assert main(["compare", str(tmp_path), "--solvers", "DIRECT", "--csv", str(csv)]) == 0
    rows = pd.read_csv(csv)
    assert rows.problem.tolist() == ['\'=cmd: a,"b"', "el"]
    assert rows.objective[0] == pytest.approx(6)
    assert rows.objective[1] < 0


def test_one_broken_file_does_not_stop_a_comparison(tmp_path, capsys):
    (tmp_path / "broken.py").write_text("1 / 0")
    (tmp_path / "fine.py").write_text(HEAD + "problem = base")
    assert main(["compare", str(tmp_path), "--solvers", "DIRECT"]) == 1
    printed = capsys.readouterr()
    assert "fine" in printed.out
    assert "broken.py failed to run: ZeroDivisionError" in printed.err


def test_files_of_one_name_are_both_compared(tmp_path, capsys):
    for folder in (tmp_path / "a", tmp_path / "b"):
        folder.mkdir()
        (folder / "same.py").write_text(HEAD + "problem = base")
    main(["compare", str(tmp_path / "a"), str(tmp_path / "b"), "--solvers", "DIRECT"])
    assert capsys.readouterr().out.count("DIRECT") == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "is not a file"),
        (HEAD, "declares no unsolved problem"),
        (HEAD + "problem = base.solve()", "declares no unsolved problem"),
        (HEAD + "problem = base.subject_to(big=lambda v: v.pi[0] >= 2)", "constraint 'big'"),
    ],
)
def test_a_failure_is_one_line_and_a_status(tmp_path, capsys, text, cause):
    file = tmp_path / "file.py"
    if text:
        file.write_text(text)
    assert main(["solve", str(file)]) == 1
    assert cause in capsys.readouterr().err
