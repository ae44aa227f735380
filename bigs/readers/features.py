"""Turning a batch's columns into `Records`, as a schema lays them out."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bigs.kernels.layout import SparseRows
from bigs.readers import cells
from bigs.readers.batch import Batch, Piece, first_true, quoted
from bigs.readers.dates import ISO_DATE, parse_dates
from bigs.readers.names import check_features
from bigs.readers.options import ParserOptions
from bigs.table import csr
from bigs.table.records import Records
from bigs.table.schema import HASHED_WIDTH, MAX_CATEGORIES, MISSING_CATEGORY, Column, Schema, stable_hashes


class Encoded(NamedTuple):
    batch: Batch
    records: Records
    """Without labels, row numbers or ranks, which depend on the rows before."""
    missing: Counter[str]
    categories: dict[str, list[str]]


class FeatureEncoder:
    """Holds no state, so that threads can share it."""

    def __init__(self, schema: Schema, options: ParserOptions) -> None:
        self._schema, self._options = schema, options
        self._numbers = [column for column in schema.columns if column.is_number]
        self._numeric = frozenset(column.name for column in self._numbers if column.kind == "numeric")

    def encode(self, piece: Piece) -> Encoded:
        check_features(piece.layout, self._schema)
        batch = piece.parse(self._numeric)
        rows = len(batch)
        missing: Counter[str] = Counter()
        categorical = [column.name for column in self._schema.columns if column.kind == "categorical"]
        hashes = np.empty((rows, len(categorical)), np.uint64)
        categories = {}
        for place, name in enumerate(categorical):
            distinct, codes = cells.factorize(batch.column(name))
            spellings = cells.as_categories(distinct, self._options)
            categories[name] = spellings.to_list()
            hashes[:, place] = stable_hashes(categories[name])[codes]
            if (is_missing := (spellings == MISSING_CATEGORY).to_numpy()).any():
                missing[name] = int(is_missing[codes].sum())
        numbers = self._encode_numbers(batch, missing)
        records = Records.of_features(numbers, hashes, batch.entries or self._count_words(batch, missing))
        return Encoded(batch, records, missing, categories)

    def _encode_numbers(self, batch: Batch, missing: Counter[str]) -> NDArray[np.float32]:
        if not self._numbers or not len(batch):
            return np.empty((len(batch), len(self._numbers)), np.float32)
        numbers = np.empty((len(self._numbers), len(batch)), np.float32)
        with np.errstate(over="ignore"):
            for place, column in enumerate(self._numbers):
                values = self._parse(batch, batch.column(column.name), column).to_numpy()
                numbers[place] = values - np.float64(column.offset) if column.offset else values
        if not np.isfinite(numbers).all():
            if (infinite := np.isinf(numbers)).any():
                row = int(np.nonzero(infinite)[1].min())
                name = self._numbers[first_true(infinite[:, row])].name
                message = "is not within ±3.4e38. Mend it, or list it in the missing key."
                raise batch.error(row, f"{quoted(batch.column(name)[row])} {message}", name)
            is_missing = np.isnan(numbers)
            numbers[is_missing] = np.nan  # One bit pattern, however it was spelled.
            for column, count in zip(self._numbers, is_missing.sum(axis=1).tolist(), strict=True):
                missing[column.name] = count
        return np.ascontiguousarray(numbers.T)

    def _parse(self, batch: Batch, series: pl.Series, column: Column) -> pl.Series:
        options = self._options
        if column.kind == "numeric":
            if series.dtype.is_float() and not options.missing:
                return series
            parsed = cells.parse_numbers(series, options, batch.decimal_comma)
        else:
            parsed = pl.repeat(None, len(series), dtype=pl.Float64, eager=True)
            for date_format in filter(None, (options.date_format, column.date_format, ISO_DATE)):
                # A given format overrides the column's, unless it is meant for another column.
                if parsed.null_count() and (date_format == ISO_DATE or not parsed.is_finite().any()):
                    parsed = parsed.fill_null(parse_dates(series, date_format, options))
        if parsed.has_nulls():
            row = first_true(parsed.is_null())
            if column.kind == "numeric":
                problem = f"is not a number. {cells.number_remedy(series[row], column.name)}"
            else:
                problem = (
                    f"is not a date of the form {options.date_format or column.date_format}. Mend it, "
                    "remove a row of units or totals, list it in the missing key, or set dateFormat."
                )
            otherwise = f"If the column holds categories, import it with categorical: {column.name}"
            raise batch.error(row, f"{quoted(series[row])} {problem} {otherwise}", column.name)
        return parsed

    def _count_words(self, batch: Batch, missing: Counter[str]) -> SparseRows:
        keys = [np.zeros(0, np.int64)]
        for place, column in enumerate(column for column in self._schema.columns if column.kind == "text"):
            text = cells.as_text(batch.column(column.name))
            if self._options.missing:
                text = text.set(text.is_in(self._options.missing), "")
            missing[column.name] = int((text == "").sum())
            rows, features = cells.word_features(text)
            keys.append((rows << 32) + place * HASHED_WIDTH + features)
        if len(keys) == 1:
            return csr.empty(len(batch))
        distinct, counts = np.unique(np.concatenate(keys), return_counts=True)
        starts = np.searchsorted(distinct, np.arange(len(batch) + 1) << 32)
        return SparseRows(starts, distinct.astype(np.uint32), counts.astype(np.float32))


class FeatureTally:
    """What the rows add to a schema: categories, missing counts and feature indices."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._indices = schema.indices
        self.missing: Counter[str] = Counter()
        self._categories = {c.name: set(c.categories) for c in schema.columns if c.categories is not None}

    def add(self, encoded: Encoded) -> None:
        self.missing += encoded.missing
        for name in self._categories.keys() & encoded.categories.keys():
            self._categories[name].update(encoded.categories[name])
            if len(self._categories[name]) > MAX_CATEGORIES:
                del self._categories[name]
        if self._indices is not None and len(indices := encoded.records.indices):
            start, stop = min(self._indices.start, int(indices.min())), int(indices.max()) + 1
            self._indices = range(start, max(self._indices.stop, stop))

    @property
    def schema(self) -> Schema:
        listed = {name: tuple(sorted(categories)) for name, categories in self._categories.items()}
        columns = tuple(
            replace(
                column, categories=listed.get(column.name), missing=column.missing + self.missing[column.name]
            )
            for column in self._schema.columns
        )
        return replace(self._schema, columns=columns, indices=self._indices)
