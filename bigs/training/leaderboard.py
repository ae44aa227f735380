"""The reports of a stage's finished settings, and which of them is the best."""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigs.model.trained import TrainedModel
from bigs.serialization import serializable
from bigs.training.results import SettingReport
from bigs.validation.metrics import LOWER_IS_BETTER

_DETAILS = ("confusion", "roc", "examples")


@serializable
@dataclass(eq=False)
class Leaderboard:
    lines: NDArray[np.uint8] = field(default_factory=lambda: np.empty(0, np.uint8))
    """A line of JSON for each setting: as bytes, they cost later rounds nothing to carry."""
    best: int = 0
    merit: float | None = None
    model: TrainedModel | None = None
    details: NDArray[np.uint8] | None = None
    """The bulky parts of the best setting's report."""

    def add(self, report: dict[str, Any], metric: str | None, model: TrainedModel | None) -> None:
        details = {name: report.pop(name) for name in _DETAILS if name in report}
        self.lines = np.concatenate([self.lines, _encoded(report)])
        merit = report["metrics"].get(metric, {}).get("mean")
        if merit is not None and metric in LOWER_IS_BETTER:
            merit = -merit
        is_better = merit is not None and (self.merit is None or merit > self.merit)
        if model and (self.model is None or is_better):
            self.best, self.merit, self.model, self.details = (
                report["setting"],
                merit,
                model,
                _encoded(details),
            )

    def reports(self) -> list[SettingReport]:
        reports = sorted(
            map(json.loads, self.lines.tobytes().splitlines()), key=lambda report: report["setting"]
        )
        details = {} if self.details is None else json.loads(self.details.tobytes())
        return [report | details if report["setting"] == self.best else report for report in reports]


def _encoded(document: dict[str, Any]) -> NDArray[np.uint8]:
    return np.frombuffer(json.dumps(document, allow_nan=False).encode() + b"\n", np.uint8)
