import subprocess
import sys

import pandas as pd
import pytest

import cigopt as cg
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


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 / 0", "line 1: ZeroDivisionError"),
        ("import sys\nsys.exit()", "line 2: the file called sys.exit()"),
        ("x = 1\n\nx = (", "line 3: SyntaxError"),
        ("def f():\n    return {}['a']\nf()", "line 2: KeyError"),
        (HEAD + "problem = cg.MaxVariance([])", "line 3: data"),
    ],
)
def test_one_broken_file_does_not_stop_a_comparison(tmp_path, capsys, text, cause):
    (tmp_path / "broken.py").write_text(text)
    (tmp_path / "fine.py").write_text(HEAD + "problem = base")
    assert main(["compare", str(tmp_path), "--solvers", "DIRECT"]) == 1
    printed = capsys.readouterr()
    assert "fine" in printed.out
    assert f"broken.py, {cause}" in printed.err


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
        (HEAD + "problem = base.subject_to(lambda v: v.p >= 0)", "line 3: constraint"),
    ],
)
def test_a_failure_is_one_line_and_a_status(tmp_path, capsys, text, cause):
    file = tmp_path / "file.py"
    if text:
        file.write_text(text)
    assert main(["solve", str(file)]) == 1
    assert cause in capsys.readouterr().err


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize(
    ("module", "body"),
    [
        ("data.py", "from data import top"),
        ("data/values.py", "from data.values import top"),
        ("data/__init__.py", "from data import top"),
        (
            "lib/data.py",
            "sys.path.append(os.path.dirname(__file__) + '/lib'); from data import top",
        ),
        (
            "lib/data.py",
            "os.chdir(os.path.dirname(__file__)); sys.path += ['lib']; from data import *",
        ),
    ],
)
def test_each_file_is_solved_on_its_own_data(tmp_path, monkeypatch, module, body):
    script = f"import os, sys, cigopt as cg\n{body}\nproblem = cg.MaxVariance([0, top])"
    write(tmp_path, {f"a/{module}": "top = 2", f"b/{module}": "top = 10"})
    write(tmp_path, {"a/one.py": script, "b/two.py": script})
    monkeypatch.chdir(tmp_path)
    search = list(sys.path)
    assert main(["compare", "a/one.py", "b/two.py", "--solvers", "DIRECT", "--csv", "out.csv"]) == 0
    assert pd.read_csv(tmp_path / "out.csv").objective.tolist() == pytest.approx([1, 25])
    assert sys.path == search


def test_a_constraint_imports_its_own_neighbour_when_it_is_solved(tmp_path):
    script = (
        "import cigopt as cg\n"
        "def cap(v):\n    import data\n    return v.pi[0] <= data.cap\n"
        "problem = cg.MaxVariance([0, 1, 2]).subject_to(cap)"
    )
    write(tmp_path, {"a/data.py": "cap = 0.1", "b/data.py": "cap = 0.2"})
    write(tmp_path, {"a/one.py": script, "b/two.py": script})
    files, csv = [str(tmp_path / "a/one.py"), str(tmp_path / "b/two.py")], tmp_path / "out.csv"
    assert main(["compare", *files, "--solvers", "DEFAULT", "--csv", str(csv)]) == 0
    assert pd.read_csv(csv).objective.tolist() == pytest.approx([0.2, 0.4])


def test_a_file_does_not_see_the_commands_arguments(tmp_path, monkeypatch):
    write(
        tmp_path,
        {"f.py": HEAD + "import argparse; argparse.ArgumentParser().parse_args()\nproblem = base"},
    )
    monkeypatch.setattr(sys, "argv", ["cigopt", "solve", str(tmp_path / "f.py")])
    assert main() == 0


def test_the_status_is_1_if_a_problem_has_no_certified_answer(tmp_path, capsys):
    write(tmp_path, {"el.py": HEAD + "problem = cg.EmpiricalLikelihood([0, 1, 2, 5], 1)"})
    assert main(["compare", str(tmp_path), "--solvers", "HIGHS"]) == 1
    assert "el: no solver's answer was certified" in capsys.readouterr().err
    assert main(["compare", str(tmp_path), "--solvers", "HIGHS", "DIRECT"]) == 0


def test_the_module_is_the_command(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "cigopt", *arguments]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert run("--version").stdout.split() == [cg.__version__]
    assert run("solve", str(tmp_path / "absent.py")).returncode == 1
