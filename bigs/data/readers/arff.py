"""Weka's ARFF. The rows are rewritten as CSV, and then given the declared types.

SciPy's reader holds all rows in memory, takes no strings or accents, and knows few of the date patterns.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import polars as pl

from bigs.data.readers.cells import as_categorical, as_categories, as_text
from bigs.data.readers.csv_rows import read_csv_rows
from bigs.data.readers.options import ParserOptions
from bigs.data.readers.parsed import FileInfo, ParsedRows, UnparsedRows, first_true
from bigs.data.readers.sources import TextChunk
from bigs.data.schema import MISSING_CATEGORY, Schema
from bigs.errors import BigsError
from bigs.wording import quoted

_START = re.compile(rb"(?:\s*+%[^\n]*+)*+\s*+@relation\s", re.IGNORECASE)
_DATA = re.compile(rb"(?im)^[ \t]*@data[ \t]*(%.*)?$")
_QUOTED = r"""'(?:[^'\\\n]++|\\.)*+'|"(?:[^"\\\n]++|\\.)*+\""""
_ATTRIBUTE = re.compile(
    rf"(?i)@attribute\s+(?P<name>{_QUOTED}|[^\s{{]+)\s*(?:(?:numeric|real|integer|string)\b.*"
    rf"|date(?:\s+(?P<pattern>{_QUOTED}|[^\s%][^%]*))?|\{{(?P<values>(?:{_QUOTED}|[^}}])*+)\}})\s*(?:%.*)?"
)
_VALUE = re.compile(rf"{_QUOTED}|[^,\s][^,\t]*")
# What a row has that CSV lacks, or writes in another way. The lookahead only makes the search quicker.
_SPECIAL = re.compile(
    r"""(?=['"{%\t\\ ])(?:"""
    rf"""(?<![^\s,])(?P<quoted>{_QUOTED})|(?P<fault>(?<![^\s,])['"{{])|(?P<comment>%.*)"""
    r"|(?P<tab>(?<=[^\s,]) *+\t[ \t]*+(?=[^\s,%]))|\\)"
)
_ESCAPES = {r"\n": "\n", r"\r": "\r", r"\t": "\t", r"\?": "?", "\\\\": "\\"}
# The letters of Java's SimpleDateFormat. A run that is not listed means what its single letter does.
_DATE_CODES = {
    "y": "%Y", "yy": "%y", "M": "%m", "MMM": "%B", "MMMM": "%B", "d": "%d", "D": "%j", "E": "%A", "a": "%p",
    "H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%3f", "X": "%#z", "Z": "%#z", "z": "%#z",
}  # fmt: skip
# What Java takes for a part that a pattern leaves out: the letters that give it, its code and its value.
_DATE_DEFAULTS = (
    ("y", "%Y", "1970"),
    ("MD", "%m", "1"),
    ("dD", "%d", "1"),
    ("Hh", "%H", "0"),
    ("m", "%M", "0"),
)


class _Attribute(NamedTuple):
    name: str
    values: list[str] | None
    """If it is nominal."""
    date_pattern: str | None
    """None for the default, ISO 8601, which is told from the cells."""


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
    declarations = data[: start.start()].decode()
    attributes = list(_attributes(file, declarations, first_line))
    if not attributes:
        raise BigsError(f"{file} is ARFF with no @attribute line. Write or copy it again.")
    header = ",".join('"' + attribute.name.replace('"', '""') + '"' for attribute in attributes)
    first = _as_csv(TextChunk(data[start.end() :], first_line + declarations.count("\n")), file)
    rows = itertools.chain(
        [TextChunk(header.encode() + first.data, first.first_line)],
        (_as_csv(chunk, file) for chunk in chunks),
    )
    as_csv = options.changed(
        separator=",",
        quote='"',
        decimal="point",
        header=True,
        skip_rows=1,
        skip_footer=options.skip_footer or 0,
    )
    for unparsed in read_csv_rows(file, rows, as_csv, expected, keep_blank):
        declared = dict(zip(unparsed.info.names, attributes, strict=True))
        nominal = frozenset(name for name, attribute in declared.items() if attribute.values is not None)
        info = replace(unparsed.info, form="ARFF", separator=None, nominal=nominal)
        yield UnparsedRows(info, partial(_typed_rows, unparsed, info, declared, options))


def _attributes(file: str, declarations: str, first_line: int) -> Iterator[_Attribute]:
    for line, text in enumerate(map(str.strip, declarations.split("\n")), first_line):
        if not text.lower().startswith("@attribute"):
            continue
        if not (found := _ATTRIBUTE.fullmatch(text)):
            raise BigsError(
                f"{file}, line {line}: an @attribute must have a name, and be numeric, nominal, a string or a "
                "date. Fix the line."
            )
        values = None if found["values"] is None else list(map(_unquoted, _VALUE.findall(found["values"])))
        yield _Attribute(_unquoted(found["name"]), values, found["pattern"] and _unquoted(found["pattern"]))


def _unquoted(token: str) -> str:
    if not re.fullmatch(_QUOTED, token):
        return token.strip()
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[0], escape[1]), token[1:-1])


def _as_csv(chunk: TextChunk, file: str) -> TextChunk:
    """Only `_ESCAPES` are left, since they would change the lines' numbers or pass for missing values."""

    def rewrite(found: re.Match[str]) -> str:
        if token := found["quoted"]:
            text = token[1:-1]
            if "\\" in text:
                text = re.sub(r"\\(.)", lambda escape: escape[escape[0] not in _ESCAPES], text)
            return r"\?" if text == "?" else '"' + text.replace('"', '""') + '"'
        if found["fault"]:
            line = chunk.first_line + found.string.count("\n", 0, found.start())
            problem = "a quote is opened and not closed. Close it."
            if found[0] == "{":
                problem = "sparse ARFF and weights in braces cannot be read. Save it as LIBSVM or as CSV."
            raise BigsError(f"{file}, line {line}: {problem}")
        return "" if found["comment"] else "," if found["tab"] else "\\\\"

    if not any(mark in chunk.data for mark in b"'\"{%\t\\"):
        return chunk
    return TextChunk(_SPECIAL.sub(rewrite, chunk.data.decode()).encode(), chunk.first_line)


def _typed_rows(
    unparsed: UnparsedRows,
    info: FileInfo,
    declared: dict[str, _Attribute],
    options: ParserOptions,
    numeric: frozenset[str],
) -> ParsedRows:
    parsed = unparsed.parse(numeric - info.nominal)
    # A key, or a model that took the column for something else, overrules a declared date.
    no_dates = {c.name for c in options.known.columns if c.kind != "date"} if options.known else set()
    columns = []
    for name, (_, values, pattern) in declared.items():
        cells = parsed.column(name)
        if cells.dtype == pl.String:
            cells = as_text(cells).replace("?", None).str.replace_many(_ESCAPES)
        if values is not None:
            _check_declared(cells, values, name, parsed, options)
            cells = as_categorical(cells)
        elif pattern and cells.dtype == pl.String and not options.date_format and name not in no_dates:
            cells = _dates(cells, pattern, name, parsed, options)
        columns.append(cells.alias(name))
    return replace(parsed, info=info, frame=pl.DataFrame(columns))


def _check_declared(
    cells: pl.Series, values: list[str], name: str, parsed: ParsedRows, options: ParserOptions
) -> None:
    distinct = cells.unique().drop_nulls()
    known = [*as_categories(pl.Series(values, dtype=pl.String), options), MISSING_CATEGORY]
    if others := distinct.filter(~as_categories(distinct, options).is_in(known)).to_list():
        row = first_true(cells.is_in(others).fill_null(False))
        message = f"{quoted(cells[row])} is not a declared value. Fix it, or add it to the @attribute line."
        raise parsed.error(row, message, name)


def _dates(text: pl.Series, pattern: str, name: str, parsed: ParsedRows, options: ParserOptions) -> pl.Series:
    date_format, letters = "", set()
    for part in re.finditer(r"([A-Za-z])\1*|'((?:[^']|'')*)'|.", pattern):
        if letter := part[1]:
            if letter not in _DATE_CODES:
                raise BigsError(
                    f'{parsed.info.file}, column "{name}": the {letter} of the date format {quoted(pattern)} '
                    "cannot be read. Set dateFormat, such as %d/%m/%Y."
                )
            letters.add(letter)
            date_format += _DATE_CODES.get(part[0], _DATE_CODES[letter])
        else:
            literal = part[0] if part[2] is None else part[2].replace("''", "'") or "'"
            date_format += literal.replace("%", "%%")
    if letters.isdisjoint("yMdD"):
        return text  # A time of day is told from its cells.
    text = text.replace(["", *options.missing], None)
    full = (
        text.str.replace(r"(GMT|UTC)([-+])", "$2").str.replace("GMT|UTC", "+0000") if "z" in letters else text
    )
    for given_by, code, value in _DATE_DEFAULTS:
        if letters.isdisjoint(given_by):
            full, date_format = full + f"|{value}", date_format + f"|{code}"
    dates = full.str.to_datetime(date_format, time_unit="us", strict=False)
    if options.unreadable == "missing":
        return dates.cast(pl.String).fill_null(text)  # The faulty cells are counted when they are encoded.
    if (is_faulty := dates.is_null() & text.is_not_null()).any():
        row = first_true(is_faulty)
        message = f"{quoted(text[row])} is no date of the form {pattern}. Fix it, or set unreadable: missing"
        raise parsed.error(row, message, name)
    return dates
