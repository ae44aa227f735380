"""Turning parsed cells into `Records`, with the features as a schema lays them out."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bigs.data.booleans import boolean_spellings
from bigs.data.calendar import calendar_codes
from bigs.data.date_parts import composed
from bigs.data.readers.cells import (
    UNREADABLE,
    as_categories,
    as_text,
    factorize,
    number_remedy,
    parse_numbers,
)
from bigs.data.readers.dates import ISO_DATE, parse_dates
from bigs.data.readers.matching import check_features
from bigs.data.readers.options import ParserOptions
from bigs.data.readers.parsed import (
    FileInfo,
    ParsedRows,
    UnparsedRows,
    first_true,
)
from bigs.data.readers.roles import role_arrays
from bigs.data.readers.words import Tokens, tokenize, word_features
from bigs.data.readers.zones import instants_and_clocks
from bigs.data.records import MAX_DICTIONARY, Records, joined_dictionary, no_entries
from bigs.data.roles import Roles
from bigs.data.schema import (
    MISSING_CATEGORY,
    Column,
    Schema,
    split_tags,
    stable_hashes,
)
from bigs.errors import BigsError
from bigs.kernels.layout import SparseRows
from bigs.wording import quoted

_NUMPY_INTEGERS = (pl.Int64, pl.Int32, pl.Int16, pl.Int8, pl.UInt8)


class Hashed(NamedTuple):
    """By column, what its cells were hashed to."""

    categories: dict[str, tuple[NDArray[np.uint64], NDArray[np.intp]]]
    """The hashes of those that occur, and each cell's index among them."""
    words: dict[str, Tokens]


class Unreadable(NamedTuple):
    """A column's cells that did not fit its kind, and were taken for missing."""

    cells: int
    example: str


class EncodedRows(NamedTuple):
    parsed: ParsedRows
    records: Records
    """Without labels, row numbers or ranks, which depend on the rows before."""
    missing: Counter[str]
    categories: dict[str, list[str]]
    """By column, those that occur."""
    hashed: Hashed
    unreadable: dict[str, Unreadable]


class RecordBuilder:
    """Holds no state, so that threads can share it."""

    def __init__(
        self,
        schema: Schema,
        options: ParserOptions,
        roles_of: Callable[[FileInfo], Roles],
        unused: Collection[str],
    ) -> None:
        self._unused = unused
        self._schema, self._options, self._roles_of = schema, options, roles_of
        self._numbers = [column for column in schema.columns if column.is_number]
        parts = [Column(name, "numeric") for column in self._numbers for name in column.parts]
        self._columns = {column.name: column for column in (*parts, *self._numbers)}
        self._numeric = frozenset(
            c.name for c in self._columns.values() if c.kind == "numeric" and not c.source
        )

    def encode(self, unparsed: UnparsedRows) -> EncodedRows:
        check_features(unparsed.info, self._schema)
        roles = self._roles_of(unparsed.info)
        parsed = unparsed.parse(
            (self._numeric | set(replace(roles, group=None).columns().values()) - {roles.group}).difference(
                self._schema.forms
            )
        )
        missing: Counter[str] = Counter()
        categories: dict[str, list[str]] = {}
        coded = []
        for column in (column for column in self._schema.columns if column.kind == "categorical"):
            name, cells = column.name, parsed.column(column.file_column)
            distinct, codes = factorize(cells)
            categories[name] = as_categories(distinct, self._options).to_list()
            if column.categories:
                categories[name] = _respelled(categories[name], column.categories, cells.dtype.is_numeric())
            coded.append((stable_hashes(categories[name]), codes))
            if MISSING_CATEGORY in categories[name]:
                is_missing = np.array([category == MISSING_CATEGORY for category in categories[name]])
                missing[name] = int(np.count_nonzero(is_missing.take(codes)))
        calendars: list[NDArray[np.uint16]] = []
        unreadable: dict[str, Unreadable] = {}
        numbers = self._encode_numbers(parsed, missing, calendars, unreadable)
        hashed = Hashed(dict(zip(categories, coded, strict=True)), {})
        entries = parsed.entries or self._count_words(parsed, missing, hashed.words)
        records = Records.of_features(numbers, np.empty((len(parsed), 0), np.uint64), entries)
        records = replace(records, **role_arrays(parsed, roles, self._schema, self._options))
        records = replace(records, calendars=np.column_stack(calendars)) if calendars else records
        return EncodedRows(parsed, _with_categories(records, coded), missing, categories, hashed, unreadable)

    def _encode_numbers(
        self,
        parsed: ParsedRows,
        missing: Counter[str],
        calendars: list[NDArray[np.uint16]],
        unreadable: dict[str, Unreadable],
    ) -> NDArray[np.float32]:
        """It adds to `missing` and `unreadable`, and to `calendars` for each date."""
        rows, width = len(parsed), len(self._numbers)
        if not width or not rows:
            calendars += [np.empty(0, np.uint16) for column in self._numbers if column.kind == "date"]
            return np.empty((rows, width), np.float32)
        numbers = np.empty((rows, width), np.float32, order="F")  # It is filled a column at a time.

        # The columns that read one cell are next to each other.
        @lru_cache(maxsize=1)
        def read(name: str) -> NDArray[np.float64]:
            cells = parsed.column(name)
            found = self._parse(cells, self._columns[name], parsed.decimal_comma)
            if not found.has_nulls():
                return found.to_numpy()
            row = first_true(found.is_null())
            if self._options.unreadable == "refuse" and name not in self._unused:
                raise self._refusal(parsed, row, self._columns[name])
            unreadable[name] = Unreadable(found.null_count(), f"{quoted(cells[row])} in {parsed.place(row)}")
            return found.to_numpy()

        @lru_cache(maxsize=1)
        def split(name: str, separator: str) -> tuple[list[set[str]], NDArray[np.intp]]:
            distinct, codes = factorize(parsed.column(name))
            return [split_tags(cell, separator) for cell in as_categories(distinct, self._options)], codes

        with np.errstate(over="ignore"):
            for place, column in enumerate(self._numbers):
                if column.separator:
                    tags, codes = split(column.file_column, column.separator)
                    numbers[:, place] = np.array([column.tag in some for some in tags]).take(codes)
                    continue
                if column.parts:
                    values = self._composed(parsed, column, list(map(read, column.parts)), unreadable)
                    calendars.append(calendar_codes(values))
                else:
                    values = column.from_numbers(read(column.file_column))
                if column.kind == "date" and not column.parts:
                    values, clocks = instants_and_clocks(values, parsed.column(column.name), column.zone)
                    calendars.append(calendar_codes(clocks))
                numbers[:, place] = values - np.float64(column.offset) if column.offset else values
        if not np.isfinite(numbers).all():
            if (infinite := np.isinf(numbers)).any():
                row = int(np.nonzero(infinite)[0].min())
                name = self._numbers[first_true(infinite[row])].name
                message = "is not within ±3.4e38. Fix it, or list it in the missing key."
                raise parsed.error(row, f"{quoted(parsed.column(name)[row])} {message}", name)
            is_missing = np.isnan(numbers)
            numbers[is_missing] = np.nan  # One bit pattern, however it was spelled.
            for column, count in zip(self._numbers, is_missing.sum(axis=0).tolist(), strict=True):
                missing[column.name] = count
        return np.ascontiguousarray(numbers)

    def _composed(
        self,
        parsed: ParsedRows,
        column: Column,
        parts: list[NDArray[np.float64]],
        unreadable: dict[str, Unreadable],
    ) -> NDArray[np.float64]:
        """A date that nobody asked for must not refuse the file, so an impossible one is then missing."""
        seconds = composed(dict(zip(column.units, parts, strict=True)))
        if (is_impossible := np.isnan(seconds) & ~np.isnan(parts).any(axis=0)).any():
            row = first_true(is_impossible)
            cells = ", ".join(f"{name} {part[row]:g}" for name, part in zip(column.parts, parts, strict=True))
            if self._options.time_columns and self._options.unreadable == "refuse":
                raise parsed.error(row, f"{cells} is no date. Fix it, or set time: none. {UNREADABLE}")
            unreadable[column.name] = Unreadable(int(is_impossible.sum()), f"{cells} in {parsed.place(row)}")
        return seconds

    def _parse(self, cells: pl.Series, column: Column, decimal_comma: bool) -> pl.Series:
        """With null for a cell that does not fit."""
        options = self._options
        if column.kind == "numeric":
            if (cells.dtype.is_float() or cells.dtype in _NUMPY_INTEGERS) and not options.missing:
                return cells.cast(pl.Float64).fill_null(np.nan) if cells.has_nulls() else cells
            form = self._schema.forms.get(column.name)
            is_boolean = column.is_boolean and options.known is not None
            return parse_numbers(cells, options, decimal_comma, form, is_boolean)
        seconds = pl.repeat(None, len(cells), dtype=pl.Float64, eager=True)
        for date_format in filter(None, (options.date_format, column.date_format, ISO_DATE)):
            # A given format overrides the column's, unless it is meant for another column.
            if seconds.null_count() and (date_format == ISO_DATE or not seconds.is_finite().any()):
                seconds = seconds.fill_null(parse_dates(cells, date_format, options))
        return seconds

    def _refusal(self, parsed: ParsedRows, row: int, column: Column) -> BigsError:
        options, name, is_in_memory = self._options, column.name, parsed.info.is_in_memory
        cells = parsed.column(name)
        if column.kind == "date":
            remedy = (
                "Give a date, or None for a missing value,"
                if is_in_memory
                else "Fix it, remove a row of units or totals, list it in the missing key,"
            )
            form = options.date_format or column.date_format
            problem = f"is not a date of the form {form}. {remedy} or set dateFormat."
        elif not options.known and parse_dates(cells[row : row + 1], ISO_DATE, options).count():
            problem = "is a date, but the first rows have none. Move a row with a date up, or set ignore."
        else:
            problem = f"is not a number. {number_remedy(cells[row], name, is_in_memory)}"
        problem += f" {UNREADABLE}"
        if not options.known:
            problem += f" If the column holds categories, set categorical: {name}"
        return parsed.error(row, f"{quoted(cells[row])} {problem}", name)

    def _count_words(self, parsed: ParsedRows, missing: Counter[str], words: dict[str, Tokens]) -> SparseRows:
        """It adds to `missing` and `words`."""
        keys = [np.zeros(0, np.int64)]
        for place, column in enumerate(column for column in self._schema.columns if column.kind == "text"):
            text = as_text(parsed.column(column.name))
            if self._options.missing:
                text = text.set(text.is_in(self._options.missing), "")
            missing[column.name] = int((text == "").sum())
            words[column.name] = tokenize(text)
            rows, features = word_features(words[column.name], column.ngrams)
            keys.append((rows << 32) + place * column.width + features)
        if len(keys) == 1:
            return no_entries(len(parsed))
        distinct, counts = np.unique(np.concatenate(keys), return_counts=True)
        starts = np.searchsorted(distinct, np.arange(len(parsed) + 1) << 32)
        return SparseRows(starts, distinct.astype(np.uint32), counts.astype(np.float32))


def _respelled(found: list[str], known: tuple[str, ...], were_numbers: bool) -> list[str]:
    """Categories as a table or a model spells them: its booleans, and codes such as 007 that lost their zeros."""
    if spellings := boolean_spellings(known):
        return [spellings.get(category.lower(), category) for category in found]
    # Longer codes are not told apart by floats.
    numbers = [text for text in found if 0 < len(text) < 16 and (were_numbers or text.isdecimal())]
    if not numbers or not (new := set(numbers).difference(known)):
        return found
    padded = pl.Series(known).filter(pl.Series(known).str.contains(r"^0\d|\.\d+$"))
    by_number = dict(zip(padded.cast(pl.Float64, strict=False), padded, strict=True))
    spellings = {text: by_number.get(float(text), text) for text in new if were_numbers or text[0] != "0"}
    return [spellings.get(category, category) for category in found]


def _with_categories(records: Records, columns: list[tuple[NDArray[np.uint64], NDArray[np.intp]]]) -> Records:
    """A column is some hashes, and each cell's index among them."""
    if not columns:
        return records
    dictionary = joined_dictionary([hashes for hashes, _ in columns])
    if len(dictionary) > MAX_DICTIONARY:
        return replace(records, categories=np.column_stack([hashes.take(cells) for hashes, cells in columns]))
    codes = np.empty((len(records), len(columns)), np.uint16)
    for place, (hashes, cells) in enumerate(columns):
        codes[:, place] = np.searchsorted(dictionary, hashes).astype(np.uint16).take(cells)
    return replace(records, category_codes=codes, dictionary=dictionary)
