"""Writing frames as Parquet, in memory that does not grow with their rows."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from bigs.api import files
from bigs.data.readers.kept import SOURCE_FILE
from bigs.errors import BigsError


def names_folder(to: files.Destination) -> bool:
    return isinstance(to, str | os.PathLike) and (os.fspath(to).endswith(os.sep) or Path(to).is_dir())


def path_of(to: files.Destination) -> Path | None:
    """None unless `to` asks for Parquet."""
    if isinstance(to, str | os.PathLike) and (names_folder(to) or Path(to).suffix.lower() == ".parquet"):
        return Path(to)
    return None


def write(path: Path, frames: Iterable[pl.DataFrame], is_folder: bool) -> None:
    """A folder gets a file for each value of the column `SOURCE_FILE`.

    The frames wait on disk, since polars cannot append to a file, and a later one may widen a column's type.
    """
    with files.Outputs() as outputs, outputs.draft(path) as draft, _explained(path):
        parts: dict[str | None, list[Path]] = {}
        schemas: dict[Path, pl.Schema] = {}
        for number, frame in enumerate(frames):
            source = next(iter(frame.drop_in_place(SOURCE_FILE)), None) if is_folder else None
            piece = draft.with_name(str(number))
            frame.write_parquet(piece, compression="lz4")
            parts.setdefault(source, []).append(piece)
            schemas[piece] = frame.schema
        _unify_types(schemas)
        if is_folder:
            draft.mkdir()
        for number, pieces in enumerate(parts.values()):
            rows = pl.scan_parquet(pieces, glob=False, hive_partitioning=False)
            rows.sink_parquet(draft / files.PART_NAME.format(number) if is_folder else draft)


def _unify_types(schemas: dict[Path, pl.Schema]) -> None:
    """A folder's files may differ in a kept column's type, and its readers expect one."""
    common = pl.concat([schema.to_frame() for schema in schemas.values()], how="vertical_relaxed").schema
    for piece, schema in schemas.items():
        if schema != common:
            frame = pl.read_parquet(piece.read_bytes())
            pl.DataFrame([cells.cast(common[cells.name]) for cells in frame]).write_parquet(piece)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:  # Among them, a full disk.
        reason = str(error).partition("\n")[0]
        raise BigsError(f"Cannot write {path} as Parquet: {reason}.") from error
