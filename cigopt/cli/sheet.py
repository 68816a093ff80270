"""A CSV file as people save it: read as text, and each column in use then read as one kind."""

import argparse
import re
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from cigopt.data import frames
from cigopt.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

# Missing in any column; and missing among numbers, where they cannot be meant as labels.
BLANK = ("", "NA", "N/A", "#N/A", "<NA>", "NaN", "nan")
NO_NUMBER = ("na", "n/a", "nan", "null", "none", ".")
TRUTH = {"true": True, "false": False}
SPACES = "[ \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}]"
# What a reader would take for a number, a date or a time: 1,5  $1 200  (3)  <0.1  12%  5 kg
BEFORE = r"[-+\N{EN DASH}\N{MINUS SIGN}(<>=~'\"$€£¥\s]*(?:[A-Z]{3}\s)?"
DIGITS = r"[.,]?\d[\d.,'\N{RIGHT SINGLE QUOTATION MARK}\s]*(?:[eE][-+]?\d+)?"
AFTER = r"[-%)*\"$€£¥\s]*|\s?(?!(?:st|nd|rd|th)$)[a-zµ°]{1,3}|\s[^\W\d]+"
NUMBER_LIKE = rf"{BEFORE}{DIGITS}(?:{AFTER})|\d+[-/]\d+[-/]\d+.*|\d+:\d\d.*"
SUMMARY = r"(?i)(grand |sub-?)?(totals?|sum|average|mean)\s*:?"
# More labels than this, most of them used once, are names or dates and not groups.
MANY_LABELS = 12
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
        cells = (
            self._read().fillna("").apply(lambda column: column.str.strip().str.normalize("NFC"))
        )
        cells.index += given.skip_rows + 1
        cells = cells[(cells != "").any(axis=1)]
        end = len(cells) - (given.skip_footer or 0)
        if end < 2:
            raise InputError(f"{given.file} has no rows of data below a row of names")
        self.text = cells.iloc[1:end].set_axis(cells.iloc[0].tolist(), axis=1)
        self._first = int(cells.index[0])
        if given.skip_footer is None:
            self._refuse_totals()

    def explain(self, error: InputError) -> InputError:
        """The error for a column that is not there, with any sign that the file was misread."""
        if "has no column" not in str(error):
            return error
        names = [name for name in self.text.columns if name]
        marks = [mark for mark in (";", "\t", "|", ",", " ") if mark in "".join(names)]
        if len(names) == 1 and marks and self.text.shape[1] == 1:
            mark = {"\t": "tab", " ": "space"}.get(marks[0], repr(marks[0]))
            return InputError(
                f"{self.given.file} has only one column, {names[0]!r}. If that is several names, "
                f"pass --sep {mark}"
            )
        error = InputError(re.sub("^data", lambda _: str(self.given.file), str(error)))
        if cased := [name for name in names if f"no column {name.lower()!r}" in str(error).lower()]:
            return InputError(f"{str(error).partition(';')[0]}; did you mean {cased[0]!r}?")
        if str(error).endswith("?"):
            return error
        return InputError(
            f"{error}. The names were read from line {self._first}; if they are lower down, pass "
            f"--skip-rows"
        )

    def columns(
        self,
        names: Collection[str],
        labels: Collection[str] = (),
        may_be_text: Collection[str] = (),
    ) -> "pd.DataFrame":
        """These columns, as numbers. Rows are named by `--id`, or else counted from 0.

        Args:
            labels: Those that the user has declared to be categories.
            may_be_text: Those that are categories if nothing in them looks like a number.
        """
        import pandas as pd

        text = self._select(names)
        table = pd.DataFrame(
            {name: self._column(text[name], name in labels, name in may_be_text) for name in text}
        )
        if self.given.id is None:
            return table.reset_index(drop=True)
        ids = self._select([self.given.id]).iloc[:, 0]
        if len(repeats := ids[ids.duplicated()]):
            raise InputError(
                f"{self.given.file}, line {repeats.index[0]}: the --id {repeats.iloc[0]!r} is repeated"
            )
        return table.set_axis(pd.Index(ids))

    def _select(self, names: Collection[str]) -> "pd.DataFrame":
        try:
            return frames.select(str(self.given.file), self.text, names)
        except InputError as error:
            raise self.explain(error) from error

    def _read(self) -> "pd.DataFrame":
        import pandas as pd

        given = self.given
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

    def _refuse_totals(self) -> None:
        """A row of totals would be read as one more case, and a very influential one."""
        last = self.text.iloc[-1]
        for position in np.flatnonzero(last.str.fullmatch(SUMMARY)):
            if (self.text.iloc[:, position] == last.iloc[position]).sum() == 1:
                raise self._summary(repr(last.iloc[position]))

    def _summary(self, sign: str) -> InputError:
        return InputError(
            f"{self.given.file}, line {self.text.index[-1]}: {sign} looks like a summary. Pass "
            f"--skip-footer 1 to leave the row out, or --skip-footer 0 to keep it"
        )

    def _column(self, cells: "pd.Series", is_label: bool, may_be_text: bool) -> "pd.Series":
        cells = cells.mask(cells.isin([*BLANK, *self.given.missing]))
        present = cells.dropna()
        if present.empty:
            raise InputError(f"{self.given.file}: the column {cells.name!r} holds no values")
        if present.str.lower().isin(TRUTH).all():
            return cells.str.lower().map(TRUTH).astype("boolean")
        if not is_label:
            present = present[~present.str.lower().isin(NO_NUMBER)]
        is_number = present.str.fullmatch(self._pattern(self.given.decimal, self.given.thousands))
        if is_number.all() and not present.empty:
            numbers = self._numbers(present, cells.index)
            if self.given.skip_footer is None and not is_label and _ends_in_its_sum(numbers):
                raise self._summary(f"{cells.iloc[-1]!r}, the sum of {cells.name!r},")
            return numbers
        if is_label:
            return cells
        if is_number.any() or not may_be_text or _look_like_numbers(present):
            raise self._not_a_number(
                present[~is_number] if len(present) else cells.dropna(), may_be_text
            )
        self._require_groups(cells.dropna())
        return cells

    @staticmethod
    def _pattern(decimal: str, thousands: str | None) -> str:
        whole, mark = "[0-9]+", re.escape(decimal)
        if thousands:
            gap = SPACES if thousands.isspace() else re.escape(thousands)
            whole = f"(?:[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{3}})+|[0-9]+)"
        return f"[-+\N{MINUS SIGN}]?(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?"

    def _numbers(self, present: "pd.Series", rows: Any) -> "pd.Series":
        text = present.str.replace("\N{MINUS SIGN}", "-").str.replace(SPACES, "", regex=True)
        if self.given.thousands:
            text = text.str.replace(self.given.thousands, "")
        numbers = text.str.replace(self.given.decimal, ".").map(float).reindex(rows)
        # Codes are whole, and would otherwise name their levels 1.0, 2.0, ...
        is_whole = text.str.fullmatch("[-+]?[0-9]{1,15}").all()
        if (
            not is_whole
            and text.str.fullmatch("[0-9]+").all()
            and text.nunique() > numbers.nunique()
        ):
            raise InputError(
                f"{self.given.file}: the codes in {present.name!r} are too long to be told apart as "
                f"numbers; put a letter before each"
            )
        return numbers.astype("Int64") if is_whole else numbers

    def _not_a_number(self, strays: "pd.Series", may_be_text: bool) -> InputError:
        name, row, value = strays.name, strays.index[0], strays.iloc[0]
        other = {".": ",", ",": "."}[self.given.decimal]
        readings: dict[str, tuple[str, str | None]] = {
            f"--decimal {other!r} if that is its decimal mark": (other, None)
        }
        for mark in (other, " ", "'"):
            readings[f"--thousands {mark!r} if that groups thousands"] = (self.given.decimal, mark)
        readings[f"--decimal {other!r} --thousands {self.given.decimal!r}"] = (
            other,
            self.given.decimal,
        )
        fits = [
            fix for fix, marks in readings.items() if re.fullmatch(self._pattern(*marks), value)
        ]
        if fits:
            fix = f"Pass {', or '.join(fits[:2] if 'groups' in ''.join(fits) else fits[:1])}"
        elif value == name:
            fix = "Delete this second row of names"
        else:
            fix = f"Correct it, or pass --missing={value!r} if it marks a missing value"
            if strays.nunique() > 3:
                fix = "Save the column as plain numbers"
            elif row == self.text.index[-1]:
                fix += ", or --skip-footer if the data end above it"
            if may_be_text:
                fix += f"; if the column holds categories, write C({_quoted(name)}) in the formula"
        more = f" (nor are {len(strays) - 1:,} more in that column)" * (len(strays) > 1)
        return InputError(
            f"{self.given.file}, line {row}, column {name!r}: {value!r} is not a number{more}. {fix}"
        )

    def _require_groups(self, labels: "pd.Series") -> None:
        name, distinct = labels.name, labels.drop_duplicates()
        declare = f"write C({_quoted(name)}) in the formula"
        if len(distinct) > max(MANY_LABELS, len(labels) / 2):
            raise InputError(
                f"{self.given.file}, column {name!r}: {len(distinct):,} of {len(labels):,} values are "
                f"different words, such as {distinct.iloc[0]!r}. If they are categories, {declare}"
            )
        keys = (
            distinct.str.normalize("NFKC").str.casefold().str.rstrip(".").str.split().str.join(" ")
        )
        if len(twins := distinct[keys.duplicated()]):
            first = distinct[keys == keys[twins.index[0]]].iloc[0]
            raise InputError(
                f"{self.given.file}, line {twins.index[0]}, column {name!r}: {twins.iloc[0]!r} differs "
                f"from {first!r} only in how it is typed. Correct it or, to keep them apart, {declare}"
            )


def _ends_in_its_sum(numbers: "pd.Series") -> bool:
    *rest, last = numbers.astype(float).fillna(0)
    is_telling = np.count_nonzero(rest) >= FEWEST_SUMMANDS and min(rest) >= 0
    return bool(is_telling and np.isclose(sum(rest), last, 1e-9, 0))


def _look_like_numbers(cells: "pd.Series") -> bool:
    return any(re.fullmatch(NUMBER_LIKE, cell) for cell in cells.unique())


def _quoted(name: Any) -> str:
    return str(name) if str(name).isidentifier() else f"`{name}`"
