"""NIST's Statistical Reference Datasets for nonlinear regression, where they are at hand."""

import re
from types import SimpleNamespace

import numpy as np
from numpy import exp, pi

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
        y=np.log(data[:, 0]) if name == "Nelson" else data[:, 0],
        x=data[:, 1:].squeeze(),
    )


def _decays(x, a, b, c, d, e, f):
    return a * exp(-b * x) + c * exp(-d * x) + e * exp(-f * x)


def peaks(x, a, k, h1, m1, w1, h2, m2, w2):
    return a * exp(-k * x) + h1 * exp(-((x - m1) ** 2) / w1**2) + h2 * exp(-((x - m2) ** 2) / w2**2)


def _cubics(x, a, b, c, d, e, f, g):
    return (a + b * x + c * x**2 + d * x**3) / (1 + e * x + f * x**2 + g * x**3)


def _seasons(x, *b):
    waves = ((12, b[1], b[2]), b[3:6], b[6:9])
    return b[0] + sum(c * np.cos(2 * pi * x / t) + s * np.sin(2 * pi * x / t) for t, c, s in waves)


CURVES = {
    "Bennett5": lambda x, a, b, c: a * (b + x) ** (-1 / c),
    **dict.fromkeys(["BoxBOD", "Misra1a"], lambda x, a, b: a * (1 - exp(-b * x))),
    **dict.fromkeys(["Chwirut1", "Chwirut2"], lambda x, a, b, c: exp(-a * x) / (b + c * x)),
    "DanWood": lambda x, a, b: a * x**b,
    "ENSO": _seasons,
    "Eckerle4": lambda x, a, b, c: a / b * exp(-0.5 * ((x - c) / b) ** 2),
    **dict.fromkeys(["Gauss1", "Gauss2", "Gauss3"], peaks),
    **dict.fromkeys(["Hahn1", "Thurber"], _cubics),
    "Kirby2": lambda x, a, b, c, d, e: (a + b * x + c * x**2) / (1 + d * x + e * x**2),
    **dict.fromkeys(["Lanczos1", "Lanczos2", "Lanczos3"], _decays),
    "MGH09": lambda x, a, b, c, d: a * (x**2 + x * b) / (x**2 + x * c + d),
    "MGH10": lambda x, a, b, c: a * exp(b / (x + c)),
    "MGH17": lambda x, a, b, c, d, e: a + b * exp(-x * d) + c * exp(-x * e),
    "Misra1b": lambda x, a, b: a * (1 - (1 + b * x / 2) ** -2),
    "Misra1c": lambda x, a, b: a * (1 - (1 + 2 * b * x) ** -0.5),
    "Misra1d": lambda x, a, b: a * b * x / (1 + b * x),
    "Nelson": lambda x, a, b, c: a - b * x[:, 0] * exp(-c * x[:, 1]),
    "Rat42": lambda x, a, b, c: a / (1 + exp(b - c * x)),
    "Rat43": lambda x, a, b, c, d: a / (1 + exp(b - c * x)) ** (1 / d),
    "Roszman1": lambda x, a, b, c, d: a - b * x - np.arctan(c / (x - d)) / pi,
}
