"""Working on a store's jobs, while the listener hears what becomes of them."""

from bigs.api.listening import current_listener
from bigs.engine.options import Observer, WorkerOptions
from bigs.engine.start import work
from bigs.errors import BigsError
from bigs.jobfile import open_program
from bigs.store import JobRecord, StoreFile


class _Relay(Observer):
    def __init__(self, names_jobs: bool) -> None:
        self._listener, self._names_jobs = current_listener.get(), names_jobs
        self.any_ended = False

    def note(self, job: int | None, text: str) -> None:
        self._listener.note(f"Job {job}: {text}" if job and self._names_jobs else text)

    def progress(self, record: JobRecord) -> None:
        label = record.progress.get("label", "starting")
        label = f"Job {record.number}, {label}" if self._names_jobs else label
        self._listener.job_progress(record.number, label, record.progress.get("fraction"))

    def ended(self, record: JobRecord) -> None:
        self.any_ended = True
        self._listener.end_progress(record.number)
        if self._names_jobs:
            (self._listener.note if record.state == "failed" else self._listener.info)(_outcome(record))


def work_on_all(store: StoreFile, options: WorkerOptions) -> list[int]:
    listener = current_listener.get()
    if not store.exists:
        listener.info(f"No job is running: there is no store {store.path}.")
        return []
    relay = _Relay(names_jobs=True)
    failed = work(store, open_program, options, relay)
    if not relay.any_ended:
        loaded = [record.number for record in store.jobs.list() if record.state == "loaded"]
        listener.info(
            "No job is running." + (f" Queue one with: bigs job.submit {loaded[-1]}" if loaded else "")
        )
    return failed


def work_on_one(store: StoreFile, options: WorkerOptions, job: int) -> None:
    """Raise unless the job ends as done."""
    work(store, open_program, options, _Relay(names_jobs=False), only_job=job)
    if (record := store.jobs.get(job)).state != "done":
        raise BigsError(_outcome(record))


def _outcome(record: JobRecord) -> str:
    ending = {"failed": f"failed: {record.error}", "cancelled": "was cancelled."}
    return f"Job {record.number} ({record.name}) {ending.get(record.state, f'is {record.state}.')}"
