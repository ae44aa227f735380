"""What compiled methods see as `self`."""

import functools
import inspect
import threading
from typing import TYPE_CHECKING, Any

import numpy as np

from bigs.kernels.layout import Loss, new_rule
from bigs.modules.learning.sgd.algorithm import LinearCostFunction, SgdAlgorithm

if TYPE_CHECKING:
    from bigs.modules.learning.sgd.users.compiled import CompiledClass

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
                from bigs.modules.learning.sgd.users.compiled import CompiledClass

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
