"""How every result shows itself, in a terminal and in a notebook."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

from cigopt.util.frozen import read_only

if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS = 20


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """A frozen value that prints as a few lines of text over a table.

    Declare a subclass with `@dataclass(frozen=True, kw_only=True, eq=False, repr=False)`.
    """

    def __post_init__(self) -> None:
        for value in vars(self).values():
            read_only(value)

    def describe(self) -> list[str]:
        """The lines of text above the table."""
        return [type(self).__name__]

    def to_frame(self) -> "pd.DataFrame":
        """The result as a pandas table."""
        raise NotImplementedError

    def shown(self) -> "pd.DataFrame":
        """The table that is printed, for a result whose first and last rows say little."""
        return self.to_frame()

    def __repr__(self) -> str:
        frame = self.shown()
        shown = [] if frame.empty else [frame.to_string(max_rows=MAX_ROWS, float_format=_figure)]
        return "\n".join([*self.describe(), *shown])

    def _repr_html_(self) -> str:
        text = "<br>".join(escape(line) for line in self.describe())
        table = self.shown().to_html(max_rows=MAX_ROWS, float_format=_figure, escape=True)
        # The classes stop MathJax from reading the dollar signs in users' labels.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{text}</p>{table}</div>'


def frame(
    columns: Mapping[str, Any], index: Iterable[Any] | None = None, name: str | None = None
) -> "pd.DataFrame":
    """A table with these columns. pandas is imported here, on first use."""
    import pandas as pd

    table = pd.DataFrame(dict(columns), index=None if index is None else pd.Index(index))
    return table if name is None or table.index.nlevels > 1 else table.rename_axis(name)


def _figure(number: float) -> str:
    return f"{number:.7g}"
