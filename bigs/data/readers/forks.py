"""polars' threads do not survive a fork, and a child that uses them waits for ever."""

import contextlib
import os
from pathlib import Path

from bigs.errors import BigsError

_owner: int | None = None
"""The process that has polars' threads. A forked child inherits this."""


def claim_polars() -> None:
    global _owner
    _owner = _owner or os.getpid()
    if _owner != os.getpid():
        raise BigsError(
            "This process was forked from one that had already read data, so reading here would hang. Start "
            'processes with multiprocessing.get_context("spawn"), use threads, or fork before reading anything.'
        )


def _note_threads() -> None:
    """The caller's own use of polars starts them too."""
    global _owner
    for name in () if _owner else Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):
            if name.read_bytes() == b"polars-0\n":
                _owner = os.getpid()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_note_threads)
