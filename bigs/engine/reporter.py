"""Telling an observer what becomes of the jobs, whichever worker does their tasks."""

import time

from bigs.engine.options import Observer
from bigs.store import JobRecord, StoreFile

INTERVAL = 0.2


class Reporter:
    def __init__(self, store: StoreFile, observer: Observer, only_job: int | None) -> None:
        self._store, self._observer, self._only_job = store, observer, only_job
        self._since = time.time()
        self._looked = -float("inf")
        self._seen: dict[int, JobRecord] = {}
        self.failed: list[int] = []

    def look(self, *, now: bool = False) -> None:
        if not now and time.monotonic() - self._looked < INTERVAL:
            return
        self._looked = time.monotonic()
        records = self._store.jobs.active_since(self._since)
        for record in records:
            if self._only_job in (None, record.number):
                self._report(record, self._seen.get(record.number))
        self._seen = {record.number: record for record in records}
        # Jobs end one transaction at a time, so none can yet turn up with an earlier end than these.
        self._since = max([self._since, *(record.ended for record in records if record.ended)])

    def _report(self, record: JobRecord, before: JobRecord | None) -> None:
        for note in record.notes:
            if before is None or note not in before.notes:
                self._observer.note(record.number, note)
        if record.state == "running":
            if record != before:
                self._observer.progress(record)
        elif before is None or before.ended != record.ended:
            if record.state == "failed" and record.number not in self.failed:
                self.failed.append(record.number)
            self._observer.ended(record)
