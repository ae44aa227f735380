"""Loading a kernel's machine code with llvmlite alone, and checking the arguments of each call."""

import ctypes
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np

from bigs.kernels.layout import Rows

ENTRY = "bigs_entry"
"""The function that is called from Python. It takes numbers and NumPy's array objects, and returns 0 or a fault."""

_C_CONTIGUOUS, _WRITEABLE = 0x1, 0x400  # bits of NumPy's `flags.num`
_C_TYPES: dict[type, Any] = {int: ctypes.c_int64, float: ctypes.c_double, bool: ctypes.c_bool}


class ArrayKind(NamedTuple):
    dtype: np.dtype[Any]
    dimensions: int
    written: bool = False


Kind = type | ArrayKind | list[ArrayKind]
"""What a parameter takes: a number, an array, or the arrays of sparse or mixed rows."""

_DENSE = ArrayKind(np.dtype(np.float32), 2)
_SPARSE = [ArrayKind(np.dtype(dtype), 1) for dtype in (np.int64, np.uint32, np.float32)]
_MIXED = [_DENSE, ArrayKind(np.dtype(np.uint32), 1), ArrayKind(np.dtype(np.uint32), 2), *_SPARSE]
_ROWS: dict[str, Kind] = {"dense": _DENSE, "sparse": _SPARSE, "mixed": _MIXED}


def kind_of(annotation: Any, layout: str) -> Kind:
    if annotation is Rows:
        return _ROWS[layout]
    if isinstance(annotation, type):
        return annotation
    dtype, dimensions, written = annotation.__metadata__[0]
    return ArrayKind(np.dtype(dtype), dimensions, written)


def flattened(kinds: list[Kind]) -> list[type | ArrayKind]:
    return [part for kind in kinds for part in (kind if isinstance(kind, list) else [kind])]


def target_machine() -> Any:
    """For the entry and the loader, which need none of this CPU's features."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(opt=0, jit=True)


class LoadedKernel:
    def __init__(self, name: str, kinds: list[Kind], objects: list[bytes]) -> None:
        # An engine for each kernel, because those from different processes may use one symbol for different code.
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
        for code in objects:
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        parts = flattened(kinds)
        c_types = [ctypes.py_object if isinstance(part, ArrayKind) else _C_TYPES[part] for part in parts]
        self._entry = ctypes.CFUNCTYPE(ctypes.c_int, *c_types)(self._engine.get_function_address(ENTRY))
        self._name, self._count = name, len(parts)
        self._arrays = [
            (place, part.dtype, part.dimensions, _C_CONTIGUOUS | _WRITEABLE * part.written)
            for place, part in enumerate(parts)
            if isinstance(part, ArrayKind)
        ]

    def __call__(self, arguments: tuple[Any, ...]) -> None:
        if len(arguments) != self._count:
            raise TypeError(f"{self._name} takes {self._count} arrays and numbers, not {len(arguments)}")
        for place, dtype, dimensions, flags in self._arrays:
            array = arguments[place]
            if not (
                isinstance(array, np.ndarray)
                and array.dtype == dtype
                and array.ndim == dimensions
                and array.flags.num & flags == flags
            ):
                access = "writable" if flags & _WRITEABLE else "readable"
                wanted = f"a {access}, C-contiguous, {dimensions}-dimensional array of {dtype}"
                raise TypeError(f"argument {place + 1} of {self._name} must be {wanted}")
        if self._entry(*arguments):
            raise RuntimeError(f"the kernel {self._name} raised an exception")
