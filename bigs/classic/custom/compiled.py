"""A user's class as a numba type. Importing this loads numba.

The methods are compiled as they stand. Their `self` is a pointer to a `Snapshot`'s slots, of a type that
is made for the class and on which each of its members is declared.
"""

import functools
import inspect
import re
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba import extending, types

import bigs
from bigs import kernels
from bigs.classic.custom.calls import FAULT_SLOTS, Obstacle, without_package
from bigs.kernels.layout import RULE

_OPTIONS = {"boundscheck": True}
_compiling = threading.Lock()
_declared: set[FunctionType] = set()


def _array(dtype: Any, dimensions: int = 1, readonly: bool = False) -> Any:
    return types.Array(numba.from_dtype(np.dtype(dtype)), dimensions, "C", readonly=readonly)


_IN, _OUT = _array(np.float64, readonly=True), _array(np.float64)
_ROWS = types.Tuple(
    [_array(np.float32, 2, True), *(_array(dtype, 1, True) for dtype in (np.int64, np.uint32, np.float32))]
)
_LAST_ARGUMENTS = {
    "descend": (_IN, _array(np.uint32, 1, True), _IN, types.int64, _array(RULE), _OUT, _OUT),
    "costs": (_IN, _OUT),
    "predictions": (_OUT,),
}


class CompiledClass:
    def __init__(self, members: Mapping[str, Any], numbers: Mapping[str, type]) -> None:
        self._members, self._numbers = members, numbers
        self._self: Any = None
        self._results: dict[tuple[str, int], Any] = {}

    def loop(self, name: str, dimensions: int) -> Callable[..., None] | Obstacle:
        """A loop of `kernels.user_code`, for weights of these dimensions. It does not check its arguments."""

        def build(function: Any) -> Any:
            first = (self._self, _ROWS, _OUT, _array(np.float64, dimensions), _OUT)
            dispatcher = numba.njit(nogil=True)(function)
            dispatcher.compile(first + _LAST_ARGUMENTS[name])
            return dispatcher.overloads[dispatcher.signatures[0]]

        result = self._once(name, dimensions, build)
        return result if isinstance(result, Obstacle) else result.entry_point

    def address(self, name: str) -> int | Obstacle:
        """Of `loss` or `derivative`, as a C function."""
        double = types.float64
        result = self._once(
            name, 0, lambda function: numba.cfunc(double(double, double, self._self))(function)
        )
        return result if isinstance(result, Obstacle) else int(result.address)

    def _once(self, name: str, dimensions: int, build: Callable[[Any], Any]) -> Any:
        if vars(numba.config)["DISABLE_JIT"]:
            return Obstacle("NUMBA_DISABLE_JIT is set")
        key = (name, dimensions)
        if key not in self._results:
            with _compiling, warnings.catch_warnings(action="ignore"):
                self._self = self._self or _declare_class(self._members, self._numbers)
                try:
                    if key not in self._results:
                        self._results[key] = build(getattr(kernels.user_code, name))
                except Exception as error:  # numba refuses code with errors of many classes
                    self._results[key] = obstacle_of(error)
        return self._results[key]


def _declare_class(members: Mapping[str, Any], numbers: Mapping[str, type]) -> Any:
    class Self(types.CPointer):  # type: ignore[misc]
        pass

    def unbox(kind: Any, address: Any, context: Any) -> Any:
        pointer = context.pyapi.long_as_voidptr(address)
        return extending.NativeValue(context.builder.bitcast(pointer, context.context.get_value_type(kind)))

    extending.register_model(Self)(extending.models.PointerModel)
    extending.unbox(Self)(unbox)

    def declare(overload: Any, name: str, function: Any) -> None:
        # numba binds a call's arguments by the signature of the chooser.
        chooser = functools.wraps(function)(lambda *_, **__: function)
        overload(Self, name, jit_options=_OPTIONS)(chooser)

    for slot, (name, kind) in enumerate(numbers.items(), FAULT_SLOTS):
        declare(extending.overload_attribute, name, _slot_reader(slot, kind))
    for name, member in members.items():
        if name == "_formula" and "_rule" in members:
            declare(extending.overload_method, name, kernels.user_code.built_in_formula)
        elif isinstance(member, FunctionType):
            declare(extending.overload_method, name, _with_callees(member))
        elif isinstance(member, staticmethod) and isinstance(member.__func__, FunctionType):
            declare(extending.overload_method, name, _without_self(member.__func__))
        elif isinstance(member, property) and isinstance(member.fget, FunctionType):
            declare(extending.overload_attribute, name, _with_callees(member.fget))
        elif name not in numbers and isinstance(member, str | tuple | list | np.ndarray | np.generic | None):
            declare(extending.overload_attribute, name, _constant(member))
    pointer = Self(types.float64)
    pointer.name = f"self_{id(Self):x}"  # numba names compiled functions by their arguments' types
    return pointer


def _slot_reader(slot: int, kind: Any) -> Any:
    return lambda self: kind(self[slot])


def _constant(value: Any) -> Any:
    frozen = tuple(value) if isinstance(value, list) else value
    return lambda self: frozen


def _without_self(function: FunctionType) -> Any:
    _declare_function(function)
    return lambda self, *arguments: function(*arguments)


def _with_callees(function: FunctionType) -> FunctionType:
    """Lets numba compile the functions of the user's own modules that this one names."""
    package = _package(function.__module__)
    names = list(_names(function.__code__))
    found = [function.__globals__.get(name) for name in names]
    found += inspect.getclosurevars(function).nonlocals.values()
    modules = set()
    for item in found:
        if isinstance(item, FunctionType) and _package(item.__module__) == package != "bigs":
            _declare_function(item)
        elif isinstance(item, ModuleType) and _package(item.__name__) == package and item not in modules:
            modules.add(item)
            found += [vars(item).get(name) for name in names]
    return function


def _declare_function(function: FunctionType) -> None:
    if function not in _declared:
        _declared.add(function)
        extending.register_jitable(**_OPTIONS)(_with_callees(function))


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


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
