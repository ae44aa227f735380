"""What every file format is read into before its columns are encoded."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bigs.errors import BigsError
from bigs.kernels.layout import SparseRows

MAX_COLUMNS = 100_000
MAX_INDEX = 2**26
INDEXED_LABEL = "label"


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of one file. A column is text unless its format or a fast path gave it a type."""

    frame: pl.DataFrame
    place: str
    """Such as `iris.csv, line`."""
    lines: NDArray[np.int64]
    """Each row's line, or its number in a format without lines."""
    entries: SparseRows | None = None
    decimal_comma: bool = False
    blank_lines: int = 0
    """How many were left out."""
    trailing_blanks: int = 0
    """How many of the last rows are blank, when blank rows are kept."""
    multiline_rows: int = 0

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, name: str) -> pl.Series:
        cells = self.frame.get_column(name)
        if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
            raise self.error(0, f"{cells.dtype} cannot be read. Import the data with ignore: {name}", name)
        return cells

    def error(self, row: int, message: str, column: str | None = None) -> BigsError:
        within = "" if column is None else f', column "{column}"'
        return BigsError(f"{self.place} {self.lines[row]}{within}: {message}")


@dataclass(frozen=True)
class Layout:
    """What the start of a file tells."""

    file: str
    form: str
    """In words, for the report."""
    names: tuple[str, ...] = ()
    has_header: bool = True
    is_indexed: bool = False
    skipped: Mapping[int, str] = field(default_factory=dict)
    """The lines above the table, by number."""


class Piece(NamedTuple):
    """Rows that are not parsed yet, so that any thread can do it."""

    layout: Layout
    parse: Callable[[frozenset[str]], Batch]
    """Takes the columns that are known to be numeric."""


def first_true(mask: NDArray[np.bool_] | pl.Series) -> int:
    return int(np.argmax(np.asarray(mask)))


def quoted(cell: object) -> str:
    text = str(cell).strip()
    return f'"{text if len(text) <= 60 else text[:57] + "..."}"'
