"""The `bigs` command: arguments in, text out."""

import os

__all__ = ["main"]


def main() -> None:
    status = 1
    try:
        from bigs.cli.process import run  # Here, so that Ctrl-C during the imports is caught.

        status = run()
    except KeyboardInterrupt:
        os.write(2, b"Aborted!\n")
    # Skip the interpreter's shutdown: every file is closed, and freeing the libraries and the rows is slow.
    os._exit(status)
