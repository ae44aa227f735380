"""Which Dask worker holds which partition."""

import threading
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from distributed import Future

from bigs.table.table import Span


@dataclass(eq=False)
class Home:
    """A Dask worker, and what has been sent to it. Dask frees the data when a future is dropped."""

    address: str
    threads: int
    decodings: Future[Any]
    programs: dict[Hashable, Future[Any]] = field(default_factory=dict)
    request: tuple[Hashable, Future[Any]] | None = None
    sending: threading.Lock = field(default_factory=threading.Lock)


@dataclass
class Placement:
    home: Home
    rows: int
    jobs: set[int] = field(default_factory=set)
    spans: dict[Span, Future[Any]] = field(default_factory=dict)


class Placements:
    """Safe to share among threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._homes: dict[str, Home] = {}
        self._placed: dict[Hashable, Placement] = {}

    def homes(self) -> list[Home]:
        with self._lock:
            return list(self._homes.values())

    def __contains__(self, home: Home) -> bool:
        return self._homes.get(home.address) is home

    def _loads(self) -> dict[Home, float]:
        loads = dict.fromkeys(self._homes.values(), 0.0)
        for placement in self._placed.values():
            loads[placement.home] += placement.rows / placement.home.threads
        return loads

    def admit(self, home: Home) -> None:
        """Add a worker, and unsettle as many partitions of busier ones as it should take over."""
        with self._lock:
            self._homes[home.address] = home
            loads = self._loads()
            while True:
                busiest = max(loads, key=loads.__getitem__)
                key = next((key for key, placed in self._placed.items() if placed.home is busiest), None)
                if key is None or loads[home] + (self._placed[key].rows + 1) / home.threads >= loads[busiest]:
                    return
                rows = self._placed.pop(key).rows
                loads[busiest] -= rows / busiest.threads
                loads[home] += rows / home.threads

    def forget(self, home: Home) -> None:
        with self._lock:
            if home in self:
                del self._homes[home.address]
            self._placed = {key: placed for key, placed in self._placed.items() if placed.home is not home}

    def place(self, key: Hashable, rows: int, job: int) -> Placement | None:
        """Where these rows are, or else the worker with the fewest for each thread. None with no workers."""
        with self._lock:
            if not self._homes:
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
