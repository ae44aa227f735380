"""Who is told of progress and warnings: the logger `bigs`, unless a command puts the terminal in its place."""

import logging
from contextvars import ContextVar

_logger = logging.getLogger("bigs")


class Listener:
    """Hears everything and says nothing."""

    def info(self, text: str) -> None:
        pass

    def note(self, text: str) -> None:
        """Something that the user should not miss."""

    def bytes_progress(self, label: str, done: int, total: int | None) -> None:
        """May be called from any thread."""

    def job_progress(self, job: int | None, label: str, fraction: float | None) -> None:
        pass

    def end_progress(self, job: int | None = None) -> None:
        pass


class _Logging(Listener):
    def info(self, text: str) -> None:
        _logger.info(text)

    def note(self, text: str) -> None:
        _logger.warning(text)


_LOGGING = _Logging()
current_listener: ContextVar[Listener] = ContextVar("listener", default=_LOGGING)
