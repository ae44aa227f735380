"""A training stage runs its search's trials in waves, whose members keep in step and so share their passes."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bigs.classic.custom import running
from bigs.data.table import Table
from bigs.errors import BigsError, DivergedError, SettingError
from bigs.fit.cost_function import automatic_keys, has_own_loss, loss_of, with_choices
from bigs.fit.leaks import likely_leaks
from bigs.fit.packing import serializable
from bigs.fit.problem import Solution
from bigs.fit.targets import labelled_for
from bigs.fit.trial import Trial
from bigs.fit.validation.metrics import over_splits
from bigs.model.target import list_labels
from bigs.model.terms.plain import Number
from bigs.model.trained import TrainedModel
from bigs.modules.learning.sgd.functions import AutoCostFunction
from bigs.run.stages.dependence import DependenceSearch
from bigs.run.stages.plans import Plans
from bigs.run.stages.results import model_name, pack_model, term_kinds
from bigs.run.stages.search import GridSearch
from bigs.run.stages.stages import Round, Stage, StageRunner

_SHOWN_COSTS = 50


@serializable
@dataclass(eq=False)
class Training:
    search: GridSearch | None = None
    """None until the table's `Dependence` is known."""
    wave: list[Trial] = field(default_factory=list)


class TrainingStage(StageRunner):
    def __init__(self, stage: Stage, table: Table) -> None:
        super().__init__(stage, table)
        self._plans = plans = Plans(stage, table)
        self.view = plans.first.view
        self._dependence = DependenceSearch(stage.validation, table, self.view)
        all_options = [
            own for plan in plans.valid.values() for own in (plan.options, *plan.options.candidates)
        ]
        self.shared = [
            plans.start,
            plans.schema,
            plans.features.terms,
            *(term for term in plans.features.terms if not isinstance(term, Number)),
            *all_options,
            *(options.algorithm for options in all_options),
        ]

    def step(
        self, state: Training | None, results: list[list[list[Any]]], earlier: TrainedModel | None
    ) -> Round:
        round_ = Round(state or Training(), notes=[] if state else self._plans.doubts())
        is_first, state = state is None, round_.state
        if state.search is None:
            if is_first and (scans := self._dependence.scans()):
                round_.ask(scans, self._plans.first.partitions)
                round_.progress = {"label": "surveying", "fraction": None}
                return round_
            try:
                dependence, notes = self._dependence.found(results[0] if results else [])
            except BigsError as error:
                raise BigsError(f"stage {self.stage.number}: {error}") from error
            state.search, results, round_.notes = GridSearch(dependence), [], round_.notes + notes
        answered = zip([trial for trial in state.wave if not trial.is_done], results, strict=True)
        # The whole table goes first: what it lacks is the cause of what its splits lack.
        for trial, own in sorted(answered, key=lambda pair: pair[0].view.split is not None):
            try:
                if trial.setting not in state.search.failures:
                    trial.advance(own)
            except (DivergedError, SettingError) as error:
                is_log = loss_of(trial.options.algorithm, 1).link == "log"
                cause = f" It {trial.offset_warning}" if trial.offset_warning and is_log else ""
                state.search.failures |= dict.fromkeys(trial.path, f"{error}{cause}")
        state.wave = [trial for trial in state.wave if trial.setting not in state.search.failures]
        if all(trial.is_done for trial in state.wave):
            for trial in state.wave:
                self._retire(trial, round_)
            state.wave = state.search.next_wave(self._plans)
        running = [trial for trial in state.wave if not trial.is_done]
        if not running:
            return self._end(round_)
        for trial in running:
            round_.ask(trial.scans(), trial.partitions, group=trial.view.split)
        round_.progress = self._progress(state.search, len(state.wave), running[-1])
        return round_

    def _retire(self, trial: Trial, round_: Round) -> None:
        round_.state.search.record(self._plans, trial)
        if trial.view.split is None:
            for number, solution in sorted(zip(trial.path, trial.solutions, strict=True)):
                self._report(trial, number, solution, round_)

    def _report(self, trial: Trial, number: int, solution: Solution, round_: Round) -> None:
        state, setting = round_.state, self._plans.valid[number].setting
        model = replace(solution.model, schema=labelled_for(solution.model.schema, solution.model.target))
        report: dict[str, Any] = {"setting": setting.number, "values": setting.values, "metrics": {}}
        report |= over_splits(summaries) if (summaries := state.search.summaries[number]) else {}
        report |= {
            "in_force": self._in_force(trial, number, solution.chosen),
            "costs": _pairs(solution.costs),
        }
        if solution.converged is not None:
            report["converged"] = solution.converged
        if "costFunction" in report["in_force"]:
            report["in_force"]["costFunction"] = model.cost_function
        if isinstance(setting.algorithm, AutoCostFunction):
            kind = "rate" if model.schema.roles.exposure else "number"
            report["loss_chosen_for"] = "class" if model.target.classes else kind
        report |= model.findings
        if self.stage.validation and (leaks := likely_leaks(model, report["metrics"], self.table.rows)):
            report["likely_leaks"] = leaks
        if model.features.inputs:
            report["terms"] = term_kinds(model.features)
        keys = automatic_keys(trial.options.algorithm)
        if "regularization" in keys and solution.path is None:
            keys.remove("regularization")
            report["penalised_by_term"] = True
        if keys:
            report["chosen"] = {key: model.cost_parameters[key] for key in keys}
        if solution.path is not None:
            report["path"] = solution.path.tolist()
        if model.form == "centroids":
            report["cluster_sizes"] = [round(size) for size in model.prior]
        model = replace(model, report=self._kept_report(trial, model, report))
        state.search.leaderboard.add(report, self._plans.metric, model)
        round_.outputs.append(self.output(model_name(setting.number), pack_model(model)))
        which = f"(setting {setting.number}) " if len(self.stage.settings) > 1 else ""
        round_.notes += [which + note for note in solution.notes]
        # Whoever turned scaling off has chosen the columns' units.
        is_declined = getattr(setting.process, "standardize", None) is False
        if trial.scale_warning and not is_declined and trial.scale_warning not in round_.notes:
            round_.notes.append(trial.scale_warning)
        if trial.offset_warning and model.link == "log" and trial.offset_warning not in round_.notes:
            round_.notes.append(trial.offset_warning)
        if (column := model.schema.roles.weight) and model.target.classes and not model.prior.all():
            weightless = tuple(model.target.classes[at] for at in np.flatnonzero(model.prior == 0))
            round_.notes.append(
                f'{which}has no row of class {list_labels(weightless)} with a weight above 0 in "{column}", '
                "and so cannot learn it. Check that column."
            )
        if model.form == "custom" or has_own_loss(trial.options.algorithm):
            round_.remarks.append(
                running.how_it_runs(
                    with_choices(
                        trial.options.algorithm,
                        {key: model.cost_parameters[key] for key in automatic_keys(trial.options.algorithm)},
                    ),
                    model.weights,
                )
            )

    def _kept_report(self, trial: Trial, model: TrainedModel, report: dict[str, Any]) -> dict[str, Any]:
        """It names no job, table or setting, so that one model is one file wherever it was trained."""
        own = {key: value for key, value in report.items() if key != "examples"} | {
            "setting": 1,
            "values": {},
        }
        return {
            "stage": 1,
            "kind": "training",
            "process": type(self.stage.process).__name__,
            "table": "",
            "rows": self.table.rows,
            "purpose": model.target.purpose,
            "classes": list(model.target.classes) or None,
            "method": trial.options.method if "method" in self.stage.process.parameters() else None,
            "validation": self._validation_in_words(),
            "metric": self._plans.metric if self._plans.is_scored else None,
            "best": 1,
            "settings": [own],
        }

    def _in_force(self, trial: Trial, number: int, chosen: dict[str, Any]) -> dict[str, Any]:
        keys = self._plans.valid[number].setting.in_force
        is_scaled = (
            bool((trial.start.features.scaling.factor != 1).any())
            if trial.start
            else trial.options.standardizes(trial.view)
        )
        found = {"numberOfPartitions": trial.partitions, "standardize": is_scaled} | chosen
        return keys | {key: value for key, value in found.items() if key in keys}

    def _progress(self, search: GridSearch, wave: int, trial: Trial) -> dict[str, Any]:
        done, planned = trial.solver.progress() if trial.solver else (0, None)
        label = "scoring" if trial.is_trained else f"iteration {done + 1}" if trial.solver else "surveying"
        total = self._plans.trials
        within = min(done / planned, 1) if planned else len(trial.solutions) / len(trial.path)
        fraction = (search.begun - wave * (1 - within)) / total
        progress: dict[str, Any] = {
            "label": label,
            "fraction": fraction if planned or total > wave or len(trial.path) > 1 else None,
        }
        if trial.solver:
            costs = _pairs(trial.solver.costs[-_SHOWN_COSTS:])
            progress |= {
                "costs": costs,
                "in_force": self._in_force(trial, trial.setting, trial.solver.chosen()),
            }
        return progress

    def _end(self, round_: Round) -> Round:
        state, plans, stage = round_.state, self._plans, self.stage
        leaderboard, errors = state.search.leaderboard, plans.errors | state.search.failures
        if leaderboard.model is None:
            first = next(iter(state.search.failures.values()))
            others = f" All {len(errors)} settings failed." if len(errors) > 1 else ""
            raise BigsError(f"stage {stage.number} {first}{others}")
        for setting in stage.settings:
            if setting.number in errors:
                report = {"setting": setting.number, "values": setting.values, "metrics": {}}
                leaderboard.add(report | {"error": errors[setting.number]}, None, None)
        metric = plans.metric if plans.is_scored else None
        if metric and leaderboard.merit is None:
            round_.notes.append(
                f"has no {metric}, which its models or rows do not allow. Choose another metric."
            )
        options = plans.valid[leaderboard.best].options
        return self.ended(
            round_,
            leaderboard.model,
            kind="training",
            method=options.method if "method" in stage.process.parameters() else None,
            validation=self._validation_in_words(),
            metric=metric,
            best=leaderboard.best,
            settings=leaderboard.reports(),
        )

    def _validation_in_words(self) -> str | None:
        validation, group = self.stage.validation, self.table.schema.roles.group
        by_group = f', by the groups of "{group}"' if group else ""
        return validation.describe() + by_group if validation else None


def _pairs(costs: Any) -> list[list[float]]:
    return [[int(iteration), cost] for iteration, cost in costs.tolist()]
