"""The source of a user's module, with that of the modules beside it which it imports."""

import ast
import importlib.util
from collections.abc import Iterator
from pathlib import Path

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


def gather(folder: Path, name: str, path: Path) -> Sources:
    """Imports are found in the text, so that one inside a function is pinned before it ever runs."""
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
