"""Telling a CSV file's title and header from its data."""

import itertools
import re

from bigs.errors import BigsError
from bigs.readers.batch import quoted
from bigs.readers.cells import MISSING_NUMBERS
from bigs.readers.csv_head import HEAD_LINES, NUMBER, Row, usual_width
from bigs.readers.options import ParserOptions
from bigs.table.schema import Schema

_DATE = re.compile(r"\d{1,4}[-/]\d\d?[-/]\d{1,4}([ T]\d.*)?")


def find_start(
    file: str, rows: list[Row], names: set[str], options: ParserOptions, expected: Schema | None
) -> tuple[int, bool]:
    """The table's first row, and whether it is a header."""
    width = usual_width(rows)[0]
    table = [row for row in rows if len(row.cells) == width] or rows
    used = sum(map(any, zip(*(row.cells for row in table), strict=False)))
    titles = _padded_titles(rows, used)
    while titles < len(rows) - 1 and _is_title(rows[titles], width):
        titles += 1
    if options.header is False or (options.header and options.skip_rows):
        return (0 if options.skip_rows else titles), bool(options.header)
    for index, row in enumerate(rows[titles:HEAD_LINES], titles):
        fits = used <= len(row.cells) and not any(row.cells[width:])
        if fits and (row.filled > used / 2 or all(row.cells[1:used])):
            below = [other for other in table if other.line > row.line]
            if options.header or _is_header(file, row, below, names, expected):
                return index, True
            break
    first = rows[titles]
    return titles, options.header or has_names(first, names)


def has_names(row: Row, names: set[str]) -> bool:
    return any(cell.casefold() in names for cell in row.cells)


def _padded_titles(rows: list[Row], used: int) -> int:
    """How many rows are a spreadsheet's title: words that stop short of the last column, then a blank row."""
    for count, (row, first, second) in enumerate(zip(rows[:HEAD_LINES], rows[1:], rows[2:], strict=False), 1):
        if not row.cells[0] or _is_value(row.cells[0]) or any(row.cells[max(used - 1, 0) :]):
            break
        if row.next_line < first.line and first.next_line == second.line and first.filled == used:
            return count
    return 0


def _is_title(row: Row, width: int) -> bool:
    is_prose = len(row.cells) == 1 and not _is_value(row.cells[0].split()[0].strip(",;"))
    is_prose |= len(row.cells) == 1 and sum(map(str.isalpha, row.cells[0])) > len(row.cells[0]) / 2
    return len(row.cells) != width and (is_prose or row.cells[0].startswith(("#", "sep=")))


def _is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or _DATE.fullmatch(cell))


def _is_header(file: str, row: Row, below: list[Row], names: set[str], expected: Schema | None) -> bool:
    columns = list(zip(row.cells, zip(*(other.cells for other in below), strict=True), strict=False))
    if has_names(row, names) and not any(top.casefold() in names and top in cells for top, cells in columns):
        return True
    if expected is not None:
        return _is_header_without_words(row, columns, expected)
    if not below:
        return not any(map(_is_value, row.cells))
    over_values = [
        top for top, cells in columns if _holds_values(cells) and top.lower() not in MISSING_NUMBERS
    ]
    words = [top for top in over_values if not _is_value(top)]
    numbers = [top for top in over_values if _is_value(top)]
    # Names that count up: years, or the 0, 1, 2 that pandas gives to columns.
    counts_up = (
        len(numbers) > 1
        and all(map(str.isdecimal, numbers))
        and all(int(after) == int(before) + 1 for before, after in itertools.pairwise(numbers))
    )
    if words and len(words) < len(numbers) and not counts_up:
        raise BigsError(
            f"{file}, line {row.line}: {quoted(words[0])} stands above numbers, but the row has numbers too. "
            "Set header: true if it names the columns; otherwise mend the cell, or set header: false."
        )
    if over_values:
        above_decimals = any(top in numbers and all("." in cell for cell in cells) for top, cells in columns)
        return bool(words) or (counts_up and numbers[0] == "0" and above_decimals and len(below) > 2)
    return not any(top and (top in cells or _is_phrase_among_phrases(top, cells)) for top, cells in columns)


def _is_phrase_among_phrases(top: str, cells: tuple[str, ...]) -> bool:
    return len(top.split()) > 2 and any(len(cell.split()) > 2 for cell in cells)


def _is_header_without_words(row: Row, columns: list[tuple[str, tuple[str, ...]]], expected: Schema) -> bool:
    """A header in which no known word stands: its names are numbers, or are all other than expected."""
    known = set(row.cells) <= set(expected.file_columns)
    if expected.has_header and known and len(set(row.cells)) >= max(len(expected.file_columns) - 1, 2):
        return True
    has_words_above_values = any(
        _holds_values(cells) and top.lower() not in MISSING_NUMBERS for top, cells in columns
    )
    expects_values = not expected.columns or any(column.is_number for column in expected.columns)
    return has_words_above_values and expects_values and not any(map(_is_value, row.cells))


def _holds_values(cells: tuple[str, ...]) -> bool:
    present = [cell for cell in cells[:HEAD_LINES] if cell.lower() not in MISSING_NUMBERS]
    others = sum(not _is_value(cell) for cell in present)
    return bool(present) and others <= min(2, len(present) / 2)
