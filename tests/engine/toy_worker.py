"""A worker process for toy programs: python -m tests.engine.toy_worker STORE THREADS"""

import sys
from pathlib import Path

from bigs.engine import Observer, WorkerOptions, work
from bigs.store import Store
from tests.engine.toy_programs import open_toy


class Printer(Observer):
    def note(self, job, text):
        print(text, flush=True)


if __name__ == "__main__":
    with Store(Path(sys.argv[1]), create=True, on_wait=print) as store:
        try:
            sys.exit(bool(work(store, open_toy, WorkerOptions(threads=int(sys.argv[2])), Printer())))
        except KeyboardInterrupt:
            sys.exit(130)
