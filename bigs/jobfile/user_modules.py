"""Importing users' modules, and pinning them so that a later edit cannot change a job unnoticed."""

import builtins
import contextlib
import importlib
import importlib.abc
import json
import sys
import threading
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

import xxhash

from bigs.custom.calls import PINNED_PREFIX, blaming
from bigs.errors import BigsError
from bigs.jobfile.sources import Sources, gather, is_package, module_file

_importing = threading.RLock()
_hashes_at_import: dict[str, str] = {}


class UserModules:
    """With a folder, modules are read from it and pinned. Without, only what is pinned is used."""

    def __init__(self, folder: Path | None, pinned: dict[str, Sources | str] | None = None) -> None:
        self._folder = folder
        self.pinned = pinned or {}
        """For a module beside the job its sources, and for an installed one its file's hash."""

    def load(self, name: str) -> ModuleType:
        if name not in self.pinned and self._folder and (path := module_file(self._folder, name)):
            self.pinned[name] = gather(self._folder, name, path)
        pin = self.pinned.get(name)
        return import_sources(pin, name) if isinstance(pin, dict) else self._installed(name)

    def _installed(self, name: str) -> ModuleType:
        try:
            module = _import(name, name)
        except BigsError as error:
            cause = error.__cause__
            if not isinstance(cause, ModuleNotFoundError) or not f"{name}.".startswith(f"{cause.name}."):
                raise
            beside = f"there is no {self._folder.joinpath(*name.split('.'))}.py, and " if self._folder else ""
            raise BigsError(f'{beside}no module "{name}" is installed for {sys.executable}.') from cause
        path = Path(getattr(module, "__file__", None) or "")
        now = xxhash.xxh3_128_hexdigest(path.read_bytes() if path.is_file() else b"")
        if self.pinned.setdefault(name, now) != now:
            raise BigsError(f"{path} has changed since the job was submitted. Submit the job again.")
        if _hashes_at_import.setdefault(name, now) != now:
            raise BigsError(f"{path} has changed since this process imported it. Start the process anew.")
        return module


def import_sources(sources: Sources, name: str) -> ModuleType:
    """Import inside a package that is named for the sources, so that files of one name do not collide."""
    package = PINNED_PREFIX + xxhash.xxh3_64_hexdigest(json.dumps(sources).encode())
    with _importing:
        if package not in sys.modules:
            sys.meta_path.insert(0, _Importer(package, sources))
        return _import(f"{package}.{name}", name)


def _import(full_name: str, name: str) -> ModuleType:
    # What a module prints must not be taken for a command's result.
    with _importing, contextlib.redirect_stdout(sys.stderr), blaming(f"importing {name}"):
        return importlib.import_module(full_name)


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, package: str, sources: Sources) -> None:
        self._package = package
        self._sources = {f"{package}.{name}": source for name, source in sources.items()}
        self._top_names = {name.partition(".")[0] for name in sources}

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if fullname in self._sources:
            file = self._sources[fullname][0]
            spec = ModuleSpec(fullname, self, origin=file, is_package=is_package(file))
            spec.has_location = True
            return spec
        if any(name.startswith(f"{fullname}.") for name in self._sources):
            return ModuleSpec(fullname, self, is_package=True)
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in self._sources:
            file, text = self._sources[module.__name__]
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import_statement}
            exec(compile(text, file, "exec", dont_inherit=True), vars(module))

    def _import_statement(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> ModuleType:
        """`import sibling` in a pinned module means the pinned sibling."""
        top = name.partition(".")[0]
        if level or top not in self._top_names:
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(f"{self._package}.{name}", fromlist=fromlist)
        return module if fromlist else sys.modules[f"{self._package}.{top}"]
