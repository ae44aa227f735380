"""The search over a stage's settings: which trials come next, and which setting is the best."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigs.model.trained import TrainedModel
from bigs.serialization import serializable
from bigs.training.plans import Plans
from bigs.training.results import SettingReport
from bigs.training.trial import Trial
from bigs.validation.metrics import LOWER_IS_BETTER

_WAVE_TRIALS, _WAVE_BYTES = 64, 2**28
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


@serializable
@dataclass(eq=False)
class GridSearch:
    """Every setting on every split, and then on the whole table."""

    begun: int = 0
    """How many trials, in that order."""
    failures: dict[int, str] = field(default_factory=dict)
    summaries: list[dict[str, Any]] = field(default_factory=list)
    """Of the latest setting's splits so far."""
    leaderboard: Leaderboard = field(default_factory=Leaderboard)

    def next_wave(self, plans: Plans) -> list[Trial]:
        """As many trials as can run side by side. None once the search is over."""
        wave: list[Trial] = []
        nbytes, settings = 0, list(plans.valid)
        while self.begun < plans.trials and len(wave) < _WAVE_TRIALS:
            setting, at = divmod(self.begun, len(plans.splits))
            plan, split = plans.valid[settings[setting]], plans.splits[at]
            nbytes += plan.nbytes
            if wave and nbytes > _WAVE_BYTES:
                break
            self.begun += 1
            if plan.setting.number not in self.failures:
                is_scored = split is not None or (plans.is_scored and len(plans.splits) == 1)
                view = replace(plan.view, split=split)
                wave.append(
                    Trial(
                        plan.setting.number,
                        plan.options,
                        view,
                        plans.schema,
                        plans.start,
                        plan.partitions,
                        is_scored,
                    )
                )
        return wave

    def record(self, plans: Plans, trial: Trial) -> None:
        if trial.view.split == plans.splits[0]:
            self.summaries = []
        if trial.summary is not None and trial.summary["rows"]:
            self.summaries.append(trial.summary)
