"""Warnings and progress bars, on standard error: a bar for each job, or one for the data being read."""

import contextlib
import sys
import threading
from typing import TYPE_CHECKING

import click

from bigs.cli.text import harmless, size
from bigs.progress import Progress

if TYPE_CHECKING:
    import rich.progress


class Terminal(Progress):
    def __init__(self) -> None:
        self._bars: rich.progress.Progress | None = None
        self._tasks: dict[int | None, tuple[rich.progress.TaskID, object]] = {}
        """By job: its bar, and what that measures."""
        self._lock = threading.Lock()
        self._draws = sys.stderr.isatty()

    def info(self, text: str) -> None:
        # A closed pipe must not stop the work. Bars redirect sys.stderr, to keep below the text.
        with contextlib.suppress(BrokenPipeError):
            click.echo(harmless(text, keep_lines=True), file=sys.stderr)

    def warn(self, text: str) -> None:
        self.info(text)

    def show_bytes(self, label: str, done: int, total: int | None) -> None:
        self._show(None, label, done, total, counts_bytes=True)

    def show_job(self, job: int | None, label: str, fraction: float | None) -> None:
        self._show(job, label, fraction or 0, None if fraction is None else 1, counts_bytes=False)

    def end(self, job: int | None = None) -> None:
        with self._lock:
            if self._bars and job in self._tasks:
                self._bars.remove_task(self._tasks.pop(job)[0])
            if not self._tasks:
                self._stop()

    def close(self) -> None:
        with self._lock:
            self._draws = False
            self._stop()

    def _stop(self) -> None:
        if self._bars and self._bars.live.is_started:
            self._bars.stop()

    def _show(
        self, job: int | None, label: str, done: float, total: float | None, counts_bytes: bool
    ) -> None:
        with self._lock:
            if not self._draws:
                return
            self._bars = bars = self._bars or _new_bars()
            label = harmless(label)
            # Start a new bar when it measures something else, or its rate would be wrong.
            measure = (total, label if counts_bytes else None)
            if job in self._tasks and self._tasks[job][1] != measure:
                bars.remove_task(self._tasks.pop(job)[0])
            if job not in self._tasks:
                self._tasks[job] = bars.add_task(label, total=total, counts_bytes=counts_bytes), measure
                bars.start()
            bars.update(self._tasks[job][0], description=label, completed=done)


def _new_bars() -> "rich.progress.Progress":
    # rich is slow to import, and most commands draw no bar.
    from rich import progress
    from rich.console import Console
    from rich.text import Text

    class Rate(progress.ProgressColumn):
        def render(self, task: progress.Task) -> Text:
            share = f"{task.percentage:3.0f}%" if task.total else ""
            if task.fields["counts_bytes"]:
                return Text(f"{share or size(task.completed)} {size(task.speed or 0)}/s")
            return Text(
                f"{share} {100 * (task.speed or 0):.2g}%/s" if share else f"{task.elapsed or 0:.0f} s"
            )

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        Rate(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )
