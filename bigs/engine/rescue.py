"""Noticing workers that have died or hung, and freeing their tasks."""

import time
from collections.abc import Callable

from bigs.store.processes import is_dead
from bigs.store.queue import Queue, WorkerRecord

INTERVAL = 0.25
CONFIRMATIONS = 4


class Rescuer:
    def __init__(self, queue: Queue, say: Callable[[str], None]) -> None:
        self._queue, self._say = queue, say
        self._overdue: dict[WorkerRecord, int] = {}
        """How many looks in a row have found the same late heartbeat."""
        self._looked = -float("inf")

    def look(self) -> None:
        if time.monotonic() - self._looked < INTERVAL:
            return
        overdue = {}
        for worker in self._queue.others():
            if is_dead(worker.process):
                self._take_over(worker, "has died", died=True)
            elif time.time() - worker.heartbeat > worker.lease:
                overdue[worker] = self._overdue.get(worker, 0) + 1
        if overdue:
            # A worker behind a stopped writer cannot beat, so only looks at a writable store count.
            with self._queue.writing():
                pass
        for worker, looks in overdue.items():
            if looks >= CONFIRMATIONS:
                self._take_over(worker, f"has been silent for over {worker.lease:g} s", died=False)
        self._overdue, self._looked = overdue, time.monotonic()

    def _take_over(self, worker: WorkerRecord, reason: str, *, died: bool) -> None:
        if freed := self._queue.take_over(worker, died=died):
            self._say(
                f"Worker {worker.name} {reason}. Taking over {freed} {'task' if freed == 1 else 'tasks'}."
            )
