"""A block of rows as a blob: a checksum, the shapes, and then the arrays, little-endian."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray
from sqlalchemy import Connection

from bigs.errors import BigsError
from bigs.store.buffers import allocate
from bigs.store.database import Database, driver_of
from bigs.table.records import Records

CHECKSUM_BYTES = 8
SHAPES = struct.Struct("<4Q")  # Rows, number columns, category columns, sparse entries.
READ_BYTES = 2**18  # A piece is hashed and copied while it is still in the CPU's cache.


def _layout(rows: int, numbers: int, categories: int, entries: int) -> dict[str, tuple[str, tuple[int, ...]]]:
    starts = {"starts": ("<i8", (rows + 1,))} if entries else {}
    return starts | {
        "numbers": ("<f4", (rows, numbers)),
        "categories": ("<u8", (rows, categories)),
        "indices": ("<u4", (entries,)),
        "values": ("<f4", (entries,)),
        "labels": ("<f8", (rows,)),
        "row_numbers": ("<i8", (rows,)),
        "label_ranks": ("<u4", (rows,)),
    }


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def encode(records: Records) -> list[bytes | memoryview]:
    shapes = len(records), records.numbers.shape[1], records.categories.shape[1], len(records.indices)
    pieces: list[bytes | memoryview] = [SHAPES.pack(*shapes)]
    for name, (dtype, shape) in _layout(*shapes).items():
        pieces.append(_bytes_of(np.ascontiguousarray(getattr(records, name), dtype).reshape(shape)))
    checksum = xxhash.xxh3_64()
    for piece in pieces:
        checksum.update(piece)
    return [checksum.digest(), *pieces]


def insert(connection: Connection, import_id: int, pieces: Sequence[bytes | memoryview]) -> None:
    # Written in place: binding the blob as a parameter would copy it three more times.
    block = connection.exec_driver_sql(
        "INSERT INTO blocks (import_id, data) VALUES (?, zeroblob(?))", (import_id, sum(map(len, pieces)))
    ).lastrowid
    with driver_of(connection).blobopen("blocks", "data", block) as blob:
        for piece in pieces:
            blob.write(piece)


def read(database: Database, block: int, table: str) -> Records:
    """Each array has memory of its own, so that keeping one does not keep the others."""
    damaged = BigsError(
        f'A block of table "{table}" is damaged in the store {database.path}. '
        "Import the table again with --replace, or restore the store from a backup."
    )
    with (
        database.reading() as connection,
        driver_of(connection).blobopen("blocks", "data", block, readonly=True) as blob,
    ):
        expected, header = blob.read(CHECKSUM_BYTES), blob.read(SHAPES.size)
        if len(header) < SHAPES.size:
            raise damaged
        layout = _layout(*SHAPES.unpack(header))
        size = sum(np.dtype(dtype).itemsize * math.prod(shape) for dtype, shape in layout.values())
        if size != len(blob) - blob.tell():
            raise damaged
        checksum = xxhash.xxh3_64(header)
        arrays = {name: allocate(shape, dtype) for name, (dtype, shape) in layout.items()}
        for array in arrays.values():
            target = array.reshape(-1).view(np.uint8)
            for start in range(0, len(target), READ_BYTES):
                piece = blob.read(min(READ_BYTES, len(target) - start))
                checksum.update(piece)
                target[start : start + len(piece)] = np.frombuffer(piece, np.uint8)  # Frees the GIL.
    if checksum.digest() != expected:
        raise damaged
    if "starts" not in arrays:
        arrays["starts"] = np.zeros(len(arrays["labels"]) + 1, np.int64)
    return Records(**arrays)
