"""Polling the store to report the jobs' progress, whichever worker does their tasks."""

import time

from bigs.progress import Progress
from bigs.run.store import JobRecord, StoreFile

INTERVAL = 0.2


class JobWatcher:
    """Messages name their job, unless `only_job` is the one being watched."""

    def __init__(self, store: StoreFile, progress: Progress, only_job: int | None) -> None:
        self._store, self._progress, self._only_job = store, progress, only_job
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

    def warn(self, job: int, text: str) -> None:
        self._progress.warn(text if self._only_job else f"Job {job}: {text}")

    def _report(self, record: JobRecord, before: JobRecord | None) -> None:
        for note in record.notes:
            if before is None or note not in before.notes:
                self.warn(record.number, note)
        if record.state == "running":
            if record != before:
                self._report_progress(record)
        elif before is None or before.ended != record.ended:
            self._report_end(record)

    def _report_progress(self, record: JobRecord) -> None:
        label = record.progress.get("label", "starting")
        label = label if self._only_job else f"Job {record.number}, {label}"
        self._progress.show_job(record.number, label, record.progress.get("fraction"))

    def _report_end(self, record: JobRecord) -> None:
        if record.state == "failed" and record.number not in self.failed:
            self.failed.append(record.number)
        self._progress.end(record.number)
        if not self._only_job:
            say = self._progress.warn if record.state == "failed" else self._progress.info
            say(outcome(record))


def outcome(record: JobRecord) -> str:
    ending = {"failed": f"failed: {record.error}", "cancelled": "was cancelled."}
    return f"Job {record.number} ({record.name}) {ending.get(record.state, f'is {record.state}.')}"
