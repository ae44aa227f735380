"""Finding the format of each of a source's files, and having its rows parsed."""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path

from bigs.data.readers.arff import looks_like_arff, read_arff_rows
from bigs.data.readers.csv_rows import read_csv_rows
from bigs.data.readers.folders import list_files, with_folder_columns, without_folder_columns
from bigs.data.readers.frames import read_memory_rows
from bigs.data.readers.libsvm import as_matrix_columns, looks_like_libsvm, read_libsvm_rows
from bigs.data.readers.options import LibsvmFileParser, ParquetFileParser, ParserOptions
from bigs.data.readers.parquet import read_parquet_rows
from bigs.data.readers.parsed import UnparsedRows
from bigs.data.readers.sources import (
    InMemory,
    InputFile,
    OnProgress,
    Source,
    file_size,
)
from bigs.data.readers.workbooks import read_workbook_rows
from bigs.data.schema import Schema
from bigs.errors import BigsError


def source_rows(
    source: Source,
    options: ParserOptions,
    expected: Schema | None,
    on_progress: OnProgress | None,
    *,
    keep_blank: bool = False,
    keep: Sequence[str] = (),
) -> Generator[UnparsedRows, None, None]:
    """Columns are named as in `expected`, or else as in the first file."""
    if isinstance(source, InMemory):
        yield from read_memory_rows(source, options, expected)
        return
    paths = list_files(Path(source))
    sizes = [file_size(path) for path in paths]
    total = None if None in sizes else sum(filter(None, sizes))
    done = 0

    def on_position(position: int) -> None:
        if on_progress:
            on_progress("reading", done + position, total)

    for path, size in zip(paths, sizes, strict=True):
        with contextlib.ExitStack() as closing:
            file, in_file = InputFile(path, closing), without_folder_columns(expected, paths[path])
            for unparsed in _file_rows(file, size, options, in_file, keep_blank, keep, on_position):
                unparsed = with_folder_columns(unparsed, paths[path], expected)
                if expected is None:
                    info = unparsed.info
                    expected = Schema(
                        (),
                        None,
                        range(0) if info.is_indexed else None,
                        info.names,
                        info.has_header,
                        decimal=info.decimal,
                    )
                yield unparsed
        done += size or 0


def _file_rows(
    file: InputFile,
    size: int | None,
    options: ParserOptions,
    expected: Schema | None,
    keep_blank: bool,
    keep: Sequence[str],
    on_position: Callable[[int], None],
) -> Iterator[UnparsedRows]:
    parser = options.file_parser
    if size != 0 and (parser is ParquetFileParser or (parser is None and file.is_parquet)):
        if size is None:
            raise BigsError(f"Parquet cannot be read from a pipe. Save {file.name} as a file first.")
        yield from read_parquet_rows(
            file.path, options, expected, keep, lambda share: on_position(int(share * size))
        )
        return
    if parser is None and file.is_workbook:
        yield from read_workbook_rows(file, options, expected, keep_blank)
        return
    chunks = file.chunks(options.encoding, options.skip_rows)
    first = next(chunks, None)
    if first is None:
        return
    chunks = itertools.chain([first], chunks)
    if parser is None and not options.separator:
        if expected is None or expected.indices is None:
            is_text = expected is not None and any(column.kind == "text" for column in expected.columns)
            is_libsvm = not is_text and looks_like_libsvm(first.data)
        else:
            # Lines that hold a label alone are LIBSVM too.
            is_libsvm = looks_like_libsvm(first.data) or not any(mark in first.data for mark in b",;\t")
    else:
        is_libsvm = parser is LibsvmFileParser
    if parser is None and looks_like_arff(first.data):
        rows = read_arff_rows(file.name, chunks, options, expected, keep_blank)
    elif is_libsvm:
        rows = read_libsvm_rows(file.name, chunks, options.skip_footer)
        if expected and expected.is_matrix:
            rows = as_matrix_columns(file.name, rows, expected.width)
    else:
        rows = read_csv_rows(file.name, chunks, options, expected, keep_blank)
    for unparsed in rows:
        on_position(file.position)
        yield unparsed
