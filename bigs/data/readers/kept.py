"""Columns that are copied from the data to its predictions."""

from collections.abc import Sequence

import polars as pl

from bigs.data.readers.options import find_name
from bigs.data.readers.parsed import FileInfo, ParsedRows, UnparsedRows, is_readable, type_of
from bigs.errors import BigsError, did_you_mean
from bigs.wording import abridged

SOURCE_FILE = "\0file"
"""Kept as a column is, this gives the name of each row's file."""


def with_kept_as_text(unparsed: UnparsedRows, keep: Sequence[str]) -> UnparsedRows:
    """So that 007 and 1.50 stay as they are written."""
    names = kept_names(unparsed.info, keep)
    return unparsed._replace(parse=lambda numeric: unparsed.parse(numeric.difference(names)))


def kept_names(info: FileInfo, keep: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(_found(info, reference) for reference in keep))


def _found(info: FileInfo, reference: str) -> str:
    name = reference if reference == SOURCE_FILE else find_name(reference, info.names)
    if name is not None:
        return name
    hint = did_you_mean(reference, info.names) or f" It has: {abridged(info.names)}."
    raise BigsError(f'{info.file} has no column "{reference}".{hint}')


def kept_cells(parsed: ParsedRows, keep: Sequence[str]) -> pl.DataFrame:
    columns = [_cells(parsed, name) for name in kept_names(parsed.info, keep)]
    for cells in columns:
        if not is_readable(cells):
            raise BigsError(
                f'{parsed.info.file}: column "{cells.name}" is {type_of(cells)}, which cannot be kept. '
                "Keep a column of text, numbers or dates."
            )
    return pl.DataFrame(columns)


def _cells(parsed: ParsedRows, name: str) -> pl.Series:
    if name == SOURCE_FILE:
        return pl.repeat(parsed.info.file, len(parsed), eager=True).alias(name)
    return parsed.frame.get_column(name)
