"""Setting up a worker, and taking it down."""

import signal
import threading
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from bigs.engine.machine import default_memory, usable_cores
from bigs.engine.options import OpenProgram, WorkerOptions
from bigs.errors import require_extra
from bigs.progress import Progress, current_progress

# Whatever uses the store is imported late, so that running in memory never loads SQLAlchemy.
if TYPE_CHECKING:
    from bigs.engine.local import Executor
    from bigs.store import StoreFile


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
    from bigs.engine.worker import Worker

    progress = progress or current_progress.get()
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL if before is None else before)
        executor = _executor(stack, options, progress)
        return Worker(store, open_program, options, executor, progress, only_job).run()


def _executor(stack: ExitStack, options: WorkerOptions, progress: Progress) -> "Executor":
    threads = options.threads or usable_cores()
    if options.dask is None:
        from bigs.engine.local import LocalExecutor

        memory = default_memory() if options.memory is None else options.memory
        return stack.enter_context(closing(LocalExecutor(threads, memory)))
    require_extra("dask", "distributed", "--dask")
    from bigs.engine.cluster.connection import connect
    from bigs.engine.cluster.executor import ClusterExecutor

    client = stack.enter_context(connect(options.dask, threads))
    return ClusterExecutor(client, options.memory, progress.warn)
