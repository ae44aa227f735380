"""A training stage. Its trials go in waves, whose members keep in step and so share their passes."""

from dataclasses import dataclass, field, replace
from typing import Any

from bigs.custom import running
from bigs.custom.base import has_own_loss
from bigs.errors import BigsError, DivergedError, SettingError
from bigs.model.file import to_bytes
from bigs.model.trained import TrainedModel
from bigs.serialization import serializable
from bigs.solvers.problem import standardizes
from bigs.table.table import Table
from bigs.training.leaderboard import Leaderboard
from bigs.training.plans import Plans
from bigs.training.results import model_name
from bigs.training.stages import Round, Stage, StageRunner
from bigs.training.targets import labelled_for
from bigs.training.trial import Trial
from bigs.validation.metrics import over_splits

_WAVE_TRIALS, _WAVE_BYTES = 64, 2**28
_SHOWN_COSTS = 50


@serializable
@dataclass(eq=False)
class Training:
    begun: int = 0
    """Of all the trials, which go by setting, and within it by split with the whole table last."""
    wave: list[Trial] = field(default_factory=list)
    failures: dict[int, str] = field(default_factory=dict)
    summaries: list[dict[str, Any]] = field(default_factory=list)
    """Of the splits so far of a setting that spans waves."""
    standings: Leaderboard = field(default_factory=Leaderboard)


class TrainingStage(StageRunner):
    def __init__(self, stage: Stage, table: Table) -> None:
        super().__init__(stage, table)
        self._plans = plans = Plans(stage, table)
        self._splits = [*(stage.validation.splits() if stage.validation else ()), None]
        self._settings = list(plans.valid)
        self.outline = plans.first.view
        recipes = [plan.recipe for plan in plans.valid.values()]
        self.shared = [
            plans.start,
            plans.first.view.schema,
            *recipes,
            *(recipe.algorithm for recipe in recipes),
        ]

    def step(
        self, state: Training | None, results: list[list[list[Any]]], earlier: TrainedModel | None
    ) -> Round:
        round_ = Round(state or Training(), notes=[] if state else self._plans.doubts())
        state = round_.state
        for trial, own in zip([trial for trial in state.wave if not trial.is_done], results, strict=True):
            try:
                if trial.setting not in state.failures:
                    trial.advance(own)
            except (DivergedError, SettingError) as error:
                state.failures[trial.setting] = str(error)
        state.wave = [trial for trial in state.wave if trial.setting not in state.failures]
        if all(trial.is_done for trial in state.wave):
            for trial in state.wave:
                self._retire(trial, round_)
            self._next_wave(state)
        running = [trial for trial in state.wave if not trial.is_done]
        if not running:
            return self._end(round_)
        for trial in running:
            round_.ask(trial.scans(), trial.partitions, group=trial.view.split)
        round_.progress = self._progress(state, running[-1])
        return round_

    def _next_wave(self, state: Training) -> None:
        state.wave, nbytes, splits = [], 0, self._splits
        while state.begun < len(self._settings) * len(splits) and len(state.wave) < _WAVE_TRIALS:
            plan, split = (
                self._plans.valid[self._settings[state.begun // len(splits)]],
                splits[state.begun % len(splits)],
            )
            nbytes += plan.nbytes
            if state.wave and nbytes > _WAVE_BYTES:
                break
            state.begun += 1
            if plan.setting.number not in state.failures:
                is_scored = split is not None or (self._plans.is_scored and len(splits) == 1)
                view, start = replace(plan.view, split=split), self._plans.start
                state.wave.append(
                    Trial(plan.setting.number, plan.recipe, view, start, plan.partitions, is_scored)
                )

    def _retire(self, trial: Trial, round_: Round) -> None:
        state, fitted, setting = round_.state, trial.fitted, self._plans.valid[trial.setting].setting
        assert fitted is not None
        if trial.view.split == self._splits[0]:
            state.summaries = []
        if trial.summary is not None and trial.summary["rows"]:
            state.summaries.append(trial.summary)
        if trial.view.split is not None:
            return
        model = replace(fitted.model, schema=labelled_for(fitted.model.schema, fitted.model.target))
        report = {"setting": setting.number, "values": setting.values, "metrics": {}}
        report |= over_splits(state.summaries) if state.summaries else {}
        report |= {"in_force": self._in_force(trial, fitted.chosen), "costs": _pairs(fitted.costs)}
        if fitted.converged is not None:
            report["converged"] = fitted.converged
        if model.form == "centroids":
            report["cluster_sizes"] = [int(size) for size in model.prior]
        state.standings.add(report, self._plans.metric, model)
        round_.outputs.append(self.output(model_name(setting.number), [to_bytes(model)]))
        which = f"(setting {setting.number}) " if len(self.stage.settings) > 1 else ""
        round_.notes += [which + note for note in fitted.notes]
        if model.form == "custom" or has_own_loss(trial.recipe.algorithm):
            round_.remarks.append(running.how_it_runs(trial.recipe.algorithm, model.weights))

    def _in_force(self, trial: Trial, chosen: dict[str, Any]) -> dict[str, Any]:
        setting = self._plans.valid[trial.setting].setting
        keys = setting.process.in_force(setting.algorithm)
        is_scaled = (
            bool((trial.start.scaling.factor != 1).any())
            if trial.start
            else standardizes(trial.recipe, trial.view)
        )
        found = {"numberOfPartitions": trial.partitions, "standardize": is_scaled} | chosen
        return keys | {key: value for key, value in found.items() if key in keys}

    def _progress(self, state: Training, trial: Trial) -> dict[str, Any]:
        done, planned = trial.fit.progress() if trial.fit else (0, None)
        label = "scoring" if trial.fitted else f"iteration {done + 1}" if trial.fit else "surveying"
        total = len(self._settings) * len(self._splits)
        within = min(done / planned, 1) if planned else float(trial.fitted is not None)
        fraction = (state.begun - len(state.wave) * (1 - within)) / total
        progress: dict[str, Any] = {
            "label": label,
            "fraction": fraction if planned or total > len(state.wave) else None,
        }
        if trial.fit:
            costs = _pairs(trial.fit.costs[-_SHOWN_COSTS:])
            progress |= {"costs": costs, "in_force": self._in_force(trial, trial.fit.chosen())}
        return progress

    def _end(self, round_: Round) -> Round:
        state, plans, stage = round_.state, self._plans, self.stage
        standings, errors = state.standings, plans.errors | state.failures
        if standings.model is None:
            first = next(iter(state.failures.values()))
            others = f" So did every other setting fail, of {len(errors)}." if len(errors) > 1 else ""
            raise BigsError(f"stage {stage.number} {first}{others}")
        for setting in stage.settings:
            if setting.number in errors:
                report = {"setting": setting.number, "values": setting.values, "metrics": {}}
                standings.add(report | {"error": errors[setting.number]}, None, None)
        metric = plans.metric if plans.is_scored else None
        if metric and standings.merit is None:
            round_.notes.append(
                f"has no {metric}, which its models or rows do not allow. Choose another metric."
            )
        recipe = plans.valid[standings.best].recipe
        return self.ended(
            round_,
            standings.model,
            kind="training",
            method=recipe.method if "method" in stage.process.parameters() else None,
            validation=stage.validation.describe() if stage.validation else None,
            metric=metric,
            best=standings.best,
            settings=standings.reports(),
        )


def _pairs(costs: Any) -> list[list[float]]:
    return [[int(iteration), cost] for iteration, cost in costs.tolist()]
