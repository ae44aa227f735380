"""Blocks of rows as blobs, in the form of `bigs.data.codec`."""

from collections.abc import Sequence

from bigs.data import codec
from bigs.data.records import Records
from bigs.errors import BigsError
from bigs.run.store.connection import Connection
from bigs.run.store.database import Database


def insert(connection: Connection, import_id: int, pieces: Sequence[bytes | memoryview]) -> None:
    # Written in place: binding the blob as a parameter would copy it three more times.
    size = sum(map(len, pieces))
    connection.change("INSERT INTO blocks (import_id, data) VALUES (?, zeroblob(?))", import_id, size)
    block = connection.value("SELECT last_insert_rowid()")
    with connection.blobopen("blocks", "data", block) as blob:
        for piece in pieces:
            blob.write(piece)


def read(database: Database, block: int, table: str) -> Records:
    with (
        database.reading() as connection,
        connection.blobopen("blocks", "data", block, readonly=True) as blob,
    ):
        try:
            return codec.decode(blob.read, len(blob))
        except codec.DamagedBlockError as error:
            raise BigsError(
                f'A block of table "{table}" is damaged in the store {database.path}. '
                "Import the table again with --replace, or restore the store from a backup."
            ) from error
