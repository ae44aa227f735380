"""Running tasks in this process."""

from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from bigs.engine.cache import SpanCache
from bigs.engine.job import Job
from bigs.engine.partition import CachedPartition, rows_of
from bigs.engine.protocol import TaskResult
from bigs.store.queue import Task
from bigs.table.records import Records
from bigs.table.table import Span


class Executor(Protocol):
    @property
    def slots(self) -> int:
        """How many tasks to have under way."""

    def run(self, job: Job, task: Task) -> TaskResult:
        """Called on a thread of its own for each slot."""

    def release(self, job: Job) -> None:
        """The job has ended."""

    def tend(self) -> None:
        """Called often, on the worker's own thread."""


class LocalExecutor:
    def __init__(self, threads: int, memory: int) -> None:
        self.slots = threads
        self._cache = SpanCache(memory)
        self._readers = ThreadPoolExecutor(threads, "bigs-read")
        self._shared_block: tuple[int, Records] | None = None

    def run(self, job: Job, task: Task) -> TaskResult:
        work = job.stored.work(task)
        blocks = job.stored.blocks[work.table]

        def fetch(span: Span) -> Records:
            block, shared = blocks[span.block], self._shared_block
            records = shared[1] if shared and shared[0] == block else job.stored.read_block(work.table, block)
            if span.stop - span.start < len(records):  # The next partition wants the rest of it.
                self._shared_block = block, records
            return rows_of(records, span)

        partition = CachedPartition(
            task.partition,
            job.spans(work, task.partition),
            identify=lambda span: (blocks[span.block], span.start, span.stop),
            fetch=fetch,
            cache=self._cache,
            job=job.number,
            round=task.round,
            is_abandoned=lambda: job.abandoned,
            readers=self._readers,
        )
        return job.program.run(work.request, partition)

    def release(self, job: Job) -> None:
        self._cache.release(job.number)

    def tend(self) -> None:
        pass

    def close(self) -> None:
        self._readers.shutdown(wait=False, cancel_futures=True)
