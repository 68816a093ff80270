"""Imports run one way, and `import cigopt` loads only what it needs."""

import ast
import subprocess
import sys

import networkx as nx

import cigopt as cg
from tests.support import ROOT

LAYERS = """__version__ errors util data solvers core inference models terms smooth existence fitting
stability empirical bounds boundary sensitivity bayes graphs plots audit comparison problem_files cli
__main__""".split()  # noqa: SIM905
SOURCES = set((ROOT / "cigopt").rglob("*.py")) - {ROOT / "cigopt/__init__.py"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_each_layer_imports_only_from_those_below_it():
    for path in SOURCES:
        layer = path.relative_to(ROOT).parts[1].removesuffix(".py")
        for package, *rest in (name.split(".") for name in imports(path)):
            if package == "cigopt":
                assert LAYERS.index(rest[0]) <= LAYERS.index(layer), f"{path} imports {rest}"
            assert package != "matplotlib" or layer == "plots", path


def test_no_two_folders_import_each_other():
    folders = nx.DiGraph()
    for path in SOURCES:
        for name in imports(path):
            parts = name.split(".")
            known = [k for k in range(2, 4) if ROOT.joinpath(*parts[:k]).is_dir()]
            there = ROOT.joinpath(*parts[: max(known, default=1)])
            if not (path.parent.is_relative_to(there) or there.is_relative_to(path.parent)):
                folders.add_edge(path.parent, there)
    assert len(folders) > 15
    assert not list(nx.simple_cycles(folders))


def test_heavy_libraries_wait_for_first_use():
    code = (
        "import sys, cvxpy; before = set(sys.modules); from cigopt import *; "
        "print(*{name.split('.')[0] for name in set(sys.modules) - before})"
    )
    run = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert set(run.stdout.split()) - sys.stdlib_module_names == {"cigopt", "lazy_loader"}, (
        run.stderr
    )


def test_a_model_gets_its_own_kind_of_fit_whatever_is_imported_first():
    code = (
        "import cigopt as cg; model = cg.GModel(cg.Mixture(cg.Normal(1))); "
        "print(type(cg.PenalizedMLE(model, [0, 1, 2, 5]).solve()).__name__)"
    )
    run = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert run.stdout.split() == ["PriorFit"], run.stderr


def test_every_public_name_is_documented_and_in_the_reference():
    reference = (ROOT / "docs/api.md").read_text()
    for name in cg.__all__:
        assert getattr(cg, name).__doc__, name
        assert f"::: cigopt.{name}\n" in reference, name
