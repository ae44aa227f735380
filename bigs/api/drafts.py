"""Files on their way to the disk, and the folders that hold them meanwhile.

A process locks its scratch folder, and the system unlocks it when the process dies. So a folder that can be
locked is abandoned, whatever became of its maker's process id.
"""

import ctypes
import fcntl
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path

_SCRATCH_NAME = re.compile(r"\.?bigs-[0-9a-f]{16}")
_LOCK = "lock"
# From Linux's fcntl.h and fs.h. RENAME_SWAP of macOS is 2 as well.
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def scratch_folder(parent: Path, *, hidden: bool = True) -> Iterator[Path]:
    """A private folder that is removed afterwards, or after a kill by the next one made in `parent`."""
    remove_abandoned(parent)
    with ExitStack() as stack:
        while True:
            folder = parent / f"{'.' * hidden}bigs-{os.urandom(8).hex()}"
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            folder.mkdir(0o700)
            # Until it is locked, another process may take it for abandoned.
            with suppress(FileNotFoundError):
                lock = stack.enter_context(_open_lock(folder))
                with suppress(OSError):  # On a file system without locks, nothing counts as abandoned.
                    fcntl.flock(lock, fcntl.LOCK_EX)
                if (folder / _LOCK).exists():
                    break
        yield folder


def remove_abandoned(parent: Path) -> None:
    with suppress(OSError):
        for path in parent.glob("*bigs-*"):
            with suppress(OSError):  # It is in use, or another user's.
                if not _SCRATCH_NAME.fullmatch(path.name) or path.is_symlink():
                    continue
                with _open_lock(path) as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    (shutil.rmtree if path.is_dir() else os.unlink)(path)


def _open_lock(path: Path) -> FileIO:
    """Over NFS, only a file that is open for writing can be locked."""
    file = path if path.is_file() else path / _LOCK
    return FileIO(os.open(file, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "r+")


def sync(path: Path) -> None:
    """Have the disk hold a file's bytes, or a folder's names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def replace(draft: Path, path: Path) -> None:
    """Put a file or a folder in the place of `path` in one step, which survives a power cut."""
    if path.is_dir() and any(path.iterdir()):
        _exchange(bytes(draft), bytes(path))
    else:
        draft.replace(path)
    with suppress(PermissionError):  # A drop box can be written to, but not opened.
        sync(path.parent)


def _exchange(first: bytes, second: bytes) -> None:
    """rename(2) replaces no folder that holds files, and two renames would leave a moment with none."""
    libc = ctypes.CDLL(None, use_errno=True)
    if sys.platform == "darwin":
        failed = libc.renamex_np(first, second, _RENAME_EXCHANGE)
    else:
        failed = libc.renameat2(_AT_FDCWD, first, _AT_FDCWD, second, _RENAME_EXCHANGE)
    if failed:
        code = ctypes.get_errno()
        raise OSError(code, f"the folder cannot be replaced ({os.strerror(code)}). Remove it first")
