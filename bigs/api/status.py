"""Describing a job: its state, its keys in force and its costs so far."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from bigs.api.summary import best_setting
from bigs.store.jobs import JobRecord, JobState

if TYPE_CHECKING:
    from bigs.api.results import Results


class JobProgress(TypedDict):
    stage: int | None
    label: str
    fraction: float | None
    tasks_done: int
    """Of the present round, like `tasks`."""
    tasks: int


class JobInfo(TypedDict):
    job: int
    name: str
    state: JobState
    submitted: str | None
    """In ISO 8601, like `ended`."""
    ended: str | None
    progress: JobProgress | None
    """None unless the job is running."""
    error: str | None


class StageStatus(TypedDict):
    stage: int
    kind: Literal["training", "prediction", "cost"] | None
    """None until the stage has finished, like `best`."""
    best: int | None
    keys: dict[str, Any]
    costs: list[list[float]]
    """Pairs of an iteration and the mean cost after it."""
    converged: bool | None
    setting_errors: dict[str, str]


class JobStatus(JobInfo):
    notes: list[str]
    stages: list[StageStatus]


def describe_job(record: JobRecord) -> JobInfo:
    progress = JobProgress(
        stage=record.progress.get("stage"),
        label=record.progress.get("label", "waiting for a worker"),
        fraction=record.progress.get("fraction"),
        tasks_done=record.tasks_done,
        tasks=record.tasks_total,
    )
    return JobInfo(
        job=record.number,
        name=record.name,
        state=record.state,
        submitted=_moment(record.submitted),
        ended=_moment(record.ended),
        progress=progress if record.state == "running" else None,
        error=record.error,
    )


def job_status(results: "Results") -> JobStatus:
    stages = [_stage_status(results, stage, keys) for stage, keys in results.job.keys_in_force().items()]
    return {**describe_job(results.record), "notes": list(results.record.notes), "stages": stages}


def _stage_status(results: "Results", stage: int, keys: dict[str, Any]) -> StageStatus:
    report, progress = results.finished.get(stage), results.record.progress
    training: Any = progress if progress.get("stage") == stage else {}
    settings = report["settings"] if report else []
    if report and settings:
        training = best_setting(report)
    chosen = {f"{keys['proc']}.{key}": value for key, value in training.get("in_force", {}).items()}
    return StageStatus(
        stage=stage,
        kind=report["kind"] if report else None,
        best=report["best"] if report else None,
        keys=keys | {k: v for k, v in chosen.items() if v is not None and not isinstance(keys.get(k), list)},
        costs=training.get("costs", []),
        converged=training.get("converged"),
        setting_errors={str(s["setting"]): s["error"] for s in settings if "error" in s},
    )


def _moment(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
