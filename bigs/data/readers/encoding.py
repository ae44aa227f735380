"""Turning parsed cells into `Records`: features as a schema lays them out, and labels as numbers."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bigs.data.booleans import boolean_spellings
from bigs.data.calendar import calendar_codes
from bigs.data.readers.cells import (
    ISO_DATE,
    as_categories,
    as_text,
    factorize,
    number_remedy,
    parse_dates,
    parse_numbers,
)
from bigs.data.readers.columns import MAX_WHOLE_NUMBER_CLASSES, check_features
from bigs.data.readers.naming import with_categories, with_words
from bigs.data.readers.options import ParserOptions
from bigs.data.readers.parsed import (
    FLOAT32_MAX,
    MAX_INDEX,
    FileInfo,
    ParsedRows,
    UnparsedRows,
    first_true,
    name_of,
)
from bigs.data.readers.roles import role_arrays
from bigs.data.readers.words import Tokens, tokenize, word_features
from bigs.data.readers.zones import instants_and_clocks
from bigs.data.records import MAX_DICTIONARY, Records, joined_dictionary, no_entries
from bigs.data.roles import Roles
from bigs.data.schema import (
    HASHED_WIDTH,
    MAX_CLASSES,
    MISSING_CATEGORY,
    Column,
    Label,
    NumberForm,
    Schema,
    joined_sets,
    packed_set,
    split_tags,
    stable_hashes,
)
from bigs.data.vocabulary import Vocabulary
from bigs.errors import BigsError
from bigs.kernels.layout import SparseRows
from bigs.wording import abridged, quoted

_FEW_COLUMNS = 16
_MANY_COLUMNS = 256
_FEW_LABELS = 16
_NUMPY_INTEGERS = (pl.Int64, pl.Int32, pl.Int16, pl.Int8, pl.UInt8)
UNREADABLE = "To take such cells for missing, set unreadable=missing."
OTHER_LABEL = "If another column is the label, name it with --label. The default is the last."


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

    def __init__(self, schema: Schema, options: ParserOptions, roles_of: Callable[[FileInfo], Roles]) -> None:
        self._schema, self._options, self._roles_of = schema, options, roles_of
        self._numbers = [column for column in schema.columns if column.is_number]
        self._columns = {column.name: column for column in self._numbers}
        self._numeric = frozenset(c.name for c in self._numbers if c.kind == "numeric" and not c.source)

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
        # NumPy transposes a few columns slowly, and writes one among many slowly.
        numbers = np.empty((rows, width), np.float32, order="C" if width <= _FEW_COLUMNS else "F")

        # The columns that read one cell are next to each other.
        @lru_cache(maxsize=1)
        def read(name: str) -> NDArray[np.float64]:
            cells = parsed.column(name)
            found = self._parse(cells, self._columns[name], parsed.decimal_comma)
            if not found.has_nulls():
                return found.to_numpy()
            row = first_true(found.is_null())
            if self._options.unreadable == "refuse":
                raise self._refusal(parsed, row, self._columns[name])
            unreadable[name] = Unreadable(found.null_count(), f"{quoted(cells[row])} in {parsed.place(row)}")
            return found.to_numpy()

        @lru_cache(maxsize=1)
        def split(name: str, separator: str) -> tuple[list[set[str]], NDArray[np.intp]]:
            distinct, codes = factorize(parsed.column(name))
            return [split_tags(cell, separator) for cell in as_categories(distinct, self._options)], codes

        with np.errstate(over="ignore"):
            copied = self._copy_doubles(parsed, numbers) if width >= _MANY_COLUMNS else set()
            for place, column in enumerate(self._numbers):
                if place in copied:
                    continue
                if column.separator:
                    tags, codes = split(column.file_column, column.separator)
                    numbers[:, place] = np.array([column.tag in some for some in tags]).take(codes)
                    continue
                values = column.from_numbers(read(column.file_column))
                if column.kind == "date":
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

    def _copy_doubles(self, parsed: ParsedRows, numbers: NDArray[np.float32]) -> set[int]:
        """Fill in, by one call to polars, the columns that need no more than a cast. Gives their places."""
        frame = parsed.frame
        dtypes = zip(frame.columns, frame.dtypes, strict=True)
        doubles = {name for name, dtype in dtypes if isinstance(dtype, pl.Float64)} & self._numeric
        plain = {
            at: c.name
            for at, c in enumerate(self._numbers)
            if c.name in doubles and not c.offset and not c.sentinels
        }
        if self._options.missing or not plain:
            return set()
        numbers[:, list(plain)] = frame[:, list(plain.values())].to_numpy()
        return set(plain)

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
        own = np.searchsorted(dictionary, hashes).astype(np.uint16)
        codes[:, place] = own.take(cells, mode="clip")  # Clipping spares the check of bounds.
    return replace(records, category_codes=codes, dictionary=dictionary)


class ColumnTally:
    """What the rows add to a schema: categories, missing counts, the features that occur and their names."""

    def __init__(self, schema: Schema, is_new: bool) -> None:
        self._schema = schema
        self._indices = schema.indices
        self.missing: Counter[str] = Counter()
        self._categories = {c.name: set(c.categories) for c in schema.columns if c.categories is not None}
        self._is_new = is_new
        self._texts = [column.name for column in schema.columns if column.kind == "text"]
        # The system gives memory only to the pages that are written.
        self._entries = np.zeros(
            MAX_INDEX + 1 if schema.indices is not None else schema.text_width * len(self._texts), np.bool_
        )
        has_runs = any(column.ngrams > 1 for column in schema.columns)
        self._met = np.zeros_like(self._entries) if has_runs else None
        """Most runs of words are in just one row, so `_entries` has only those that are met again."""
        self._slots = defaultdict[str, NDArray[np.bool_]](lambda: np.zeros(HASHED_WIDTH, np.bool_))
        self._names = {
            c.name: c.vocabulary for c in schema.columns if not c.is_number and c.categories is None
        }

    def add(self, encoded: EncodedRows) -> None:
        self.missing += encoded.missing
        for name in self._categories.keys() & encoded.categories.keys():
            self._categories[name].update(encoded.categories[name])
            if len(self._categories[name]) > self._schema.max_categories:
                earlier = sorted(self._categories.pop(name).difference(encoded.categories[name]))
                self._names[name] = Vocabulary.unpacked(None)
                self._add_hashed(name, earlier, stable_hashes(earlier), np.arange(len(earlier)))
        for name, (hashes, cells) in encoded.hashed.categories.items():
            if name not in self._categories:
                self._add_hashed(name, encoded.categories[name], hashes, cells)
        for column in self._schema.columns if self._texts else ():
            if tokens := encoded.hashed.words.get(column.name):
                self._names[column.name] = with_words(self._names[column.name], tokens, column.ngrams)
        if self._met is None:
            self._entries[encoded.records.indices] = True
        else:
            entries = np.sort(encoded.records.indices)
            self._entries[entries[self._met[entries] | (np.diff(entries, append=-1) == 0)]] = True
            self._met[entries] = True
        if self._indices is not None and len(indices := encoded.records.indices):
            start, stop = min(self._indices.start, int(indices.min())), int(indices.max()) + 1
            self._indices = range(start, max(self._indices.stop, stop))

    def _add_hashed(
        self, name: str, categories: list[str], hashes: NDArray[np.uint64], cells: NDArray[np.intp]
    ) -> None:
        self._slots[name][hashes % HASHED_WIDTH] = True
        counts = np.bincount(cells, minlength=len(hashes))
        self._names[name] = with_categories(self._names[name], categories, hashes, counts)

    @property
    def schema(self) -> Schema:
        listed = {name: tuple(sorted(categories)) for name, categories in self._categories.items()}
        columns = tuple(
            column
            if column.is_number and not self.missing[column.name]
            else replace(
                column,
                occurring=self._occurring(column),
                categories=listed.get(column.name),
                names=self._names[column.name].packed() if column.name in self._names else None,
                missing=column.missing + self.missing[column.name],
            )
            for column in self._schema.columns
        )
        occurring = None
        if self._indices is not None:
            found = packed_set(np.flatnonzero(self._entries[: self._indices.stop]))
            occurring = found if self._is_new else joined_sets(self._schema.occurring, found)
        return replace(self._schema, columns=columns, indices=self._indices, occurring=occurring)

    def _occurring(self, column: Column) -> str | None:
        if column.is_number or column.name in self._categories:
            return None
        if column.kind == "text":
            seen = self._entries.reshape(-1, column.width)[self._texts.index(column.name)]
        else:
            seen = self._slots[column.name]
        found = packed_set(np.flatnonzero(seen))
        return (
            found if self._is_new or column.categories is not None else joined_sets(column.occurring, found)
        )


class LabelCoder:
    """Codes labels as `label` does. A new label is added with `can_add`, and refused without."""

    def __init__(
        self,
        label: Label,
        form: NumberForm | None,
        options: ParserOptions,
        *,
        can_add: bool,
        is_new: bool = False,
    ) -> None:
        self._form, self._booleans = form, boolean_spellings(label.values)
        self._label, self._options, self._can_add = label, options, can_add
        self._values, self._counts = list(label.values), list(label.counts)
        self._places = {self._identity(value): place for place, value in enumerate(label.values)}
        self._lookalikes = set(map(folded, label.values))
        self._is_listed = is_new or bool(label.values)
        # A type that the user chose stays. Otherwise it follows the values that are added.
        self._is_class = {"class": True, "number": False, None: None}[options.label_type]
        if self._is_class is None and not is_new and label.is_class != _is_class_by_rule(label):
            self._is_class = label.is_class

    @property
    def label(self) -> Label:
        label = replace(self._label, values=tuple(self._values), counts=tuple(self._counts))
        by_rule = self._is_class is None or not label.is_numeric
        return replace(label, is_class=_is_class_by_rule(label) if by_rule else bool(self._is_class))

    def code(self, parsed: ParsedRows, column: str) -> NDArray[np.float64]:
        cells = parsed.column(column)
        if self._options.renames:
            cells = as_text(cells).replace(self._options.renames)
        return self._numbers(parsed, cells) if self._label.is_numeric else self._texts(parsed, cells)

    def _identity(self, value: str) -> float | str:
        if self._label.is_numeric:
            return float(value)
        return value.lower() if value.lower() in ("true", "false") else unicodedata.normalize("NFC", value)

    def _numbers(self, parsed: ParsedRows, cells: pl.Series) -> NDArray[np.float64]:
        is_repeated = self._is_listed and cells.dtype == pl.String
        distinct, codes = factorize(cells) if is_repeated else (cells, None)
        series = parse_numbers(
            distinct, self._options, parsed.decimal_comma, self._form, bool(self._booleans)
        )
        numbers: NDArray[np.float64] = series.to_numpy() + 0.0  # Adding 0 makes -0 the same label as 0.
        numbers = numbers if codes is None else numbers.take(codes, mode="clip")
        if not (usable := np.abs(numbers) <= FLOAT32_MAX).all():
            row = first_true(~usable)
            series = series if codes is None else series.gather(codes)
            if series[row] is None and not self._can_add and self._label.is_class:
                raise self._unknown(parsed, cells, row, cells[row])
            if series[row] is None:
                remedy = number_remedy(cells[row], name_of(cells), parsed.info.is_in_memory)
                raise parsed.error(
                    row,
                    f"the label {quoted(cells[row])} is not a number. {remedy} {UNREADABLE} "
                    f"To read all labels as text, set categorical: {name_of(cells)}",
                    name_of(cells),
                )
            if np.isnan(numbers[row]):
                raise missing_label(parsed, row, name_of(cells))
            raise parsed.error(row, f"the label {quoted(cells[row])} is not within ±3.4e38.", name_of(cells))
        self._note_least(parsed, numbers)
        if self._is_listed and (self._can_add or self._label.is_class):
            self._count_numbers(parsed, cells, numbers)
        return numbers

    def _note_least(self, parsed: ParsedRows, numbers: NDArray[np.float64]) -> None:
        if self._label.first_negative is None and (least := numbers.min(initial=1)) <= 0:
            if least < 0:
                self._label = replace(self._label, first_negative=parsed.place(first_true(numbers < 0)))
            elif self._label.first_zero is None:
                self._label = replace(self._label, first_zero=parsed.place(first_true(numbers == 0)))

    def _count_numbers(self, parsed: ParsedRows, cells: pl.Series, numbers: NDArray[np.float64]) -> None:
        distinct, counts = (array.tolist() for array in np.unique(numbers, return_counts=True))
        if len(distinct) > MAX_CLASSES and self._can_add and not self._is_class:
            self._is_listed, self._values, self._counts = False, [], []
            return
        if not all(number in self._places for number in distinct):
            for row in pl.Series(numbers).arg_unique():
                if (number := float(numbers[row])) not in self._places:
                    self._add(parsed, cells, row, _spelling(cells[row], number))
                if not self._is_listed:
                    return
        for number, count in zip(distinct, counts, strict=True):
            self._count(self._places[number], count)

    def _texts(self, parsed: ParsedRows, cells: pl.Series) -> NDArray[np.float64]:
        distinct, codes = factorize(cells)
        missing = {"", *map(str.lower, self._options.missing)}
        places = np.zeros(len(distinct))
        values, counts = as_text(distinct).to_list(), np.bincount(codes)
        for code in pl.Series(codes).unique(maintain_order=True):
            value, count = values[code], counts[code]
            if value.lower() in missing:
                raise missing_label(parsed, first_true(codes == code), name_of(cells))
            if folded(value) not in self._lookalikes:
                value = self._booleans.get(value.lower().removesuffix(".0"), value)
            if self._identity(value) not in self._places:
                self._add(parsed, cells, first_true(codes == code), value)
            places[code] = place = self._places[self._identity(value)]
            self._count(place, int(count))
        return places[codes]

    def _count(self, place: int, rows: int) -> None:
        if self._can_add:
            self._counts[place] += rows

    def _add(self, parsed: ParsedRows, cells: pl.Series, row: int, value: str) -> None:
        is_respelled = len(folded(value)) > 1 and folded(value) in self._lookalikes
        if not self._can_add or is_respelled:
            raise self._unknown(parsed, cells, row, value)
        if len(self._values) < MAX_CLASSES:
            self._places[self._identity(value)] = len(self._values)
            self._values.append(value)
            self._counts.append(0)
        elif self._label.is_numeric and not self._is_class:
            self._is_listed, self._values, self._counts = False, [], []
        else:
            raise parsed.error(
                row,
                f"the label is past the limit of {MAX_CLASSES:,} classes. {OTHER_LABEL} "
                "Otherwise set label: none, or labelType: number.",
                self._label.name,
            )

    def _unknown(self, parsed: ParsedRows, cells: pl.Series, row: int, value: str) -> BigsError:
        value, known = str(value).strip(), self._label.classes
        others = [] if self._label.is_numeric else as_text(cells.unique(maintain_order=True)[:20]).to_list()
        unknown = [value, *(text for text in others if text and self._identity(text) not in self._places)]
        spelled = {name.casefold(): name for name in known}
        nearest = {text: get_close_matches(text.casefold(), spelled, 1) for text in unknown}
        renames = [f"{text} -> {spelled[close[0]]}" for text, close in nearest.items() if close]
        listed = abridged([f'"{name}"' for name in known])
        return parsed.error(
            row,
            f"the {'table' if self._can_add else 'model'} does not know the label {quoted(value)}. "
            f"Its classes are {listed}. "
            f"If it is another spelling of one, set renameLabels: {', '.join(renames) or value + ' -> ' + known[0]}",
        )


def missing_label(parsed: ParsedRows, row: int, column: str) -> BigsError:
    return parsed.error(row, f"the label is missing. Fill it in or remove the row. {OTHER_LABEL}", column)


def folded(value: str) -> str:
    """Without what tells lookalikes apart: letter case, letter width and a final dot."""
    return unicodedata.normalize("NFKC", value).casefold().rstrip(".")


def _spelling(cell: object, number: float) -> str:
    """The label as written, provided that `float` reads it."""
    text = str(cell).strip().replace(",", ".")
    try:
        return text if float(text) == number else repr(number)
    except ValueError:
        return repr(number).removesuffix(".0")


def _is_class_by_rule(label: Label) -> bool:
    if not label.is_numeric:
        return True
    return 0 < len(label.values) <= MAX_WHOLE_NUMBER_CLASSES and all(
        float(v).is_integer() for v in label.values
    )


class LabelRanker:
    """Gives each row the number of rows with its label that are stored before it. Splits stratify by that."""

    def __init__(self, base: Label | None) -> None:
        self._seen: dict[float, int] = {}
        if base:
            codes = map(float, base.values if base.is_numeric else range(len(base.values)))
            self._seen = dict(zip(codes, base.counts, strict=True))

    def rank(self, labels: NDArray[np.float64]) -> NDArray[np.uint32]:
        ranks = np.zeros(len(labels), np.uint32)
        if len(self._seen) > MAX_CLASSES:
            return ranks
        distinct, counts = np.unique(labels, return_counts=True)
        before = np.array([self._seen.get(label, 0) for label in distinct.tolist()])
        self._seen.update(zip(distinct.tolist(), (before + counts).tolist(), strict=True))
        if len(distinct) <= _FEW_LABELS:
            for label, first, count in zip(distinct, before, counts, strict=True):
                ranks[labels == label] = np.arange(first, first + count, dtype=np.uint32)
            return ranks
        order = np.argsort(np.searchsorted(distinct, labels).astype(np.uint16), kind="stable")
        ranks[order] = np.arange(len(labels)) + np.repeat(before - (np.cumsum(counts) - counts), counts)
        return ranks
