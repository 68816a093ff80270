"""Data and checks that tests share."""

import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cigopt as cg
from cigopt.solvers.table import installed

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
CONIC = [name for name in ("CLARABEL", "ECOS", "SCS") if name in installed()]

# Geissler (1889): boys among 12 children, in 6,115 families.
SAXONY = cg.Counts([3, 24, 104, 286, 670, 1033, 1343, 1112, 829, 478, 181, 45, 7])
# Efron (1.1)-(1.3).
TOY_X = np.column_stack([np.ones(7), np.arange(-3, 4)])
TOY_Y = np.array([1, 1, 6, 11, 7, 14, 15])
TOY = cg.GLM(TOY_X, cg.Poisson(), "identity")


def with_intercept(*columns):
    return np.column_stack([np.ones(len(columns[0])), *columns])


def shared_data(name):
    return pd.read_csv(_shared("data", f"{name}.csv"))


def shared_reference(name):
    return json.loads(_shared("reference", f"{name}.json").read_text())


def shared_text(folder, name):
    return _shared(folder, name).read_text()


def _shared(folder, name):
    if not (SHARED / folder).is_dir():
        pytest.skip("the public data sets are not beside the project")
    return SHARED / folder / name


def assert_digits(actual, printed):
    """`actual` rounds to `printed`, a string of numbers separated by spaces."""
    figures = printed.split()
    actual = np.ravel(actual)
    assert actual.size == len(figures)
    for number, figure in zip(actual, figures, strict=True):
        exponent = Decimal(figure).as_tuple().exponent
        slack = 0.5000001 * 10.0**exponent if isinstance(exponent, int) else 0
        assert number == pytest.approx(float(figure), abs=slack, rel=0)
