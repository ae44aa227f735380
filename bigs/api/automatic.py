"""The keys that `train --auto` stands for. It adds none that was given, or that those given rule out."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from bigs.data.schema import Schema
from bigs.data.table import Table
from bigs.fit.convex.tuned import OptimumOptions
from bigs.fit.cost_function import loss_of, penalty_of
from bigs.fit.targets import purpose_of, with_loss_for
from bigs.modules.learning.learner import Learner
from bigs.modules.learning.sgd.functions import AutoCostFunction
from bigs.parameters import Entry
from bigs.run.stages.stages import Stage

_WHERE = "--auto"
_PARSER_KEYS = {"ignore": "auto", "categorical": "auto", "maxCategories": "100000", "ngrams": "2"}


def automatic_parser_entries(given: Sequence[Entry]) -> list[Entry]:
    """Columns that are listed add to the automatic ones, unless none is among them."""
    latest = {entry.key: entry for entry in given}
    entries = [Entry(key, text, _WHERE) for key, text in _PARSER_KEYS.items() if key not in latest]
    for entry in latest.values():
        items = entry.items or tuple(item.strip() for item in entry.text.split(",") if item.strip())
        if _PARSER_KEYS.get(entry.key) == "auto" and not {"auto", "none"} & {item.lower() for item in items}:
            entry = replace(entry, text=", ".join([*items, "auto"]), items=(*items, "auto"))
        entries.append(entry)
    return entries


def automatic_job_keys(stage: Stage, table: Table, given: Collection[str]) -> dict[str, str]:
    """`stage` has the keys that were given, with `costFunction: auto` unless they name another."""
    settings = [
        (s.process, s.algorithm) for s in stage.settings if isinstance(s.process, Learner) and not s.error
    ]
    every = [with_loss_for(process.options(algorithm), table) for process, algorithm in settings]
    process, purpose = type(stage.process).__name__, purpose_of(every[0], table.schema.label)
    keys = {f"{process}.costFunction": "auto"} if isinstance(settings[0][1], AutoCostFunction) else {}
    if every[0].form == "centroids":
        keys[f"{process}.standardize"] = "true"
    optimal = [own for own in every if isinstance(own, OptimumOptions) and own.standard_errors == "none"]
    if len(optimal) == len(every) and stage.model is None:
        for _, algorithm in settings:
            if algorithm and "regularization" in algorithm.parameters():
                keys[f"{type(algorithm).__name__}.regularization"] = "auto"
        if all(own.fit_bias and not own.penalize_bias and not penalty_of(own.algorithm).l1 for own in every):
            keys |= {f"{process}.curves": "auto", f"{process}.pairs": "auto"}
        keys[f"{process}.wordWeights"] = "tfidf"
    if purpose == "classifier" and all(loss_of(own.algorithm, 1).link == "logistic" for own in every):
        keys["metric"] = "log_loss"
    return {key: text for key, text in keys.items() if key.rpartition(".")[2] not in given}


def said_in_keys(parser_entries: Sequence[Entry], job_keys: Mapping[str, str], schema: Schema) -> str:
    """Without the keys for text, if there is none."""
    keys = {entry.key: entry.text for entry in parser_entries if entry.where == _WHERE or _adds(entry)}
    keys |= {key.rpartition(".")[2]: text for key, text in job_keys.items()}
    idle = () if any(column.kind == "text" for column in schema.columns) else ("ngrams", "wordWeights")
    said = " ".join(shlex.quote(f"{key}={text}") for key, text in keys.items() if key not in idle)
    lacks_curves = "wordWeights" in keys and not {"curves", "pairs"} & keys.keys() and schema.indices is None
    return (
        f"--auto sets: {said}"
        + lacks_curves * "\nIt adds no curves or pairs, which the keys given rule out or set."
    )


def _adds(entry: Entry) -> bool:
    return _PARSER_KEYS.get(entry.key) == "auto" and entry.text.endswith(", auto")
