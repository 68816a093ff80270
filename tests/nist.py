"""NIST's Statistical Reference Datasets for nonlinear regression, where they are at hand."""

import re
from types import SimpleNamespace

import numpy as np

from tests.support import shared_text


def nist(name):
    """The two starts, the certified values, and the data."""
    text = shared_text("data", f"nist/{name}.dat")
    table = np.array([row.split() for row in re.findall(r"^\s*b\d+ =(.*)$", text, re.M)], float)
    data = np.loadtxt(text[text.rindex("Data:") :].splitlines()[1:])
    return SimpleNamespace(
        starts=table[:, :2].T,
        estimates=table[:, 2],
        errors=table[:, 3],
        sd=float(re.search(r"Residual Standard Deviation:\s*(\S+)", text)[1]),
        y=data[:, 0],
        x=data[:, 1:].squeeze(),
    )
