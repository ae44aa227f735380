"""The store as a file: making one, recognising one, and saying what is wrong with one."""

import sqlite3
from contextlib import closing
from pathlib import Path

from bigs._version import __version__
from bigs.errors import BigsError
from bigs.run.store import layout

Stamp = tuple[int, int, int]
CANNOT_SHARE_LOG = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)


def stamp(path: Path) -> Stamp:
    """It changes when the file is written to or replaced."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def is_absent(path: Path) -> bool:
    return not path.exists() or (path.is_file() and path.stat().st_size == 0)


def create(path: Path) -> None:
    """Build the store under another name, so that no one sees half of it. Needs the write lock."""
    draft = path.with_name(path.name + "-new")
    try:
        draft.unlink(missing_ok=True)
        with closing(sqlite3.connect(draft, isolation_level=None)) as driver:
            driver.execute("PRAGMA journal_mode = MEMORY")
            driver.executescript(layout.SCRIPT)
            driver.execute("PRAGMA journal_mode = WAL")
        for suffix in ("-wal", "-shm"):  # Left by a deleted store, these would be taken for the new one's.
            path.with_name(path.name + suffix).unlink(missing_ok=True)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def check_untouched(path: Path) -> None:
    """Refuse a foreign or newer file without locking it, recovering it or making files beside it."""
    if not path.is_file():
        raise BigsError(f"{path} is not a file. Give --store the name of a file, such as bigs.db.")
    # Not with open(): closing any handle of a file drops this process's POSIX locks on it.
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True)) as driver:
        # In mid-checkpoint the file is shorter than its header says, which this makes SQLite overlook.
        driver.execute("PRAGMA writable_schema = ON")
        check_format(driver, path)


def check_format(driver: sqlite3.Connection, path: Path) -> None:
    if driver.execute("PRAGMA application_id").fetchone()[0] != layout.APPLICATION_ID:
        raise _foreign(path)
    found = driver.execute("PRAGMA user_version").fetchone()[0]
    if found > layout.FORMAT:
        raise BigsError(
            f"The store {path} has format {found}, and bigs {__version__} reads up to format "
            f"{layout.FORMAT}. Upgrade bigs, or choose another file with --store."
        )


def _foreign(path: Path) -> BigsError:
    return BigsError(f"{path} is not a bigs store, and was left as it is. Choose another file with --store.")


def read_only(path: Path) -> BigsError:
    return BigsError(
        f"The store {path} is read-only. Make it and its folder writable, or copy it and use --store."
    )


def unshared_log(path: Path) -> BigsError:
    return BigsError(
        f"The store {path} is read-only, and its latest changes cannot be read without {path.name}-wal and "
        f"{path.name}-shm. Try again, or have its owner make both readable or run any command on the store."
    )


def primary_code(error: BaseException) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def explain(error: BaseException, path: Path) -> BigsError:
    """What an error of SQLite or of the system means for the user."""
    code = primary_code(error)
    if code == sqlite3.SQLITE_NOTADB:
        return _foreign(path)
    if code == sqlite3.SQLITE_READONLY:
        return read_only(path)
    if code == sqlite3.SQLITE_FULL:
        return BigsError(
            f"The disk that holds the store {path} is full. Free some space, or choose another disk "
            "with --store. What the store held is whole."
        )
    if code == sqlite3.SQLITE_CORRUPT:
        return BigsError(
            f"The store {path} is damaged ({error}). Restore it from a backup, or start a new one."
        )
    return BigsError(
        f"Cannot use the store {path}: {error}. "
        "Check that it is on a local disk with free space, in a folder that you may write to."
    )
