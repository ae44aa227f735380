"""One stage's entries, sorted out by the class that each belongs to."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from bigs.errors import BigsError, did_you_mean
from bigs.jobfile.classes import COST_FUNCTIONS, PROCESSES, VALIDATIONS
from bigs.jobfile.properties import given_twice
from bigs.parameters import REQUIRED, Configurable, Entry, Parameter

STAGE_KEYS = ("proc", "input.table", "output.table", "validation", "metric", "model")


@dataclass(frozen=True)
class Given:
    """An entry, with the parameter that it sets."""

    entry: Entry
    field: Parameter

    def value(self) -> Any:
        """The value of a key that is not swept."""
        value = self.field.parse(self.entry)
        if not isinstance(value, tuple):
            single(self.entry)
        return value


def single(entry: Entry) -> Entry:
    if entry.items is not None and len(entry.items) > 1:
        raise entry.error(f"{entry.key} takes one value: it cannot be swept.")
    if not entry.text.strip():
        raise entry.error(f"{entry.key} has no value. Give one, or remove the key.")
    return entry


def alternatives(entry: Entry) -> list[Entry]:
    """An entry for each value of a sweep."""
    texts = entry.text.split(":") if entry.items is None else entry.items
    if len(texts) > 1 and not all(text.strip() for text in texts):
        raise entry.error(f'the sweep of {entry.key}, "{entry.text}", has an empty value.')
    return [single(replace(entry, text=text.strip(), items=None)) for text in texts or [""]]


class StageKeys:
    """Keys are without their `stage.NN.`. Each is taken by its reader, and what is left is unknown."""

    def __init__(self, number: int, entries: Iterable[Entry]) -> None:
        self.number = number
        self._entries = {entry.key: entry for entry in entries}
        self._left = dict(self._entries)
        self._known = list(STAGE_KEYS)
        self._prefixes: list[str] = []

    def position(self, entry: Entry) -> int:
        return list(self._entries).index(entry.key)

    def take(self, key: str) -> Entry | None:
        self._left.pop(key, None)
        return single(self._entries[key]) if key in self._entries else None

    def text(self, key: str) -> str | None:
        entry = self.take(key)
        return entry.text if entry else None

    def require(self, key: str) -> Entry:
        if entry := self.take(key):
            return entry
        for entry in self._left.values():
            if entry.key not in STAGE_KEYS and did_you_mean(entry.key, STAGE_KEYS) == did_you_mean(
                key, [key]
            ):
                raise self._unknown(entry)
        raise self.missing(key)

    def missing(self, key: str) -> BigsError:
        first = self._entries.get("proc") or next(iter(self._entries.values()))
        return first.error(f"stage {self.number} needs the key {key}.")

    def take_class(self, cls: type[Configurable], *prefixes: str) -> dict[str, Given]:
        """By the parameter's own key, what is given under any of the prefixes."""
        self._prefixes += prefixes
        self._known += [f"{prefixes[0]}.{key}" for key in cls.parameters()]
        found: dict[str, Given] = {}
        for entry in self._entries.values():
            prefix, _, name = entry.key.partition(".")
            if prefix in prefixes:
                field = cls.parameter_for(name, entry)
                key = next(key for key, known in cls.parameters().items() if known is field)
                if key in found:
                    raise given_twice(found[key].entry, entry)
                found[key] = Given(entry, field)
                self._left.pop(entry.key, None)
        return found

    def check_required(self, instance: Configurable, prefix: str) -> None:
        for key, value in instance.values().items():
            if value is REQUIRED:
                self.refuse_unknown()
                raise self.missing(f"{prefix}.{key}")

    def refuse_unknown(self) -> None:
        for entry in self._left.values():
            raise self._unknown(entry)

    def _unknown(self, entry: Entry) -> BigsError:
        prefix = entry.key.partition(".")[0]
        same_name = [key for key in self._known if key.partition(".")[2].lower() == entry.key.lower()]
        if prefix in VALIDATIONS:
            hint = f" This stage does not have validation: {prefix}."
        elif prefix in PROCESSES or prefix in COST_FUNCTIONS:
            hint = f" This stage does not use {prefix}, only {', '.join(self._prefixes)}."
        elif same_name:
            hint = did_you_mean(same_name[0], same_name)
        else:
            hint = did_you_mean(entry.key, self._known)
        starts = ", ".join([*STAGE_KEYS, *(f"{prefix}.…" for prefix in self._prefixes)])
        return entry.error(f'unknown key "{entry.key}".{hint or f" This stage takes: {starts}"}')


def values_of(given: Mapping[str, Given]) -> dict[str, Any]:
    return {key: item.value() for key, item in given.items()}
