"""The lock that makes a store's writers and checkpoints take turns.

SQLite before 3.51.3 can corrupt a database when one connection commits while another checkpoints
(sqlite.org/wal.html, "The WAL-Reset Bug"), so its own locks are not enough.
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from io import FileIO
from pathlib import Path

import portalocker

SILENT_WAIT = 3.0


def deadline_in(seconds: float) -> Callable[[], bool]:
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() > deadline


class WriteLock:
    """Excludes other threads and other processes. The system releases it when its holder dies."""

    def __init__(self, store: Path, on_wait: Callable[[str], None] | None) -> None:
        self._store = store
        self._path = store.with_name(store.name + "-lock")
        self._on_wait = on_wait
        self._threads = threading.RLock()
        self._file: FileIO | None = None

    def acquire(self, give_up: Callable[[], bool] | None = None) -> bool:
        """Call `release` afterwards, whatever the outcome."""
        began, announced = time.monotonic(), False
        # Polled, since a blocked call could neither give up nor say whom it waits for.
        while not self._try():
            waited = time.monotonic() - began
            if give_up and give_up():
                return False
            if waited > SILENT_WAIT and not announced:
                self.announce_wait()
                announced = True
            time.sleep(min(waited / 8, 0.001) if waited < SILENT_WAIT else 0.01)
        return True

    def _try(self) -> bool:
        if not self._threads.acquire(timeout=0.1):
            return False
        if self._file is None:
            self._file = FileIO(os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666), "r+")
        try:
            portalocker.lock(self._file, portalocker.LOCK_EX | portalocker.LOCK_NB)
        except portalocker.AlreadyLocked:
            self._threads.release()
            return False
        with suppress(OSError):  # A full disk must not stop the writer that would free it.
            self._file.seek(0)
            self._file.write(b"%10d\n" % os.getpid())
        return True

    def release(self) -> None:
        """Does nothing unless this thread has the lock: Ctrl-C can cut `acquire` short anywhere."""
        if self._threads.acquire(blocking=False):
            if self._file is not None:
                with suppress(portalocker.LockException):
                    portalocker.unlock(self._file)
            with suppress(RuntimeError):
                while True:
                    self._threads.release()

    def announce_wait(self, *, holder_known: bool = True) -> None:
        if self._on_wait is None:
            return
        holder = "another process"
        if holder_known:
            with suppress(OSError, ValueError):
                holder = f"process {int(self._path.read_bytes())}"
        self._on_wait(
            f"Waiting for {holder}, which is writing to {self._store}. "
            "If it is stopped, continue it or end it: nothing is lost either way."
        )

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None
