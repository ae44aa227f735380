"""Messages, warnings and progress. They go to the logger `bigs`, unless a command shows them on the terminal."""

import logging
from contextvars import ContextVar

_logger = logging.getLogger("bigs")
compiler_logger = logging.getLogger("bigs.compiler")
"""Says that kernels are being compiled. That happens on any thread, which may not see `current_progress`."""


class Progress:
    """Logs messages and warnings, and draws no bars."""

    def info(self, text: str) -> None:
        _logger.info(text)

    def warn(self, text: str) -> None:
        _logger.warning(text)

    def show_bytes(self, label: str, done: int, total: int | None) -> None:
        """How much of the data has been read. May be called from any thread."""

    def show_job(self, job: int | None, label: str, fraction: float | None) -> None:
        """How far a job has come. One that runs in memory has no number."""

    def end(self, job: int | None = None) -> None:
        """Remove a job's bar, or the one that has no number."""


_LOGGED = Progress()
current_progress: ContextVar[Progress] = ContextVar("progress", default=_LOGGED)
