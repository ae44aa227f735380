"""Why numba could not compile a method, in a few words."""

import re
from dataclasses import dataclass
from pathlib import Path

import bigs
from bigs.modules.learning.sgd.users.faults import without_package

_PLACE = re.compile(r'File "(.+?)", line (\d+)| at (.+?) \((\d+)\)$|Raised from (.+?):(\d+)$', re.MULTILINE)
_REASONS = (
    (r"Untyped global name '(\w+)'", "numba cannot use {}"),
    (r"Unknown attribute '(\w+)' of type self_", "numba cannot use self.{}"),
    (r"Cannot resolve setattr: \(self_\w+\)\.(\w+)", "it changes self.{}"),
    (r"Unknown attribute '(\w+)' of type Module\(<module '([\w.]+)'", "numba cannot use {1}.{0}"),
    (r"Unknown attribute '(\w+)'", "numba cannot use .{}"),
    (r"unsupported NumPy function '([\w.]+)'", "numba cannot use {}"),
    (r"unsupported opcode \(IMPORT_NAME\)", "it has an import"),
    (
        r"No implementation of function Function\(<(?:built-in function|function|class|ufunc) '?([\w.]+)",
        "numba cannot use {} so",
    ),
)


@dataclass(frozen=True)
class Obstacle:
    reason: str


def obstacle_of(error: Exception) -> Obstacle:
    text = without_package(re.sub(r"\x1b\[[0-9;]*m", "", str(error)))
    matches = ((re.findall(pattern, text), words) for pattern, words in _REASONS)
    reason = next(
        (
            words.format(*(found[-1] if isinstance(found[-1], tuple) else found[-1:]))
            for found, words in matches
            if found
        ),
        "numba does not support this code",
    )
    for match in _PLACE.finditer(text):
        file, line = filter(None, match.groups())
        path = Path(file).resolve()
        if "numba" not in path.parts and not path.is_relative_to(Path(bigs.__file__).resolve().parent):
            return Obstacle(f"{reason} ({path}, line {line})")
    return Obstacle(reason)
