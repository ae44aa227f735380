"""The keys that `--auto` stands for, and those that turn it off.

It adds none that was given, or that those given rule out.
"""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from bigs.data.schema import Schema
from bigs.data.table import Table
from bigs.fit.cost_function import loss_of, penalty_of
from bigs.fit.resolving import with_loss_for
from bigs.fit.spec import FitSpec, Spec
from bigs.fit.targets import purpose_of
from bigs.model.trained import TrainedModel
from bigs.modules.learning.learner import Learner
from bigs.modules.learning.sgd.functions import AutoCostFunction
from bigs.modules.learning.sgd.processes import Sgd
from bigs.parameters import Entry, Value, items_of, spell
from bigs.run.stages.stages import Stage

_WHERE = "--auto"
_AUTO = ("auto",)
_PARSER_KEYS: dict[str, Value] = {
    "ignore": _AUTO,
    "categorical": _AUTO,
    "group": "auto",
    "time": "auto",
    "labelType": "auto",
    "maxCategories": 100_000,
    "ngrams": 2,
}
_PASS_KEYS = (
    "method",
    "stepSize",
    "schedule",
    "powerT",
    "batchSize",
    "iterations",
    "sampling",
    "average",
    "instancesPerDataPartition",
)
_PLAIN_KEYS = ("proc", *_PASS_KEYS, "l1Ratio", "standardErrors")


def key_of_the_plain_model(given: Mapping[str, Entry]) -> str | None:
    """The first of the job's keys that implies `--no-auto`."""
    for key, entry in given.items():
        if key in _PLAIN_KEYS or (key == "regularization" and entry.text.lower() != "auto"):
            return key
    return None


def check_goes_with_auto(stage: Stage, given: Mapping[str, Entry]) -> None:
    """Refuse a key that the automatic curves and pairs cannot honour, unless the user has replaced them."""
    if {"curves", "pairs"} <= given.keys():
        return
    remedy = "Leave out one of the two, or add: --set curves=none --set pairs=none"
    for setting in stage.settings:
        if setting.error or not isinstance(setting.process, Learner):
            continue
        spec = setting.process.options(setting.algorithm)
        if isinstance(spec, FitSpec) and spec.standard_errors != "none":
            raise given["standardErrors"].error(
                f"standardErrors cannot go with --auto, whose curves and pairs have none. {remedy}"
            )
        key = next((key for key in ("method", "stepSize", "schedule") if key in given), None)
        if key and spec.form == "linear" and spec.method == "textbook":
            raise given[key].error(
                f"{key} selects the textbook method, which cannot fit the curves and pairs of --auto. {remedy}"
            )


def automatic_parser_entries(given: Sequence[Entry], wants_classes: bool) -> list[Entry]:
    """Columns that are listed add to the automatic ones, unless none is among them."""
    latest = {entry.key: entry for entry in given}
    entries = [Entry(key, value, _WHERE) for key, value in _PARSER_KEYS.items() if key not in latest]
    if wants_classes:
        entries = [entry for entry in entries if entry.key != "labelType"]
    for entry in latest.values():
        items = items_of(entry.value)
        is_final = any(spell(item).lower() in ("auto", "none") for item in items)
        if _PARSER_KEYS.get(entry.key) == _AUTO and not is_final:
            entry = replace(entry, value=items + _AUTO)
        entries.append(entry)
    return entries


def automatic_job_keys(stage: Stage, table: Table, given: Collection[str]) -> dict[str, Value]:
    """`stage` has the keys that were given, with `costFunction: auto` unless they name or need another."""
    settings = [
        (s.process, s.algorithm) for s in stage.settings if isinstance(s.process, Learner) and not s.error
    ]
    specs = [with_loss_for(process.options(algorithm), table) for process, algorithm in settings]
    process, purpose = type(stage.process).__name__, purpose_of(specs[0], table.schema.label)
    keys: dict[str, Value] = {}
    first = settings[0][1]
    if isinstance(stage.process, Sgd):
        keys["Sgd.costFunction"] = "auto" if isinstance(first, AutoCostFunction) else type(first).__name__
    if stage.model and stage.model.features.inputs:
        return _keys_of(stage.model, given)
    if specs[0].form == "centroids":
        keys[f"{process}.standardize"] = True
    if stage.model is None and all(map(_may_choose_penalties, specs)):
        for _, algorithm in settings:
            if algorithm and "regularization" in algorithm.parameters():
                keys[f"{type(algorithm).__name__}.regularization"] = "auto"
        if all(map(_may_have_curves, specs)):
            keys |= {f"{process}.curves": _AUTO, f"{process}.pairs": _AUTO}
        keys[f"{process}.wordWeights"] = "tfidf"
    if purpose == "classifier" and all(loss_of(spec.algorithm, 1).link == "logistic" for spec in specs):
        keys["metric"] = "log_loss"
    return {key: value for key, value in keys.items() if key.rpartition(".")[2] not in given}


def _keys_of(model: TrainedModel, given: Collection[str]) -> dict[str, Value]:
    """An initial model of curves and pairs keeps its loss and its monotone columns."""
    keys: dict[str, Value] = {"Sgd.costFunction": model.cost_function}
    if "costFunction" not in given:
        own = model.cost_parameters | {"regularization": "auto"}
        keys |= {f"{model.cost_function}.{key}": value for key, value in own.items() if value is not None}
    in_force = model.report["settings"][0].get("in_force", {}) if model.report else {}
    for key in ("increasing", "decreasing", "positiveClass", "classWeight"):
        if value := in_force.get(key):
            keys[f"Sgd.{key}"] = tuple(value) if isinstance(value, list) else value
    return {key: value for key, value in keys.items() if key.rpartition(".")[2] not in given}


def _may_choose_penalties(spec: Spec) -> bool:
    return isinstance(spec, FitSpec) and spec.standard_errors == "none"


def _may_have_curves(spec: Spec) -> bool:
    return spec.fit_bias and not spec.penalize_bias and not penalty_of(spec.algorithm).l1


def said_in_keys(parser_entries: Sequence[Entry], job_keys: Mapping[str, Value], schema: Schema) -> str:
    """Without the keys for text or for time, if there is none."""
    keys = {entry.key: entry.value for entry in parser_entries if entry.where == _WHERE or _adds(entry)}
    keys |= {key.rpartition(".")[2]: value for key, value in job_keys.items()}
    idle = [] if any(column.kind == "text" for column in schema.columns) else ["ngrams", "wordWeights"]
    idle += [] if schema.time else ["time"]
    shown = [shlex.quote(f"{key}={spell(value)}") for key, value in keys.items() if key not in idle]
    return f"--auto sets: {' '.join(shown)}"


def without_curves(job_keys: Mapping[str, Value], given: Collection[str]) -> str | None:
    """Which of the keys given rule out the curves and pairs, if any do."""
    if {"curves", "pairs"} & {*given, *(key.rpartition(".")[2] for key in job_keys)}:
        return None
    suspects = ("initialModel", "l1Ratio", "fitBias", "penalizeBias", "method", "stepSize", "schedule")
    causes = [key for key in suspects if key in given]
    return f"There are no curves or pairs, because of {' and '.join(causes)}." if causes else None


def _adds(entry: Entry) -> bool:
    return _PARSER_KEYS.get(entry.key) == _AUTO and entry.text.endswith(", auto")
