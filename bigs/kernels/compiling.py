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

from bigs.kernels.layout import Rows, SparseRows

P = ParamSpec("P")
R = TypeVar("R")

# Kernels allocate nothing, so reference counting (_nrt) would only slow them.
# Full fastmath would break the checks for NaN.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
_compiling = threading.Lock()


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """A piece of a kernel."""
    return cast("Callable[P, R]", numba.njit(forceinline=True, **OPTIONS)(function))


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile at the first call, free of the GIL. A first argument of `Rows` may be dense or sparse."""
    compiled: dict[bool, Any] = {}

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        sparse = isinstance(arguments[0], SparseRows)
        if sparse not in compiled:
            with _compiling:
                if sparse not in compiled:
                    compiled[sparse] = _compile(function, sparse)
        if sparse:
            return compiled[sparse](tuple(arguments[0]), *arguments[1:])
        return compiled[sparse](*arguments)

    return cast("Callable[P, R]", call)


def _compile(function: Callable[..., Any], sparse: bool) -> Any:
    signature = tuple(
        _numba_type(argument.annotation, sparse)
        for argument in inspect.signature(function).parameters.values()
    )
    dispatcher = numba.njit(nogil=True, **OPTIONS)(function)
    # A folder for each variant: processes that cache two variants in one can mix up their files.
    variant = [
        "sparse" if sparse else "dense",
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


def _numba_type(annotation: Any, sparse: bool) -> Any:
    if annotation is Rows:
        if sparse:
            return types.Tuple([_array(dtype, 1, False) for dtype in (np.int64, np.uint32, np.float32)])
        return _array(np.float32, 2, False)
    return _SCALARS.get(annotation) or _array(*annotation.__metadata__[0])


def _array(dtype: Any, dimensions: int, written: bool) -> Any:
    return types.Array(numba.from_dtype(np.dtype(dtype)), dimensions, "C", readonly=not written)
