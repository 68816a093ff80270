"""A result as one HTML file. jinja2 escapes every value, and the picture is an inert image."""

from base64 import b64encode
from math import isnan
from typing import TYPE_CHECKING, Any

import jinja2

from cigopt import __version__
from cigopt.plots.svg import as_svg
from cigopt.sensitivity.screen import WORKING

if TYPE_CHECKING:
    from cigopt.audit.report import Audit


def audit_page(audit: "Audit") -> str:
    """The findings, the table and the picture."""
    columns = (audit.estimate, audit.wald_low, audit.wald_high, audit.low, audit.high)
    rows = list(zip(audit.names, *columns, audit.verdicts, audit.calibrations, strict=True))
    return _render(
        "audit.html", f"Audit of {audit.source}", as_svg(audit, 1.5), audit=audit, rows=rows
    )


def sensitivity_page(result: Any) -> str:
    """The same for what `cg.sensitivity` returns."""
    values = {"result": result, "table": result.to_frame(), "holds": result.needed == WORKING}
    return _render("sensitivity.html", result.describe()[0], as_svg(result, 4.5), **values)


def _render(template: str, title: str, picture: bytes, **values: Any) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("cigopt.audit"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"figure": _figure, "up_to": _interval}
    return pages.get_template(template).render(
        title=title, picture=b64encode(picture).decode(), version=__version__, **values
    )


def _figure(number: float) -> str:
    shown = f"{number:.4g}".replace("nan", "\N{EN DASH}").replace("inf", "\N{INFINITY}")
    return shown.replace("-", "\N{MINUS SIGN}")


def _interval(low: float, high: float) -> str:
    return "none" if isnan(low) and isnan(high) else f"{_figure(low)} to {_figure(high)}"
