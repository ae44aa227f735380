"""A job of one stage, whose keys need no `stage.NN.`, and seldom their class."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bigs.errors import BigsError
from bigs.jobfile.classes import COST_FUNCTION, PROCESS, VALIDATION, simple_name
from bigs.jobfile.job import Job, checked_job
from bigs.jobfile.keys import STAGE_KEYS, alternatives, single
from bigs.jobfile.user_modules import UserModules
from bigs.parameters import Configurable, Entry

Classes = dict[str, type[Configurable]]


def single_stage_job(name: str, entries: Sequence[Entry], defaults: Mapping[str, str]) -> Job:
    """`entries` override `defaults`, of which those are dropped that belong to no class in use."""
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
            simple_name(entry.text): COST_FUNCTION.find(entry, modules) for entry in alternatives(cost)
        }
    if (validation := last("validation")) and validation.text.lower() != "none":
        classes[simple_name(validation.text)] = VALIDATION.find(single(validation), modules)
    return classes


def _qualified(entry: Entry, classes: Classes) -> Entry:
    if entry.key in STAGE_KEYS or "." in entry.key:
        return entry
    keys = [f"{prefix}.{entry.key}" for prefix, cls in classes.items() if _has(cls, entry)]
    if len(keys) > 1 and entry.key != "seed":
        raise entry.error(f"several classes have {entry.key}. Write {' or '.join(keys)}.")
    return replace(entry, key=keys[0]) if keys else entry


def _has(cls: type[Configurable], entry: Entry) -> bool:
    try:
        cls.parameter_for(entry.key, entry)
    except BigsError:
        return False
    return True
