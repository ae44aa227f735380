"""Rows with no label, which are left out or refused."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bigs.data.booleans import TRUTH
from bigs.data.readers.cells import as_text, is_missing, parse_numbers
from bigs.data.readers.encoding import missing_label
from bigs.data.readers.options import ParserOptions
from bigs.data.readers.parsed import FileInfo, ParsedRows, UnparsedRows, first_true
from bigs.data.schema import MISSING_NUMBERS, NumberForm, Schema
from bigs.kernels.layout import SparseRows


class LabelFilter:
    """Takes the unlabelled rows out as they are parsed, so that their other cells count for nothing."""

    def __init__(self, options: ParserOptions, label_of: Callable[[FileInfo], str | None]) -> None:
        self._options, self._label_of = options, label_of
        self._classes: set[str] = set()
        """Spellings of a missing value, in lower case, that name a class."""
        self._refuses = False
        self._needs_number = False
        self._form: NumberForm | None = None

    def settle(self, schema: Schema, sample: ParsedRows | None = None) -> None:
        """Call this before any row is used. A new label comes with the sample that it was decided from."""
        options, label = self._options, schema.label
        self._refuses = options.unlabelled == "refuse"
        if label and label.is_numeric and options.unreadable == "missing":
            self._needs_number, self._form = True, schema.forms.get(label.name)
        if label is None or label.is_numeric:
            return
        classes: Iterable[str] = [*label.values, *options.renames.values()]
        found = label.values if sample is None else as_text(sample.column(label.name)).unique().to_list()
        if sample is not None and len(found) < 2:
            classes = MISSING_NUMBERS[1:]  # As in "null" against "effect".
        elif found and all(_is_code(value) for value in found):
            classes = [*classes, "NA"]  # As in EU, APAC and NA.
        self._classes = set(map(str.lower, classes)) - set(map(str.lower, options.missing))

    def __call__(self, unparsed: UnparsedRows) -> UnparsedRows:
        return unparsed._replace(parse=lambda numeric: self._labelled(unparsed.parse(numeric)))

    def _labelled(self, parsed: ParsedRows) -> ParsedRows:
        name = self._label_of(parsed.info)
        if name is None or name not in parsed.info.names or not len(parsed):
            return parsed
        is_absent = self._absent(parsed.column(name), parsed.decimal_comma)
        if is_absent is None or not is_absent.any():
            return parsed
        if self._refuses:
            raise missing_label(parsed, first_true(is_absent), name)
        is_kept = ~is_absent
        return replace(
            parsed,
            frame=parsed.frame[np.flatnonzero(is_kept)],
            lines=parsed.lines[is_kept],
            entries=parsed.entries and _kept_entries(parsed.entries, is_kept),
            unlabelled=int(is_absent.sum()),
            first_unlabelled=f'{parsed.place(first_true(is_absent))}, column "{name}"',
        )

    def _absent(self, cells: pl.Series, decimal_comma: bool) -> NDArray[np.bool_] | None:
        options = self._options
        if cells.dtype.is_numeric() and not options.renames:
            return parse_numbers(cells, options, False).is_nan().to_numpy()
        cells = cells.cast(pl.String)
        if self._needs_number:
            text = as_text(cells).replace(options.renames)
            numbers = parse_numbers(text, options, decimal_comma, self._form, is_boolean=True)
            return numbers.is_nan().fill_null(True).to_numpy()
        # Sorted between these, every cell starts as a number does. That is far quicker than finding the distinct ones.
        if not (options.missing or cells.has_nulls()) and "+" <= str(cells.min()) <= str(cells.max()) < ":":
            return None
        distinct = cells.unique().drop_nulls()
        text = as_text(distinct).replace(options.renames)
        is_absent = is_missing(text, options)
        if options.missing:  # -999.0 is -999.
            is_absent |= parse_numbers(text, options, decimal_comma).is_nan().fill_null(False)
        absent = distinct.filter(is_absent & ~text.str.to_lowercase().is_in(list(self._classes)))
        if absent.is_empty():
            return cells.is_null().to_numpy() if cells.has_nulls() else None
        return cells.is_in(absent.to_list()).fill_null(True).to_numpy()


def _is_code(value: str) -> bool:
    return 2 <= len(value) <= 5 and value.isalpha() and value.isupper() and value.lower() not in TRUTH


def _kept_entries(entries: SparseRows, is_kept: NDArray[np.bool_]) -> SparseRows:
    lengths = np.diff(entries.starts)
    is_own = np.repeat(is_kept, lengths)
    starts = np.concatenate([[0], np.cumsum(lengths[is_kept])])
    return SparseRows(starts, entries.indices[is_own], entries.values[is_own])
