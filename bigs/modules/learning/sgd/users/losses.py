"""A user's loss and derivative, as the C functions that the built-in kernels call."""

import ctypes
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from bigs.errors import BigsError, DivergedError
from bigs.modules.learning.sgd.algorithm import SgdAlgorithm
from bigs.modules.learning.sgd.users.interpreted import Method
from bigs.modules.learning.sgd.users.obstacles import Obstacle
from bigs.modules.learning.sgd.users.snapshot import Snapshot

FORMULAS = ("loss", "derivative")
_Callback = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double, ctypes.c_double, ctypes.c_void_p)


@contextmanager
def own_loss(algorithm: SgdAlgorithm) -> Iterator[dict[str, Any]]:
    """The fields of a rule, which are valid inside the block. Where the user's code raises, it gives NaN.

    The exception is raised at the end of the block, unless it only came of an overflow.
    """
    snapshot = Snapshot(algorithm)
    faults: list[BaseException] = []
    fields, callbacks = {"user_fault": snapshot.address}, []
    for name in FORMULAS:
        address = snapshot.compiled.address(name)
        if isinstance(address, Obstacle):
            callbacks.append(_callback(Method(algorithm, name), faults))
            address = ctypes.cast(callbacks[-1], ctypes.c_void_p).value or 0
        fields[f"user_{name}"] = address
    try:
        with np.errstate(all="ignore"):
            yield fields
    finally:  # the user's error explains any that its NaN has caused in the block
        which, z, y = snapshot.slots[:3].tolist()
        if which:
            faults.append(_raise_again(algorithm, FORMULAS[int(which) - 1], z, y))
        for fault in faults:
            if not isinstance(fault, DivergedError):
                raise fault


def _callback(method: Method, faults: list[BaseException]) -> Any:
    def call(z: float, y: float, _: int) -> float:
        try:
            return math.nan if faults else method.number(z, y)
        except DivergedError:
            return math.nan
        except BaseException as error:
            faults.append(error)
            return math.nan

    return _Callback(call)


def _raise_again(algorithm: SgdAlgorithm, name: str, z: float, y: float) -> BigsError:
    """Compiled code keeps no traceback."""
    try:
        with np.errstate(all="ignore"):
            result = Method(algorithm, name).number(z, y)
    except BigsError as error:
        return error
    kind = BigsError if math.isfinite(result) else DivergedError
    return kind(f"{type(algorithm).__name__}.{name} raised an exception at z = {z!r}, y = {y!r}.")
