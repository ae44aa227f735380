"""Giving back the space of dropped tables, abandoned imports and ended jobs."""

import time
from collections.abc import Iterator

from bigs.run.store.connection import Connection
from bigs.run.store.database import WAL_BYTES, Database
from bigs.run.store.layout import PAGE_SIZE
from bigs.run.store.processes import is_dead

BLOCKS_PER_STEP = 32
PAGES_PER_STEP = 2**24 // PAGE_SIZE
UNSEEN_IMPORT_SECONDS = 7 * 24 * 3600
"""How long an import may take when its process cannot be seen from here."""


def reclaim(database: Database, slack: int = 0) -> None:
    for _ in reclaiming(database, slack):
        time.sleep(0.001)  # Long enough for a waiting writer to have its turn.


def reclaiming(database: Database, slack: int) -> Iterator[None]:
    """Each step is one short transaction. Up to `slack` free bytes stay in the file, for reuse."""
    yield from _delete_unused(database)
    with database.reading() as connection:
        free = connection.value("PRAGMA freelist_count")
    if free * PAGE_SIZE <= slack:
        return
    pages = 4  # Start small: on a nearly full disk, each step frees the WAL room for a larger one.
    while free > 0:
        with database.writing(durable=False) as connection:
            _shrink(connection, pages)
        free, pages = free - pages, min(2 * pages, PAGES_PER_STEP)
        database.checkpoint("PASSIVE" if free > 0 else "TRUNCATE")
        yield


def _shrink(connection: Connection, pages: int) -> None:
    # The pages that go count as changed, and would be written to the WAL if they overflowed the cache.
    # SQLite takes a multiple of 256 here for "never", so the number is odd.
    connection.execute(f"PRAGMA cache_spill = {2 * pages + 1}")
    for _ in range(pages):  # sqlite3 runs this pragma only as far as its first page.
        connection.execute("PRAGMA incremental_vacuum(1)").close()


def undo_latest_blocks(connection: Connection, import_id: int) -> None:
    """Delete, in one transaction, as many of an import's blocks as can be in the WAL.

    On a full disk those blocks fail every checkpoint, so that the WAL has no room for smaller steps.
    """
    sizes = "SELECT id, length(data) FROM blocks WHERE import_id = ? ORDER BY id DESC LIMIT 1000"
    undone = 0
    for block, size in connection.rows(sizes, import_id):
        if undone < 2 * WAL_BYTES:
            connection.change("DELETE FROM blocks WHERE id = ?", block)
            undone += size
    _shrink(connection, undone // PAGE_SIZE + 1)


def _delete_unused(database: Database) -> Iterator[None]:
    unused_versions = "versions WHERE NOT is_current AND id NOT IN (SELECT version FROM pins)"
    unused_imports = "imports WHERE writer IS NULL AND id NOT IN (SELECT import_id FROM version_imports)"
    with database.reading() as connection:
        unfinished = connection.rows("SELECT id, writer, began FROM imports WHERE writer NOT NULL")
        killed = [(import_id,) for import_id, writer, began in unfinished if _was_killed(writer, began)]
        any_unused = f"SELECT 1 FROM {unused_versions} UNION SELECT 1 FROM {unused_imports}"
        if not killed and not connection.rows(any_unused):
            return
    with database.writing(durable=False) as connection:
        connection.executemany("UPDATE imports SET writer = NULL WHERE id = ?", killed)
        connection.change(f"DELETE FROM {unused_versions}")
        unused = connection.column(f"SELECT id FROM {unused_imports}")
    delete_some = "DELETE FROM blocks WHERE id IN (SELECT id FROM blocks WHERE import_id = ? LIMIT ?)"
    for import_id in unused:
        deleted = BLOCKS_PER_STEP
        while deleted == BLOCKS_PER_STEP:
            yield
            with database.writing(durable=False) as connection:
                deleted = connection.change(delete_some, import_id, BLOCKS_PER_STEP)
                if deleted < BLOCKS_PER_STEP:
                    connection.change("DELETE FROM imports WHERE id = ?", import_id)


def _was_killed(writer: str, began: float) -> bool:
    dead = is_dead(writer)
    return time.time() - began > UNSEEN_IMPORT_SECONDS if dead is None else dead
