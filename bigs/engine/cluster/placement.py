"""Which Dask worker holds which partition."""

import threading
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from distributed import Future

from bigs.table.table import Span


@dataclass(eq=False)
class ClusterWorker:
    """A Dask worker, and what has been sent to it. Dask frees the data when a future is dropped."""

    address: str
    threads: int
    cache: Future[Any]
    programs: dict[Hashable, Future[Any]] = field(default_factory=dict)
    request: tuple[Hashable, Future[Any]] | None = None
    sending: threading.Lock = field(default_factory=threading.Lock)


@dataclass
class Placement:
    worker: ClusterWorker
    rows: int
    jobs: set[int] = field(default_factory=set)
    spans: dict[Span, Future[Any]] = field(default_factory=dict)


class Placements:
    """Which Dask worker holds which partition. Safe to share among threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._workers: dict[str, ClusterWorker] = {}
        self._placed: dict[Hashable, Placement] = {}

    def workers(self) -> list[ClusterWorker]:
        with self._lock:
            return list(self._workers.values())

    def __contains__(self, worker: ClusterWorker) -> bool:
        return self._workers.get(worker.address) is worker

    def _loads(self) -> dict[ClusterWorker, float]:
        loads = dict.fromkeys(self._workers.values(), 0.0)
        for placement in self._placed.values():
            loads[placement.worker] += placement.rows / placement.worker.threads
        return loads

    def admit(self, worker: ClusterWorker) -> None:
        """Add a worker, and take its share of partitions from busier ones, to be placed again."""
        with self._lock:
            self._workers[worker.address] = worker
            loads = self._loads()
            while True:
                busiest = max(loads, key=loads.__getitem__)
                key = next((key for key, placed in self._placed.items() if placed.worker is busiest), None)
                if (
                    key is None
                    or loads[worker] + (self._placed[key].rows + 1) / worker.threads >= loads[busiest]
                ):
                    return
                rows = self._placed.pop(key).rows
                loads[busiest] -= rows / busiest.threads
                loads[worker] += rows / worker.threads

    def forget(self, worker: ClusterWorker) -> None:
        with self._lock:
            if worker in self:
                del self._workers[worker.address]
            self._placed = {
                key: placed for key, placed in self._placed.items() if placed.worker is not worker
            }

    def place(self, key: Hashable, rows: int, job: int) -> Placement | None:
        """Where these rows are, or else the worker with the fewest for each thread. None with no workers."""
        with self._lock:
            if not self._workers:
                return None
            if key not in self._placed:
                loads = self._loads()
                self._placed[key] = Placement(min(loads, key=loads.__getitem__), rows)
            self._placed[key].jobs.add(job)
            return self._placed[key]

    def release(self, job: int) -> None:
        with self._lock:
            for placement in self._placed.values():
                placement.jobs.discard(job)
            self._placed = {key: placed for key, placed in self._placed.items() if placed.jobs}
