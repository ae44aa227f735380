"""Importing users' modules, and pinning their source so that a later edit cannot change a job unnoticed."""

import ast
import builtins
import contextlib
import importlib
import importlib.abc
import importlib.util
import json
import sys
import threading
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

import xxhash

from bigs.errors import BigsError

Sources = dict[str, list[str]]
"""By module name, the file's path and its text."""


def module_file(folder: Path, name: str) -> Path | None:
    parts = name.split(".")
    if parts[0] == "bigs":  # a job in the checkout's root must not pin bigs itself
        return None
    stem = folder.joinpath(*parts)
    return next((path for path in (stem / "__init__.py", Path(f"{stem}.py")) if path.is_file()), None)


def is_package(path: str | Path) -> bool:
    return Path(path).name == "__init__.py"


def collect_sources(folder: Path, name: str, path: Path) -> Sources:
    """The module and those beside it that it imports, found by parsing: imports in functions count too."""
    sources: Sources = {}
    waiting = [(name, path)]
    while waiting:
        name, path = waiting.pop()
        if name in sources:
            continue
        text, tree = _parse(path)
        sources[name] = [str(path), text]
        parent = name.rpartition(".")[0]
        for imported in (parent, *_imports(tree, name if is_package(path) else parent)):
            while imported:
                if found := module_file(folder, imported):
                    waiting.append((imported, found))
                imported = imported.rpartition(".")[0]
    return sources


def _parse(path: Path) -> tuple[str, ast.Module]:
    try:
        text = importlib.util.decode_source(path.read_bytes())
        return text, ast.parse(text, str(path))
    except OSError as error:
        raise BigsError(f"Cannot read {path}: {error.strerror}.") from error
    except SyntaxError as error:
        raise BigsError(f"{type(error).__name__}: {error.msg} ({path}, line {error.lineno or 1})") from error
    except ValueError as error:
        raise BigsError(f"{path} is not Python source. Save it as UTF-8.") from error


def _imports(tree: ast.Module, package: str) -> Iterator[str]:
    """Every name that may be a module."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = package.split(".")
            start = parents[: len(parents) + 1 - node.level] if node.level else []
            for alias in node.names:
                yield ".".join(filter(None, [*start, node.module, alias.name.strip("*")]))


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
            self.pinned[name] = collect_sources(self._folder, name, path)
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
    from bigs.classic.custom.calls import PINNED_PREFIX

    package = PINNED_PREFIX + xxhash.xxh3_64_hexdigest(json.dumps(sources).encode())
    with _importing:
        if package not in sys.modules:
            sys.meta_path.insert(0, _Importer(package, sources))
        return _import(f"{package}.{name}", name)


def _import(full_name: str, name: str) -> ModuleType:
    from bigs.classic.custom.calls import blaming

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
