"""Imports run one way, and `import cigopt` loads only what it needs."""

import ast
import subprocess
import sys

import cigopt as cg
from tests.support import ROOT

PLUMBING = [
    "__version__",
    "errors",
    "frozen",
    "progress",
    "tables",
    "validation",
    "labels",
    "cells",
    "data",
    "linalg",
]
LAYERS = [*PLUMBING, "models", "solvers", "core", "terms", "programs", "analysis", "plots"]
LAYERS += ["problem_files", "cli", "__main__"]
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
