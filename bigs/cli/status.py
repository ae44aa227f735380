"""Jobs and their status, as text."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from bigs.api.spelling import spell_value
from bigs.cli.text import aligned

if TYPE_CHECKING:
    from bigs.api.status import JobInfo, JobStatus, StageStatus

_COSTS_AT_EACH_END = 15


def job_lines(jobs: Sequence["JobInfo"]) -> list[str]:
    rows = [
        [
            str(job["job"]),
            job["name"],
            job["state"],
            _local(job["submitted"]),
            _local(job["ended"]) or _progress(job),
        ]
        for job in jobs
    ]
    return aligned([["job", "name", "state", "submitted", "ended, or progress"], *rows], left=range(1, 5))


def status_lines(status: "JobStatus") -> Iterator[str]:
    yield f"Job {status['job']} ({status['name']}): {status['state']}"
    if status["submitted"]:
        ended = f", ended {_local(status['ended'])}" if status["ended"] else ""
        yield f"Submitted {_local(status['submitted'])}{ended}."
    if progress := status["progress"]:
        tasks = f"; {progress['tasks_done']:,} of this round's {progress['tasks']:,} tasks are done"
        yield f"Progress: {_progress(status)}{tasks if progress['tasks'] else ''}."
    if status["error"]:
        yield from f"Error: {status['error']}".split("\n")
    for note in status["notes"]:
        yield from f"Note: {note}".split("\n")
    for stage in status["stages"]:
        yield from ["", f"Stage {stage['stage']}{', finished' if stage['kind'] else ''}"]
        yield from (f"  {line}".rstrip() for line in _stage_lines(stage))


def _stage_lines(stage: "StageStatus") -> Iterator[str]:
    keys = [[key, spell_value(value)] for key, value in stage["keys"].items() if value not in (None, [])]
    yield from aligned(keys, left=(0, 1))
    if stage["best"] and any(
        isinstance(v, list) for k, v in stage["keys"].items() if not k.endswith(".classes")
    ):
        yield f"What training chose, and the costs, are those of the best setting, {stage['best']}."
    for setting, error in stage["setting_errors"].items():
        yield from f"Setting {setting}: {error}".split("\n")
    if costs := [[f"{int(iteration):,}", f"{cost:.7g}"] for iteration, cost in stage["costs"]]:
        if len(costs) > 2 * _COSTS_AT_EACH_END + 1:
            costs = [*costs[:_COSTS_AT_EACH_END], ["...", "(all in --json)"], *costs[-_COSTS_AT_EACH_END:]]
        yield from ["", *aligned([["iteration", "mean cost"], *costs], left=(1,))]
    if stage["converged"] is not None:
        yield "Converged." if stage["converged"] else "Stopped short of convergence."


def _progress(job: "JobInfo") -> str:
    if (progress := job["progress"]) is None:
        return ""
    return progress["label"] + ("" if progress["fraction"] is None else f", {progress['fraction']:.0%}")


def _local(moment: str | None) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M:%S}" if moment else ""
