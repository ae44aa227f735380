"""Predicting a few dictionaries at once, without the threads and frames that a file needs.

It takes only cells whose reading is beyond doubt. Any other sends the whole call to the ordinary reader, which
also words every error.
"""

import math
import re
from collections.abc import Callable, Mapping
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from bigs.api.plain_dates import composed_seconds, written_seconds
from bigs.api.scoring import warn_of_unseen
from bigs.api.unfamiliar import Familiar, Unfamiliar
from bigs.data.booleans import boolean_spellings
from bigs.data.calendar import MISSING_DATE, calendar_codes
from bigs.data.readers.cells import as_categories
from bigs.data.readers.dates import ISO_DATE
from bigs.data.readers.forks import claim_polars
from bigs.data.readers.options import ParserOptions
from bigs.data.readers.parsed import FLOAT32_MAX
from bigs.data.readers.words import tokenize, word_features
from bigs.data.records import no_entries
from bigs.data.roles import RoleValues
from bigs.data.schema import MISSING_CATEGORY, Column, split_tags, stable_hashes
from bigs.kernels.layout import NO_FEATURE, MixedRows, Rows, SparseRows
from bigs.model.terms.plain import Calendar, HashedCategories, Number, OneHot, Words
from bigs.model.terms.term import placed
from bigs.model.trained import Predictions, TrainedModel

_MOST_ROWS = 64
_WHOLE_NUMBERS = (int, np.int64)
_NUMBERS = (float, np.float64, bool, *_WHOLE_NUMBERS)
_PADDED = re.compile(r"-?0\d|-0$")
_RESPELLED = re.compile(r"(?i)true|false|\.0")
_MOST_EXACT = 2**24
"""Up to here, even a float32 holds each whole number."""
_ABSENT = object()

Row = Mapping[Any, Any]
Dates = dict[str, tuple[float, int]]
"""By column, a row's seconds and their calendar code."""
Unseen = list[tuple[str, str]]
Coder = Callable[[Row, Dates, Unseen], int]


class _NotPlainError(Exception):
    pass


class FewRows:
    def __init__(self, model: TrainedModel) -> None:
        claim_polars()
        self._model, schema, terms = model, model.schema.for_predicting, model.features.plain_terms
        self._options = ParserOptions.configured([]).remembering(schema)
        marks = pl.Series(schema.missing, dtype=pl.String).cast(pl.Float64, strict=False)
        self._missing_numbers = set(marks.drop_nulls())
        self._columns = {column.name: column for column in schema.columns}
        firsts = [(term, at.start) for term, at in placed(terms)]
        self._numbers = [term for term in terms if isinstance(term, Number)]
        self._number_features = np.array([at for term, at in firsts if isinstance(term, Number)], np.uint32)
        self._texts = [(term, first) for term, first in firsts if isinstance(term, Words)]
        self._familiar = Familiar(model)
        self._is_able = (
            model.form != "custom"
            and {term.column: term.kind for term in terms} == {c.name: c.kind for c in schema.columns}
            and all(term.origin == self._columns[term.column].offset for term in self._numbers)
        )
        self._dates = [column for column in schema.columns if column.kind == "date"]
        self._coders = [
            self._calendar_coder(term, first)
            if isinstance(term, Calendar)
            else self._category_coder(term, first)
            for term, first in firsts
            if self._is_able and isinstance(term, Calendar | OneHot | HashedCategories)
        ]

    def predict(self, rows: list[Any], threshold: float | None) -> Predictions | None:
        """None if the ordinary reader is needed."""
        if not (self._is_able and 0 < len(rows) <= _MOST_ROWS and all(map(self._is_named, rows))):
            return None
        model, unseen = self._model, Unseen()
        try:
            features, roles = self._encoded(rows, unseen), self._roles(rows)
        except _NotPlainError:
            return None
        warn_of_unseen(model.schema, len(unseen), dict(sorted(unseen, reverse=True)))
        numbers = features.numbers if isinstance(features, MixedRows) else features
        if isinstance(numbers, np.ndarray) and not self._familiar.has(numbers):
            unfamiliar = Unfamiliar(self._familiar)
            unfamiliar.add(numbers)
            unfamiliar.warn()
        return model.predict(model.features.apply(features), roles).at(threshold)

    def _is_named(self, row: Any) -> bool:
        """Numbered columns are matched by position if the row has any other key."""
        known = self._model.schema.file_columns
        return isinstance(row, Mapping) and (known[:1] != ("1",) or row.keys() <= set(known))

    def _encoded(self, rows: list[Row], unseen: Unseen) -> Rows:
        dated = [(row, self._dates_of(row)) for row in rows]
        numbers = np.array(
            [[self._feature(*row, term) for term in self._numbers] for row in dated], np.float32
        )
        if not self._coders and not self._texts:
            return numbers
        codes = np.array([[code(*row, unseen) for code in self._coders] for row in dated], np.uint32)
        return MixedRows(numbers, self._number_features, codes, *self._words(rows))

    def _dates_of(self, row: Row) -> Dates:
        if not self._dates:
            return {}
        seconds = [self._seconds(row, column) for column in self._dates]
        each = zip(self._dates, seconds, calendar_codes(np.array(seconds)).tolist(), strict=True)
        return {column.name: (value, code) for column, value, code in each}

    def _feature(self, row: Row, dates: Dates, term: Number) -> float:
        column = self._columns[term.column]
        cell = row.get(column.file_column, _ABSENT)
        if column.separator:
            text = _category_text(cell)
            if (
                self._options.missing
                or (isinstance(cell, float) and not math.isnan(cell))
                or not (text.isascii() and text.isprintable())
                or _RESPELLED.search(text)
            ):
                raise _NotPlainError
            return column.tag in split_tags(text, column.separator)
        value = dates[term.column][0] if term.kind == "date" else self._number(cell)
        if column.source or value in column.sentinels:
            value = float(column.from_numbers(np.array([value]))[0])
        if abs(value - term.origin) > FLOAT32_MAX:
            raise _NotPlainError
        return value - term.origin

    def _number(self, cell: Any) -> float:
        if cell is None:
            return math.nan
        if type(cell) not in _NUMBERS or abs(cell) > FLOAT32_MAX:
            raise _NotPlainError
        return math.nan if float(cell) in self._missing_numbers else float(cell)

    def _seconds(self, row: Row, column: Column) -> float:
        cell, seconds = row.get(column.name, _ABSENT), None
        if column.parts:
            numbers = (self._number(row.get(name, _ABSENT)) for name in column.parts)
            seconds = composed_seconds(dict(zip(column.units, numbers, strict=True)))
        elif cell is None or (type(cell) is float and math.isnan(cell)):
            seconds = math.nan
        elif self._options.missing or column.zone not in (None, "UTC"):
            raise _NotPlainError
        elif isinstance(cell, date) and not column.is_time_of_day:
            seconds = written_seconds(str(cell), ISO_DATE)
        elif type(cell) is str and column.date_format:
            seconds = written_seconds(cell, column.date_format)
            if seconds is None and not (column.is_time_of_day or column.date_format.startswith("%Y-")):
                seconds = written_seconds(cell, ISO_DATE)
        if seconds is None:
            raise _NotPlainError
        return seconds

    def _calendar_coder(self, term: Calendar, first: int) -> Coder:
        features = [*(term.features(np.arange(MISSING_DATE, dtype=np.uint16)) + first).tolist(), NO_FEATURE]
        return lambda _, dates, __: int(features[dates[term.column][1]])

    def _category_coder(self, term: OneHot | HashedCategories, first: int) -> Coder:
        name, listed = self._columns[term.column].file_column, self._columns[term.column].categories or ()
        # Only the categories that are read as themselves.
        read = as_categories(pl.Series(listed, dtype=pl.String), self._options)
        features = term.features(stable_hashes(listed)).tolist()
        known = {
            text: first + feature
            for text, same, feature in zip(listed, read, features, strict=True)
            if text == same and feature != NO_FEATURE
        }
        are_booleans, are_padded = bool(boolean_spellings(listed)), any(map(_PADDED.match, listed))

        def code(row: Row, _: Dates, unseen: Unseen) -> int:
            text = _category_text(row.get(name, _ABSENT))
            if text in known:
                return int(known[text])
            claim_polars()
            category: str = as_categories(pl.Series([text]), self._options)[0]
            # It may be another spelling of a boolean, or of a code such as 007.
            is_code = category.lstrip("-").isdecimal() and (are_padded or _PADDED.match(category))
            if listed and (are_booleans or is_code):
                raise _NotPlainError
            feature = int(term.features(stable_hashes([category]))[0])
            if feature == NO_FEATURE:
                unseen.append((name, category))
                return feature
            return first + feature

        return code

    def _words(self, rows: list[Row]) -> SparseRows:
        if not self._texts:
            return no_entries(len(rows))
        claim_polars()
        owners, indices, counts = [], [], []
        for term, first in self._texts:
            cells = [row.get(term.column, _ABSENT) for row in rows]
            if any(type(cell) is not str or cell.strip() in self._options.missing for cell in cells):
                raise _NotPlainError
            owner, slots = word_features(tokenize(pl.Series(cells)), term.ngrams)
            keys, count = np.unique((owner << 32) + slots, return_counts=True)
            owners.append(keys >> 32)
            indices.append(first + term.features_of(keys.astype(np.uint32)))
            counts.append(count.astype(np.float32))
        order = np.argsort(joined := np.concatenate(owners), kind="stable")
        starts = np.searchsorted(joined[order], np.arange(len(rows) + 1))
        return SparseRows(starts, np.concatenate(indices)[order], np.concatenate(counts)[order])

    def _roles(self, rows: list[Row]) -> RoleValues:
        def numbers(column: str | None, above: float) -> Any:
            if column is None:
                return None
            values = [self._number(row.get(column, _ABSENT)) for row in rows]
            if not all(value > above for value in values):
                raise _NotPlainError
            return np.array(values)

        roles = self._model.schema.roles
        return RoleValues(offsets=numbers(roles.offset, -math.inf), exposures=numbers(roles.exposure, 0))


def _category_text(cell: Any) -> str:
    if type(cell) is str:
        return cell
    if cell is None or (type(cell) is float and math.isnan(cell)):
        return MISSING_CATEGORY
    if type(cell) is bool or type(cell) in _WHOLE_NUMBERS:
        return str(cell).lower()
    if type(cell) in (float, np.float64) and cell.is_integer() and 0 < abs(cell) < _MOST_EXACT:
        return str(int(cell))
    raise _NotPlainError
