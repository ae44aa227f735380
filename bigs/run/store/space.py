"""Giving back the space of dropped tables, abandoned imports and ended jobs."""

import time
from collections.abc import Iterator

from sqlalchemy import Connection, delete, func, select, update

from bigs.run.store.database import WAL_BYTES, Database, driver_of
from bigs.run.store.layout import PAGE_SIZE, blocks, imports, pins, version_imports, versions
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
        free = connection.exec_driver_sql("PRAGMA freelist_count").scalar_one()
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
    driver = driver_of(connection)
    # The pages that go count as changed, and would be written to the WAL if they overflowed the cache.
    # SQLite takes a multiple of 256 here for "never", so the number is odd.
    driver.execute(f"PRAGMA cache_spill = {2 * pages + 1}")
    for _ in range(pages):  # The driver runs this pragma only as far as its first page.
        driver.execute("PRAGMA incremental_vacuum(1)").close()


def undo_latest_blocks(connection: Connection, import_id: int) -> None:
    """Delete, in one transaction, as many of an import's blocks as can be in the WAL.

    On a full disk those blocks fail every checkpoint, so that the WAL has no room for smaller steps.
    """
    sizes = select(blocks.c.id, func.length(blocks.c.data)).filter_by(import_id=import_id)
    undone = 0
    for block, size in connection.execute(sizes.order_by(blocks.c.id.desc()).limit(1000)).all():
        if undone < 2 * WAL_BYTES:
            connection.execute(delete(blocks).filter_by(id=block))
            undone += size
    _shrink(connection, undone // PAGE_SIZE + 1)


def _delete_unused(database: Database) -> Iterator[None]:
    unused_version = ~versions.c.is_current & versions.c.id.not_in(select(pins.c.version))
    unused_imports = select(imports.c.id).where(
        imports.c.writer.is_(None), imports.c.id.not_in(select(version_imports.c.import_id))
    )
    with database.reading() as connection:
        unfinished = connection.execute(select(imports).where(imports.c.writer.is_not(None))).all()
        killed = [row.id for row in unfinished if _was_killed(row.writer, row.began)]
        queries = select(versions.c.id).where(unused_version), unused_imports
        if not killed and not any(connection.scalars(query).all() for query in queries):
            return
    with database.writing(durable=False) as connection:
        connection.execute(update(imports).where(imports.c.id.in_(killed)).values(writer=None))
        connection.execute(delete(versions).where(unused_version))
        unused = connection.scalars(unused_imports).all()
    for import_id in unused:
        some = select(blocks.c.id).where(blocks.c.import_id == import_id).limit(BLOCKS_PER_STEP)
        deleted = BLOCKS_PER_STEP
        while deleted == BLOCKS_PER_STEP:
            yield
            with database.writing(durable=False) as connection:
                deleted = connection.execute(delete(blocks).where(blocks.c.id.in_(some))).rowcount
                if deleted < BLOCKS_PER_STEP:
                    connection.execute(delete(imports).where(imports.c.id == import_id))


def _was_killed(writer: str, began: float) -> bool:
    dead = is_dead(writer)
    return time.time() - began > UNSEEN_IMPORT_SECONDS if dead is None else dead
