"""What a stored job has produced."""

import tempfile
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from bigs.errors import BigsError
from bigs.model.exports import TEXT_FORMATS, cost_as_text, exported
from bigs.model.file import from_bytes
from bigs.model.stage_report import StageReport
from bigs.model.target import Target
from bigs.model.trained import Predictions, TrainedModel
from bigs.progress import current_progress
from bigs.run.jobfile import Job
from bigs.run.stages.results import PREDICTIONS, REPORT, model_name, unpack_predictions, unpack_report
from bigs.run.store import StoreFile

_FORMATS = {
    "training": ("a model", (*TEXT_FORMATS, "model", "onnx")),
    "prediction": ("predictions", ("csv", "json")),
    "cost": ("a cost", TEXT_FORMATS),
}
"""What each kind of stage holds, and its formats, of which the first is the default."""
_BATCH_ROWS = 2**18


class Results:
    def __init__(self, store: StoreFile, job: int) -> None:
        self._store = store
        self.record = store.jobs.get(job)
        self.job = Job.from_json(self.record.definition)

    @cached_property
    def finished(self) -> dict[int, StageReport]:
        """By stage."""
        stored = {n: self._store.outputs.read(self.record.number, n, REPORT) for n in self.job.stage_numbers}
        return {stage: unpack_report(content) for stage, content in stored.items() if content is not None}

    def reports(self) -> list[StageReport]:
        """Of every stage, or, with a warning, of those that an ended job has left."""
        if self.record.state == "running" or not self.finished:
            raise BigsError(self._absence())
        if absent := [str(stage) for stage in self.job.stage_numbers if stage not in self.finished]:
            current_progress.get().warn(f"There is no result of stage {', '.join(absent)}. {self._absence()}")
        return list(self.finished.values())

    def report(self, stage: int) -> StageReport:
        if stage not in self.job.stage_numbers:
            stages = ", ".join(map(str, self.job.stage_numbers))
            raise BigsError(f"Job {self.record.number} has no stage {stage}. Its stages are: {stages}.")
        if stage not in self.finished:
            raise BigsError(self._absence())
        return self.finished[stage]

    def last_training_stage(self) -> int:
        trained = [report["stage"] for report in self.reports() if report["kind"] == "training"]
        if not trained:
            raise BigsError(f"Job {self.record.number} has no stage that has trained a model.")
        return trained[-1]

    def model(self, stage: int, setting: int | None = None) -> TrainedModel:
        report = self.report(stage)
        if report["kind"] != "training":
            raise BigsError(f"{self._name(stage)} holds {_FORMATS[report['kind']][0]}, not a model.")
        name = model_name(self._setting(report, setting))
        if (content := self._store.outputs.read(self.record.number, stage, name)) is None:
            raise BigsError(self._absence())
        return from_bytes(b"".join(content), self._name(stage))

    def download(self, stage: int, format: str | None, setting: int | None) -> Iterable[bytes]:
        report = self.report(stage)
        holds, formats = _FORMATS[report["kind"]]
        format = format or formats[0]
        if format not in formats:
            raise BigsError(f"{self._name(stage)} holds {holds}. Choose a format from: {', '.join(formats)}.")
        self._setting(report, setting)
        if report["kind"] == "cost":
            return [cost_as_text(dict(report["cost"]), format).encode()]
        if report["kind"] == "prediction":
            from bigs.api.predictions import as_csv, as_json

            target = Target(report["purpose"], tuple(report["classes"] or ()))
            return (as_csv if format == "csv" else as_json)(target, self._predictions(report))
        return [exported(self.model(stage, setting), format)]

    def page(self) -> str:
        from bigs.report.pages import page

        record, reports = self.record, self.reports()
        models = {r["stage"]: self.model(r["stage"]) for r in reports if r["kind"] == "training"}
        return page(record.number, record.name, reports, models, self._store.jobs.activity(record.number))

    def _predictions(self, report: StageReport) -> Iterator[Predictions]:
        """In import order. Partitions hold shuffled rows, so they are sorted through a file."""
        job, stage, rows = self.record.number, report["stage"], report["rows"]
        with tempfile.TemporaryFile() as file:
            # Written out first: on a full disk, a write through the mapping would kill the process.
            for start in range(0, rows, _BATCH_ROWS):
                file.write(np.zeros(min(_BATCH_ROWS, rows - start)).data)
            file.flush()
            ordered, found = np.memmap(file, np.float64, "r+", shape=rows), 0
            for name in self._store.outputs.names(job, stage):
                if name.startswith(PREDICTIONS) and (content := self._store.outputs.read(job, stage, name)):
                    row_numbers, values = unpack_predictions(content)
                    ordered[row_numbers] = values
                    found += len(values)
            if found != rows:
                raise BigsError(self._absence())
            for start in range(0, rows, _BATCH_ROWS):
                yield Predictions(np.array(ordered[start : start + _BATCH_ROWS]))

    def _setting(self, report: StageReport, number: int | None) -> int:
        if number is None:
            return report["best"]
        name, count = self._name(report["stage"]), max(len(report["settings"]), 1)
        if not 1 <= number <= count:
            known = f"Its settings are 1 to {count}." if count > 1 else "It has only setting 1."
            raise BigsError(f"{name} has no setting {number}. {known}")
        for setting in report["settings"]:
            if setting["setting"] == number and "error" in setting:
                raise BigsError(f"{name} has no model for setting {number}: {setting['error']}")
        return number

    def _name(self, stage: int) -> str:
        return f"Stage {stage} of job {self.record.number}"

    def _absence(self) -> str:
        """Why a result is not there, and how to get it."""
        number = self.record.number
        reasons = {
            "loaded": f"has not been submitted. Run it with: bigs job.submit {number}, then: bigs worker",
            "running": "has not finished. Let a worker finish it: bigs worker",
            "failed": f"failed: {self.record.error}",
            "cancelled": f"was cancelled. Resume it with: bigs job.submit {number}",
            "done": "has lost results, since their output table was dropped. Load and run it again.",
        }
        return f"Job {number} ({self.record.name}) {reasons[self.record.state]}"
