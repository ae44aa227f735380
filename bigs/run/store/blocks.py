"""Blocks of rows as blobs, in the form of `bigs.data.codec`."""

from collections.abc import Sequence

from sqlalchemy import Connection

from bigs.data import codec
from bigs.data.records import Records
from bigs.errors import BigsError
from bigs.run.store.database import Database, driver_of


def insert(connection: Connection, import_id: int, pieces: Sequence[bytes | memoryview]) -> None:
    # Written in place: binding the blob as a parameter would copy it three more times.
    block = connection.exec_driver_sql(
        "INSERT INTO blocks (import_id, data) VALUES (?, zeroblob(?))", (import_id, sum(map(len, pieces)))
    ).lastrowid
    with driver_of(connection).blobopen("blocks", "data", block) as blob:
        for piece in pieces:
            blob.write(piece)


def read(database: Database, block: int, table: str) -> Records:
    with (
        database.reading() as connection,
        driver_of(connection).blobopen("blocks", "data", block, readonly=True) as blob,
    ):
        try:
            return codec.decode(blob.read, len(blob))
        except codec.DamagedBlockError as error:
            raise BigsError(
                f'A block of table "{table}" is damaged in the store {database.path}. '
                "Import the table again with --replace, or restore the store from a backup."
            ) from error
