"""The changes of a job's state that both commands and workers make, each within the caller's transaction."""

import json
import time
from collections.abc import Sequence
from typing import Literal

from sqlalchemy import Connection, delete, select, update

from bigs.store.layout import jobs, pins, tasks


def end_job(
    connection: Connection, job: int, state: Literal["done", "failed", "cancelled"], error: str | None = None
) -> None:
    """Finished tasks keep their results, for the job to resume from. Those under way will be discarded."""
    connection.execute(update(jobs).filter_by(number=job).values(state=state, error=error, ended=time.time()))
    connection.execute(update(tasks).filter_by(job=job, state="held").values(state="ready", holder=None))
    connection.execute(delete(pins).filter_by(job=job))


def add_notes(connection: Connection, job: int, notes: Sequence[str]) -> None:
    earlier = json.loads(connection.execute(select(jobs.c.notes).filter_by(number=job)).scalar_one())
    distinct = list(dict.fromkeys([*earlier, *notes]))
    connection.execute(update(jobs).filter_by(number=job).values(notes=json.dumps(distinct)))
