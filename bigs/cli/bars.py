"""Progress bars with a rate and the time left: one for each job, or one for the data being read."""

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TaskID, TextColumn, TimeRemainingColumn
from rich.text import Text

from bigs.cli.text import size


class _Rate(ProgressColumn):
    def render(self, task: Task) -> Text:
        share = f"{task.percentage:3.0f}%" if task.total else ""
        if task.fields["counts_bytes"]:
            return Text(f"{share or size(task.completed)} {size(task.speed or 0)}/s")
        return Text(f"{share} {100 * (task.speed or 0):.2g}%/s" if share else f"{task.elapsed or 0:.0f} s")


class Bars:
    def __init__(self) -> None:
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            _Rate(),
            TimeRemainingColumn(),
            console=Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._tasks: dict[int | None, tuple[TaskID, object]] = {}

    def show(self, job: int | None, label: str, done: float, total: float | None, counts_bytes: bool) -> None:
        # A bar's rate means nothing once it measures something else.
        measure = (total, label if counts_bytes else None)
        if job not in self._tasks or self._tasks[job][1] != measure:
            if job in self._tasks:
                self._progress.remove_task(self._tasks[job][0])
            self._tasks[job] = self._progress.add_task(label, total=total, counts_bytes=counts_bytes), measure
            self._progress.start()
        self._progress.update(self._tasks[job][0], description=label, completed=done)

    def remove(self, job: int | None) -> None:
        if job in self._tasks:
            self._progress.remove_task(self._tasks.pop(job)[0])
        if not self._tasks:
            self.stop()

    def stop(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()
