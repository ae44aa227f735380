"""The decorators of kernels and their pieces. None imports numba until there is something to compile."""

import functools
import importlib
import inspect
import os
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from bigs.kernels import cache, loading
from bigs.kernels.layout import MixedRows, SparseRows
from bigs.progress import compiler_logger

P = ParamSpec("P")
R = TypeVar("R")

# Kernels allocate nothing, so they need no reference counting (_nrt), nor any other part of numba to run.
# Full fastmath would break the checks for NaN. Only compiled code calls them, so they need no wrappers.
OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
_LAYOUTS: dict[type, str] = {SparseRows: "sparse", MixedRows: "mixed"}
_loading = threading.Lock()
# A fork waits for a compilation on another thread, whose locks, and LLVM's, the child could never take.
os.register_at_fork(
    before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
)


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module(self._name), name)


numba: Any = _LazyModule("numba")
types: Any = _LazyModule("numba.core.types")
cgutils: Any = _LazyModule("numba.core.cgutils")
_extending: Any = _LazyModule("numba.extending")
_registry: Any = _LazyModule("numba.core.registry")


class _Piece:
    """A function that is declared to numba when numba first asks for its type."""

    def __init__(self, function: Callable[..., Any], declare: Callable[[], Any]) -> None:
        self._function, self._declare = function, declare

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)

    def __repr__(self) -> str:
        """It names the cached code of a kernel that closes over this piece."""
        closure = [cell.cell_contents for cell in self._function.__closure__ or ()]
        return f"{self._function.__module__}.{self._function.__qualname__}{closure}"

    @functools.cached_property
    def _numba_type_(self) -> Any:
        self._declared = self._declare()  # numba refers to it only weakly
        context = _registry.cpu_target.typing_context
        context.refresh()
        return context.resolve_value_type(self._declared)


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """A piece of a kernel."""
    piece = _Piece(function, lambda: numba.njit(forceinline=True, **OPTIONS)(function))
    return cast("Callable[P, R]", piece)


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """A piece that is written in LLVM's instructions."""
    return _Piece(function, lambda: _extending.intrinsic(function))


def overloaded(function: Callable[..., Any], choose: Callable[..., Any]) -> Callable[..., Any]:
    """A piece that is whichever function `choose` returns for the types of its arguments."""

    def declare() -> Any:
        _extending.overload(function, jit_options=OPTIONS | {"forceinline": True}, strict=False)(choose)
        return function

    return _Piece(function, declare)


def kernel(function: Callable[P, None]) -> Callable[P, None]:
    """Load or compile at the first call, and run free of the GIL. Results go to arrays: nothing is returned.

    A first argument of `Rows` may be dense, sparse or mixed.
    """
    variants: dict[str, loading.LoadedKernel] = {}

    @functools.wraps(function)
    def call(*arguments: Any) -> None:
        layout = _LAYOUTS.get(type(arguments[0]), "dense")
        if layout not in variants:
            with _loading:
                if layout not in variants:
                    variants[layout] = load(function, layout)
        variants[layout](arguments if layout == "dense" else (*arguments[0], *arguments[1:]))

    return cast("Callable[P, None]", call)


@functools.cache
def _announce_once() -> None:
    compiler_logger.debug("Compiling for this CPU. Later runs of this kind will start sooner.")


def load(function: Callable[..., None], layout: str) -> loading.LoadedKernel:
    """From the cache, or else compiled and cached."""
    parameters = inspect.signature(function).parameters.values()
    kinds = [loading.kind_of(parameter.annotation, layout) for parameter in parameters]
    file = cache.file_for(function, layout)
    objects = cache.read(file)
    if objects is None:
        _announce_once()
        from bigs.kernels import machine_code

        objects = machine_code.compile_objects(function, OPTIONS, kinds)
        if file and machine_code.compiler_is_as_installed() and cache.file_for(function, layout) == file:
            cache.write(file, objects)
    return loading.LoadedKernel(function.__name__, kinds, objects)
