"""Lining a LIBSVM file's indices up with a matrix's columns. A file counts from 0 or from 1, and does not say."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bigs.data.readers.parsed import ParsedRows, UnparsedRows
from bigs.errors import BigsError


def as_matrix_columns(file: str, stream: Iterator[UnparsedRows], width: int) -> Iterator[UnparsedRows]:
    """The rows, with indices from 0. They are held until an index shows how the file counts."""
    stream, ahead = itertools.tee(stream)
    first_index = _find_first_index(file, ahead, width)
    del ahead  # It would hold all the rows that it has not read.
    for rows in stream:
        yield UnparsedRows(rows.info, functools.partial(_from_zero, rows, first_index))


def _find_first_index(file: str, stream: Iterator[UnparsedRows], width: int) -> int:
    has_pairs = False
    for rows in stream:
        entries = rows.parse(frozenset()).entries
        if entries is None or not len(entries.indices):
            continue
        has_pairs = True
        if entries.indices.min() == 0:
            return 0
        if entries.indices.max() >= width:
            return 1
    if has_pairs:
        raise BigsError(
            f"{file} does not show whether its index 0 or its index 1 is the first column of the matrix that was "
            f"trained on. Add 0:0 to its first row if it counts from 0, or {width}:0 if it counts from 1."
        )
    return 0


def _from_zero(rows: UnparsedRows, first_index: int, numeric: frozenset[str]) -> ParsedRows:
    parsed = rows.parse(numeric)
    entries = parsed.entries
    assert entries is not None
    if entries.indices.min(initial=first_index) < first_index:
        raise BigsError(
            f"{rows.info.file} has index 0, and indices past the last column of the matrix that was trained on. "
            "If it counts from 0, add 0:0 to its first row."
        )
    return replace(parsed, entries=entries._replace(indices=entries.indices - np.uint32(first_index)))
