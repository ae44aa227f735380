"""The store's tables, by name."""

from contextlib import AbstractContextManager

from sqlalchemy import Connection, delete, select, update

from bigs.errors import BigsError
from bigs.store.database import Database
from bigs.store.importing import Mode, TableWriter, importing
from bigs.store.layout import jobs, outputs, pins, versions
from bigs.store.space import reclaim
from bigs.store.versions import current_version, require_version, versions_where
from bigs.table.table import Table


class Tables:
    def __init__(self, database: Database) -> None:
        self._database = database

    def list(self) -> list[Table]:
        with self._database.reading() as connection:
            return [version.table for version in versions_where(connection, versions.c.is_current)]

    def get(self, name: str) -> Table:
        return require_version(self._database, name).table

    def find(self, name: str) -> Table | None:
        with self._database.reading() as connection:
            version = current_version(connection, name)
        return version.table if version else None

    def importing(self, name: str, mode: Mode) -> AbstractContextManager[TableWriter]:
        """Leaving without `publish` leaves the store as it was."""
        return importing(self._database, name, mode)

    def drop(self, name: str) -> bool:
        """Drop the data table and the output table of this name, and say whether there was either."""
        if not self._database.exists:
            return False
        in_table = outputs.c.output_table == name
        with self._database.writing() as connection:
            _refuse_if_used(connection, name)
            # A job that has lost outputs cannot be resumed, only started again.
            writers = select(outputs.c.job).where(in_table)
            connection.execute(update(jobs).where(jobs.c.number.in_(writers)).values(fingerprint=None))
            dropped = connection.execute(delete(outputs).where(in_table)).rowcount
            current = versions.c.is_current & (versions.c.name == name)
            dropped += connection.execute(update(versions).where(current).values(is_current=False)).rowcount
        reclaim(self._database)
        return dropped > 0


def _refuse_if_used(connection: Connection, name: str) -> None:
    readers = select(pins.c.job).join(versions).where(versions.c.name == name)
    writers = (
        select(outputs.c.job).join(jobs).where(outputs.c.output_table == name, jobs.c.state == "running")
    )
    for verb, query in (("reads", readers), ("writes to", writers)):
        if job := connection.scalar(query.limit(1)):
            raise BigsError(
                f'Job {job} is running and {verb} table "{name}". '
                f"Let a worker finish it, or stop it with: bigs job.cancel {job}"
            )
