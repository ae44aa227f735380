"""A running job, as one worker holds it."""

import threading
from collections.abc import Sequence

from bigs.engine.machine import describe_platform
from bigs.engine.options import OpenProgram
from bigs.engine.protocol import Program, Work
from bigs.store import StoreFile
from bigs.store.queue import PackedStep, Task
from bigs.store.submission import Submission
from bigs.table.table import Span


class RunningJob:
    """A job as one worker holds it. Its first task opens it, so that the worker's own thread never waits."""

    def __init__(self, store: StoreFile, open_program: OpenProgram, number: int, submission: int) -> None:
        self._store, self.open_program = store, open_program
        self.number, self.submission = number, submission
        self.served = 0.0
        """Seconds that this worker has spent on its tasks."""
        self.abandoned = False
        self.partitions_run: set[int] = set()
        """Their rows are likely to be in this worker's cache."""
        self._lock = threading.RLock()
        self._stored: Submission | None = None
        self._program: Program | None = None
        self._spans: dict[tuple[str, int, int], Sequence[Span]] = {}

    @property
    def stored(self) -> Submission:
        with self._lock:
            if self._stored is None:
                self._stored = self._store.submission(self.number)
                self._stored.record_platform(describe_platform())
            return self._stored

    @property
    def program(self) -> Program:
        with self._lock:
            if self._program is None:
                self._program = self.open_program(self.stored.plan, self.stored.tables)
            return self._program

    def spans(self, work: Work, partition: int) -> Sequence[Span]:
        key = work.table, work.partitions, partition
        if key not in self._spans:
            self._spans[key] = self.stored.tables[work.table].spans(partition, work.partitions)
        return self._spans[key]

    def merge(self, task: Task) -> PackedStep:
        step = self.program.step(*self.stored.merge_inputs(task))
        if step.state is not None and min((work.partitions for work in step.works), default=0) < 1:
            raise ValueError("a step that does not end its job must give it tasks")
        return PackedStep(step)
