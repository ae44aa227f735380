"""Rows as they are stored: by column kind, not yet turned into features."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Records:
    """Some rows of a table. Every array is C-contiguous, and may be read-only.

    Nothing here depends on the other rows, so a table can gain categories without being rewritten
    and can be matched to any model's schema.
    """

    numbers: NDArray[np.float32]
    """(rows, numeric and date columns), less each column's offset. NaN is missing."""
    categories: NDArray[np.uint64]
    """(rows, categorical columns): the `stable_hashes` of the cells."""
    starts: NDArray[np.int64]
    """(rows + 1,), from 0: where each row's entries begin in `indices` and `values`."""
    indices: NDArray[np.uint32]
    """Ascending within a row. A feature index as written in the file, or for a word
    `HASHED_WIDTH` × (its column's place among the text columns) + its hash % `HASHED_WIDTH`."""
    values: NDArray[np.float32]
    """The feature's value, or the word's count."""
    labels: NDArray[np.float64]
    """(rows,). See `Label.is_numeric`. Zeros when there is no label."""
    row_numbers: NDArray[np.int64]
    """(rows,): the place in import order, from 0, going on through appends."""
    label_ranks: NDArray[np.uint32]
    """(rows,): how many rows stored before this one have its label, by which splits stratify.
    Meaningless when the label lists no `values`."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in vars(self).values())

    def slice(self, start: int, stop: int) -> "Records":
        if (start, stop) == (0, len(self)):
            return self
        first, last = self.starts[start], self.starts[stop]
        return Records(
            self.numbers[start:stop],
            self.categories[start:stop],
            self.starts[start : stop + 1] - first,
            self.indices[first:last],
            self.values[first:last],
            self.labels[start:stop],
            self.row_numbers[start:stop],
            self.label_ranks[start:stop],
        )
