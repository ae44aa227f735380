"""Making a job from a file and its overrides, or from the keys of a single stage."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bigs.data.readers import ParserOptions
from bigs.errors import BigsError
from bigs.parameters import Configurable, Entry
from bigs.run.jobfile.classes import COST_FUNCTION, PROCESS, PROCESSES, VALIDATION, simple_name
from bigs.run.jobfile.job import Job, checked_job
from bigs.run.jobfile.keys import STAGE_KEYS, alternatives, single
from bigs.run.jobfile.properties import by_key, property_entries
from bigs.run.jobfile.user_modules import UserModules

_KEY = re.compile(r"stage\.([0-9]{1,9})\.(.+)")
_PREFIXES = {other: name for name, process in PROCESSES.items() for other in process.other_prefixes}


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


Classes = dict[str, type[Configurable]]


def single_stage_job(name: str, entries: Sequence[Entry], defaults: Mapping[str, str]) -> Job:
    """A job of one stage, whose keys need no `stage.NN.` and seldom their class.

    `entries` override `defaults`. A default for a class that the job does not use is dropped.
    """
    fallbacks = [Entry(key, text, name) for key, text in defaults.items()]
    classes = _classes([*fallbacks, *entries], name)
    keys: dict[str, Entry] = {}
    for entry in fallbacks:
        entry = _qualified(entry, classes)
        if entry.key in STAGE_KEYS or entry.key.partition(".")[0] in classes:
            keys[entry.key] = entry
    for entry in entries:
        entry = _qualified(entry, classes)
        keys[entry.key] = entry
    return checked_job(name, {1: list(keys.values())}, Path.cwd())


def is_declared(entry: Entry, name: str, entries: Sequence[Entry]) -> bool:
    """Whether a class that `entries` choose has the short key of `entry`."""
    return any(_has(cls, entry) for cls in _classes(entries, name).values())


def _classes(entries: Sequence[Entry], name: str) -> Classes:
    """By prefix, the process first."""

    def last(*keys: str) -> Entry | None:
        return next((entry for entry in reversed(entries) if entry.key in keys), None)

    modules, proc = UserModules(Path.cwd()), last("proc")
    if proc is None:
        raise BigsError(f"{name} needs the key proc.")
    prefix = simple_name(proc.text)
    classes: Classes = {prefix: PROCESS.find(single(proc), modules)}
    cost = last("costFunction", f"{prefix}.costFunction")
    if cost and "costFunction" in classes[prefix].parameters():
        classes |= {
            simple_name(COST_FUNCTION.short(entry.text)): COST_FUNCTION.find(entry, modules)
            for entry in alternatives(cost)
        }
    if (validation := last("validation")) and validation.text.lower() != "none":
        classes[simple_name(validation.text)] = VALIDATION.find(single(validation), modules)
    return classes


def _qualified(entry: Entry, classes: Classes) -> Entry:
    if entry.key in STAGE_KEYS or "." in entry.key:
        return entry
    owners = {prefix: cls for prefix, cls in classes.items() if _has(cls, entry)}
    firm = [prefix for prefix, cls in owners.items() if not cls.parameter_for(entry.key, entry).gives_way]
    keys = [f"{prefix}.{entry.key}" for prefix in firm or owners]
    if len(keys) > 1 and entry.key != "seed":
        raise entry.error(f"several classes have {entry.key}. Write {' or '.join(keys)}.")
    return replace(entry, key=keys[0]) if keys else entry


def _has(cls: type[Configurable], entry: Entry) -> bool:
    try:
        cls.parameter_for(entry.key, entry)
    except BigsError:
        return False
    return True
