"""Reading files and arrays into `Records`. docs/files.md gives the rules."""

import importlib
from typing import TYPE_CHECKING, Any

from bigs.readers.options import (
    AnnotatedCSVFileParser,
    LibsvmFileParser,
    ParquetFileParser,
    ParserOptions,
)
from bigs.readers.sources import InMemory, Source

if TYPE_CHECKING:
    from bigs.readers.matched_reader import MatchedReader
    from bigs.readers.table_reader import TableReader

__all__ = [
    "AnnotatedCSVFileParser",
    "InMemory",
    "LibsvmFileParser",
    "MatchedReader",
    "ParquetFileParser",
    "ParserOptions",
    "Source",
    "TableReader",
]
_READERS = {"TableReader": "table_reader", "MatchedReader": "matched_reader"}


def __getattr__(name: str) -> Any:
    # The readers need polars, which commands that read no file should not wait for.
    if name not in _READERS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_READERS[name]}"), name)
