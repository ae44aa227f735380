"""Rows as they are stored: by column kind, not yet turned into features.

The fields of `Records` are the one list of a row's arrays. Slicing, joining, sizing, the shuffle's spill
file, the block codec and the transfer to Dask all follow it, so an optional array is one more field:

    weights: Annotated[Doubles | None, ArraySpec("<f8", "row", "weight")] = None
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from bigs.kernels.layout import Doubles, Indices, Integers, Singles, SparseRows
from bigs.table import csr


class ArraySpec(NamedTuple):
    dtype: str
    """As it is stored: little-endian."""
    per: Literal["row", "entry", "boundary"]
    """What the first axis counts: rows, sparse entries, or the rows + 1 boundaries between rows' entries."""
    role: str
    """What the array is to a model, such as "feature" or "label"."""


@dataclass(frozen=True)
class Records:
    """Some rows of a table. Every array is C-contiguous, and may be read-only.

    Nothing here depends on the other rows, so a table can gain categories without being rewritten
    and can be matched to any model's schema.
    """

    numbers: Annotated[Singles, ArraySpec("<f4", "row", "feature")]
    """(rows, numeric and date columns), less each column's offset. NaN is missing."""
    categories: Annotated[NDArray[np.uint64], ArraySpec("<u8", "row", "feature")]
    """(rows, categorical columns): the `stable_hashes` of the cells."""
    starts: Annotated[Integers, ArraySpec("<i8", "boundary", "feature")]
    """(rows + 1,), from 0: where each row's entries begin in `indices` and `values`."""
    indices: Annotated[Indices, ArraySpec("<u4", "entry", "feature")]
    """Ascending within a row. A feature index as written in the file, or for a word
    `HASHED_WIDTH` × (its column's place among the text columns) + its hash % `HASHED_WIDTH`."""
    values: Annotated[Singles, ArraySpec("<f4", "entry", "feature")]
    """The feature's value, or the word's count."""
    labels: Annotated[Doubles, ArraySpec("<f8", "row", "label")]
    """(rows,). See `Label.is_numeric`. Zeros when there is no label."""
    row_numbers: Annotated[Integers, ArraySpec("<i8", "row", "position")]
    """(rows,): the place in import order, from 0, going on through appends."""
    label_ranks: Annotated[Indices, ArraySpec("<u4", "row", "position")]
    """(rows,): how many rows stored before this one have its label, by which splits stratify.
    Meaningless when the label lists no `values`."""

    @staticmethod
    def of_features(numbers: Singles, categories: NDArray[np.uint64], entries: SparseRows) -> "Records":
        """Rows that have features alone. Their other arrays are zeros, or absent if they are optional."""
        zeros = {
            field.name: np.zeros(len(numbers), ARRAYS[field.name].dtype)
            for field in fields(Records)
            if ARRAYS[field.name].role != "feature" and field.default is not None
        }
        return Records(numbers, categories, *entries, **zeros)

    def __len__(self) -> int:
        return len(self.labels)

    def arrays(self, per: str | None = None) -> dict[str, NDArray[Any]]:
        """The arrays that are present, by name: all of them, or those of one `ArraySpec.per`."""
        return {
            name: array
            for name, spec in ARRAYS.items()
            if per in (None, spec.per) and (array := getattr(self, name)) is not None
        }

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays().values())

    def bytes_before(self, row: int | Integers) -> Integers:
        """The size of the rows before `row`, or before each of an array of rows."""

        def item_bytes(per: str) -> int:
            return sum(array.itemsize * math.prod(array.shape[1:]) for array in self.arrays(per).values())

        return (item_bytes("row") + item_bytes("boundary")) * row + item_bytes("entry") * self.starts[row]

    def slice(self, start: int, stop: int) -> "Records":
        """Shares memory with these records."""
        if (start, stop) == (0, len(self)):
            return self
        arrays = self.arrays()
        return read_rows(list(arrays), lambda name, first, last: arrays[name][first:last], start, stop)

    def copy(self) -> "Records":
        return Records(**{name: array.copy() for name, array in self.arrays().items()})

    def take(self, rows: Integers) -> "Records":
        by_row = {name: array.take(rows, axis=0) for name, array in self.arrays("row").items()}
        by_entry = self.arrays("entry")
        starts, entries = csr.take_entries(self.starts, list(by_entry.values()), rows)
        return Records(starts=starts, **by_row, **dict(zip(by_entry, entries, strict=True)))


ARRAYS: dict[str, ArraySpec] = {field.name: get_args(field.type)[1] for field in fields(Records)}


def read_rows(
    names: Sequence[str], read: Callable[[str, int, int], NDArray[Any]], start: int, stop: int
) -> Records:
    """The rows `start` to `stop`, where `read(name, first, last)` gives that range of an array."""
    starts = read("starts", start, stop + 1)
    ranges = {"row": (start, stop), "entry": (int(starts[0]), int(starts[-1]))}
    arrays = {name: read(name, *ranges[ARRAYS[name].per]) for name in names if name != "starts"}
    return Records(starts=starts - starts[0], **arrays)


def concatenate(parts: Sequence[Records]) -> Records:
    if len(parts) == 1:
        return parts[0]
    # A part that lacks an array which another has fails here, rather than losing the array.
    names = {name for part in parts for name in part.arrays()} - {"starts"}
    arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    return Records(starts=csr.stack_starts([part.starts for part in parts]), **arrays)
