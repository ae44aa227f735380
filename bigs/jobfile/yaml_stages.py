"""A YAML job, as the entries of the equal property file."""

from pathlib import Path

import yaml

from bigs.errors import BigsError, did_you_mean
from bigs.jobfile.properties import checked_text, read_text
from bigs.parameters import Entry

_MAX_DEPTH = 5
_SHAPE = 'A YAML job is a list under "stages:", and each item holds the keys of one stage.'


def yaml_entries(path: Path) -> list[Entry]:
    root = _compose(path)
    if root is None:
        return []
    if not isinstance(root, yaml.MappingNode):
        raise BigsError(f"{_where(root)}: {_SHAPE}")
    entries: list[Entry] = []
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
            entries += map(checked_text, _flatten(stage, f"stage.{number:02}"))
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


def _flatten(mapping: yaml.MappingNode, prefix: str, outer: tuple[yaml.Node, ...] = ()) -> list[Entry]:
    own: list[Entry] = []
    merged: list[Entry] = []
    outer = (*outer, mapping)
    for name, value in mapping.value:
        key = f"{prefix}.{_text(name)}"
        if isinstance(value, yaml.MappingNode) and value not in outer and len(outer) < _MAX_DEPTH:
            if name.value == "<<":
                merged += _flatten(value, prefix, outer)
            else:
                own += _flatten(value, key, outer)
        elif isinstance(value, yaml.SequenceNode):
            items = tuple(map(_text, value.value))
            own.append(Entry(key, ", ".join(items), _where(name), items))
        else:
            own.append(Entry(key, _text(value), _where(name)))
    given = {entry.key for entry in own}
    return [entry for entry in merged if entry.key not in given] + own


def _text(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise BigsError(f"{_where(node)}: expected a single value here. Check the indentation.")
    return str(node.value).strip()


def _where(node: yaml.Node) -> str:
    return f"{node.start_mark.name}, line {node.start_mark.line + 1}"
