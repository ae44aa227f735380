"""Any source as one stream of pieces: finds each file's format and hands the file to its parser."""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterator
from pathlib import Path

from bigs.errors import BigsError
from bigs.readers.batch import Piece
from bigs.readers.csv_rows import csv_pieces
from bigs.readers.frames import memory_pieces, parquet_pieces
from bigs.readers.libsvm import libsvm_pieces, looks_like_libsvm
from bigs.readers.options import LibsvmFileParser, ParquetFileParser, ParserOptions
from bigs.readers.sources import InMemory, InputFile, OnProgress, Source, file_size, list_files
from bigs.table.schema import Schema


def read_pieces(
    source: Source,
    options: ParserOptions,
    expected: Schema | None,
    on_progress: OnProgress | None,
    *,
    keep_blank: bool = False,
) -> Generator[Piece, None, None]:
    """Columns are named as in `expected`, or else as in the first file."""
    if isinstance(source, InMemory):
        yield from memory_pieces(source, options, expected)
        return
    paths = list_files(Path(source))
    sizes = [file_size(path) for path in paths]
    total = None if None in sizes else sum(filter(None, sizes))
    done = 0

    def report(position: int) -> None:
        if on_progress:
            on_progress("reading", done + position, total)

    for path, size in zip(paths, sizes, strict=True):
        with contextlib.ExitStack() as closing:
            for piece in _file_pieces(InputFile(path, closing), size, options, expected, keep_blank, report):
                if expected is None:
                    layout = piece.layout
                    expected = Schema(
                        (), None, range(0) if layout.is_indexed else None, layout.names, layout.has_header
                    )
                yield piece
        done += size or 0


def _file_pieces(
    file: InputFile,
    size: int | None,
    options: ParserOptions,
    expected: Schema | None,
    keep_blank: bool,
    report: Callable[[int], None],
) -> Iterator[Piece]:
    parser = options.file_parser
    if size != 0 and (parser is ParquetFileParser or (parser is None and file.is_parquet)):
        if size is None:
            raise BigsError(f"Parquet cannot be read from a pipe. Save {file.name} as a file first.")
        yield from parquet_pieces(file.path, options, expected, lambda share: report(int(share * size)))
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
    for piece in (
        libsvm_pieces(file.name, chunks)
        if is_libsvm
        else csv_pieces(file.name, chunks, options, expected, keep_blank)
    ):
        report(file.position)
        yield piece
