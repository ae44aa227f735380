"""The numba loops: arrays and numbers in, arrays out.

A kernel's module is imported at its first use, so that commands which do not train never load LLVM.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bigs.kernels import (
        centroids,
        exact,
        grids,
        linear,
        lloyd,
        losses,
        orders,
        products,
        sgd_many_models,
        user_code,
        vectors,
    )

__all__ = [
    "centroids",
    "exact",
    "grids",
    "linear",
    "lloyd",
    "losses",
    "orders",
    "products",
    "sgd_many_models",
    "user_code",
    "vectors",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(name)
    return importlib.import_module(f"{__name__}.{name}")
