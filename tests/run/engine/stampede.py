"""Eight processes open a new store at one instant, and each adds a job and works: python -m ... STORE"""

import logging
import multiprocessing
import sys
from pathlib import Path

import scipy.linalg  # noqa: F401  Once here, rather than in each worker.

from bigs.run.engine.options import WorkerOptions
from bigs.run.engine.worker import work
from bigs.run.store import StoreFile
from tests.run.engine.toy_programs import import_blocks, open_toy, submit


def start(path, together, name):
    together.wait()
    with StoreFile(path, create=True) as store:
        import_blocks(store, name=name)
        submit(store, table=name)
        assert work(store, open_toy, WorkerOptions(threads=1)) == []


if __name__ == "__main__":
    logging.getLogger("bigs").addHandler(logging.NullHandler())  # The toy jobs' notes are not errors.
    context = multiprocessing.get_context("fork")
    together = context.Barrier(8)
    workers = [context.Process(target=start, args=(Path(sys.argv[1]), together, name)) for name in "abcdefgh"]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    sys.exit(any(worker.exitcode for worker in workers))
