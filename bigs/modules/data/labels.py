"""Coding labels as numbers, and counting them."""

import unicodedata
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bigs.errors import BigsError, did_you_mean
from bigs.model.schema import MAX_CLASSES, Label
from bigs.modules.data.batch import Batch, first_true, quoted
from bigs.modules.data.cells import as_text, factorize, parse_numbers
from bigs.modules.data.options import ParserOptions, abridged

MAX_WHOLE_NUMBER_CLASSES = 20


class LabelCoder:
    """Codes labels as `label` does. Labels that it lacks are added if it `grows`, and else refused."""

    def __init__(self, label: Label, options: ParserOptions, *, grows: bool, is_new: bool = False) -> None:
        self._label, self._options, self._grows = label, options, grows
        self._values, self._counts = list(label.values), list(label.counts)
        self._places = {self._identity(value): place for place, value in enumerate(label.values)}
        self._is_listed = is_new or bool(label.values)
        # A type that was chosen against the rule stays; any other follows the values that are added.
        self._is_class = {"class": True, "number": False, None: None}[options.label_type]
        if self._is_class is None and not is_new and label.is_class != _is_class_by_rule(label):
            self._is_class = label.is_class

    @property
    def label(self) -> Label:
        label = replace(self._label, values=tuple(self._values), counts=tuple(self._counts))
        by_rule = self._is_class is None or not label.is_numeric
        return replace(label, is_class=_is_class_by_rule(label) if by_rule else bool(self._is_class))

    def code(self, batch: Batch, column: str) -> NDArray[np.float64]:
        cells = batch.column(column)
        if self._options.renames:
            cells = as_text(cells).replace(self._options.renames)
        return self._numbers(batch, cells) if self._label.is_numeric else self._texts(batch, cells)

    def _identity(self, value: str) -> float | str:
        if self._label.is_numeric:
            return float(value)
        return value.lower() if value.lower() in ("true", "false") else unicodedata.normalize("NFC", value)

    def _numbers(self, batch: Batch, cells: pl.Series) -> NDArray[np.float64]:
        parsed = parse_numbers(cells, self._options, batch.decimal_comma)
        numbers: NDArray[np.float64] = parsed.to_numpy() + 0.0  # Adding 0 makes -0 the same label as 0.
        if not (usable := np.abs(numbers) <= np.finfo(np.float32).max).all():
            row = first_true(~usable)
            if parsed[row] is None and not self._grows and self._label.is_class:
                raise self._unknown(batch, row, cells[row])
            if parsed[row] is None:
                raise batch.error(
                    row,
                    f"the label {quoted(cells[row])} is not a number, as the others are. Mend it, or set "
                    f"renameLabels or decimal. To read all labels as text, set categorical: {cells.name}",
                    cells.name,
                )
            if np.isnan(numbers[row]):
                raise _missing(batch, row, cells.name)
            raise batch.error(row, f"the label {quoted(cells[row])} is not within ±3.4e38.", cells.name)
        if self._is_listed and (self._grows or self._label.is_class):
            series = pl.Series(numbers)
            for row, count in zip(series.arg_unique(), series.unique_counts(), strict=True):
                number = float(numbers[row])
                if number not in self._places:
                    self._add(batch, row, _spelling(cells[row], number))
                if not self._is_listed:
                    break
                self._count(self._places[number], count)
        return numbers

    def _texts(self, batch: Batch, cells: pl.Series) -> NDArray[np.float64]:
        distinct, codes = factorize(cells)
        missing = {"", *map(str.lower, self._options.missing)}
        places = np.zeros(len(distinct))
        for code, (value, count) in enumerate(zip(as_text(distinct), np.bincount(codes), strict=True)):
            if value.lower() in missing:
                raise _missing(batch, first_true(codes == code), cells.name)
            if self._identity(value) not in self._places:
                self._add(batch, first_true(codes == code), value)
            places[code] = place = self._places[self._identity(value)]
            self._count(place, int(count))
        return places[codes]

    def _count(self, place: int, rows: int) -> None:
        if self._grows:
            self._counts[place] += rows

    def _add(self, batch: Batch, row: int, value: str) -> None:
        if not self._grows:
            raise self._unknown(batch, row, value)
        if len(self._values) < MAX_CLASSES:
            self._places[self._identity(value)] = len(self._values)
            self._values.append(value)
            self._counts.append(0)
        elif self._label.is_numeric and not self._is_class:
            self._is_listed, self._values, self._counts = False, [], []
        else:
            raise batch.error(
                row,
                f"the label is past the limit of {MAX_CLASSES:,} classes. Set label to the right column, "
                "or label: none, or labelType: number.",
                self._label.name,
            )

    def _unknown(self, batch: Batch, row: int, value: str) -> BigsError:
        value, known = str(value).strip(), self._label.classes
        nearest = did_you_mean(value, known).partition('"')[2].rpartition('"')[0] or known[0]
        listed = abridged([f'"{name}"' for name in known])
        return batch.error(
            row,
            f"the model does not know the label {quoted(value)}. Its classes are {listed}. "
            f"If it is another spelling of one, set renameLabels: {value} -> {nearest}",
        )


def _missing(batch: Batch, row: int, column: str) -> BigsError:
    message = "the label is missing. Fill it in or remove the row, or set label to another column or to none."
    return batch.error(row, message, column)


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
    """Gives each row the number of rows with its label that are stored before it."""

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
        order = np.argsort(np.searchsorted(distinct, labels).astype(np.uint16), kind="stable")
        ranks[order] = np.arange(len(labels)) + np.repeat(before - (np.cumsum(counts) - counts), counts)
        return ranks
