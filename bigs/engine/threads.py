"""The threads that run a worker's tasks and merges."""

import threading
import time
from dataclasses import dataclass
from queue import Empty, SimpleQueue

from bigs.engine.job import RunningJob
from bigs.engine.local import Executor
from bigs.engine.machine import one_blas_thread
from bigs.store.queue import PackedResult, PackedStep, Task


@dataclass(eq=False)
class Attempt:
    job: RunningJob
    task: Task
    began: float = 0.0
    ended: float = 0.0
    outcome: PackedResult | PackedStep | BaseException | None = None


class TaskThreads:
    """Daemon threads, unlike those of `concurrent.futures`: Ctrl-C must not wait for a task."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._waiting: SimpleQueue[Attempt | None] = SimpleQueue()
        self._ended: SimpleQueue[Attempt] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._unfinished: set[Attempt] = set()

    @property
    def under_way(self) -> list[Attempt]:
        """Without those of ended jobs, which take no slot: one of them may be hung for good."""
        return [attempt for attempt in self._unfinished if not attempt.job.abandoned]

    def start(self, attempt: Attempt) -> None:
        attempt.began = time.time()
        self._unfinished.add(attempt)
        self._waiting.put(attempt)
        if len(self._threads) < len(self._unfinished):
            self._threads.append(threading.Thread(target=self._serve, name="bigs-task", daemon=True))
            self._threads[-1].start()

    def _serve(self) -> None:
        with one_blas_thread():
            while attempt := self._waiting.get():
                self._run(attempt)
                del attempt  # An idle thread must not keep a result alive.

    def _run(self, attempt: Attempt) -> None:
        job, task = attempt.job, attempt.task
        attempt.began = time.time()
        try:
            if task.is_merge:
                attempt.outcome = job.merge(task)
            else:
                attempt.outcome = PackedResult(self._executor.run(job, task))
        except BaseException as error:  # Even sys.exit() in a user's class fails only its job.
            attempt.outcome = error
        attempt.ended = time.time()
        self._ended.put(attempt)

    def collect(self, timeout: float) -> list[Attempt]:
        """The attempts that have ended, after waiting at most this long for the first."""
        try:
            ended = [self._ended.get(timeout=timeout)]
        except Empty:
            return []
        while not self._ended.empty():
            ended.append(self._ended.get())
        self._unfinished.difference_update(ended)
        return ended

    def stop(self) -> None:
        for attempt in self._unfinished:
            attempt.job.abandoned = True
        for _ in self._threads:
            self._waiting.put(None)
        if not self._unfinished:
            for thread in self._threads:
                thread.join()
