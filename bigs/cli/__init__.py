"""The `bigs` command: arguments in, text out."""

import contextlib
import gc
import io
import os
import signal
import sys
from typing import NoReturn

from bigs.cli.group import command_line
from bigs.cli.terminal import announce_compiling

__all__ = ["main"]


def _hang_up(*_: object) -> NoReturn:
    # A closing terminal and its shell each send one, and the second would cut the cleaning up short.
    signal.signal(signal.SIGHUP, lambda *_: None)
    raise KeyboardInterrupt


def main() -> NoReturn:
    # Treat SIGTERM and SIGHUP as Ctrl-C, so that half-written files and temporary stores are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
        signal.signal(signal.SIGHUP, _hang_up)
    # Tasks use one BLAS thread each, and the idle ones would spin while the rest is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing libraries would set off hundreds of garbage collections that free nothing.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    announce_compiling()
    status = 0
    try:
        command_line.main(prog_name="bigs")
    except SystemExit as exiting:
        status = exiting.code if isinstance(exiting.code, int) else 1
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):  # An earlier write has already reported this error.
            stream.flush()
    # Skip the interpreter's shutdown: every file is closed, and freeing the libraries and the rows is slow.
    os._exit(status)
