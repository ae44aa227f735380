"""A YAML job, as the entries of the equal property file."""

from pathlib import Path

import yaml

from bigs.errors import BigsError, did_you_mean
from bigs.parameters import Entry
from bigs.run.jobfile.keys import STAGE_KEYS
from bigs.run.jobfile.properties import MAX_CHARACTERS, checked_text, read_text

_MAX_DEPTH = 5
_SHAPE = 'A YAML job is a list under "stages:", and each item holds the keys of one stage.'


def yaml_entries(path: Path) -> list[Entry]:
    root = _compose(path)
    if root is None:
        return []
    if not isinstance(root, yaml.MappingNode):
        raise BigsError(f"{_where(root)}: {_SHAPE}")
    entries: list[Entry] = []
    expansion = _Expansion()
    for position, (key, stages) in enumerate(root.value):
        if _text(key) != "stages":
            hint = did_you_mean(key.value, ["stages"]) or f" {_SHAPE}"
            raise BigsError(f'{_where(key)}: unknown key "{key.value}".{hint}')
        if position:
            raise BigsError(f"{_where(key)}: stages is already given ({_where(root)}). Join the two lists.")
        if not isinstance(stages, yaml.SequenceNode):
            raise BigsError(f"{_where(key)}: {_SHAPE}")
        for number, stage in enumerate(stages.value, 1):
            if not isinstance(stage, yaml.MappingNode) or not stage.value:
                raise BigsError(f"{_where(stage)}: {_SHAPE}")
            entries += map(checked_text, expansion.entries(stage, f"stage.{number:02}"))
    return entries


def _compose(path: Path) -> yaml.Node | None:
    """Nodes keep their lines, and keep scalars as text: YAML's own types misread 1e-4, 1:30 and no."""
    text = read_text(path)
    try:
        loader = yaml.BaseLoader(text)
        loader.name = str(path)
        return loader.get_single_node()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = ", ".join(filter(None, [error.context, error.problem]))
        raise BigsError(f"{path}, line {line}: this is not valid YAML: {problem}.") from error
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise BigsError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from error
    except RecursionError as error:
        raise BigsError(f"{path} is nested too deeply. {_SHAPE}") from error


class _Expansion:
    """Aliases can make a few lines stand for billions of keys, so all that is visited is counted."""

    def __init__(self) -> None:
        self._characters = 0

    def entries(
        self, mapping: yaml.MappingNode, prefix: str, outer: tuple[yaml.Node, ...] = ()
    ) -> list[Entry]:
        written: list[Entry] = []
        merged: list[Entry] = []
        outer = (*outer, mapping)
        for name, value in mapping.value:
            key = f"{prefix}.{_text(name)}"
            parts = value.value if isinstance(value, yaml.SequenceNode) else [value]
            self._count(name, len(key) + sum(len(part.value) + 1 for part in parts))
            can_open = len(outer) < _MAX_DEPTH and all(
                isinstance(part, yaml.MappingNode) and part not in outer for part in parts
            )
            if can_open and name.value == "<<":
                earlier: list[Entry] = []
                for part in reversed(parts):
                    earlier = _overridden(earlier, self.entries(part, prefix, outer))
                    self._count(name, len(earlier))
                merged += earlier
            elif can_open and isinstance(value, yaml.MappingNode):
                written += self.entries(value, key, outer)
            elif isinstance(value, yaml.SequenceNode):
                written.append(Entry(key, tuple(map(_text, parts)), _where(name)))
            elif not _is_empty_section(key, value):
                written.append(Entry(key, _text(value), _where(name)))
        return _overridden(merged, written)

    def _count(self, node: yaml.Node, characters: int) -> None:
        self._characters += characters
        if self._characters > MAX_CHARACTERS:
            raise BigsError(
                f"{_where(node)}: with its aliases written out, this job is over the limit of 1 MB. "
                "Use fewer aliases within aliases."
            )


def _overridden(entries: list[Entry], by: list[Entry]) -> list[Entry]:
    given = {entry.key for entry in by}
    return [entry for entry in entries if entry.key not in given] + by


def _is_empty_section(key: str, value: yaml.Node) -> bool:
    """Such as a class whose keys are all commented out."""
    name = key.split(".", 2)[2]
    return "." not in name and name not in STAGE_KEYS and _text(value) in ("", "~", "null")


def _text(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise BigsError(f"{_where(node)}: expected a single value here. Check the indentation.")
    return str(node.value).strip()


def _where(node: yaml.Node) -> str:
    return f"{node.start_mark.name}, line {node.start_mark.line + 1}"
