"""The first lines of a CSV file as cells, and the separator that splits them best."""

import re
from collections import Counter
from typing import NamedTuple

from bigs.readers.batch import MAX_COLUMNS
from bigs.readers.csv_quotes import quoted_cell_pattern
from bigs.readers.options import NO_SEPARATOR, SEPARATORS, ParserOptions

_HEAD_BYTES = 2**16
HEAD_LINES = 40
NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?(?<!,)|[-+]?inf(inity)?", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    next_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def single_spaced(data: bytes) -> bytes:
    """Columns that are aligned with spaces or tabs, with one space between them."""
    data = data.replace(b"\t", b" ")
    while b"  " in data:
        data = data.replace(b"  ", b" ")
    return data.replace(b"\n ", b"\n").replace(b" \n", b"\n").removeprefix(b" ")


def head_of(data: bytes) -> str:
    end = lines = 0
    while end < len(data) and (lines < HEAD_LINES or end < _HEAD_BYTES) and lines < 1_000:
        start, end = end, data.index(b"\n", end) + 1
        lines += bool(data[start:end].strip(b"\n\t ,;"))
    return data[:end].decode()


def split_rows(head: str, line: int, separator: str, quote: str) -> list[Row]:
    """The rows that are not blank. Faulty quotes pass here, to be reported when rows are parsed."""
    if separator == " ":
        head = single_spaced(head.encode()).decode()
    padding, inside = quoted_cell_pattern(separator, quote or '"')
    mark, ends = re.escape(quote), re.escape(separator) + r"\n"
    cell = re.compile(f"(?:{padding}{mark}({inside}){mark}{padding}|([^{ends}]*))([{ends}])")
    rows, position = [], 0
    while position < len(head):
        end = head.index("\n", position) + 1
        cells = head[position:end].split(separator, MAX_COLUMNS)
        if quote and quote in head[position:end]:
            cells = []
            for match in cell.finditer(head, position):
                cells.append(match[2] or (match[1] or "").replace(quote * 2, quote))
                end = match.end()
                if match[3] == "\n" or len(cells) > MAX_COLUMNS:
                    break
        row = Row(line, line + head.count("\n", position, end), [text.strip() for text in cells])
        if any(row.cells):
            rows.append(row)
        line, position = row.next_line, end
    return rows


def usual_width(rows: list[Row]) -> tuple[int, float]:
    """The commonest number of cells above one, and the share of the rows that have it."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1 and row.cells[0][:1] != "#")
    width, count = widths.most_common(1)[0] if widths else (1, 0)
    comments = sum(row.cells[0][:1] == "#" and len(row.cells) != width for row in rows)
    return width, count / max(len(rows) - comments, 1)


def choose_separator(head: str, line: int, options: ParserOptions) -> tuple[str, list[Row]]:
    declared = re.match(r'"?sep=(.)"?\n', head)
    given = options.separator or (declared and declared[1].isascii() and declared[1])
    if given:
        return given, split_rows(head, line, given, options.quote_mark)
    splits = {
        mark: split_rows(head, line, mark, options.quote_mark) for mark in SEPARATORS.values() if mark in head
    }

    def merit(mark: str) -> tuple[float, float]:
        cells = [cell for row in splits[mark][-5:] for cell in row.cells[:100]]
        numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in cells) / max(len(cells), 1)
        share = usual_width(splits[mark])[1]
        # Spaces also stand between words, so they win only between numbers or for want of a rival.
        if mark == " " and numbers <= 0.5:
            return (0.45 if share >= 0.9 else 0), 0
        return share, numbers

    best = max(splits, key=merit, default=None)
    if best is None or merit(best)[0] < 0.3:
        return NO_SEPARATOR, split_rows(head, line, NO_SEPARATOR, options.quote_mark)
    return best, splits[best]
