"""From a file to an accurate model that people can read."""

from bigs._version import __version__

__all__ = ["BigsError", "Model", "Store", "__version__", "train"]

# Nothing is imported yet, not even typing: until the command's `main` runs, Ctrl-C gives a traceback.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from bigs.api.model import Model
    from bigs.api.store import Store
    from bigs.api.training import train
    from bigs.errors import BigsError
else:
    # NumPy and polars take a second to import, so each name loads its module at first use.
    _MODULES = {
        "BigsError": "bigs.errors",
        "Model": "bigs.api.model",
        "Store": "bigs.api.store",
        "train": "bigs.api.training",
    }

    def __getattr__(name):
        import importlib

        if name not in _MODULES:
            raise AttributeError(f"module 'bigs' has no attribute {name!r}")
        return getattr(importlib.import_module(_MODULES[name]), name)

    def __dir__():
        return __all__
