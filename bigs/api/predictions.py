"""Predictions as CSV, JSON or a data frame, a batch at a time."""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from bigs.kernels.layout import Doubles
from bigs.model.exports import csv_lines
from bigs.model.target import Target
from bigs.model.trained import Predictions


class Lines(NamedTuple):
    kept: pl.DataFrame
    predictions: Predictions
    numbers: Doubles | None = None
    """(rows, names)"""


@dataclass(frozen=True)
class Sheet:
    """A line for each row: its kept cells, and then its prediction with some numbers before or after it."""

    target: Target
    batches: Iterable[Lines]
    keep: Sequence[str] = ()
    names: Sequence[str] = ()
    """Of the numbers."""
    numbers_first: bool = False

    def csv(self) -> Iterator[bytes]:
        """The header comes with the first batch, so that a file which cannot be read gives no output."""
        cells = [csv_lines([[name]]).removesuffix("\n") for name in self.target.classes]
        is_first = True
        for batch in self.batches:
            lines = io.BytesIO()
            if is_first:
                lines.write(csv_lines([self._header(batch.kept.columns)]).encode())
            prediction = _column(self.target, batch.predictions, cells)
            frame = self._frame(map(_as_csv_cells, batch.kept), prediction, batch.numbers)
            frame.write_csv(lines, include_header=False, quote_style="never")
            yield lines.getvalue()
            is_first = False
        if is_first:
            yield csv_lines([self._header(self.keep)]).encode()

    def frame(self, classes: Sequence[object]) -> pl.DataFrame:
        frames, keep = [], self.keep
        for kept, predictions, numbers in self.batches:
            frames.append(self._frame(kept, _column(self.target, predictions, classes), numbers))
            keep = kept.columns
        names = self._header(keep)
        frame = pl.concat(frames, how="vertical_relaxed") if frames else pl.DataFrame(schema=names)
        frame.columns = names
        return frame

    def _header(self, kept: Sequence[str]) -> list[str]:
        """Of two columns with one name, the earlier gets an underscore."""
        own = [*self.names, "prediction"] if self.numbers_first else ["prediction", *self.names]
        names: dict[str, None] = {}
        for name in reversed([*kept, *own]):
            while name in names:
                name += "_"
            names[name] = None
        return list(reversed(names))

    def _frame(
        self, kept: Iterable[pl.Series], prediction: pl.Series, numbers: Doubles | None
    ) -> pl.DataFrame:
        others = [] if numbers is None else [pl.Series(column) for column in numbers.T]
        columns = [*kept, *others, prediction] if self.numbers_first else [*kept, prediction, *others]
        return pl.DataFrame({str(place): column for place, column in enumerate(columns)})


def probability_names(target: Target) -> list[str]:
    return [f"p({name})" for name in target.classes]


def as_csv(target: Target, batches: Iterable[Predictions]) -> Iterator[bytes]:
    return Sheet(target, (Lines(pl.DataFrame(), batch) for batch in batches)).csv()


def _as_csv_cells(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_temporal():
        return cells.dt.to_string("iso")
    text = cells.cast(pl.String)
    if not (needs_quotes := text.str.contains(r'[",\r\n]').fill_null(False)).any():
        return text
    return ('"' + text.str.replace_all('"', '""', literal=True) + '"').zip_with(needs_quotes, text)


def as_json(target: Target, batches: Iterable[Predictions]) -> Iterator[bytes]:
    yield b'{"predictions": ['
    for number, batch in enumerate(batches):
        values = _column(target, batch, target.classes).to_list()
        yield (", " * bool(number) + json.dumps(values)[1:-1]).encode()
    yield b"]}\n"


def _column(target: Target, batch: Predictions, classes: Sequence[object]) -> pl.Series:
    if target.purpose == "regressor":
        return pl.Series("prediction", batch.values)
    indices = pl.Series("prediction", batch.values.astype(np.int64))
    return pl.Series("prediction", classes).gather(indices) if classes else indices
