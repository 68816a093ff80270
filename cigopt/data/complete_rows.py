"""The rows of a table that a formula can use, and the arguments that go with them."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from cigopt.data import frames
from cigopt.data.labels import Rows
from cigopt.errors import InputError
from cigopt.util.frozen import Frozen

if TYPE_CHECKING:
    import pandas as pd


class CompleteRows(Frozen):
    """Those with nothing missing in `columns`, nor in any of `arguments`.

    Args:
        whole: The table, which has each column that is named once.
        arguments: By name, None, a number, a column's name, or a value for each row of `whole`.

    Attributes:
        table: Those rows, with at least the columns in use, which are in plain types.
        kept: Their positions in `whole`.
        dropped: The labels of the others.
        note: How many those are and why, if there are any.
    """

    def __init__(self, whole: "pd.DataFrame", columns: Iterable[str], **arguments: Any) -> None:
        import pandas as pd

        self.whole, self.rows = whole, Rows("data", whole)
        named = [value for value in arguments.values() if isinstance(value, str)]
        used = [*dict.fromkeys([*columns, *named])]
        raw = {name: column for name in used if not frames.is_ready(column := whole[name])}
        missing = {name: column.isna().to_numpy() for name, column in raw.items()}
        for name, value in arguments.items():
            if np.ndim(value) and len(value) == len(whole):
                gaps = pd.isna(np.asarray(self.rows.align(name, value)[1]))
                missing[f"the {name}"] = gaps.reshape(len(whole), -1).any(axis=1)
        incomplete = np.any([np.zeros(len(whole), dtype=bool), *missing.values()], axis=0)
        causes = [f"{name} ({gaps.sum():,})" for name, gaps in missing.items() if gaps.any()]
        reason = f"missing values in {', '.join(causes[:6])}{', ...' * (len(causes) > 6)}"
        if incomplete.all():
            raise InputError(f"data has no complete row: {reason if causes else 'it is empty'}")
        self.dropped: tuple[Hashable, ...] = ()
        self.kept, self.table = np.flatnonzero(~incomplete), whole
        if causes:
            self.dropped = tuple(whole.index[incomplete].tolist())
            self.table = whole[used].iloc[self.kept]
        if raw:
            self.table = self.table.copy(deep=False)
            for name in raw:  # `assign` cannot take a column named "self".
                self.table[name] = frames.plain(self.table[name])
        count = f"{len(self.dropped):,} of {len(whole):,} rows"
        self.note = f"{count} dropped, for {reason}" if causes else None

    def take(self, name: str, value: Any) -> Any:
        """An argument's entries for these rows. It may be given for all rows, or for these alone."""
        if isinstance(value, str):
            return frames.select(f"{name} names a column, but data", self.whole, [value])[
                value
            ].iloc[self.kept]
        if not np.ndim(value):
            return value
        if len(value) == self.kept.size < len(self.whole):
            return Rows("the rows in use", self.table).align(name, value)[1]
        value = self.rows.align(name, value)[1]
        if len(value) != len(self.whole):
            raise InputError(
                f"{name} must have an entry for each of the {len(self.whole)} rows of data; "
                f"got {len(value)}"
            )
        return value.iloc[self.kept] if hasattr(value, "iloc") else np.asanyarray(value)[self.kept]
