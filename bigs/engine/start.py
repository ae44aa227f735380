"""Setting up a worker, and taking it down."""

import signal
import threading
from contextlib import ExitStack
from typing import TYPE_CHECKING

from bigs.engine.machine import default_memory, usable_cores
from bigs.engine.options import Observer, OpenProgram, WorkerOptions

if TYPE_CHECKING:
    from bigs.store import Store


def work(
    store: "Store",
    open_program: OpenProgram,
    options: WorkerOptions,
    observer: Observer | None = None,
    only_job: int | None = None,
) -> list[int]:
    """Work until no job is running, and return the jobs that failed meanwhile.

    Ctrl-C and SIGTERM hand the tasks back and raise `KeyboardInterrupt`.
    """
    # Imported late, so that running in memory never loads SQLAlchemy.
    from bigs.engine.local import Executor, LocalExecutor
    from bigs.engine.worker import Worker

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL if before is None else before)
        memory = default_memory() if options.memory is None else options.memory
        executor: Executor = LocalExecutor(options.threads or usable_cores(), memory)
        return Worker(store, open_program, options, executor, observer or Observer(), only_job).run()
