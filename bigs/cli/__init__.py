"""The `bigs` command: arguments in, text out."""

import contextlib
import gc
import io
import os
import signal
import sys
from typing import NoReturn

from bigs.cli.group import command_line

__all__ = ["main"]


def main() -> NoReturn:
    # So that drafts and temporary stores are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Tasks use one BLAS thread each, and the idle ones would spin while the rest is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing numba would set off hundreds of collections, which find nothing.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = 0
    try:
        command_line.main(prog_name="bigs")
    except SystemExit as exiting:
        status = exiting.code if isinstance(exiting.code, int) else 1
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):  # Results are flushed as they are written, so this was reported.
            stream.flush()
    # Every file is closed by now, and taking numba and the rows apart would only keep the user waiting.
    os._exit(status)
