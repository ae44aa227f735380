"""Cells of CSV in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

# Both Python and polars match these.
CSV_FORMULA = r"^\s*[=+\-@\t\r]"
CSV_NUMBER = r" *[+-]?[.,]?[0-9][0-9.,]*([eE][+-]?[0-9]+)?%? *"
CSV_QUOTED = r'[",\r\n]'


def spreadsheet_text(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe, which keeps it text."""
    is_formula = re.match(CSV_FORMULA, text) and not re.fullmatch(CSV_NUMBER, text)
    return f"'{text}" if is_formula else text


def csv_cell(value: object) -> str:
    """Not by the csv module, which before Python 3.13 leaves a carriage return without quotes."""
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = spreadsheet_text(value)
    return '"' + text.replace('"', '""') + '"' if re.search(CSV_QUOTED, text) else text


def csv_lines(rows: Iterable[Sequence[Any]]) -> str:
    return "".join(",".join(map(csv_cell, row)) + "\n" for row in rows)
