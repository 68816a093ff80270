"""A column of text as numbers, truth values or labels. What could be misread is refused."""

import argparse
import re

import pandas as pd

from cigopt.errors import InputError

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
# More labels than this, most of them used once, are names or dates and not groups.
MANY_LABELS = 12


def read(
    cells: pd.Series, given: argparse.Namespace, is_label: bool, may_be_text: bool
) -> pd.Series:
    """`cells` has the column's name, and each row's line in the file for its label."""
    cells = cells.mask(cells.isin([*BLANK, *given.missing]))
    present = cells.dropna()
    if present.empty:
        raise InputError(f"{given.file}: the column {cells.name!r} holds no values")
    if present.str.lower().isin(TRUTH).all():
        return cells.str.lower().map(TRUTH).astype("boolean")
    if not is_label and (meant := ~present.str.lower().isin(NO_NUMBER)).any():
        present = present[meant]
    is_number = present.str.fullmatch(_pattern(given.decimal, given.thousands))
    if is_number.all():
        return _numbers(present, given).reindex(cells.index)
    cells = cells.str.normalize("NFC")
    if is_label:
        return cells
    looks_numeric = (re.fullmatch(NUMBER_LIKE, cell) for cell in present.unique())
    if is_number.any() or not may_be_text or any(looks_numeric):
        raise _not_a_number(present[~is_number], cells.index[-1], given, may_be_text)
    _require_groups(cells.dropna(), given)
    return cells


def _pattern(decimal: str, thousands: str | None) -> str:
    """pandas would take "1,5" for 15, wherever a thousands mark stands."""
    whole, mark = "[0-9]+", re.escape(decimal)
    if thousands:
        gap = SPACES if thousands.isspace() else re.escape(thousands)
        whole = f"(?:[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{3}})+|[0-9]+)"
    return f"[-+\N{MINUS SIGN}]?(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?"


def _numbers(present: pd.Series, given: argparse.Namespace) -> pd.Series:
    text = present.str.replace("\N{MINUS SIGN}", "-")
    if given.thousands:
        text = text.str.replace(f"{SPACES}|{re.escape(given.thousands)}", "", regex=True)
    numbers = text.str.replace(given.decimal, ".").astype(float)
    # Codes are whole, and would otherwise name their levels 1.0, 2.0, ...
    if text.str.fullmatch("[-+]?[0-9]{1,15}").all():
        return numbers.astype("Int64")
    if text.str.fullmatch("[0-9]+").all() and text.nunique() > numbers.nunique():
        raise InputError(
            f"{given.file}: the codes in {present.name!r} are too long to be told apart as numbers; "
            f"put a letter before each"
        )
    return numbers


def _not_a_number(
    strays: pd.Series, last: int, given: argparse.Namespace, may_be_text: bool
) -> InputError:
    name, row, value = strays.name, strays.index[0], strays.iloc[0]
    own, other = given.decimal, ",."[given.decimal == ","]
    readings = {f"--decimal {other!r} if that is its decimal mark": _pattern(other, None)}
    for mark in (other, " ", "'"):
        readings[f"--thousands {mark!r} if that groups thousands"] = _pattern(own, mark)
    if fits := [fix for fix, pattern in readings.items() if re.fullmatch(pattern, value)]:
        fix = f"Pass {', or '.join(fits)}"
    elif re.fullmatch(_pattern(other, own), value):
        fix = f"Pass --decimal {other!r} --thousands {own!r}"
    elif value == name:
        fix = "Delete this second row of names"
    else:
        fix = f"Correct it, or pass --missing={value!r} if it marks a missing value"
        if strays.nunique() > 3:
            fix = "Save the column as plain numbers"
        elif row == last:
            fix += ", or --skip-footer if the data end above it"
        fix += f"; if the column holds categories, {_declare(name)}" * may_be_text
    more = f" (nor are {len(strays) - 1:,} more in that column)" * (len(strays) > 1)
    return InputError(
        f"{given.file}, line {row}, column {name!r}: {value!r} is not a number{more}. {fix}"
    )


def _require_groups(labels: pd.Series, given: argparse.Namespace) -> None:
    name, distinct = labels.name, labels.drop_duplicates()
    if len(distinct) > max(MANY_LABELS, len(labels) / 2):
        raise InputError(
            f"{given.file}, column {name!r}: {len(distinct):,} of {len(labels):,} values are different "
            f"words, such as {distinct.iloc[0]!r}. If they are categories, {_declare(name)}"
        )
    keys = distinct.str.normalize("NFKC").str.casefold().str.rstrip(".").str.split().str.join(" ")
    if len(twins := distinct[keys.duplicated()]):
        first = distinct[keys == keys[twins.index[0]]].iloc[0]
        raise InputError(
            f"{given.file}, line {twins.index[0]}, column {name!r}: {twins.iloc[0]!r} differs from "
            f"{first!r} only in how it is typed. Correct it or, to keep them apart, {_declare(name)}"
        )


def _declare(name: str) -> str:
    return f"write C({name if name.isidentifier() else f'`{name}`'}) in the formula"
