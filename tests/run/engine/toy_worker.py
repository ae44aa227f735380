"""A worker process for toy programs: python -m tests.run.engine.toy_worker STORE THREADS LEASE [DASK]"""

import sys
from pathlib import Path

from bigs.progress import Progress
from bigs.run.engine.options import WorkerOptions
from bigs.run.engine.worker import work
from bigs.run.store import StoreFile
from tests.run.engine.toy_programs import open_toy


class Printer(Progress):
    def warn(self, text):
        print(text, flush=True)


if __name__ == "__main__":
    dask = sys.argv[4] if len(sys.argv) > 4 else None
    options = WorkerOptions(threads=int(sys.argv[2]), lease=float(sys.argv[3]), dask=dask)
    with StoreFile(Path(sys.argv[1]), create=True, on_wait=print) as store:
        try:
            sys.exit(bool(work(store, open_toy, options, Printer())))
        except KeyboardInterrupt:
            sys.exit(130)
