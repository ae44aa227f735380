"""The store's jobs: adding, submitting, cancelling and ending them."""

import builtins
import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import xxhash
from sqlalchemy import ColumnElement, Connection, Row, delete, func, insert, select, union_all, update

from bigs.data.table import Table
from bigs.errors import BigsError
from bigs.protocol import Payload
from bigs.run.store.database import Database
from bigs.run.store.layout import (
    MERGE,
    activities,
    definitions,
    jobs,
    outputs,
    pins,
    runs,
    tasks,
    versions,
    works,
)
from bigs.run.store.payloads import Packed, PayloadStorage, pack
from bigs.run.store.space import reclaim
from bigs.run.store.tables import require_version

MAX_ACTIVITIES = 5_000

JobState = Literal["loaded", "running", "done", "failed", "cancelled"]
Submitted = Literal["queued", "resumed", "restarted", "running"]


@dataclass(frozen=True)
class JobRecord:
    number: int
    name: str
    definition: str
    state: JobState
    error: str | None
    notes: tuple[str, ...]
    progress: dict[str, Any]
    tasks_done: int
    """Of the present round, like `tasks_total`."""
    tasks_total: int
    submitted: float | None
    ended: float | None


@dataclass(frozen=True)
class Activity:
    worker: str
    kind: Literal["task", "merge"]
    partition: int | None
    start: float
    end: float


class Jobs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, name: str, definition: str) -> int:
        with self._database.writing() as connection:
            number = connection.execute(insert(jobs).values(name=name)).lastrowid
            connection.execute(insert(definitions).values(job=number, definition=definition))
        return number

    def list(self) -> list[JobRecord]:
        with self._database.reading() as connection:
            return _records(connection)

    def active_since(self, moment: float) -> builtins.list[JobRecord]:
        """The jobs that are running, or that ended at or after this time."""
        with self._database.reading() as connection:
            return _records(connection, (jobs.c.state == "running") | (jobs.c.ended >= moment))

    def get(self, number: int) -> JobRecord:
        with self._database.reading() as connection:
            self._row(connection, number)
            return _records(connection, jobs.c.number == number)[0]

    def _row(self, connection: Connection, number: int) -> Row[Any]:
        if 0 < number < 2**63 and (row := connection.execute(select(jobs).filter_by(number=number)).first()):
            return row
        remedy = self._database.absence() or " See the jobs with: bigs job.list"
        raise BigsError(f"There is no job {number}.{remedy}")

    def submit(
        self, number: int, table_names: Sequence[str], pin: Callable[[Mapping[str, Table]], Payload]
    ) -> Submitted:
        """Queue a job on the tables as they are now. `pin` checks it against them and gives its plan."""
        while True:
            with self._database.reading() as connection:
                if self._submittable(connection, number).state == "running":
                    return "running"
            found = {name: require_version(self._database, name) for name in table_names}
            plan = pack(pin({name: version.table for name, version in found.items()}))
            pinned = sorted(version.id for version in found.values())
            with self._database.writing() as connection:
                job = self._submittable(connection, number)
                if job.state == "running":
                    return "running"
                current = select(versions.c.id).where(versions.c.is_current, versions.c.id.in_(pinned))
                # Otherwise a table changed while `pin` ran, and the job must be checked again.
                if sorted(connection.scalars(current)) == pinned:
                    return _start(connection, job, plan, pinned)

    def _submittable(self, connection: Connection, number: int) -> Row[Any]:
        job = self._row(connection, number)
        if job.state != "done":
            return job
        loaded = connection.execute(select(jobs).filter_by(state="loaded").order_by(jobs.c.number)).all()
        waiting = ", ".join(f"job {row.number} ({row.name})" for row in loaded)
        remedy = (
            f"Waiting to be submitted: {waiting}."
            if loaded
            else "No job is waiting to be submitted. To run it again, load it anew with: bigs job.load FILE"
        )
        raise BigsError(f"Job {number} ({job.name}) has already finished. {remedy}")

    def cancel(self, number: int) -> None:
        """Stop a running job, which can be resumed. One that is already cancelled stays so."""
        if self.get(number).state == "cancelled":
            return
        with self._database.writing() as connection:
            state = self._row(connection, number).state
            if state != "running":
                raise BigsError(
                    f"Job {number} is {state}, not running, so there is nothing to cancel. "
                    f"To remove it: bigs job.delete {number}"
                )
            end_job(connection, number, "cancelled")
        reclaim(self._database)

    def delete(self, number: int) -> None:
        """Remove a job with its outputs, stopping it if it is running."""
        self.get(number)
        with self._database.writing() as connection:
            connection.execute(delete(jobs).filter_by(number=number))
        reclaim(self._database)

    def activity(self, number: int) -> builtins.list[Activity]:
        """Who ran the job's first `MAX_ACTIVITIES` tasks and merges, and when."""
        parts = (
            select(t.c.done_by, t.c.partition, t.c.began, t.c.ended).where(
                t.c.job == number, t.c.done_by.is_not(None)
            )
            for t in (activities, tasks)
        )
        with self._database.reading() as connection:
            self._row(connection, number)
            rows = connection.execute(union_all(*parts).order_by("began").limit(MAX_ACTIVITIES)).all()
        return [
            Activity(worker, "merge", None, start, end)
            if partition == MERGE
            else Activity(worker, "task", partition, start, end)
            for worker, partition, start, end in rows
        ]


def _records(connection: Connection, *conditions: ColumnElement[bool]) -> list[JobRecord]:
    done = select(func.count()).where(tasks.c.job == jobs.c.number, tasks.c.state == "done")
    total = select(func.coalesce(func.sum(works.c.partitions), 0)).where(works.c.job == jobs.c.number)
    query = select(
        *jobs.c["number", "name", "state", "error", "notes", "progress", "submitted", "ended"],
        definitions.c.definition,
        done.scalar_subquery().label("tasks_done"),
        total.scalar_subquery().label("tasks_total"),
    ).join_from(jobs, definitions)
    records = []
    for row in connection.execute(query.where(*conditions)).all():
        decoded = {"notes": tuple(json.loads(row.notes)), "progress": json.loads(row.progress)}
        records.append(JobRecord(**row._asdict() | decoded))
    return sorted(records, key=lambda record: record.number)


def _start(connection: Connection, job: Row[Any], plan: Packed, pinned: Sequence[int]) -> Submitted:
    number = job.number
    fingerprint = xxhash.xxh3_128_hexdigest(plan.row + json.dumps(pinned).encode())
    this_job = update(jobs).filter_by(number=number)
    connection.execute(
        this_job.values(
            state="running", submission=job.submission + 1, submitted=time.time(), ended=None, error=None
        )
    )
    for version in pinned:
        connection.execute(insert(pins).values(job=number, version=version))
    if fingerprint == job.fingerprint:
        connection.execute(update(tasks).where(tasks.c.job == number, tasks.c.deaths > 0).values(deaths=0))
        return "resumed"
    for table in (tasks, works, activities, outputs, runs):
        connection.execute(delete(table).filter_by(job=number))
    fresh = {"carried": None, "platform": None, "activities": 0, "notes": "[]", "progress": "{}"}
    connection.execute(this_job.values(fingerprint=fingerprint, round=job.round + 1, **fresh))
    connection.execute(update(definitions).filter_by(job=number).values(plan=plan.row))
    PayloadStorage(connection, number, "plan").add(plan)
    connection.execute(
        insert(tasks).values(job=number, round=job.round + 1, work=MERGE, partition=MERGE, state="ready")
    )
    return "queued" if job.state == "loaded" else "restarted"


def end_job(
    connection: Connection, job: int, state: Literal["done", "failed", "cancelled"], error: str | None = None
) -> None:
    """Finished tasks keep their results, so that the job can resume. Running tasks' will be discarded."""
    connection.execute(update(jobs).filter_by(number=job).values(state=state, error=error, ended=time.time()))
    connection.execute(update(tasks).filter_by(job=job, state="held").values(state="ready", holder=None))
    connection.execute(delete(pins).filter_by(job=job))


def add_notes(connection: Connection, job: int, notes: Sequence[str]) -> None:
    earlier = json.loads(connection.execute(select(jobs.c.notes).filter_by(number=job)).scalar_one())
    distinct = list(dict.fromkeys([*earlier, *notes]))
    connection.execute(update(jobs).filter_by(number=job).values(notes=json.dumps(distinct)))
