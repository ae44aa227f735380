"""Linear models and k-means by parallel stochastic gradient descent."""

import importlib
from typing import TYPE_CHECKING

from bigs._version import __version__
from bigs.errors import BigsError

__all__ = ["BigsError", "Model", "Store", "__version__", "train"]

if TYPE_CHECKING:
    from bigs.api.model import Model
    from bigs.api.store import Store
    from bigs.api.training import train
else:
    # NumPy, SQLAlchemy and polars take a second to import, so each name loads its module at first use.
    _MODULES = {"Model": "bigs.api.model", "Store": "bigs.api.store", "train": "bigs.api.training"}

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'bigs' has no attribute {name!r}")
        return getattr(importlib.import_module(_MODULES[name]), name)

    def __dir__():
        return __all__
