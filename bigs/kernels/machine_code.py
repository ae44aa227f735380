"""Compiling a kernel to object files that run without numba."""

import runpy
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.core import config
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from bigs.kernels import cache
from bigs.kernels.loading import ENTRY, ArrayKind, Kind, flattened, target_machine

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
_BYTE, _INT, _LONG = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_ARRAY_OBJECT = ir.LiteralStructType(
    [ir.ArrayType(_BYTE, object.__basicsize__), _BYTE.as_pointer(), _INT, *[_LONG.as_pointer()] * 2]
)
"""The start of NumPy's PyArrayObject: Python's header, data, the number of dimensions, shape and strides."""
_DATA, _SHAPE, _STRIDES = 1, 3, 4


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """Kernels are partly LLVM's instructions, so they cannot run as Python, as NUMBA_DISABLE_JIT asks."""
    config.reload_config()  # Now, or the compiler's reload could undo what follows.
    settings = vars(config)
    disabled, settings["DISABLE_JIT"] = settings["DISABLE_JIT"], 0
    try:
        yield
    finally:
        settings["DISABLE_JIT"] = disabled


def compiler_is_as_installed() -> bool:
    """Whether a new process would have this numba with these settings, which is what names the cache.

    A program can assign to `numba.config`, and numba keeps the CPU features of its first compilation.
    """
    with warnings.catch_warnings(action="ignore"):
        fresh = runpy.run_path(config.__file__)
    codegen = cpu_target.target_context.codegen()
    return (
        all(getattr(config, name) == value for name, value in fresh.items() if name.isupper())
        and codegen._tm_features == codegen._get_host_cpu_features()
        and f'"{numba.__version__}"' in cache.numba_version_file()
    )


def compile_objects(function: Callable[..., None], options: dict[str, Any], kinds: list[Kind]) -> list[bytes]:
    """The kernel's object file, and its entry's."""
    signature = tuple(map(_numba_type, kinds))
    with global_compiler_lock, _jit_enabled():
        dispatcher = numba.njit(**options)(function)
        dispatcher.compile(types.void(*signature))
        compiled = dispatcher.overloads[signature]
        _require_only_c_library(compiled.library._final_module)
        entry = llvm.parse_assembly(str(_entry_module(compiled, kinds)))
        return [compiled.library._get_compiled_object(), target_machine().emit_object(entry)]


def _numba_type(kind: Kind) -> Any:
    if isinstance(kind, list):
        return types.Tuple([_numba_type(part) for part in kind])
    if isinstance(kind, ArrayKind):
        return types.Array(numba.from_dtype(kind.dtype), kind.dimensions, "C", readonly=not kind.written)
    return _SCALARS[kind]


def _require_only_c_library(module: Any) -> None:
    """A call into numba's runtime would work now, and crash the next process, which loads no numba."""
    declared = [function.name for function in module.functions if function.is_declaration]
    missing = [name for name in declared if name.lower().startswith(("numba", "nrt_"))]
    if missing:
        raise TypeError(f"a kernel cannot call {', '.join(missing)}")


def _entry_module(compiled: Any, kinds: list[Kind]) -> Any:
    context, description = compiled.target_context, compiled.fndesc
    module = context.create_module(ENTRY)
    parameters = [
        _ARRAY_OBJECT.as_pointer() if isinstance(part, ArrayKind) else context.get_data_type(_SCALARS[part])
        for part in flattened(kinds)
    ]
    entry = ir.Function(module, ir.FunctionType(_INT, parameters), ENTRY)
    builder, given = ir.IRBuilder(entry.append_basic_block()), iter(entry.args)
    arguments = [_argument(context, builder, kind, given) for kind in kinds]
    callee = context.declare_function(module, description)
    status, _ = context.call_conv.call_function(builder, callee, types.void, description.argtypes, arguments)
    builder.ret(builder.zext(status.is_error, _INT))
    return module


def _argument(context: Any, builder: Any, kind: Kind, given: Iterator[Any]) -> Any:
    """Numba's form of the next of the entry's arguments."""
    numba_type = _numba_type(kind)
    if isinstance(kind, list):
        parts = [_argument(context, builder, part, given) for part in kind]
        return context.make_tuple(builder, numba_type, parts)
    if not isinstance(kind, ArrayKind):
        return context.data_model_manager[numba_type].from_data(builder, next(given))
    source, array = next(given), context.make_array(numba_type)(context, builder)
    data, shape, strides = (
        builder.load(builder.gep(source, [_INT(0), _INT(field)])) for field in (_DATA, _SHAPE, _STRIDES)
    )
    axes = [_INT(axis) for axis in range(kind.dimensions)]
    context.populate_array(
        array,
        data=builder.bitcast(data, array.data.type),
        shape=[builder.load(builder.gep(shape, [axis])) for axis in axes],
        strides=[builder.load(builder.gep(strides, [axis])) for axis in axes],
        itemsize=kind.dtype.itemsize,
        meminfo=None,
    )
    return array._getvalue()
