"""Why numba could not compile a method, in a few words."""

import re
from dataclasses import dataclass
from pathlib import Path

import bigs
from bigs.modules.learning.sgd.users.faults import without_package

_PLACE = re.compile(r'File "(.+?)", line (\d+)|(?: at|Raised from) (.+?) \((\d+)\)$', re.MULTILINE)
_REASONS = {
    r"Untyped global name '(\w+)'": r"numba cannot use \1",
    r"Unknown attribute '(\w+)' of type self_": r"numba cannot use self.\1",
    r"(?:lowering |setattr: \()self_\w+\)?\.(\w+) =": r"it changes self.\1",
    r"Unknown attribute '(\w+)' of type Module\(<module '([\w.]+)'": r"numba cannot use \2.\1",
    r"Unknown attribute '(\w+)'": r"numba cannot use .\1",
    r"unsupported NumPy function '([\w.]+)'": r"numba cannot use \1",
    r"unsupported opcode \(IMPORT_NAME\)": "it has an import inside a function",
    r"unsupported opcode \(LOAD_SUPER_ATTR\)": "numba cannot use super",
    r"The '(with) .*' construct is not supported": r"numba cannot use \1",
    r"implementation of function Function\(<(?:built-in )?\w+ '?([\w.]+)": r"numba cannot use \1 with these arguments",
}


@dataclass(frozen=True)
class Obstacle:
    reason: str


def obstacle_of(error: Exception) -> Obstacle:
    """numba nests its messages: the last reason, and the first place, are the innermost."""
    text = without_package(re.sub(r"\x1b\[[0-9;]*m", "", str(error)))
    reason = "numba does not support some of its code"
    for pattern, words in _REASONS.items():
        if matches := list(re.finditer(pattern, text)):
            reason = matches[-1].expand(words)
            break
    for match in _PLACE.finditer(text):
        file, line = filter(None, match.groups())
        path = Path(file).resolve()
        if "numba" not in path.parts and not path.is_relative_to(Path(bigs.__file__).resolve().parent):
            return Obstacle(f"{reason} ({path}, line {line})")
    return Obstacle(reason)
