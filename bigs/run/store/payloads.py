"""Payloads in the store: jobs' plans, states, results and outputs.

A payload's small runs of bytes are kept in its owner's row. Large ones are kept in the table `runs`, by
digest, so that one which stays the same from round to round is written once.
"""

import sqlite3
import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import xxhash
from sqlalchemy import Connection, delete, insert, select

from bigs.errors import BigsError
from bigs.protocol import Output, Payload
from bigs.run.store.database import Database, driver_of
from bigs.run.store.layout import outputs

LARGE = 2**16
PIECE_BYTES = 2**23  # A blob holds at most 1 GB, and SQLite copies each one whole.
CHECKSUM_BYTES = 8
DIGEST_BYTES = 16
LENGTH = struct.Struct("<Q")

Run = bytes | memoryview


@dataclass(frozen=True)
class Packed:
    row: bytes
    """A checksum, and for each run its length and then its bytes or, if it is large, its digest."""
    large: Mapping[bytes, memoryview]


def pack(payload: Payload) -> Packed:
    pieces: list[Run] = []
    large = {}
    for run in payload:
        view = memoryview(run)
        view = view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())
        pieces.append(LENGTH.pack(len(view)))
        if len(view) < LARGE:
            pieces.append(view)
        else:
            digest = xxhash.xxh3_128_digest(view)
            large[digest] = view
            pieces.append(digest)
    body = b"".join(pieces)
    return Packed(xxhash.xxh3_64_digest(body) + body, large)


@dataclass(frozen=True)
class PayloadStorage:
    """The large runs that one job keeps for one purpose."""

    connection: Connection
    job: int
    purpose: Literal["plan", "round", "output"]
    output: int | None = None

    @property
    def _driver(self) -> sqlite3.Connection:
        return driver_of(self.connection)

    def _pieces(self, digest: bytes) -> list[int]:
        found = self._driver.execute(
            "SELECT id FROM runs WHERE job = ? AND purpose = ? AND output IS ? AND digest = ? ORDER BY start",
            (self.job, self.purpose, self.output, digest),
        )
        return [piece for (piece,) in found]

    def add(self, packed: Packed) -> None:
        for digest, run in packed.large.items():
            if self._pieces(digest):
                continue
            for start in range(0, len(run), PIECE_BYTES):
                self._driver.execute(
                    "INSERT INTO runs (job, purpose, output, digest, start, data) VALUES (?, ?, ?, ?, ?, ?)",
                    (self.job, self.purpose, self.output, digest, start, run[start : start + PIECE_BYTES]),
                )

    def keep_only(self, payloads: Iterable[Packed]) -> None:
        """Hold the runs of these payloads and no others, writing only those that are new."""
        payloads = list(payloads)
        wanted = {digest for packed in payloads for digest in packed.large}
        held = self._driver.execute(
            "SELECT id, digest FROM runs WHERE job = ? AND purpose = ? AND output IS ?",
            (self.job, self.purpose, self.output),
        )
        if unwanted := [(piece,) for piece, digest in held.fetchall() if digest not in wanted]:
            self._driver.executemany("DELETE FROM runs WHERE id = ?", unwanted)
        for packed in payloads:
            self.add(packed)

    def unpack(self, row: bytes, recent: dict[bytes, Run] | None = None) -> Payload:
        """Runs found in `recent` are not read again. It is left holding this payload's large runs."""
        if xxhash.xxh3_64_digest(memoryview(row)[CHECKSUM_BYTES:]) != row[:CHECKSUM_BYTES]:
            raise self._damaged()
        payload: list[Run] = []
        large: dict[bytes, Run] = {}
        position = CHECKSUM_BYTES
        while position < len(row):
            (length,) = LENGTH.unpack_from(row, position)
            start = position + LENGTH.size
            position = start + (length if length < LARGE else DIGEST_BYTES)
            inline = row[start:position]
            if length >= LARGE and inline not in large:
                large[inline] = (recent or {}).get(inline) or self._read(inline)
            payload.append(inline if length < LARGE else large[inline])
        if recent is not None:
            recent.clear()
            recent.update(large)
        return payload

    def _read(self, digest: bytes) -> bytes:
        pieces = []
        for piece in self._pieces(digest):
            with self._driver.blobopen("runs", "data", piece, readonly=True) as blob:
                pieces.append(blob.read())
        run = b"".join(pieces)
        if xxhash.xxh3_128_digest(run) != digest:
            raise self._damaged()
        return run

    def _damaged(self) -> BigsError:
        return BigsError(
            f"What the store holds of job {self.job} is damaged. "
            "Load and submit the job anew, or restore the store from a backup."
        )


@dataclass(frozen=True)
class PackedOutput:
    stage: int
    name: str
    output_table: str | None
    content: Packed

    @staticmethod
    def of(output: Output) -> "PackedOutput":
        return PackedOutput(output.stage, output.name, output.output_table, pack(output.content))

    def write(self, connection: Connection, job: int) -> None:
        key = {"job": job, "stage": self.stage, "name": self.name}
        connection.execute(delete(outputs).filter_by(**key))
        row = key | {"output_table": self.output_table, "content": self.content.row}
        PayloadStorage(connection, job, "output", connection.execute(insert(outputs), row).lastrowid).add(
            self.content
        )


class Outputs:
    """What jobs leave behind, by job, stage and name."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self, job: int, stage: int, name: str) -> Payload | None:
        with self._database.reading() as connection:
            row = connection.execute(select(outputs).filter_by(job=job, stage=stage, name=name)).first()
            return (
                None if row is None else PayloadStorage(connection, job, "output", row.id).unpack(row.content)
            )

    def names(self, job: int, stage: int) -> list[str]:
        """Sorted, since the order of writing depends on the workers."""
        query = select(outputs.c.name).filter_by(job=job, stage=stage).order_by(outputs.c.name)
        with self._database.reading() as connection:
            return list(connection.scalars(query))

    def tables(self) -> dict[str, list[tuple[int, int]]]:
        """The jobs and stages that each output table holds."""
        columns = outputs.c.output_table, outputs.c.job, outputs.c.stage
        query = select(*columns).distinct().where(outputs.c.output_table.is_not(None)).order_by(*columns)
        found: dict[str, list[tuple[int, int]]] = {}
        with self._database.reading() as connection:
            for table, job, stage in connection.execute(query).all():
                found.setdefault(table, []).append((job, stage))
        return found
