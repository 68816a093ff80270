"""A CSV file as people save it: read once as text, with the columns in use converted after."""

import argparse
from collections.abc import Collection

import numpy as np
import pandas as pd

from cigopt.cli import cells
from cigopt.data import frames
from cigopt.errors import InputError

SEPARATORS = {";": "';'", "\t": "tab", "|": "'|'", ",": "','", " ": "space"}
SUMMARY = r"(?i)(grand |sub-?)?(totals?|sum|average|mean)\s*:?"
# With fewer rows than this, the last could be the sum of the others by chance.
FEWEST_SUMMANDS = 8


class Sheet:
    """The file that a command's options describe.

    Attributes:
        text: Its cells. Each row's label is its line in the file, as a spreadsheet numbers it.
    """

    def __init__(self, given: argparse.Namespace) -> None:
        self.given = given
        if given.thousands == given.decimal:
            raise InputError(f"--thousands and --decimal are both {given.decimal!r}")
        text = _read(given).fillna("").apply(lambda column: column.str.strip())
        text.index += given.skip_rows + 1
        text = text[(text != "").any(axis=1)]
        end = len(text) - (given.skip_footer or 0)
        if end < 2:
            raise InputError(f"{given.file} has no rows of data below a row of names")
        self.text = text.iloc[1:end].set_axis(text.iloc[0].str.normalize("NFC").tolist(), axis=1)
        self._first, last = int(text.index[0]), self.text.iloc[-1]
        for position in np.flatnonzero(last.str.fullmatch(SUMMARY)):
            if (self.text.iloc[:, position] == last.iloc[position]).sum() == 1:
                self._refuse_summary(repr(last.iloc[position]))

    def explain(self, error: InputError) -> InputError:
        """The error for a column that is not there, with any sign that the file was misread."""
        said, first = str(error), self.text.columns[0]
        if not said.startswith("data has no column"):
            return error
        marks = [name for mark, name in SEPARATORS.items() if mark in first]
        if marks and self.text.shape[1] == 1:
            said = (
                f"has only one column, {first!r}. If that is several names, pass --sep {marks[0]}"
            )
        elif not said.endswith("?"):
            said += (
                f". Names were read from line {self._first}; if they are lower, pass --skip-rows"
            )
        return InputError(f"{self.given.file} {said.removeprefix('data ')}")

    def columns(
        self,
        names: Collection[str],
        labels: Collection[str] = (),
        may_be_text: Collection[str] = (),
    ) -> pd.DataFrame:
        """These columns, as numbers. Rows are named by `--id`, or else counted from 0.

        Args:
            labels: Those that the user has declared to be categories.
            may_be_text: Those that are categories if nothing in them looks like a number.
        """
        text = self._select(names)
        table = pd.DataFrame(
            {
                name: cells.read(text[name], self.given, name in labels, name in may_be_text)
                for name in text
            }
        )
        for name, column in table.drop(columns=list(labels)).select_dtypes("number").items():
            if _ends_in_its_sum(column):
                self._refuse_summary(f"{text[name].iloc[-1]!r}, the sum of {name!r},")
        if self.given.id is None:
            return table.reset_index(drop=True)
        ids = self._select([self.given.id]).iloc[:, 0]
        if len(repeats := ids[ids.duplicated()]):
            raise InputError(
                f"{self.given.file}, line {repeats.index[0]}: the --id {repeats.iloc[0]!r} is repeated"
            )
        return table.set_axis(pd.Index(ids))

    def _select(self, names: Collection[str]) -> pd.DataFrame:
        try:
            return frames.select("data", self.text, names)
        except InputError as error:
            raise self.explain(error) from error

    def _refuse_summary(self, sign: str) -> None:
        """A row of totals would be read as one more case, and a very influential one."""
        if self.given.skip_footer is None:
            raise InputError(
                f"{self.given.file}, line {self.text.index[-1]}: {sign} looks like a summary. Pass "
                f"--skip-footer 1 to leave the row out, or --skip-footer 0 to keep it"
            )


def _read(given: argparse.Namespace) -> pd.DataFrame:
    sep = {"tab": "\t", r"\t": "\t", "space": r"\s+"}.get(given.sep, given.sep)
    if len(sep.encode()) != 1 and sep != r"\s+":
        raise InputError(f"--sep must be one ASCII character, 'tab' or 'space'; got {sep!r}")
    try:
        # An open file, because pandas would fetch a path that looks like an address.
        with given.file.open(encoding=given.encoding, newline="") as file:
            return pd.read_csv(
                file,
                sep=sep,
                header=None,
                dtype=str,
                keep_default_na=False,
                skiprows=given.skip_rows,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
    except LookupError as error:
        raise InputError(f"--encoding: there is no text encoding {given.encoding!r}") from error
    except UnicodeError as error:
        raise InputError(
            f"{given.file} is not {given.encoding} text. Pass --encoding, such as cp1252 for a "
            f"Windows file or utf-16 for Excel's Unicode text; a workbook must be saved as CSV"
        ) from error
    except pd.errors.EmptyDataError as error:
        raise InputError(
            f"{given.file} has nothing in line {given.skip_rows + 1}, where the names should be; "
            f"--skip-rows says how many rows are above them"
        ) from error
    except pd.errors.ParserError as error:
        raise InputError(
            f"{given.file} is not a table: {str(error).split('error: ')[-1].strip()}. Pass "
            f"--skip-rows if a title is above the names, or --sep if the separator is not "
            f"{given.sep!r}, as in --sep ';' --decimal ','. A value that holds the separator must "
            f"be in quotes"
        ) from error


def _ends_in_its_sum(numbers: pd.Series) -> bool:
    values = numbers.to_numpy(float, na_value=0.0)
    rest, last = values[:-1], values[-1]
    is_telling = np.count_nonzero(rest) >= FEWEST_SUMMANDS and rest.min() >= 0
    return bool(is_telling and np.isclose(rest.sum(), last, 1e-9, 0))
