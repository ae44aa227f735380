"""Weka's ARFF. SciPy reads the declarations, and the rows go through the CSV reader.

SciPy's own reading of rows holds them all in memory, takes no strings or accents, and guesses the quotes from
the first row alone.
"""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import polars as pl

from bigs.errors import BigsError
from bigs.readers.cells import as_categorical, as_text
from bigs.readers.csv_rows import read_csv_rows
from bigs.readers.options import ParserOptions
from bigs.readers.parsed import FileInfo, ParsedRows, UnparsedRows
from bigs.readers.sources import TextChunk
from bigs.table.schema import Schema

_START = re.compile(rb"(?:\s*+%[^\n]*+)*+\s*+@relation\s", re.IGNORECASE)
_DATA = re.compile(rb"(?im)^[ \t]*@data[ \t]*(%.*)?$")
_TEXT_TYPE = re.compile(r"""(?im)^(@attribute\s+(?:'.*?'|".*?"|\S+)\s+)(?:string|date)\b.*$""")


def looks_like_arff(data: bytes) -> bool:
    return bool(_START.match(data))


def read_arff_rows(
    file: str, chunks: Iterator[TextChunk], options: ParserOptions, expected: Schema | None, keep_blank: bool
) -> Iterator[UnparsedRows]:
    data, first_line = next(chunks)
    while not (start := _DATA.search(data)):
        if (following := next(chunks, None)) is None:
            raise BigsError(f"{file} is ARFF with no @data line. Write or copy it again.")
        data += following.data
    declarations, body = data[: start.start()], data[start.end() :]
    types = _attribute_types(file, declarations.decode())
    first_quote = re.search(rb"""(?m)(?:^|,)[ \t]*(['"])""", re.sub(rb"(?m)^[ \t]*%.*", b"", body))
    quote = options.quote or (first_quote[1].decode() if first_quote else "'")
    header = ",".join(quote + name.replace(quote, quote * 2) + quote for name in types)
    first = TextChunk(header.encode() + body, first_line + declarations.count(b"\n"))
    as_csv = options.changed(separator=",", quote=quote, decimal="point", header=True, skip_rows=1)
    rows = (_as_csv(chunk, file, quote.encode()) for chunk in itertools.chain([first], chunks))
    for unparsed in read_csv_rows(file, rows, as_csv, expected, keep_blank):
        declared = zip(unparsed.info.names, types.values(), strict=False)
        nominal = frozenset(name for name, kind in declared if kind == "nominal")
        info = replace(unparsed.info, form="ARFF", separator=None, nominal=nominal)
        yield UnparsedRows(info, partial(_typed_rows, unparsed, info))


def _attribute_types(file: str, declarations: str) -> dict[str, str]:
    from scipy.io import arff

    # Strings and dates are left to be told from their cells, as numbers are.
    text = _TEXT_TYPE.sub(r"\1numeric", re.sub(r"(?m)^[ \t]+|(?<=\})[ \t]*%[^}\n]*$", "", declarations))
    try:
        _, meta = arff.loadarff(io.StringIO(text + "@data\n"))
    except (arff.ArffError, csv.Error, ValueError, IndexError, StopIteration) as error:
        raise BigsError(f"{file} has an @attribute line that cannot be read ({error}). Fix it.") from error
    if not meta.names() or "relational" in meta.types():
        raise BigsError(f"{file} must have attributes that are numeric, nominal, strings or dates.")
    return {name.strip("'\""): kind for name, kind in zip(meta.names(), meta.types(), strict=True)}


def _as_csv(chunk: TextChunk, file: str, quote: bytes) -> TextChunk:
    """Without comments, and with escaped quotes doubled."""
    data = re.sub(rb"(?m)^[ \t]*%.*", b"", chunk.data) if b"%" in chunk.data else chunk.data
    if b"{" in data and (sparse := re.search(rb"(?m)^[ \t]*\{", data)):
        line = chunk.first_line + data.count(b"\n", 0, sparse.start())
        raise BigsError(
            f"{file}, line {line}: sparse ARFF cannot be read. Save it as LIBSVM or as dense ARFF."
        )
    data = re.sub(rb"""\\(['"\\%])""", lambda found: found[1] * (1 + (found[1] == quote)), data)
    return TextChunk(data, chunk.first_line)


def _typed_rows(unparsed: UnparsedRows, info: FileInfo, numeric: frozenset[str]) -> ParsedRows:
    parsed = unparsed.parse(numeric - info.nominal)
    columns = []
    for name in info.names:
        cells = parsed.column(name)
        if cells.dtype == pl.String:
            cells = as_text(cells).replace("?", None)
        columns.append((as_categorical(cells) if name in info.nominal else cells).alias(name))
    return replace(parsed, info=info, frame=pl.DataFrame(columns))
