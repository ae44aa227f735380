"""Data in dictionaries, as columns: one row, a list of rows, or a column for each name."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigs.data.schema import Schema
from bigs.errors import BigsError


def is_row_list(data: Any) -> bool:
    return isinstance(data, list | tuple) and len(data) > 0 and isinstance(data[0], Mapping)


def columns_of(data: Mapping[Any, Any] | Sequence[Any], expected: Schema | None) -> dict[str, Any]:
    """Arrays or series of one length, by name."""
    if expected and expected.indices is not None:
        raise BigsError(
            "The model has indexed features, which have no names. Give a sparse matrix or an array."
        )
    if isinstance(data, Mapping) and any(map(_is_column, data.values())):
        columns = dict(data)
        first = next(name for name, cells in columns.items() if _is_column(cells))
        for name, cells in columns.items():
            if not _is_column(cells) or len(cells) != len(columns[first]):
                found = f"has {len(cells):,}" if _is_column(cells) else "is a single value"
                raise BigsError(
                    f'In the data, "{first}" is a column of {len(columns[first]):,}, but "{name}" {found}. '
                    "Give columns of one length, or one value for each name."
                )
    else:
        columns = _transposed([data] if isinstance(data, Mapping) else data, expected)
    if len(set(map(str, columns))) < len(columns):
        raise BigsError('The data has two keys of one spelling, such as 1 and "1". Keep one of them.')
    return {
        str(name): cells if hasattr(cells, "dtype") else _as_objects(name, cells)
        for name, cells in columns.items()
    }


def _is_column(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or len(getattr(value, "shape", ())) == 1


def _transposed(rows: Sequence[Any], expected: Schema | None) -> dict[Any, Any]:
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise BigsError(
                f"the data, row {number}: it is no dictionary, but the first row is. Make it one."
            )
    names = dict.fromkeys(name for row in rows for name in row)
    # Else a misspelled key would pass for a missing value.
    features = set(map(str.casefold, expected.inputs)) if expected else set()
    needed = [name for name in names if str(name).casefold() in features]
    for number, row in enumerate(rows, 1):
        if len(row) < len(names) and (absent := [name for name in needed if name not in row]):
            raise BigsError(
                f'the data, row {number}: it lacks "{absent[0]}". For a missing value, give None.'
            )
    return {name: [row.get(name) for row in rows] for name in names}


def _as_objects(name: Any, cells: Sequence[Any]) -> NDArray[np.object_]:
    for kind in set(map(type, cells)):
        if issubclass(kind, Collection) and not issubclass(kind, str):
            raise BigsError(
                f'the data, column "{name}": a cell is of the type {kind.__name__}. Give a number, a text, a date '
                "or None for each cell, and a list for each column."
            )
    return np.array(cells, object)
