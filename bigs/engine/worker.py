"""The worker's own thread: it claims tasks, records what became of them, and keeps their leases."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from bigs.engine.failures import ClusterError, TaskAbandoned, TaskLost, describe_failure
from bigs.engine.job import RunningJob
from bigs.engine.local import Executor
from bigs.engine.options import OpenProgram, WorkerOptions
from bigs.engine.rescue import Rescuer
from bigs.engine.threads import Attempt, TaskThreads
from bigs.engine.watcher import JobWatcher
from bigs.errors import BigsError
from bigs.progress import Progress
from bigs.store import StoreFile
from bigs.store.queue import PackedResult, PackedStep, QueueSnapshot, QueueTransaction, Task

SHORTEST_NAP, LONGEST_NAP = 0.0002, 0.05
BEATS_PER_LEASE = 6


class Worker:
    def __init__(
        self,
        store: StoreFile,
        open_program: OpenProgram,
        options: WorkerOptions,
        executor: Executor,
        progress: Progress,
        only_job: int | None,
    ) -> None:
        self._store, self._open_program, self._options = store, open_program, options
        self._executor, self._only_job = executor, only_job
        self._queue = store.queue(options.lease, drives_cluster=options.dask is not None)
        self._threads = TaskThreads(executor)
        self._watcher = JobWatcher(store, progress, only_job)
        self._rescuer = Rescuer(self._queue, progress.warn)
        self._jobs: dict[int, RunningJob] = {}
        self._beaten: float | None = None
        """When it last beat, by the clock that others judge it by. None before its first claim."""
        self._reclaiming: Iterator[None] | None = store.reclaiming()
        self._job_ended = False

    def run(self) -> list[int]:
        try:
            with self._store.watching() as version:
                self._loop(version)
        finally:
            self._threads.stop()
            if self._beaten is not None:
                with suppress(BigsError):
                    self._queue.leave()
        self._watcher.look(now=True)
        return self._watcher.failed

    def _loop(self, version: Callable[[], int]) -> None:
        seen, changed, nap = None, time.monotonic(), 0.0
        while True:
            ended = self._threads.collect(nap)
            if ended:
                self._take_turn(ended)
                changed = time.monotonic()
            elif (latest := (version(), self._executor.slots)) != seen:
                seen = latest
                # Look before taking the lock, so that idle workers do not hold up busy ones.
                with self._queue.reading() as snapshot:
                    can_claim = bool(self._choose(snapshot))
                if can_claim:
                    self._take_turn([])
                if self._jobs:
                    changed = time.monotonic()
            self._keep_house()
            if self._reclaiming:
                nap = 0.001
            elif not self._jobs and not self._options.forever:
                return
            elif len(self._threads.under_way) >= self._executor.slots:
                nap = LONGEST_NAP
            else:
                nap = min(max((time.monotonic() - changed) / 16, SHORTEST_NAP), LONGEST_NAP)

    def _keep_house(self) -> None:
        if self._threads.under_way and self._beat_is_due():
            with self._queue.writing() as transaction:
                self._beat(transaction)
        self._executor.poll()
        if self._jobs:
            self._rescuer.look()
        if self._jobs or self._job_ended:
            self._watcher.look(now=self._job_ended)
        if self._job_ended:
            self._reclaiming, self._job_ended = self._store.reclaiming(), False
        if self._reclaiming and next(self._reclaiming, "finished"):
            self._reclaiming = None

    def _beat_is_due(self) -> bool:
        return self._beaten is None or abs(time.time() - self._beaten) > self._options.lease / BEATS_PER_LEASE

    def _beat(self, transaction: QueueTransaction) -> None:
        self._beaten = time.time()
        transaction.beat()

    def _take_turn(self, ended: list[Attempt]) -> None:
        """One transaction records what has ended and claims what comes next."""
        with self._queue.writing() as transaction:
            late = [attempt for attempt in ended if not self._record(transaction, attempt)]
            chosen = self._choose(transaction)
            if self._beat_is_due():
                self._beat(transaction)
            for task in chosen:
                transaction.claim(task)
        for task in chosen:
            job = self._jobs[task.job]
            job.partitions_run.add(task.partition)
            self._threads.start(Attempt(job, task))
        for attempt in late:
            if not attempt.job.abandoned:
                self._watcher.warn(
                    attempt.job.number, "A late result was discarded: its task was taken over."
                )

    def _record(self, transaction: QueueTransaction, attempt: Attempt) -> bool:
        task, outcome = attempt.task, attempt.outcome
        attempt.job.served += attempt.ended - attempt.began
        if attempt.job.abandoned:  # Submitted again, this worker may hold the same task anew.
            return False
        if isinstance(outcome, PackedResult):
            return transaction.finish(task, outcome, attempt.began, attempt.ended)
        if isinstance(outcome, PackedStep):
            return transaction.advance(task, outcome, attempt.began, attempt.ended)
        if isinstance(outcome, ClusterError):
            raise outcome
        if isinstance(outcome, TaskLost):
            return transaction.retry(task, outcome.killed)
        assert outcome is not None and not isinstance(outcome, TaskAbandoned)
        return transaction.fail(task, describe_failure(outcome))

    def _choose(self, snapshot: QueueSnapshot) -> list[Task]:
        """The tasks to claim now: of the least served job first, and there of the partitions held."""
        self._follow(snapshot.running())
        under_way = self._threads.under_way
        free = self._executor.slots - len(under_way)
        if free <= 0 or any(attempt.task.deaths for attempt in under_way):
            return []
        served = {job: job.served for job in self._jobs.values()}
        for attempt in under_way:
            if attempt.job in served:
                served[attempt.job] += time.time() - attempt.began
        chosen: list[Task] = []
        for job in sorted(served, key=served.__getitem__):
            ready = snapshot.ready(job.number, free - len(chosen))
            if suspects := [task for task in ready if task.deaths]:
                # It may kill this worker too, so it waits until it can run alone.
                return chosen if chosen or under_way else suspects[:1]
            ready.sort(key=lambda task: task.partition not in job.partitions_run)
            chosen += ready[: free - len(chosen)]
            if len(chosen) == free:
                break
        return chosen

    def _follow(self, running: dict[int, int]) -> None:
        for number, job in list(self._jobs.items()):
            if running.get(number) != job.submission:
                job.abandoned = self._job_ended = True
                self._executor.release(self._jobs.pop(number))
        for number, submission in running.items():
            if number not in self._jobs and self._only_job in (None, number):
                self._jobs[number] = RunningJob(self._store, self._open_program, number, submission)
