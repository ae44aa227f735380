"""What this machine offers. It sets how fast a job runs, never its result."""

import math
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController

from bigs._version import __version__

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [_limits(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us") for group in _cgroups("cpu")]
    return min([cores, *(math.ceil(quota[0] / quota[1]) for quota in quotas if len(quota) == 2)])


def default_memory() -> int:
    files = "memory.max", "memory.high", "memory.limit_in_bytes"
    limits = [limit for group in _cgroups("memory") for limit in _limits(group, *files)]
    return min([_physical_memory(), *limits]) // 2


def _physical_memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def _cgroups(controller: str) -> list[Path]:
    """This process's control groups, of versions 1 and 2, and those above them: any may set a limit."""
    groups: list[Path] = []
    with suppress(OSError):
        for line in os.fsdecode(OWN_CGROUPS.read_bytes()).splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                root, group = CGROUPS / controller if controllers else CGROUPS, Path(name.lstrip("/"))
                groups += [root / path for path in (group, *group.parents)]
    return groups


def _limits(group: Path, *files: str) -> list[int]:
    return [number for file in files for number in _numbers(group / file)]


def _numbers(file: Path) -> list[int]:
    """No limit is written as "max" or -1, and gives no number."""
    try:
        return [int(word) for word in file.read_text().split() if word.isdigit()]
    except OSError:
        return []


@cache
def describe_platform() -> str:
    """All that the bits of a result depend on, besides the job and its tables."""
    from importlib.metadata import version

    cpu = platform.machine()
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        cpu = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), cpu)
    libraries = [f"{name} {version(name)}" for name in ("NumPy", "SciPy", "numba")]
    return f"bigs {__version__} on {cpu} ({', '.join([*libraries, *_numpys_blas()])})"


def _numpys_blas() -> list[str]:
    """Not the copy in SciPy's wheel, which one process has loaded and another has not."""
    import numpy as np

    loaded = ThreadpoolController().select(user_api="blas").info()
    folder = str(Path(np.__file__).resolve().parent)
    bundled = [blas for blas in loaded if blas["filepath"].startswith(folder)]
    return sorted({f"{blas['internal_api']} {blas['version']}" for blas in bundled or loaded})


# Recent releases of threadpoolctl let one thread set OpenBLAS's limit, and silently ignore the others.
_clear_controlling_thread = getattr(OpenBLASController, "clear_controlling_thread", lambda force: None)


class _BlasPin:
    """BLAS gives other bits with more threads.

    Some builds limit each thread apart, so every thread that computes must enter. Others have one limit
    for the process, so only the last to leave lifts it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._libraries: Any = None
        self._first_limit: Any = None
        # A forked child would wait for ever for a lock that another thread had.
        release = self._lock.release
        os.register_at_fork(before=self._lock.acquire, after_in_parent=release, after_in_child=release)

    @contextmanager
    def _control(self) -> Iterator[None]:
        with self._lock:
            _clear_controlling_thread(force=True)
            yield
            _clear_controlling_thread(force=False)

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._control():
            if self._libraries is None:
                # SciPy has its own OpenBLAS, which must be loaded to be limited, unless it will start on one thread.
                if os.environ.get("OPENBLAS_NUM_THREADS") != "1":
                    import scipy.linalg  # noqa: F401

                self._libraries = ThreadpoolController().select(user_api="blas")
            limit = self._libraries.limit(limits=1)
            if self._users == 0:
                self._first_limit = limit
            self._users += 1
        try:
            yield
        finally:
            with self._control():
                self._users -= 1
                if self._users == 0:
                    self._first_limit.restore_original_limits()


one_blas_thread = _BlasPin()
