"""The store: one SQLite file of tables, jobs, tasks and outputs. All SQL is in this package."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Self

from bigs.run.store.database import Database
from bigs.run.store.jobs import Activity, JobRecord, Jobs
from bigs.run.store.payloads import Outputs
from bigs.run.store.queue import Queue
from bigs.run.store.space import reclaiming
from bigs.run.store.submission import Submission
from bigs.run.store.tables import Tables, TableWriter

__all__ = ["Activity", "JobRecord", "StoreFile", "TableWriter"]

WORKERS_SLACK = 2**24
"""Free bytes that workers leave in the file, since the next job would take them again."""


class StoreFile:
    """Without `create`, an absent file is an empty store. `on_wait` is told of a long wait for a writer."""

    def __init__(self, path: Path, *, create: bool, on_wait: Callable[[str], None] | None = None) -> None:
        self.path = path
        self._database = Database(path, create=create, on_wait=on_wait)
        self.tables = Tables(self._database)
        self.jobs = Jobs(self._database)
        self.outputs = Outputs(self._database)

    @property
    def exists(self) -> bool:
        return self._database.exists

    def queue(self, lease: float, *, drives_cluster: bool = False) -> Queue:
        """The queue, for one new worker."""
        return Queue(self._database, lease, drives_cluster=drives_cluster)

    def submission(self, job: int) -> Submission:
        return Submission(self._database, job)

    def watching(self) -> AbstractContextManager[Callable[[], int]]:
        """A cheap function whose value changes whenever the store does."""
        return self._database.watching()

    def reclaiming(self) -> Iterator[None]:
        """Free unused space. Each step is one short transaction, so a worker can run tasks in between."""
        return reclaiming(self._database, WORKERS_SLACK)

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
