"""A CSV file's separator, decimal mark, title and header, judged from its first lines."""

import re
from dataclasses import dataclass

from bigs.errors import BigsError
from bigs.readers.batch import MAX_COLUMNS, Layout, quoted
from bigs.readers.csv_head import (
    HEAD_LINES,
    NUMBER,
    Row,
    choose_separator,
    head_of,
    split_rows,
    usual_width,
)
from bigs.readers.csv_header import find_start, has_names
from bigs.readers.names import column_names, known_names
from bigs.readers.options import NO_SEPARATOR, SEPARATORS, ParserOptions
from bigs.readers.sources import Chunk
from bigs.table.schema import Schema

_TEXT_HEADERS = {
    "body",
    "comment",
    "content",
    "message",
    "messages",
    "review",
    "sentence",
    "sms",
    "text",
    "tweet",
}


@dataclass(frozen=True)
class CsvForm:
    layout: Layout
    separator: str
    quote: str
    decimal_comma: bool
    cells: int
    """In each row. More than the columns when rows end in a separator."""
    first_line: int
    """Where the rows start."""


def detect_form(file: str, chunk: Chunk, options: ParserOptions, expected: Schema | None) -> CsvForm | None:
    """None if the text is blank. `expected` is the schema that the file is to be matched to."""
    head = head_of(chunk.data)
    if "\0" in head[:4]:
        raise BigsError(f"{file} is not {options.encoding} text. Set encoding, such as encoding: utf-16-le.")
    quote = options.quote_mark
    separator, rows = choose_separator(head, chunk.first_line, options)
    if not rows:
        return None
    names = known_names(options, expected)
    if expected and options.separator in (None, NO_SEPARATOR) and _holds_raw_text(rows, names, expected):
        _check_raw_text(file, rows, separator, names, options)
        separator, rows = NO_SEPARATOR, split_rows(head, chunk.first_line, NO_SEPARATOR, quote)
        if not options.header and not has_names(rows[0], names):
            layout = Layout(file, "a text per line", (expected.columns[0].name,), has_header=False)
            return CsvForm(layout, separator, options.quote or "", False, 1, chunk.first_line)
    if not options.separator and re.match(r'[\s\[]*\{\s*"[^"\n]*"\s*:', head):
        raise BigsError(f"{file} is JSON. Write it as CSV, LIBSVM or Parquet.")
    if max(len(row.cells) for row in rows) > MAX_COLUMNS:
        raise BigsError(f"{file} has more than {MAX_COLUMNS:,} columns. Write such wide data as LIBSVM.")

    start, has_header = find_start(file, rows, names, options, expected)
    first, body = rows[start], rows[start + has_header :]
    cells, width = _widths(first, body, has_header, expected)
    header = (first.cells + [""] * width)[:width] if has_header else None
    decimal_comma = (
        options.decimal == "comma" if options.decimal else _has_decimal_commas(file, body, separator)
    )
    spelled = {mark: word for word, mark in SEPARATORS.items()}.get(separator, f'"{separator}"')
    form = [
        "one column" if separator == NO_SEPARATOR else f"{spelled}-separated",
        "with a header" if has_header else "no header",
        *["decimal commas"] * decimal_comma,
        *["an empty last column left out"] * (cells > width),
    ]
    lines = head.split("\n", first.line - chunk.first_line)
    skipped = {row.line: lines[row.line - chunk.first_line] for row in rows[:start]}
    columns = column_names(file, header, width, options, expected)
    layout = Layout(file, ", ".join(form), columns, has_header, skipped=skipped)
    first_line = first.next_line if has_header else first.line
    return CsvForm(layout, separator, quote, decimal_comma, cells, first_line)


def _holds_raw_text(rows: list[Row], names: set[str], expected: Schema) -> bool:
    """Whether a file for a model of one text column is bare texts, whose commas separate nothing."""
    if [column.kind for column in expected.columns] != ["text"]:
        return False
    width, share = usual_width(rows)
    if (
        any(len(row.cells) == width > 1 and has_names(row, names) for row in rows[:HEAD_LINES])
        and share > 0.5
    ):
        return False
    label, columns = expected.label, len(expected.file_columns)
    if label is None or label.position is None or width != columns:
        return not (share == 1 and len(rows) > 2 and width in (columns, columns - 1))
    cells = [row.cells[label.position] if len(row.cells) == width else "?" for row in rows]
    labelled = sum(
        not cell or cell in label.values or (label.is_numeric and bool(NUMBER.fullmatch(cell)))
        for cell in cells
    )
    return labelled < len(rows) / 2 and not (share == 1 and len(set(cells)) * 5 <= len(rows))


def _check_raw_text(
    file: str, rows: list[Row], separator: str, names: set[str], options: ParserOptions
) -> None:
    """Refuse what may as well be a table, or have a header, whose names the model does not know."""
    width, share = usual_width(rows)
    if separator != " " and width > 1 and share == 1 and len(rows) > 2:
        raise BigsError(
            f"{file} may be a table of {width:,} columns, or hold a text on each line. For bare texts, set "
            f"separator: none. For a table, set separator and header, and name its columns as the model does."
        )
    if options.header is None and not has_names(rows[0], names) and has_names(rows[0], _TEXT_HEADERS):
        raise BigsError(
            f"{file}, line {rows[0].line}: {quoted(rows[0].cells[0])} may be a header or a text. "
            "Set header: true or header: false."
        )


def _widths(first: Row, body: list[Row], has_header: bool, expected: Schema | None) -> tuple[int, int]:
    """The cells of a row, and how many are columns: a separator at the end of each line makes none."""
    cells = len(first.cells)
    if not has_header and expected and 0 <= len(expected.file_columns) - cells <= 1:
        return cells, cells
    width = cells
    while not any(any(row.cells[width - 1 : width]) for row in (first, *body)):
        width -= 1
    if (
        has_header
        and body
        and len(body[0].cells) >= width
        and not any(any(row.cells[cells:]) for row in body)
    ):
        cells = len(body[0].cells)
    return cells, width


def _has_decimal_commas(file: str, rows: list[Row], separator: str) -> bool:
    """True only on evidence. A doubtful 1,234 is then refused with its line and the `decimal` key."""
    text = "\n".join("\n".join(row.cells) for row in rows)
    if re.search(r"(?m)^[-+]?(\d*\.(\d\d?|\d{4,})|(0|\d{4,})?\.\d+|\d\.\d+[eE][-+]?\d+)$", text):
        return False
    commas = re.findall(r"(?m)^[-+]?(\d*,\d+)(?:[eE][-+]?\d+)?$", text) if "," in text else []
    if separator != ";":
        return not all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", number) for number in commas)
    # Where semicolons separate cells, points commonly separate thousands.
    if not commas and (doubtful := re.search(r"(?m)^[-+]?\d{1,3}\.\d{3}$", text)):
        line = next(row.line for row in rows if doubtful[0] in "\n".join(row.cells))
        raise BigsError(
            f"{file}, line {line}: the point in {quoted(doubtful[0])} may mark decimals or thousands. "
            "Set decimal: point for decimals, or decimal: comma for thousands."
        )
    return bool(commas)
