"""Coding labels as numbers, and counting them."""

import unicodedata
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bigs.errors import BigsError
from bigs.readers.batch import Batch, first_true, quoted
from bigs.readers.cells import as_text, factorize, number_remedy, parse_numbers
from bigs.readers.options import ParserOptions, abridged
from bigs.table.schema import MAX_CLASSES, Label

MAX_WHOLE_NUMBER_CLASSES = 20
OTHER_LABEL = "If another column is the label, name it with --label. The default is the last."


class LabelCoder:
    """Codes labels as `label` does. Labels that it lacks are added if it `grows`, and else refused."""

    def __init__(self, label: Label, options: ParserOptions, *, grows: bool, is_new: bool = False) -> None:
        self._label, self._options, self._grows = label, options, grows
        self._values, self._counts = list(label.values), list(label.counts)
        self._places = {self._identity(value): place for place, value in enumerate(label.values)}
        self._lookalikes = set(map(plainly, label.values))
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
                raise self._unknown(batch, cells, row, cells[row])
            if parsed[row] is None:
                raise batch.error(
                    row,
                    f"the label {quoted(cells[row])} is not a number. {number_remedy(cells[row], cells.name)} "
                    f"To read all labels as text, set categorical: {cells.name}",
                    cells.name,
                )
            if np.isnan(numbers[row]):
                raise _missing(batch, row, cells.name)
            raise batch.error(row, f"the label {quoted(cells[row])} is not within ±3.4e38.", cells.name)
        if self._is_listed and (self._grows or self._label.is_class):
            self._list(batch, cells, numbers)
        return numbers

    def _list(self, batch: Batch, cells: pl.Series, numbers: NDArray[np.float64]) -> None:
        distinct, counts = (array.tolist() for array in np.unique(numbers, return_counts=True))
        if not all(number in self._places for number in distinct):
            for row in pl.Series(numbers).arg_unique():
                if (number := float(numbers[row])) not in self._places:
                    self._add(batch, cells, row, _spelling(cells[row], number))
                if not self._is_listed:
                    return
        for number, count in zip(distinct, counts, strict=True):
            self._count(self._places[number], count)

    def _texts(self, batch: Batch, cells: pl.Series) -> NDArray[np.float64]:
        distinct, codes = factorize(cells)
        missing = {"", *map(str.lower, self._options.missing)}
        places = np.zeros(len(distinct))
        for code, (value, count) in enumerate(zip(as_text(distinct), np.bincount(codes), strict=True)):
            if value.lower() in missing:
                raise _missing(batch, first_true(codes == code), cells.name)
            if self._identity(value) not in self._places:
                self._add(batch, cells, first_true(codes == code), value)
            places[code] = place = self._places[self._identity(value)]
            self._count(place, int(count))
        return places[codes]

    def _count(self, place: int, rows: int) -> None:
        if self._grows:
            self._counts[place] += rows

    def _add(self, batch: Batch, cells: pl.Series, row: int, value: str) -> None:
        is_respelled = len(plainly(value)) > 1 and plainly(value) in self._lookalikes
        if not self._grows or is_respelled:
            raise self._unknown(batch, cells, row, value)
        if len(self._values) < MAX_CLASSES:
            self._places[self._identity(value)] = len(self._values)
            self._values.append(value)
            self._counts.append(0)
        elif self._label.is_numeric and not self._is_class:
            self._is_listed, self._values, self._counts = False, [], []
        else:
            raise batch.error(
                row,
                f"the label is past the limit of {MAX_CLASSES:,} classes. {OTHER_LABEL} "
                "Otherwise set label: none, or labelType: number.",
                self._label.name,
            )

    def _unknown(self, batch: Batch, cells: pl.Series, row: int, value: str) -> BigsError:
        value, known = str(value).strip(), self._label.classes
        others = [] if self._label.is_numeric else as_text(cells.unique(maintain_order=True)[:20]).to_list()
        unknown = [value, *(text for text in others if text and self._identity(text) not in self._places)]
        spelled = {name.casefold(): name for name in known}
        nearest = {text: get_close_matches(text.casefold(), spelled, 1) for text in unknown}
        renames = [f"{text} -> {spelled[close[0]]}" for text, close in nearest.items() if close]
        listed = abridged([f'"{name}"' for name in known])
        return batch.error(
            row,
            f"the {'table' if self._grows else 'model'} does not know the label {quoted(value)}. "
            f"Its classes are {listed}. "
            f"If it is another spelling of one, set renameLabels: {', '.join(renames) or value + ' -> ' + known[0]}",
        )


def _missing(batch: Batch, row: int, column: str) -> BigsError:
    return batch.error(row, f"the label is missing. Fill it in or remove the row. {OTHER_LABEL}", column)


def plainly(value: str) -> str:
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
