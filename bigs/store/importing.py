"""Writing a table: its blocks go in unseen, in short transactions, and one more publishes them."""

import tempfile
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Literal

from sqlalchemy import Connection, insert, literal, select, update

from bigs.errors import BigsError
from bigs.store import blocks
from bigs.store.database import Database
from bigs.store.layout import imports, version_imports, versions
from bigs.store.lock import after
from bigs.store.processes import this_process
from bigs.store.space import reclaim, undo_latest_blocks
from bigs.store.versions import Version, current_version, outline_of
from bigs.table.records import Records
from bigs.table.schema import Schema
from bigs.table.table import Table

Mode = Literal["new", "replace", "append"]

QUEUED_BLOCKS = 8
RESERVE_BYTES = 2**22


class TableWriter:
    def __init__(self, database: Database, name: str, mode: Mode) -> None:
        self._database, self._name, self._mode = database, name, mode
        with database.writing() as connection:
            current = current_version(connection, name)
            self._base = current if mode == "append" else None
            self._check(current)
            self._import = connection.execute(
                insert(imports).values(writer=this_process(), began=time.time())
            ).lastrowid
        self.base = self._base.table if self._base else None
        self.rows = self.base.rows if self.base else 0
        self.nbytes = self.base.nbytes if self.base else 0
        self._sizes: list[int] = []
        self._thread = ThreadPoolExecutor(1, "bigs-import")
        self._queued: deque[Future[None]] = deque()
        self._stopping = False

    def _check(self, current: Version | None) -> None:
        if self._mode == "new" and current:
            raise BigsError(
                f'There is already a table "{self._name}". '
                "Use --replace to overwrite it, or --append to add to it."
            )
        if self._mode == "append" and (current and current.id) != (self._base and self._base.id):
            raise BigsError(
                f'Table "{self._name}" was changed by another command during this import, '
                "so nothing was appended. Run the import again."
            )

    def add(self, records: Records) -> None:
        """Store one block. That goes on in the background, so do not change its arrays afterwards."""
        if len(records) == 0:
            return
        self._wait(QUEUED_BLOCKS - 1)
        self._queued.append(self._thread.submit(self._write, records))
        self._sizes.append(len(records))
        self.rows += len(records)
        self.nbytes += records.nbytes

    def _write(self, records: Records) -> None:
        pieces = blocks.encode(records)
        with self._database.writing(give_up=lambda: self._stopping) as connection:
            blocks.insert(connection, self._import, pieces)

    def _wait(self, queued: int) -> None:
        while self._queued and (len(self._queued) > queued or self._queued[0].done()):
            self._queued[0].result()  # A failed block stays queued, so that nothing can be published.
            self._queued.popleft()

    def publish(self, schema: Schema, partitions: int, shuffled: bool) -> Table:
        self._wait(0)
        earlier = self.base.imports if self.base else ()
        table = Table(self._name, schema, partitions, (*earlier, tuple(self._sizes)), self.nbytes, shuffled)
        with self._database.writing() as connection:
            self._check(current_version(connection, self._name))
            if not self._disown(connection):
                raise BigsError("Another process took this import for dead and removed it. Run it again.")
            connection.execute(update(versions).where(versions.c.name == self._name).values(is_current=False))
            version = connection.execute(
                insert(versions).values(name=self._name, is_current=True, outline=outline_of(table))
            ).lastrowid
            connection.execute(insert(version_imports).values(version=version, import_id=self._import))
            if self._base:
                inherited = select(literal(version), version_imports.c.import_id).where(
                    version_imports.c.version == self._base.id
                )
                connection.execute(insert(version_imports).from_select(["version", "import_id"], inherited))
        return table

    def stop(self) -> None:
        self._stopping = True
        self._thread.shutdown(cancel_futures=True)

    def discard(self) -> None:
        """Leave the blocks to be reclaimed, unless they were published."""
        with self._database.writing(give_up=after(5)) as connection:
            discarded = self._disown(connection)
            if discarded:
                undo_latest_blocks(connection, self._import)
        if discarded:
            self._database.checkpoint()

    def _disown(self, connection: Connection) -> bool:
        still_ours = (imports.c.id == self._import) & imports.c.writer.is_not(None)
        return bool(connection.execute(update(imports).where(still_ours).values(writer=None)).rowcount)


@contextmanager
def importing(database: Database, name: str, mode: Mode) -> Iterator[TableWriter]:
    if not name.strip() or not name.isprintable():
        raise BigsError(f"{name!r} cannot be a table's name. Use one or more printable characters.")
    writer = TableWriter(database, name, mode)
    try:
        reclaim(database)
        with _reserve(database):
            try:
                yield writer
            finally:
                writer.stop()
    finally:
        with suppress(BigsError):  # What cannot be given back now will be by a later command.
            writer.discard()
            reclaim(database)


@contextmanager
def _reserve(database: Database) -> Iterator[None]:
    """Hold some of the disk, because deleting blocks from a full one takes a little room in the WAL."""
    with ExitStack() as stack:
        with suppress(OSError):
            folder = database.path.resolve().parent
            stack.enter_context(tempfile.TemporaryFile(buffering=0, dir=folder)).write(bytes(RESERVE_BYTES))
        yield
