"""Running tasks in this process."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol

from bigs.engine.cache import SpanCache
from bigs.engine.job import RunningJob
from bigs.engine.partition import CachedPartition, rows_of
from bigs.engine.protocol import TaskResult
from bigs.store.queue import Task
from bigs.store.submission import Submission
from bigs.table.records import Records
from bigs.table.table import Span


class Executor(Protocol):
    """Where partition tasks run. Merges always run in the worker's process."""

    @property
    def slots(self) -> int:
        """How many tasks to have under way."""

    def run(self, job: RunningJob, task: Task) -> TaskResult:
        """Called on a thread of its own for each slot."""

    def release(self, job: RunningJob) -> None:
        """The job has ended."""

    def poll(self) -> None:
        """Called often, on the worker's own thread."""


@dataclass
class SplitBlock:
    """The latest block of which a partition read only a part, kept because the next one needs the rest."""

    latest: tuple[int, Records] | None = None


@dataclass(frozen=True)
class StoreSource:
    submission: Submission
    table: str
    split_block: SplitBlock | None = None

    def key(self, span: Span) -> tuple[int, int, int]:
        return self._block_id(span), span.start, span.stop

    def read(self, span: Span) -> Records:
        block = self._block_id(span)
        kept = self.split_block.latest if self.split_block else None
        records = kept[1] if kept and kept[0] == block else self.submission.read_block(self.table, block)
        if self.split_block and span.stop - span.start < len(records):
            self.split_block.latest = block, records
        return rows_of(records, span)

    def _block_id(self, span: Span) -> int:
        return self.submission.blocks[self.table][span.block]


class LocalExecutor:
    """Runs tasks in this process."""

    def __init__(self, threads: int, memory: int) -> None:
        self.slots = threads
        self._cache = SpanCache(memory)
        self._readers = ThreadPoolExecutor(threads, "bigs-read")
        self._split_block = SplitBlock()

    def run(self, job: RunningJob, task: Task) -> TaskResult:
        work = job.stored.work(task)
        partition = CachedPartition(
            task.partition,
            job.spans(work, task.partition),
            StoreSource(job.stored, work.table, self._split_block),
            cache=self._cache,
            job=job.number,
            round=task.round,
            is_abandoned=lambda: job.abandoned,
            readers=self._readers,
        )
        return job.program.run(work.request, partition)

    def release(self, job: RunningJob) -> None:
        self._cache.release(job.number)

    def poll(self) -> None:
        pass

    def close(self) -> None:
        self._readers.shutdown(wait=False, cancel_futures=True)
