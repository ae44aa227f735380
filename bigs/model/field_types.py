"""Whether a value that was read from a file is what its annotation says, at every depth."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

import numpy as np

_annotations: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


def has_type(value: Any, annotation: Any) -> bool:
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if annotation is Any:
        return True
    if origin in (Union, UnionType):
        return any(has_type(value, option) for option in arguments)
    if origin is Literal:
        return value in arguments
    if origin is float:
        return type(value) in (int, float) or isinstance(value, np.floating)
    if is_typeddict(origin):
        known = _annotations(origin)
        return (
            isinstance(value, dict)
            and origin.__required_keys__ <= value.keys()
            and all(has_type(part, known.get(key, Any)) for key, part in value.items())
        )
    if not isinstance(value, origin):
        return False
    if origin is np.ndarray:
        return np.issubdtype(value.dtype, np.integer) or np.issubdtype(value.dtype, np.floating)
    if origin is dict:
        return all(has_type(part, arguments[1]) for part in value.values())
    if origin is list or (origin is tuple and arguments[-1] is ...):
        return all(has_type(part, arguments[0]) for part in value)
    if origin is tuple:
        return len(value) == len(arguments) and all(map(has_type, value, arguments))
    if is_dataclass(value):
        known = _annotations(type(value))
        return all(has_type(getattr(value, field.name), known[field.name]) for field in fields(value))
    return True
