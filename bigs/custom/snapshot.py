"""What compiled methods see as `self`."""

import functools
import inspect
import re
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import bigs
from bigs.custom.base import LinearCostFunction, SgdAlgorithm
from bigs.custom.calls import without_package
from bigs.kernels.layout import Loss, new_rule

if TYPE_CHECKING:
    from bigs.custom.compiled import CompiledClass


FAULT_SLOTS = 3
"""Which of loss (1) and derivative (2) raised first, and its z and y."""
_classes: dict[tuple[Any, ...], "CompiledClass"] = {}
_lock = threading.Lock()


class Snapshot:
    """Numbers are read from `slots` at run time, so that settings share one compilation. The rest is constant."""

    def __init__(self, algorithm: SgdAlgorithm) -> None:
        cls: type = type(algorithm)
        own = {
            name: staticmethod(value) if callable(value) else value for name, value in vars(algorithm).items()
        }
        members = _class_members(cls) | own
        numbers = {name: kind for name, value in members.items() if (kind := _number_kind(value))}
        self.slots = np.array([0] * FAULT_SLOTS + [members[name] for name in numbers], np.float64)
        constants = {
            field.attribute: members.get(field.attribute)
            for field in algorithm.parameters().values()
            if field.attribute not in numbers
        }
        if isinstance(algorithm, LinearCostFunction) and algorithm._loss != Loss.USER:
            constants["_rule"] = members["_rule"] = new_rule(**algorithm._rule_fields(1))
        key = (cls, *numbers.items(), repr(constants))
        with _lock:
            if key not in _classes:
                from bigs.custom.compiled import CompiledClass

                _classes[key] = CompiledClass(members, numbers)
            self.compiled = _classes[key]

    @property
    def address(self) -> int:
        return self.slots.ctypes.data


@functools.cache
def _class_members(cls: type) -> dict[str, Any]:
    return {name: inspect.getattr_static(cls, name) for name in dir(cls) if not name.startswith("__")}


def _number_kind(value: Any) -> type | None:
    if isinstance(value, bool):
        return bool
    if isinstance(value, int):
        return int if abs(value) <= 2**53 else None
    return float if isinstance(value, float) else None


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
