"""Copying rows: joining `Records`, and picking rows out of them."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigs.readers.batch import Entries
from bigs.table.records import Records


def concatenate(parts: Sequence[Records]) -> Records:
    if len(parts) == 1:
        return parts[0]
    before = itertools.accumulate((len(part.indices) for part in parts), initial=0)
    starts = [
        parts[0].starts[:1],
        *(part.starts[1:] + count for part, count in zip(parts, before, strict=False)),
    ]
    names = [name for name in vars(parts[0]) if name != "starts"]
    arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    return Records(starts=np.concatenate(starts), **arrays)


def take(records: Records, rows: NDArray[np.int64]) -> Records:
    return Records(
        records.numbers.take(rows, axis=0),
        records.categories.take(rows, axis=0),
        *_take_entries(records, rows),
        records.labels.take(rows),
        records.row_numbers.take(rows),
        np.zeros(len(rows), np.uint32),
    )


def _take_entries(records: Records, rows: NDArray[np.int64]) -> Entries:
    """Rows of one length are copied together and whole, which is much quicker than entry by entry."""
    starts = np.zeros(len(rows) + 1, np.int64)
    if not len(records.indices):
        return Entries(starts, np.zeros(0, np.uint32), np.zeros(0, np.float32))
    firsts = records.starts[rows]
    lengths = records.starts[rows + 1] - firsts
    np.cumsum(lengths, out=starts[1:])
    taken = Entries(starts, np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.float32))
    order = np.argsort(lengths)
    sources, targets, lengths = firsts[order], starts[order], lengths[order]
    bounds = [*np.flatnonzero(np.diff(lengths, prepend=0)).tolist(), len(rows)]
    for start, stop in itertools.pairwise(bounds):
        length, places, new_places = int(lengths[start]), sources[start:stop], targets[start:stop]
        _windows(taken.indices, length)[new_places] = _windows(records.indices, length)[places]
        _windows(taken.values, length)[new_places] = _windows(records.values, length)[places]
    return taken


def _windows(array: NDArray[Any], length: int) -> NDArray[np.void]:
    """A view whose item i is `array[i : i + length]`."""
    size = array.itemsize
    return np.ndarray((len(array) - length + 1,), (np.void, length * size), array, strides=(size,))
