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
LONGEST_POLL = 0.02
"""At 1 ms, 32 waiting workers took both of two cores from the one that had the lock."""


def deadline_in(seconds: float) -> Callable[[], bool]:
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() > deadline


def _try_lock(file: FileIO) -> bool:
    try:
        portalocker.lock(file, portalocker.LOCK_EX | portalocker.LOCK_NB)
    except portalocker.AlreadyLocked:
        return False
    return True


class WriteLock:
    """Excludes other threads and other processes. The system releases it when its holder dies.

    Its files are open only while it is held, so that neither a deleted file nor a fork's copy is locked later.
    """

    def __init__(self, store: Path, on_wait: Callable[[str], None] | None) -> None:
        self._store = store
        self._path, self._wal = (store.with_name(store.name + suffix) for suffix in ("-lock", "-wal"))
        self._on_wait = on_wait
        self._threads = threading.RLock()
        self._files: list[FileIO] = []
        self._has_stores_mode = False

    def acquire(self, give_up: Callable[[], bool] | None = None) -> bool:
        """Call `release` afterwards, whatever the outcome."""
        if not self._wait(lambda: self._threads.acquire(timeout=0.1), give_up):
            return False
        file = self._open()
        if not self._take(file, give_up):
            return False
        with suppress(OSError):  # A full disk must not stop the writer that would free it.
            file.write(b"%10d\n" % os.getpid())
            if not self._has_stores_mode:
                self._share_like_store(file)
        return True

    def acquire_wal(self, give_up: Callable[[], bool] | None = None) -> bool:
        """Exclude a writer whose lock file has been deleted. Needs the lock, and a connection to keep the WAL.

        SQLite locks the store and its -shm, where closing a handle would drop its locks, but never the WAL.
        """
        return self._take(FileIO(self._wal), give_up)

    def exclude_threads(self) -> bool:
        """Whether no thread, not even this one, had the lock. If so, call `release` afterwards."""
        return not self._files and self._threads.acquire(blocking=False)

    def _open(self) -> FileIO:
        try:
            return FileIO(os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666), "r+")
        except PermissionError:
            if not self._path.exists():
                raise
            return FileIO(self._path)  # Another user's. It can be locked, though not signed.

    def _share_like_store(self, file: FileIO) -> None:
        store = self._store.stat()
        self._has_stores_mode = True
        os.fchmod(file.fileno(), store.st_mode & 0o666)
        os.fchown(file.fileno(), store.st_uid if os.geteuid() == 0 else -1, store.st_gid)

    def _take(self, file: FileIO, give_up: Callable[[], bool] | None) -> bool:
        self._files.append(file)
        return self._wait(lambda: _try_lock(file), give_up)

    def _wait(self, attempt: Callable[[], bool], give_up: Callable[[], bool] | None) -> bool:
        began, announced = time.monotonic(), False
        # Polled, since a blocked call could neither give up nor say whom it waits for.
        while not attempt():
            waited = time.monotonic() - began
            if give_up and give_up():
                return False
            if waited > SILENT_WAIT and not announced:
                self.announce_wait(holder_known=len(self._files) < 2)
                announced = True
            time.sleep(min(waited / 8, LONGEST_POLL))
        return True

    def release(self) -> None:
        """Does nothing unless this thread has the lock: Ctrl-C can cut `acquire` short anywhere."""
        if self._threads.acquire(blocking=False):
            while self._files:
                with self._files.pop() as file, suppress(portalocker.LockException):
                    portalocker.unlock(file)
            with suppress(RuntimeError):
                while True:
                    self._threads.release()

    def disown(self) -> None:
        """In a forked child. Unlocking would unlock the parent, and open files would outlast its death."""
        self._threads = threading.RLock()
        while self._files:
            self._files.pop().close()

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
