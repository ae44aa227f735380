"""A loaded job."""

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

from bigs.engine.protocol import Payload
from bigs.errors import BigsError
from bigs.jobfile.building import Builder, StageEntries
from bigs.jobfile.in_force import keys_in_force
from bigs.jobfile.plan import open_program, read_document, write_document, write_plan
from bigs.jobfile.user_modules import UserModules
from bigs.model.file import from_bytes, to_bytes
from bigs.model.trained import TrainedModel
from bigs.parameters import Entry
from bigs.table.table import Table


@dataclass(frozen=True)
class Job:
    """Checked as far as it can be without its tables. Only `pin` imports a user's class."""

    name: str
    warnings: tuple[str, ...]
    _entries: StageEntries
    _folders: tuple[Path, ...]
    """The job file's, and the one in which it was loaded."""
    _in_force: Mapping[int, dict[str, Any]]

    @property
    def stage_numbers(self) -> tuple[int, ...]:
        return tuple(self._in_force)

    @property
    def table_names(self) -> tuple[str, ...]:
        """The tables that it reads."""
        return tuple(dict.fromkeys(keys["input.table"] for keys in self._in_force.values()))

    def keys_in_force(self) -> dict[int, dict[str, Any]]:
        """By stage, every key's value. A swept key has a list."""
        return copy.deepcopy(dict(self._in_force))

    def to_json(self) -> str:
        return write_document(
            self._entries,
            name=self.name,
            warnings=self.warnings,
            folders=list(map(str, self._folders)),
            in_force=self._in_force,
        )

    @staticmethod
    def from_json(text: str) -> "Job":
        entries, document = read_document(text)
        folders = tuple(map(Path, document["folders"]))
        in_force = {int(number): keys for number, keys in document["in_force"].items()}
        return Job(document["name"], tuple(document["warnings"]), entries, folders, in_force)

    def pin(
        self, tables: Mapping[str, Table], models: Mapping[int, TrainedModel] = MappingProxyType({})
    ) -> Payload:
        """The plan, with users' code and model files as they are now. `models` stand in for stages' files."""
        files = {number: to_bytes(model) for number, model in sorted(models.items())}

        def read_model(number: int, entry: Entry | None) -> TrainedModel | None:
            if number in models or entry is None:
                return models.get(number)
            path = _find(entry, self._folders)
            if path is None:
                raise entry.error(_absence(entry, self._folders))
            files[number], model = _read(entry, path)
            return model

        modules = UserModules(self._folders[0])
        Builder(self._entries, modules, read_model)
        plan = write_plan(self._entries, modules, files)
        open_program(plan, tables)
        return plan


def checked_job(name: str, entries: StageEntries, folder: Path, warnings: Sequence[str] = ()) -> Job:
    folders, notes = (folder, Path.cwd()), list(warnings)

    def read_model(_: int, entry: Entry | None) -> TrainedModel | None:
        if entry and (path := _find(entry, folders)):
            return _read(entry, path)[1]
        if entry:  # an earlier job may yet write it
            notes.append(f"{entry.where}: {_absence(entry, folders)} It is needed when the job is submitted.")
        return None

    built = Builder(entries, UserModules(folder), read_model)
    for stage in built.stages:
        invalid = [setting for setting in stage.settings if setting.error]
        if invalid:
            notes.append(
                f"stage {stage.number} will skip {len(invalid)} of its {len(stage.settings)} settings. "
                f"In setting {invalid[0].number}, {invalid[0].error}"
            )
    in_force = {stage.number: keys_in_force(stage) for stage in built.stages}
    frozen = {number: tuple(stage) for number, stage in entries.items()}
    return Job(name, (*notes, *built.warnings), frozen, folders, in_force)


def _places(entry: Entry, folders: Sequence[Path]) -> list[str]:
    return list(dict.fromkeys(str(folder / os.path.expanduser(entry.text)) for folder in folders))  # noqa: PTH111


def _find(entry: Entry, folders: Sequence[Path]) -> Path | None:
    # Unlike pathlib's, these calls take any text, such as a name that is too long.
    return next((Path(place) for place in _places(entry, folders) if os.path.isfile(place)), None)  # noqa: PTH113


def _absence(entry: Entry, folders: Sequence[Path]) -> str:
    return f"there is no model file {' or '.join(_places(entry, folders))}."


def _read(entry: Entry, path: Path) -> tuple[bytes, TrainedModel]:
    try:
        content = path.read_bytes()
        return content, from_bytes(content, str(path))
    except OSError as error:
        raise entry.error(f"cannot read {path}: {error.strerror}.") from error
    except BigsError as error:
        raise entry.error(str(error)) from error
