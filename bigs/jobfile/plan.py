"""The plan of a submitted job: its entries, its users' code and its model files, and no path to follow."""

import json
from collections.abc import Mapping
from dataclasses import astuple
from typing import Any

from bigs.engine.protocol import Payload, Program
from bigs.errors import BigsError
from bigs.jobfile.building import Builder, StageEntries
from bigs.jobfile.user_modules import UserModules
from bigs.model.file import from_bytes
from bigs.parameters import Entry
from bigs.table.table import Table
from bigs.training.stages import Stage

FORMAT = 1


def write_document(entries: StageEntries, **more: Any) -> str:
    stages = {number: [astuple(entry) for entry in stage] for number, stage in entries.items()}
    return json.dumps({"format": FORMAT, "stages": stages, **more})


def read_document(text: str | bytes) -> tuple[StageEntries, dict[str, Any]]:
    document = json.loads(text)
    if document["format"] > FORMAT:
        raise BigsError("A newer version of bigs wrote this job. Upgrade bigs.")
    entries = {
        int(number): tuple(
            Entry(key, text, where, None if items is None else tuple(items))
            for key, text, where, items in stage
        )
        for number, stage in document["stages"].items()
    }
    return entries, document


def write_plan(entries: StageEntries, modules: UserModules, models: Mapping[int, bytes]) -> Payload:
    return [write_document(entries, modules=modules.pinned, models=list(models)).encode(), *models.values()]


def stages_of(plan: Payload) -> list[Stage]:
    entries, document = read_document(bytes(plan[0]))
    models = {
        number: from_bytes(content, f"The model of stage {number}")
        for number, content in zip(document["models"], plan[1:], strict=True)
    }
    return Builder(
        entries, UserModules(None, document["modules"]), lambda number, _: models.get(number)
    ).stages


def open_program(plan: Payload, tables: Mapping[str, Table]) -> Program:
    """Raises a `BigsError` if a stage does not fit its table."""
    from bigs.training.pipeline import Pipeline

    return Pipeline(stages_of(plan), tables)
