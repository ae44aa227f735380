"""How kernels are compiled and cached."""

import functools
import inspect
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
import xxhash
from numba import types

from bigs.kernels.layout import MixedRows, Rows, SparseRows

P = ParamSpec("P")
R = TypeVar("R")

# Kernels allocate nothing, so reference counting (_nrt) would only slow them.
# Full fastmath would break the checks for NaN.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
_LAYOUTS: dict[type, str] = {SparseRows: "sparse", MixedRows: "mixed"}
_compiling = threading.Lock()


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """A piece of a kernel."""
    return cast("Callable[P, R]", numba.njit(forceinline=True, **OPTIONS)(function))


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile at the first call, free of the GIL. A first argument of `Rows` may be dense, sparse or mixed."""
    compiled: dict[str, Any] = {}

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        layout = _LAYOUTS.get(type(arguments[0]), "dense")
        if layout not in compiled:
            with _compiling:
                if layout not in compiled:
                    compiled[layout] = _compile(function, layout)
        if layout != "dense":
            return compiled[layout](tuple(arguments[0]), *arguments[1:])
        return compiled[layout](*arguments)

    return cast("Callable[P, R]", call)


def _compile(function: Callable[..., Any], layout: str) -> Any:
    signature = tuple(
        _numba_type(argument.annotation, layout)
        for argument in inspect.signature(function).parameters.values()
    )
    dispatcher = numba.njit(nogil=True, **OPTIONS)(function)
    # A folder for each variant: processes that cache two variants in one can mix up their files.
    variant = [
        layout,
        *(str(cell.cell_contents) for cell in function.__closure__ or ()),
    ]
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_cache_folder() / "-".join(variant))
    try:
        if _is_writable(Path(numba.config.CACHE_DIR)):
            dispatcher.enable_caching()
    finally:
        numba.config.CACHE_DIR = users_folder
    dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher


@functools.cache
def _cache_folder() -> Path:
    """Named for all the kernels' source, because numba does not notice an edit to a callee's file."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    root = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(root) / "bigs" / xxhash.xxh3_64_hexdigest(sources)


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


def _numba_type(annotation: Any, layout: str) -> Any:
    if annotation is Rows:
        dense = _array(np.float32, 2, False)
        sparse = [_array(dtype, 1, False) for dtype in (np.int64, np.uint32, np.float32)]
        coded = [dense, _array(np.uint32, 1, False), _array(np.uint32, 2, False)]
        return {"dense": dense, "sparse": types.Tuple(sparse), "mixed": types.Tuple(coded + sparse)}[layout]
    return _SCALARS.get(annotation) or _array(*annotation.__metadata__[0])


def _array(dtype: Any, dimensions: int, written: bool) -> Any:
    return types.Array(numba.from_dtype(np.dtype(dtype)), dimensions, "C", readonly=not written)
