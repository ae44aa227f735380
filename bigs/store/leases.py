"""Who is working, and what becomes of their tasks when they stop."""

import time
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select, update

from bigs.store.layout import MERGE, tasks, workers
from bigs.store.lifecycle import end_job

MAX_DEATHS = 3


class Worker(NamedTuple):
    id: int
    name: str
    process: str
    drives_cluster: bool
    lease: float
    """One heartbeat renews the lease of every task that the worker holds."""
    heartbeat: float


def enrolled(connection: Connection) -> list[Worker]:
    return list(map(Worker._make, connection.execute(select(workers)).all()))


def beat(connection: Connection, worker: Worker) -> None:
    now = time.time()
    if not connection.execute(update(workers).filter_by(id=worker.id).values(heartbeat=now)).rowcount:
        connection.execute(insert(workers), worker._replace(heartbeat=now)._asdict())


def dismiss(connection: Connection, worker: Worker, *, died: bool) -> int:
    held = connection.execute(select(tasks.c.id, tasks.c.work).filter_by(holder=worker.id)).all()
    for task, work in held:
        # A cluster's tasks run elsewhere, so they cannot have killed its driver.
        suspect = died and (work == MERGE or not worker.drives_cluster)
        release(connection, task, f"worker {worker.name}" if suspect else None)
    connection.execute(delete(workers).filter_by(id=worker.id))
    return len(held)


def release(connection: Connection, task: int, killed: str | None) -> None:
    """Make a held task ready again. If it has now `killed` too many processes, fail its job."""
    held = select(*tasks.c["job", "partition", "deaths"]).filter_by(id=task, state="held")
    if (row := connection.execute(held).first()) is None:
        return
    deaths = row.deaths + (killed is not None)
    connection.execute(update(tasks).filter_by(id=task).values(state="ready", holder=None, deaths=deaths))
    if deaths >= MAX_DEATHS:
        what = "merging its results" if row.partition == MERGE else f"running partition {row.partition + 1}"
        reason = (
            f"{deaths} workers died while {what}, the last being {killed}. They may have run out of memory "
            "(lower --memory or --threads), or crashed in a class that the job names. "
            f"To try again from where it stood: bigs job.submit {row.job}"
        )
        end_job(connection, row.job, "failed", reason)
