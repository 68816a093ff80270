"""One `plot` for every result. Only this package imports matplotlib, and only on first use."""

import pkgutil
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot(result: Any, ax: "Axes | None" = None, **options: Any) -> "Axes":
    """Draw `result` on `ax`, or on a new figure, and return the axes.

    Calling it again with the same axes overlays the results. `options` depend on the result; most
    take a `label` for the legend.
    """
    return _canvas().render(result, ax, options)


@cache
def _canvas() -> Any:
    # Each module of this package registers its own pictures.
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return import_module(f"{__name__}.canvas")
