"""Giving back the space of dropped tables, abandoned imports and ended jobs."""

import time
from collections.abc import Iterator

from sqlalchemy import delete, select, update

from bigs.store.database import Database, driver_of
from bigs.store.layout import PAGE_SIZE, blocks, imports, pins, version_imports, versions
from bigs.store.processes import is_dead

BLOCKS_PER_STEP = 32
PAGES_PER_STEP = 2**24 // PAGE_SIZE
UNSEEN_IMPORT_SECONDS = 7 * 24 * 3600
"""How long an import may take when its process cannot be seen from here."""


def reclaim(database: Database, slack: int = 0) -> None:
    for _ in reclaiming(database, slack):
        time.sleep(0.001)  # Long enough for a waiting writer to have its turn.


def reclaiming(database: Database, slack: int) -> Iterator[None]:
    """One short transaction for each item. Up to `slack` free bytes stay in the file, for reuse."""
    yield from _delete_unused(database)
    with database.reading() as connection:
        free = connection.exec_driver_sql("PRAGMA freelist_count").scalar_one()
    if free * PAGE_SIZE <= slack:
        return
    for _ in range(0, free, PAGES_PER_STEP):
        with database.writing() as connection:
            for _ in range(PAGES_PER_STEP):  # The driver runs this pragma only as far as its first page.
                driver_of(connection).execute("PRAGMA incremental_vacuum(1)").close()
        yield
    database.checkpoint()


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
    with database.writing() as connection:
        connection.execute(update(imports).where(imports.c.id.in_(killed)).values(writer=None))
        connection.execute(delete(versions).where(unused_version))
        doomed = connection.scalars(unused_imports).all()
    for import_id in doomed:
        some = select(blocks.c.id).where(blocks.c.import_id == import_id).limit(BLOCKS_PER_STEP)
        deleted = BLOCKS_PER_STEP
        while deleted == BLOCKS_PER_STEP:
            yield
            with database.writing() as connection:
                deleted = connection.execute(delete(blocks).where(blocks.c.id.in_(some))).rowcount
                if deleted < BLOCKS_PER_STEP:
                    connection.execute(delete(imports).where(imports.c.id == import_id))


def _was_killed(writer: str, began: float) -> bool:
    dead = is_dead(writer)
    return time.time() - began > UNSEEN_IMPORT_SECONDS if dead is None else dead
