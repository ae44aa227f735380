"""Making a job from a file and its overrides."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from bigs.data.readers import ParserOptions
from bigs.errors import BigsError
from bigs.modules.learning.sgd import SgdCostEvaluator
from bigs.parameters import Entry
from bigs.run.jobfile.classes import PROCESSES, simple_name
from bigs.run.jobfile.job import Job, checked_job
from bigs.run.jobfile.keys import alternatives
from bigs.run.jobfile.properties import by_key, property_entries

_KEY = re.compile(r"stage\.([0-9]{1,9})\.(.+)")
_PREFIXES = dict.fromkeys(SgdCostEvaluator.other_prefixes, "SgdCostEvaluator")


def load_job(path: Path | None, overrides: Sequence[Entry] = ()) -> Job:
    """Read a property or YAML file, and check it. Without a file, the overrides are the job."""
    written = {number: by_key(stage) for number, stage in _by_stage(_read(path) if path else []).items()}
    warnings = []
    for number, entries in _by_stage(overrides).items():
        stage, changes = written.get(number, {}), {entry.key: entry for entry in entries}
        for entry in _displaced(stage, changes):
            warnings.append(f"{entry.where}: {entry.key} is ignored, because --set has replaced its class.")
            del stage[entry.key]
        written[number] = stage | changes
    if not written:
        raise BigsError(f"{path or 'The job'} has no stage. A first key would be stage.01.proc.")
    stages = {number: list(stage.values()) for number, stage in written.items()}
    folder = path.absolute().parent if path else Path.cwd()
    return checked_job(path.name if path else "unnamed", stages, folder, warnings)


def _read(path: Path) -> list[Entry]:
    if path.suffix.lower() in (".yaml", ".yml"):
        from bigs.run.jobfile.yaml_stages import yaml_entries

        return yaml_entries(path)
    return property_entries(path)


def _by_stage(entries: Iterable[Entry]) -> dict[int, list[Entry]]:
    stages: dict[int, list[Entry]] = {}
    for entry in entries:
        match = _KEY.fullmatch(entry.key)
        if not match:
            raise entry.error(f'unknown key "{entry.key[:80]}". {_hint(entry.key)}')
        prefix, dot, name = match[2].partition(".")
        stages.setdefault(int(match[1]), []).append(
            replace(entry, key=_PREFIXES.get(prefix, prefix) + dot + name)
        )
    return stages


def _hint(key: str) -> str:
    if key == "stages":
        return "The name of a YAML job must end in .yaml or .yml."
    if key in ParserOptions.parameters() and key != "seed":
        return "That is a parser key, which import.file takes."
    parts = re.fullmatch(r"(?:[A-Za-z]+[._]?([0-9]{1,9})\.|stage\.)?([A-Za-z][\w.]{0,80})", key)
    name = parts[2] if parts else "proc"
    owner = "Sgd." if name in PROCESSES["Sgd"].parameters() else ""
    example = f"stage.{int((parts and parts[1]) or 1):02}.{owner}{name}"
    return f"A job's keys begin with their stage, as in {example}."


def _displaced(stage: dict[str, Entry], changes: dict[str, Entry]) -> list[Entry]:
    """The file's keys of a class that an override has replaced: they could not be removed by --set."""

    def classes(entry: Entry) -> set[str]:
        return {simple_name(choice.text) for choice in alternatives(entry)}

    gone: set[str] = set()
    for key in stage.keys() & changes.keys():
        if key in ("proc", "validation") or key.endswith(".costFunction"):
            gone |= classes(stage[key]) - classes(changes[key])
    is_learner = "proc" in stage and classes(stage["proc"]) != {"SgdPredict"}
    if gone and is_learner:  # its keys only repeat the learner's
        gone.add("SgdPredict")
    for key, entry in stage.items():
        if key.endswith(".costFunction") and key.partition(".")[0] in gone - {"SgdPredict"}:
            gone |= classes(entry)
    return [entry for key, entry in stage.items() if key.partition(".")[0] in gone and key not in changes]
