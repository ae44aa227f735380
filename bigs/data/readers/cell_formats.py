"""Which columns of a sheet show percentages. calamine, which reads the cells, does not give their formats."""

import io
import itertools
import re
import warnings
from collections.abc import Sequence

# Among so many of a column's first numbers, a title or a stray format is outvoted.
_SAMPLED_NUMBERS = 100
# In a number format, a sign that is quoted, escaped or used as padding does not multiply by 100.
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')


def percent_columns(content: bytes, sheet: str, columns: Sequence[Sequence[object]]) -> dict[int, int] | None:
    """For each such column, the row of its first percentage. None if the formats cannot be read.

    Rows and columns count from 0 at A1.
    """
    sampled = [_first_numbers(cells) for cells in columns]
    height = max(itertools.chain(*sampled), default=0) + 1
    read_formats = _xlsx_formats if content.startswith(b"PK") else _xls_formats
    try:
        formats = read_formats(content, sheet, height)
    except Exception:  # Any kind is raised for .ods, .xlsb, and the faulty styles that some programs write.
        return None
    first_rows = {}
    for column, rows in enumerate(sampled):
        percentages = [row for row in rows if "%" in _LITERAL.sub("", formats.get((row, column), ""))]
        if percentages and 2 * len(percentages) >= len(rows):
            first_rows[column] = percentages[0]
    return first_rows


def _first_numbers(cells: Sequence[object]) -> list[int]:
    rows = (row for row, cell in enumerate(cells) if type(cell) in (int, float))
    return list(itertools.islice(rows, _SAMPLED_NUMBERS))


def _xlsx_formats(content: bytes, sheet: str, height: int) -> dict[tuple[int, int], str]:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # They are about what saving would lose.
        cells = openpyxl.load_workbook(io.BytesIO(content), read_only=True, keep_links=False)[sheet]
        cells.reset_dimensions()  # Some programs state a wrong size.
        return {
            (row, column): cell.number_format or ""
            for row, line in enumerate(cells.iter_rows(max_row=height))
            for column, cell in enumerate(line)
        }


def _xls_formats(content: bytes, sheet: str, height: int) -> dict[tuple[int, int], str]:
    import xlrd

    book = xlrd.open_workbook(file_contents=content, formatting_info=True, logfile=io.StringIO())
    cells = book.sheet_by_name(sheet)
    return {
        (row, column): book.format_map[book.xf_list[cell.xf_index].format_key].format_str or ""
        for row in range(min(height, cells.nrows))
        for column, cell in enumerate(cells.row(row))
    }
