"""Cutting CSV text at row ends, and mending the quotes that polars would refuse or misread."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from bigs.errors import BigsError
from bigs.readers.sources import MAX_LINE_BYTES, Chunk, count_lines

QUOTE_REMEDY = "If quotes are ordinary characters in this file, set quote: none."


def whole_rows(chunks: Iterable[Chunk], file: str, separator: str, quote: str) -> Iterator[Chunk]:
    """The same lines, in chunks of whole rows whose quotes all follow RFC 4180."""
    rest = Chunk(b"", 0)
    for chunk in chunks:
        data, line = Chunk(rest.data + chunk.data, rest.first_line) if rest.data else chunk
        rest = Chunk(b"", 0)
        if quote and quote.encode() in data:
            if not _is_regular(data, separator, quote):
                data = _mended(Chunk(data, line), file, separator, quote)
            cut = _last_row_end(data, quote.encode())
            if cut < len(data):
                data, rest = data[:cut], Chunk(data[cut:], line + count_lines(data[:cut]))
        if data:
            yield Chunk(data, line)
        if len(rest.data) > MAX_LINE_BYTES:
            break
    if rest.data:
        raise BigsError(f"{file}, line {rest.first_line}: a quote is opened and not closed. {QUOTE_REMEDY}")


def quoted_cell_pattern(separator: str, quote: str) -> tuple[str, str]:
    """Regular expressions for the padding round a cell, and for what stands between its quotes."""
    mark = re.escape(quote)
    return "[{}]*+".format(" \t".replace(separator, "")), f"(?:[^{mark}]++|{mark}{mark})*+"


def _is_regular(data: bytes, separator: str, quote: str) -> bool:
    """Whether every opening quote starts a cell and every closing one ends it, doubled quotes aside."""
    text = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(text == ord(quote))
    is_edge = np.zeros(256, bool)
    is_edge[[ord(separator), ord("\n"), ord(quote)]] = True
    # Before the first byte, the index wraps round to the final line feed.
    return bool(is_edge[text[quotes[::2] - 1]].all() and is_edge[text[quotes[1::2] + 1]].all())


def _mended(chunk: Chunk, file: str, separator: str, quote: str) -> bytes:
    """Strip the padding round quoted cells, and enclose the cells that hold a bare quote, such as 5" disk."""
    padding, inside = quoted_cell_pattern(separator, quote)
    mark, ends = re.escape(quote), re.escape(separator) + r"\n"
    cell = (
        rf"(?<![^{ends}])(?:{padding}(?:(?P<quoted>{mark}{inside}(?:{mark}|\Z)){padding}(?![^{ends}])"
        rf"|(?P<broken>{mark}))|[^{ends}{mark}]*+{mark}[^{ends}]*+)"
    )
    single = quote.encode()

    def mend(match: re.Match[bytes]) -> bytes:
        if match["broken"]:
            line = chunk.first_line + chunk.data.count(b"\n", 0, match.start())
            raise BigsError(
                f"{file}, line {line}: a cell starts with a quote but does not end with one. {QUOTE_REMEDY} "
                "Otherwise, double the quotes within the cell."
            )
        return match["quoted"] or single + match[0].replace(single, single * 2) + single

    return re.sub(cell.encode(), mend, chunk.data)


def _last_row_end(data: bytes, quote: bytes) -> int:
    end = len(data)
    is_open = np.count_nonzero(np.frombuffer(data, np.uint8) == ord(quote)) % 2
    while is_open:
        start = data.rfind(b"\n", 0, data.rfind(quote, 0, end)) + 1
        is_open ^= data.count(quote, start, end) % 2
        end = start
    return end
