"""The task queue, as one worker sees it. Plain SQL, since these statements run for every task."""

import json
import os
import secrets
import socket
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection

from bigs.engine.protocol import Step, TaskResult
from bigs.store import leases
from bigs.store.database import Database, driver_of
from bigs.store.jobs import MAX_ACTIVITIES
from bigs.store.layout import MERGE
from bigs.store.lifecycle import add_notes, end_job
from bigs.store.lock import after
from bigs.store.outputs import PackedOutput
from bigs.store.parcels import Shelf, pack
from bigs.store.processes import this_process

CHOICE = 16
"""How many more tasks a worker sees than it claims. Bounded, so that a claim's cost is."""

_HELD = "id = ? AND job = ? AND round = ? AND holder = ?"


class Task(NamedTuple):
    id: int
    job: int
    round: int
    work: int
    partition: int
    deaths: int

    @property
    def is_merge(self) -> bool:
        return self.work == MERGE


class PackedResult:
    """Made by the thread that ran the task, so that no one waits for the hashing."""

    def __init__(self, result: TaskResult) -> None:
        self.content = pack(result.content)
        self.outputs = [PackedOutput.of(output) for output in result.outputs]


class PackedStep:
    def __init__(self, step: Step) -> None:
        self.state = None if step.state is None else pack(step.state)
        works = () if step.state is None else step.works
        self.works = [(work.table, work.partitions, pack(work.request)) for work in works]
        self.outputs = [PackedOutput.of(output) for output in step.outputs]
        self.notes = step.notes
        self.progress = json.dumps(step.progress)


@dataclass(frozen=True)
class View:
    """The queue at one moment."""

    connection: Connection

    @property
    def _driver(self) -> sqlite3.Connection:
        return driver_of(self.connection)

    def running(self) -> dict[int, int]:
        """For each running job, how often it has been submitted."""
        query = "SELECT number, submission FROM jobs WHERE state = 'running'"
        return dict(self._driver.execute(query).fetchall())

    def ready(self, job: int, wanted: int = 1) -> list[Task]:
        """The first tasks that can be claimed of a running job: those wanted, and more to choose from."""
        found = self._driver.execute(
            "SELECT id, job, round, work, partition, deaths FROM tasks "
            "WHERE job = ? AND state = 'ready' ORDER BY id LIMIT ?",
            (job, wanted + CHOICE),
        )
        return list(map(Task._make, found.fetchall()))


@dataclass(frozen=True)
class Turn(View):
    """One transaction. What a worker says of a task that it no longer holds is discarded."""

    worker: leases.Worker

    def _key(self, task: Task) -> tuple[int, ...]:
        return task.id, task.job, task.round, self.worker.id

    def holds(self, task: Task) -> bool:
        query = f"SELECT 1 FROM tasks WHERE {_HELD}"
        return bool(self._driver.execute(query, self._key(task)).fetchall())

    def beat(self) -> None:
        leases.beat(self.connection, self.worker)

    def claim(self, task: Task) -> None:
        """Take a task that `ready` gave in this turn."""
        statement = (
            "UPDATE tasks SET state = 'held', holder = ?1 "
            "WHERE id = ?2 AND EXISTS (SELECT 1 FROM workers WHERE id = ?1)"
        )
        if not self._driver.execute(statement, (self.worker.id, task.id)).rowcount:
            self.beat()  # The worker is new, or was given up for lost.
            self._driver.execute(statement, (self.worker.id, task.id))

    def finish(self, task: Task, result: PackedResult, began: float, ended: float) -> bool:
        """Record a result. The round's last one makes the merge ready, by a trigger."""
        accepted = self._driver.execute(
            "UPDATE tasks SET state = 'done', holder = NULL, done_by = ?, began = ?, ended = ?, result = ? "
            f"WHERE {_HELD}",
            (self.worker.name, began, ended, result.content.row, *self._key(task)),
        ).rowcount
        if accepted:
            Shelf(self.connection, task.job, "round").add(result.content)
            for output in result.outputs:
                output.write(self.connection, task.job)
        return bool(accepted)

    def advance(self, merge: Task, step: PackedStep, began: float, ended: float) -> bool:
        """Replace a merged round with the next one, or end the job."""
        execute, job = self._driver.execute, merge.job
        if not execute(
            f"UPDATE tasks SET done_by = ?, began = ?, ended = ? WHERE {_HELD}",
            (self.worker.name, began, ended, *self._key(merge)),
        ).rowcount:
            return False
        recorded = execute(
            "INSERT INTO activities SELECT job, round, work, partition, done_by, began, ended FROM tasks "
            f"WHERE job = ?1 LIMIT (SELECT {MAX_ACTIVITIES} - activities FROM jobs WHERE number = ?1)",
            (job,),
        ).rowcount
        execute(
            "UPDATE jobs SET round = ?, activities = activities + ?, progress = ?, carried = ? "
            "WHERE number = ?",
            (merge.round + 1, recorded, step.progress, step.state and step.state.row, job),
        )
        execute("DELETE FROM tasks WHERE job = ?", (job,))
        execute("DELETE FROM works WHERE job = ?", (job,))
        carried = [step.state, *(request for _, _, request in step.works)] if step.state else []
        Shelf(self.connection, job, "round").keep_only(carried)
        for output in step.outputs:
            output.write(self.connection, job)
        if step.notes:
            add_notes(self.connection, job, step.notes)
        if step.state is None:
            Shelf(self.connection, job, "plan").keep_only([])
            end_job(self.connection, job, "done")
        else:
            self._enqueue(job, merge.round + 1, step)
        return True

    def _enqueue(self, job: int, round_: int, step: PackedStep) -> None:
        works, tasks = [], [(job, round_, MERGE, MERGE, "waiting")]
        for work, (table, partitions, request) in enumerate(step.works):
            works.append((job, work, table, partitions, request.row))
            tasks += [(job, round_, work, partition, "ready") for partition in range(partitions)]
        self._driver.executemany("INSERT INTO works VALUES (?, ?, ?, ?, ?)", works)
        self._driver.executemany(
            "INSERT INTO tasks (job, round, work, partition, state) VALUES (?, ?, ?, ?, ?)", tasks
        )

    def fail(self, task: Task, error: str) -> bool:
        if held := self.holds(task):
            end_job(self.connection, task.job, "failed", error)
        return held

    def retry(self, task: Task, killed: str | None) -> bool:
        """Put a task back. `killed` names the process that died while running it, if one did."""
        if held := self.holds(task):
            leases.release(self.connection, task.id, killed)
        return held


class Queue:
    def __init__(self, database: Database, lease: float, *, drives_cluster: bool = False) -> None:
        self._database = database
        name = f"{socket.gethostname()}:{os.getpid()}"
        self.worker = leases.Worker(
            secrets.randbits(63), name, this_process(), drives_cluster, lease, time.time()
        )

    @contextmanager
    def view(self) -> Iterator[View]:
        with self._database.reading() as connection:
            yield View(connection)

    @contextmanager
    def turn(self, give_up: Callable[[], bool] | None = None) -> Iterator[Turn]:
        with self._database.writing(give_up) as connection:
            yield Turn(connection, self.worker)

    def others(self) -> Sequence[leases.Worker]:
        with self._database.reading() as connection:
            return [worker for worker in leases.enrolled(connection) if worker.id != self.worker.id]

    def take_over(self, worker: leases.Worker, *, died: bool) -> int:
        """Free another worker's tasks, unless it has beaten since it was seen. Returns their number."""
        with self._database.writing() as connection:
            if worker not in leases.enrolled(connection):
                return 0
            return leases.dismiss(connection, worker, died=died)

    def leave(self) -> None:
        """Hand back all tasks. Behind a stopped writer this gives up, and others will take them over."""
        with self._database.writing(after(2)) as connection:
            leases.dismiss(connection, self.worker, died=False)
