"""Running a `Program`: by workers on a store, on a Dask cluster, or in memory."""

from bigs.engine.in_memory import run_in_memory
from bigs.engine.options import Observer, OpenProgram, WorkerOptions
from bigs.engine.start import work

__all__ = ["Observer", "OpenProgram", "WorkerOptions", "run_in_memory", "work"]
