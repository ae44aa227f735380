"""A model's table as an Excel workbook, with a sheet for each term."""

import io
import re
from collections import defaultdict
from itertools import count
from typing import Any

from bigs.errors import BigsError, require_extra
from bigs.model.table.writing import Table

# Excel's limits.
_NAME_LENGTH, _MOST_ROWS, _MOST_CHARACTERS = 31, 2**20, 2**15 - 1
_NOT_IN_NAMES = r"[\[\]:/\\?\x00-\x1f\ufffe-\U0010ffff]"
_ESCAPED = r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)"
"""What XML cannot hold, and what would be taken for the escape of that."""
_TEXT_WIDTH, _NUMBER_WIDTH = 22, 13


def to_workbook(table: Table) -> bytes:
    require_extra("excel", "openpyxl", "Writing a workbook")
    import openpyxl

    by_term: dict[int | None, list[tuple[Any, ...]]] = defaultdict(list)
    for term, row in zip(table.sheets, table.rows(), strict=True):
        by_term[term].append(row)
    longest = max(len(_escaped(text)) for texts in table.texts.values() for text in texts)
    if max(map(len, by_term.values())) >= _MOST_ROWS or longest > _MOST_CHARACTERS:
        raise BigsError("A term has more levels, or longer ones, than a sheet holds. Name a .csv file.")
    book, taken = openpyxl.Workbook(write_only=True), {"history"}  # Excel keeps that name for itself
    for rows in by_term.values():
        sheet = book.create_sheet(_sheet_name(rows[0][0], taken))
        sheet.freeze_panes = "A2"
        for at, name in enumerate(table.header):
            width = _TEXT_WIDTH if name in table.texts else _NUMBER_WIDTH
            sheet.column_dimensions[chr(ord("A") + at)].width = width
        for row in [tuple(table.header), *rows]:
            sheet.append([_text(sheet, value) if isinstance(value, str) else value for value in row])
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def _text(sheet: Any, text: str) -> Any:
    """A cell that is no formula, and in which what is typed later does not become a date."""
    from openpyxl.cell import WriteOnlyCell

    cell = WriteOnlyCell(sheet, _escaped(text) or None)
    cell.number_format = "@"
    if text:
        cell.data_type = "s"
    return cell


def _escaped(text: str) -> str:
    return re.sub(_ESCAPED, lambda found: f"_x{ord(found[0]):04X}_", text)


def _sheet_name(term: str, taken: set[str]) -> str:
    """It is added to `taken`, in which letter case does not count."""
    words = re.sub(_NOT_IN_NAMES, " ", term.replace("*", " × ")).strip("' ") or "term"
    ends = (f" ({number})" if number > 1 else "" for number in count(1))
    names = (words[: _NAME_LENGTH - len(end)].rstrip("' ") + end for end in ends)
    name = next(name for name in names if name.casefold() not in taken)
    taken.add(name.casefold())
    return name
