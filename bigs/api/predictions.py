"""Predictions as CSV or JSON text, a batch at a time."""

import io
import json
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from bigs.model.exports import csv_lines
from bigs.model.target import Target
from bigs.model.trained import Predictions


def as_csv(target: Target, batches: Iterable[Predictions], probabilities: bool = False) -> Iterator[bytes]:
    """The header comes with the first batch, so that a file which cannot be read gives no output."""
    names = [f"p({name})" for name in target.classes] if probabilities else []
    header = csv_lines([["prediction", *names]]).encode()
    cells = [csv_lines([[name]]).removesuffix("\n") for name in target.classes]
    for batch in batches:
        frame = _column(target, batch, cells).to_frame()
        if probabilities:
            frame = frame.hstack(pl.DataFrame(batch.probabilities, orient="row"))
        lines = io.BytesIO()
        frame.write_csv(lines, include_header=False, quote_style="never")
        yield header + lines.getvalue()
        header = b""
    yield header


def as_json(target: Target, batches: Iterable[Predictions]) -> Iterator[bytes]:
    yield b'{"predictions": ['
    for number, batch in enumerate(batches):
        values = _column(target, batch, target.classes).to_list()
        yield (", " * bool(number) + json.dumps(values)[1:-1]).encode()
    yield b"]}\n"


def _column(target: Target, batch: Predictions, classes: Sequence[str]) -> pl.Series:
    if target.purpose == "regressor":
        return pl.Series("prediction", batch.values)
    indices = pl.Series("prediction", batch.values.astype(np.int64))
    return pl.Series("prediction", classes).gather(indices) if classes else indices
