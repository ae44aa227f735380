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

CGROUPS = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    first_version = _numbers(CGROUPS / "cpu/cpu.cfs_quota_us") + _numbers(CGROUPS / "cpu/cpu.cfs_period_us")
    quotas = [first_version, *(_numbers(group / "cpu.max") for group in _own_cgroups())]
    return min([cores, *(math.ceil(quota[0] / quota[1]) for quota in quotas if len(quota) == 2)])


def default_memory() -> int:
    files = [CGROUPS / "memory/memory.limit_in_bytes", *(group / "memory.max" for group in _own_cgroups())]
    return min([_physical_memory(), *(limit for file in files for limit in _numbers(file))]) // 2


def _physical_memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def _own_cgroups() -> list[Path]:
    """This process's control group and those above it, any of which may set a limit."""
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            if line.startswith("0::/"):
                group = Path(line.removeprefix("0::/"))
                return [CGROUPS / path for path in (group, *group.parents)]
    return []


def _numbers(file: Path) -> list[int]:
    """No limit is written as "max" or -1, and gives no number."""
    try:
        return [int(word) for word in file.read_text().split() if word.isdigit()]
    except OSError:
        return []


@cache
def describe_platform() -> str:
    """All that the bits of a result depend on, besides the job and its tables."""
    cpu = platform.machine()
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        cpu = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), cpu)
    return f"bigs {__version__} on {cpu}"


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

    @contextmanager
    def _control(self) -> Iterator[None]:
        # threadpoolctl lets one thread set OpenBLAS's limit, and silently ignores the others.
        with self._lock:
            OpenBLASController.clear_controlling_thread(force=True)
            yield
            OpenBLASController.clear_controlling_thread()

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
