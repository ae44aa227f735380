"""The parameters and the methods that a user's class has."""

import dis
import functools
import inspect
import sys
import types
import typing
from dataclasses import replace
from typing import Any, Literal

from bigs.classic.custom.calls import blaming
from bigs.errors import BigsError
from bigs.fit.cost_function import FORMULAS, LinearCostFunction, SgdAlgorithm, built_in_loss, overrides
from bigs.parameters import REQUIRED, Configurable, Parameter

_ANY_VALUE = int | float | bool | str
# A default of 1 seldom means that 0.5 is wrong.
_KINDS: dict[type, Any] = {bool: bool, int: int | float, float: float, str: str, type(None): _ANY_VALUE}
_LIST_KINDS: dict[frozenset[type], Any] = {
    frozenset({int}): tuple[int, ...],
    frozenset({float}): tuple[float, ...],
    frozenset({int, float}): tuple[float, ...],
    frozenset({str}): tuple[str, ...],
}


@functools.cache
def parameters_of(cls: type[Configurable]) -> dict[str, Parameter]:
    """What is declared, and every public attribute whose value a job file and a model file can hold."""
    with blaming(f"{cls.__name__}()"):
        instance = cls()
    bases = [base for base in reversed(cls.__mro__[:-1]) if not base.__module__.startswith("bigs.")]
    hints = {
        name: _evaluated(hint, base) for base in bases for name, hint in inspect.get_annotations(base).items()
    }
    keys = {field.attribute: key for key, field in cls._declared.items()}
    fields = dict(cls._declared)
    names = [*(name for base in bases for name in vars(base)), *hints, *vars(instance)]
    for name in dict.fromkeys(names):
        if name.startswith("_") or name == "purpose":
            continue
        default = inspect.getattr_static(instance, name, REQUIRED)
        if name in keys and not isinstance(fields[keys[name]].kind, str):
            field = replace(fields[keys[name]], default=default)
        elif (kind := _kind(hints.get(name), default)) is not None:
            declared = fields.get(keys.get(name, name), Parameter(None))
            field = replace(declared, default=default, attribute=name, kind=kind)
        else:
            continue
        is_list = any(
            (typing.get_origin(option) or option) in (tuple, list) for option in _options(field.kind)
        )
        fields[keys.get(name, name)] = replace(field, sweeps=field.sweeps and not is_list)
    return fields


def _evaluated(hint: Any, owner: type) -> Any:
    """An annotation is text under `from __future__ import annotations`, and may name what is not imported."""
    holder = types.SimpleNamespace(__annotations__={"value": hint})
    try:
        return typing.get_type_hints(holder, vars(sys.modules[owner.__module__]))["value"]
    except (NameError, AttributeError, KeyError, SyntaxError, TypeError):
        return typing.ClassVar if "ClassVar" in str(hint) else None


def _kind(hint: Any, default: Any) -> Any:
    if (typing.get_origin(hint) or hint) is typing.ClassVar:
        return None
    by_default = _KINDS.get(type(default))
    if isinstance(default, tuple | list):
        by_default = _LIST_KINDS.get(frozenset(map(type, default)))
    elif isinstance(default, float):  # NumPy's too
        by_default = float
    if (by_default or default is REQUIRED or isinstance(default, tuple)) and _is_writable(hint):
        return hint
    return by_default


def _options(hint: Any) -> list[Any]:
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    return [kind for kind in typing.get_args(hint) if kind is not type(None)] if is_union else [hint]


def _is_writable(hint: Any) -> bool:
    """Whether a value of this type can be written in a job file."""
    return all(
        kind in (bool, int, float, str)
        or typing.get_origin(kind) is Literal
        or (typing.get_origin(kind) in (tuple, list) and typing.get_args(kind)[0] in (bool, int, float, str))
        for kind in _options(hint)
    )


def lacks(algorithm: SgdAlgorithm, method: str) -> bool:
    """Whether a method that has no default is neither the user's nor a built-in cost function's."""
    if overrides(algorithm, method):
        return False
    if not isinstance(algorithm, LinearCostFunction):
        return algorithm._form == "custom"
    if method == "get_cost":
        return lacks(algorithm, "loss")
    return method in FORMULAS and built_in_loss(algorithm).is_users


def check_nothing_is_remembered(before: SgdAlgorithm, after: SgdAlgorithm) -> None:
    """What `get_initial_parameters` stores in `self` would reach neither other workers nor the model file."""
    cls: Any = type(before)
    changed = {name for name, value in vars(after).items() if value is not getattr(before, name, before)}
    for name, function in inspect.getmembers(cls, inspect.isfunction):
        if function in (cls.get_initial_parameters, cls.__init__) or function.__module__.startswith("bigs."):
            continue
        loaded = {step.argval for step in dis.get_instructions(function) if step.opname == "LOAD_ATTR"}
        for attribute in sorted(changed & loaded):
            raise BigsError(
                f"{cls.__name__}.get_initial_parameters sets self.{attribute} and {name} reads it, but only w "
                "reaches the workers and the model. Work it out from x and w, or keep it in w."
            )
