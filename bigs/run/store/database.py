"""Connections to the store, and its transactions."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal
from weakref import WeakValueDictionary

import portalocker

from bigs.errors import BigsError
from bigs.run.store import file
from bigs.run.store.connection import Connection
from bigs.run.store.layout import FORMAT, MIGRATION, PAGE_SIZE, SCRIPT
from bigs.run.store.lock import SILENT_WAIT, WriteLock, deadline_in

WAL_BYTES = 64 * 2**20
FAILURES = (sqlite3.Error, OSError, portalocker.LockException)

_databases: "WeakValueDictionary[int, Database]" = WeakValueDictionary()
_inherited: dict[Path, list[Connection]] = {}
"""Connections that came through a fork, by store, kept so that they are never used or closed.

SQLite believes that the child has the parent's locks on such a store, even for a new connection.
"""


class Database:
    """Safe to share among threads: they take turns at one writer, and each reads on its own connection."""

    def __init__(self, path: Path, *, create: bool, on_wait: Callable[[str], None] | None) -> None:
        self.path = path
        self._file = Path(os.path.realpath(path))  # Every link to a store must lead to one lock.
        self._lock = WriteLock(self._file, on_wait)
        self._readers: list[Connection] = []
        self._writer: Connection | None = None
        self._connections: WeakValueDictionary[int, Connection] = WeakValueDictionary()
        self._closed = False
        self._refuse_if_inherited()
        with self._translating_errors():
            if create and file.is_absent(self._file):
                self._create()
            self.exists = not file.is_absent(self._file)
            if self.exists:
                file.check_untouched(self._file)
        self._writable = self.exists and all(os.access(p, os.W_OK) for p in (self._file, self._file.parent))
        _databases[id(self)] = self

    def _create(self) -> None:
        if not self._file.parent.is_dir():
            raise BigsError(f"Cannot make the store {self.path}: there is no folder {self._file.parent}.")
        try:
            self._lock.acquire()
            if file.is_absent(self._file):
                file.create(self._file)
        finally:
            self._lock.release()

    def _open(self, uri: str) -> Connection:
        connection = Connection(uri)
        self._connections[id(connection)] = connection
        return connection

    def _connect(self) -> Connection:
        if not self.exists:
            connection = self._open(":memory:")
            connection.executescript(SCRIPT)
            return connection
        # A reader that may not write shares the writers' -wal and -shm (sqlite.org/wal.html, "Read-Only
        # Databases"). With no -wal, nobody has the store open, and SQLite can read it only as immutable.
        # `_reader` makes sure that it was so, for the length of one transaction.
        stamp = None if self._writable else file.stamp(self._file)
        is_at_rest = not self._writable and not Path(f"{self._file}-wal").exists()
        mode = "rw" if self._writable else "ro&immutable=1" if is_at_rest else "ro"
        connection = self._open(f"{self._file.as_uri()}?mode={mode}")
        connection.stamp = stamp if is_at_rest else None
        try:
            self._execute_when_free(connection, "PRAGMA schema_version")
            file.check_format(connection, self.path)  # Again: a newer format may so far be only in the WAL.
            connection.execute("PRAGMA trusted_schema = OFF")
            connection.execute("PRAGMA cache_size = -512")  # Blocks pass through a cache that fits the CPU's.
            connection.execute(
                "PRAGMA fullfsync = ON"
            )  # On macOS, fsync leaves the data in the disk's cache.
        except BaseException as error:
            connection.close()
            self._refuse_if_changed(connection)
            if not self._writable and file.primary_code(error) in file.CANNOT_SHARE_LOG:
                raise file.unshared_log(self.path) from error
            raise
        return connection

    def _connect_writer(self) -> Connection:
        if self._writer is None:
            writer = self._connect()
            for setting in (
                "journal_mode = WAL",  # A backup made by VACUUM INTO has lost it.
                "foreign_keys = ON",
                "secure_delete = OFF",  # Some builds would write zeros over all of a dropped table.
                "cache_size = -32768",
                "temp_store = MEMORY",  # Or undoing one statement would need a file.
                f"wal_autocheckpoint = {WAL_BYTES // PAGE_SIZE}",  # Runs in COMMIT, under our lock.
                f"journal_size_limit = {2 * WAL_BYTES}",
            ):
                self._execute_when_free(writer, f"PRAGMA {setting}")
            # Only a writer migrates, so a store that is just read still opens in the version that made it.
            if writer.value("PRAGMA user_version") < FORMAT:
                self._execute_when_free(writer, MIGRATION)
            self._writer = writer
        return self._writer

    def _execute_when_free(self, connection: Connection, statement: str) -> list[sqlite3.Row]:
        """Retry while SQLite is busy: another program, or a process that opens or closes the store, locks it."""
        began, announced = time.monotonic(), False
        while True:
            try:
                return connection.rows(statement)
            except sqlite3.OperationalError as error:
                if file.primary_code(error) not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL):
                    raise
            if time.monotonic() - began > SILENT_WAIT and not announced:
                self._lock.announce_wait(holder_known=False)
                announced = True
            time.sleep(0.005)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except FAILURES as error:
            raise file.explain(error, self.path) from error

    @contextmanager
    def _reader(self) -> Iterator[Connection]:
        self._refuse_if_inherited()
        with self._translating_errors():
            try:
                connection = self._readers.pop()
            except IndexError:
                connection = self._connect()
            try:
                yield connection
            finally:
                if connection.stamp:
                    connection.close()  # It would never see a later commit.
                else:
                    connection.rollback()
                    self._readers.append(connection)
                if self._closed:  # A worker closed the store while this thread was reading.
                    self.close()
                self._refuse_if_changed(connection)

    def _refuse_if_changed(self, connection: Connection) -> None:
        if connection.stamp and connection.stamp != file.stamp(self._file):
            raise BigsError(
                f"The store {self.path}, which you may only read, was changed while it was being read. "
                "Try again, or ask for permission to write to it and to its folder."
            )

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """One snapshot of the store. Keep it short: the WAL grows while it is open."""
        with self._reader() as connection:
            connection.execute("BEGIN")
            # The first read is the one that can be busy.
            self._execute_when_free(connection, "PRAGMA schema_version")
            yield connection

    @contextmanager
    def _locked(self, give_up: Callable[[], bool] | None = None) -> Iterator[Connection]:
        if not self.exists:
            raise BigsError(f"There is no store at {self.path}. Name one with --store.")
        if not self._writable:
            raise file.read_only(self.path)
        self._refuse_if_inherited()
        with self._translating_errors():
            try:
                writer = self._connect_writer() if self._lock.acquire(give_up) else None
                if writer is None or not self._lock.acquire_wal(give_up):
                    raise BigsError(f"Another process is writing to the store {self.path}. Try again.")
                yield writer
            finally:
                self._lock.release()

    @contextmanager
    def writing(
        self, give_up: Callable[[], bool] | None = None, *, durable: bool = True
    ) -> Iterator[Connection]:
        """A write transaction. It waits for the lock until `give_up` returns true, or else without limit.

        A durable commit flushes the WAL, and so all earlier commits, before anyone can see it.
        A power cut may undo the others (sqlite.org/pragma.html#pragma_synchronous).
        """
        with self._locked(give_up) as connection:
            self._execute_when_free(connection, f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            try:
                self._execute_when_free(connection, "BEGIN IMMEDIATE")
                yield connection
                self._commit(connection)
            finally:
                connection.rollback()

    def _commit(self, connection: Connection) -> None:
        connection.commit()

    def checkpoint(self, mode: Literal["PASSIVE", "TRUNCATE"] = "TRUNCATE") -> None:
        """Move the WAL into the main file and shrink it, as far as readers allow."""
        with self._locked() as connection:
            self._execute_when_free(connection, f"PRAGMA wal_checkpoint({mode})")

    @contextmanager
    def watching(self) -> Iterator[Callable[[], int]]:
        """A cheap function whose value changes with every commit."""
        if not self._writable:  # Its connection may be one that sees no commits.
            yield time.monotonic_ns
            return
        with self._reader() as connection:
            yield lambda: self._execute_when_free(connection, "PRAGMA data_version")[0][0]

    def absence(self) -> str:
        """A sentence, with a leading space, for the errors of look-ups in a store that is not there."""
        return "" if self.exists else f" There is no store at {self.path}: name one with --store."

    def close(self) -> None:
        self._closed = True
        if self._file not in _inherited:
            self._disconnect()

    def _disconnect(self) -> None:
        try:
            # The last connection to close makes a checkpoint, which needs the lock. If another process
            # holds the lock, it has a connection too, so ours is not the last.
            if self._writable:
                with suppress(*FAILURES):
                    self._lock.acquire(deadline_in(0.5))
            with suppress(IndexError):
                while True:
                    self._readers.pop().close()
            writer, self._writer = self._writer, None
            if writer is not None:
                writer.close()
        finally:
            self._lock.release()

    def _open_connections(self) -> list[Connection]:
        connections = [reference() for reference in self._connections.valuerefs()]
        return [each for each in connections if each and not each.is_closed]

    def _refuse_if_inherited(self) -> None:
        if self._file in _inherited:
            raise BigsError(
                f"This process was forked in the middle of work on the store {self.path}, and cannot use it "
                'safely. Start processes with multiprocessing.get_context("spawn").'
            )

    def before_fork(self) -> None:
        """Close the idle connections, which open again when they are needed."""
        if self._file not in _inherited and self._open_connections() and self._lock.exclude_threads():
            self._disconnect()

    def after_fork_in_child(self) -> None:
        self._lock.disown()
        if self.exists and (connections := self._open_connections()):
            _inherited.setdefault(self._file, []).extend(connections)


def _for_each_database(action: Callable[[Database], None]) -> None:
    for reference in _databases.valuerefs():
        if database := reference():
            action(database)


os.register_at_fork(
    before=lambda: _for_each_database(Database.before_fork),
    after_in_child=lambda: _for_each_database(Database.after_fork_in_child),
)
