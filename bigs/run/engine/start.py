"""A worker's options, and starting and stopping one."""

import signal
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bigs.data.table import Table
from bigs.errors import BigsError, require_extra
from bigs.progress import Progress, current_progress
from bigs.protocol import Payload, Program

if TYPE_CHECKING:
    from bigs.run.engine.tasks import Executor
    from bigs.run.store import StoreFile


OpenProgram = Callable[[Payload, Mapping[str, Table]], Program]


@dataclass(frozen=True)
class WorkerOptions:
    threads: int | None = None
    """By default, the usable cores."""
    memory: int | None = None
    """Bytes for the models, and for the decoded rows that fit beside them. By default, half of the usable memory."""
    forever: bool = False
    dask: str | None = None
    """A scheduler's address, or "local"."""
    lease: float = 30.0
    """Seconds of silence after which others take over this worker's tasks."""

    def __post_init__(self) -> None:
        if self.threads is not None and self.threads < 1:
            raise BigsError(f"--threads must be at least 1, not {self.threads}.")
        if self.memory is not None and self.memory < 0:
            raise BigsError(f"--memory cannot be negative, as {self.memory} is.")
        if not 0 < self.lease < float("inf"):
            raise BigsError(f"--lease must be a positive number of seconds, not {self.lease}.")


def work(
    store: "StoreFile",
    open_program: OpenProgram,
    options: WorkerOptions,
    progress: Progress | None = None,
    only_job: int | None = None,
) -> list[int]:
    """Work until no job is running, and return the jobs that failed meanwhile.

    Ctrl-C and SIGTERM hand the tasks back and raise `KeyboardInterrupt`.
    """
    from bigs.run.engine.worker import Worker  # Late, so that running in memory never loads SQLAlchemy.

    progress = progress or current_progress.get()
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL if before is None else before)
        executor = _executor(stack, options, progress)
        return Worker(store, open_program, options, executor, progress, only_job).run()


def _executor(stack: ExitStack, options: WorkerOptions, progress: Progress) -> "Executor":
    from bigs.run.engine.machine import default_memory, usable_cores

    threads = options.threads or usable_cores()
    if options.dask is None:
        from bigs.run.engine.tasks import LocalExecutor

        memory = default_memory() if options.memory is None else options.memory
        return stack.enter_context(closing(LocalExecutor(threads, memory, progress.warn)))
    require_extra("dask", "distributed", "--dask")
    from bigs.run.engine.dask_driver import ClusterExecutor, connect

    client = stack.enter_context(connect(options.dask, threads))
    return ClusterExecutor(client, options.memory, progress.warn)
