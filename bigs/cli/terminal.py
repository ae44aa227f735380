"""Warnings and progress bars, on standard error."""

import contextlib
import sys
import threading
from typing import TYPE_CHECKING

import click

from bigs.api.listening import Listener
from bigs.cli.text import harmless

if TYPE_CHECKING:
    from bigs.cli.bars import Bars


class Terminal(Listener):
    def __init__(self) -> None:
        self._bars: Bars | None = None
        self._lock = threading.Lock()
        self._draws = sys.stderr.isatty()

    def info(self, text: str) -> None:
        # Work goes on when no one reads about it any more. Bars redirect sys.stderr, to keep below the text.
        with contextlib.suppress(BrokenPipeError):
            click.echo(harmless(text, keep_lines=True), file=sys.stderr)

    def note(self, text: str) -> None:
        self.info(text)

    def bytes_progress(self, label: str, done: int, total: int | None) -> None:
        self._show(None, label, done, total, counts_bytes=True)

    def job_progress(self, job: int | None, label: str, fraction: float | None) -> None:
        self._show(job, label, fraction or 0, None if fraction is None else 1, counts_bytes=False)

    def end_progress(self, job: int | None = None) -> None:
        with self._lock:
            if self._bars:
                self._bars.remove(job)

    def close(self) -> None:
        with self._lock:
            self._draws = False
            if self._bars:
                self._bars.stop()

    def _show(
        self, job: int | None, label: str, done: float, total: float | None, counts_bytes: bool
    ) -> None:
        with self._lock:
            if self._draws:
                from bigs.cli.bars import Bars

                self._bars = self._bars or Bars()
                self._bars.show(job, harmless(label), done, total, counts_bytes)
