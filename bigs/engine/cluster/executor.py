"""The driver's side: each partition is sent to one Dask worker, once, and its tasks follow it."""

import asyncio
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import CancelledError, wait
from contextlib import suppress
from typing import Any, cast

from distributed import Client, Future, fire_and_forget

from bigs.engine.cluster.connection import check_version, probe
from bigs.engine.cluster.placement import ClusterWorker, Placement, Placements
from bigs.engine.cluster.remote import RemoteCache, RemoteProgram, RemoteTask, run_bigs_task, sendable
from bigs.engine.failures import ClusterError, TaskAbandoned, TaskLost
from bigs.engine.job import RunningJob
from bigs.engine.local import StoreSource
from bigs.engine.machine import describe_platform
from bigs.engine.protocol import Payload, TaskResult
from bigs.errors import BigsError
from bigs.store.queue import Task
from bigs.table.table import Span

SLOTS_PER_THREAD = 4
"""Tasks queue at their workers, which hides the round trip."""
MAX_SLOTS = 1024
UPLOADS = 4
"""Blocks in the driver's memory at once."""
LARGE_REQUEST = 2**16
POLL_SECONDS = 1.0


class ClusterExecutor:
    def __init__(self, client: Client, memory: int | None, warn: Callable[[str], None]) -> None:
        self._client, self._memory, self._warn = client, memory, warn
        self._address = client.scheduler_info()["address"]
        self._loop: asyncio.AbstractEventLoop = cast(Any, client.loop).asyncio_loop
        self._placements = Placements()
        self._uploads = threading.Semaphore(UPLOADS)
        self._ended_jobs: tuple[int, ...] = ()
        self._polled = -float("inf")
        self._warned: set[str] = set()
        self.slots = 1
        self.poll()

    def poll(self) -> None:
        """Follow the workers that join and leave."""
        if time.monotonic() - self._polled < POLL_SECONDS:
            return
        threads = self._thread_counts()
        workers = self._placements.workers()
        for worker in workers:
            if worker.address not in threads:
                self._placements.forget(worker)
        if joined := sorted(threads.keys() - {worker.address for worker in workers}):
            with suppress(OSError):  # One has left again. The others are admitted at the next poll.
                for address, (version, platform) in self._client.run(probe(), workers=joined).items():
                    self._admit(address, threads[address], version, platform)
        if not threads:
            self._warn_once(f"The cluster has no workers. Start one with: dask worker {self._address}")
        if any(worker.programs for worker in workers):
            # The scheduler sees none of our tasks, and may be set to close when idle.
            fire_and_forget(self._client.submit(int, pure=False))
        self.slots = min(max(SLOTS_PER_THREAD * sum(threads.values()), 1), MAX_SLOTS)
        self._polled = time.monotonic()

    def _thread_counts(self) -> dict[str, int]:
        """By address. Raises if the scheduler has gone."""
        with suppress(OSError, CancelledError):
            if self._client.status == "running":
                return dict(self._client.nthreads(callback_timeout=60))
        raise ClusterError(
            f"Lost the Dask scheduler at {self._address}. Finished iterations are in the store: "
            "start a worker again, with or without --dask, to go on from them."
        )

    def _admit(self, address: str, threads: int, version: str | None, platform: str | None) -> None:
        check_version(f"The Dask worker at {address}", version)
        if platform != describe_platform():
            self._warn_once(
                f"The cluster has {platform}, and this is {describe_platform()}. "
                "Results may differ in the last digits from those of a local run."
            )
        cache = self._client.scatter(RemoteCache(self._memory), workers=[address], hash=False)
        self._placements.admit(ClusterWorker(address, threads, cache))

    def _warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._warn(text)

    def release(self, job: RunningJob) -> None:
        self._ended_jobs = (job.number, *self._ended_jobs[:15])
        self._placements.release(job.number)
        for worker in self._placements.workers():
            worker.programs.pop(job, None)

    def run(self, job: RunningJob, task: Task) -> TaskResult:
        work = job.stored.work(task)
        source = StoreSource(job.stored, work.table)
        spans = {span: source.key(span) for span in job.spans(work, task.partition)}
        placement = self._place(job, spans)
        worker = placement.worker
        ended = [number for number in self._ended_jobs if number != job.number]
        try:
            with worker.sending:
                program = self._program(worker, job)
                request = self._request(worker, (job.number, task.round, task.work), work.request)
                self._upload(placement, job, source, list(spans))
            keys = {span: future.key for span, future in placement.spans.items()}
            remote_task = RemoteTask(
                job.number,
                task.round,
                task.partition,
                keys,
                worker.cache.key,
                program.key,
                request if isinstance(request, list) else request.key,
                ended,
            )
            result = self._call(remote_task, worker, job)
        except BigsError:
            raise
        except Exception as error:
            raise self._failure(worker, error) from error
        if isinstance(result, str):
            raise BigsError(result)
        return result

    def _place(self, job: RunningJob, spans: dict[Span, tuple[int, int, int]]) -> Placement:
        rows = sum(span.stop - span.start for span in spans)
        while not job.abandoned:
            if placement := self._placements.place(tuple(spans.items()), rows, job.number):
                return placement
            time.sleep(0.1)
        raise TaskAbandoned

    def _send(self, worker: ClusterWorker, value: object) -> Future[Any]:
        if worker not in self._placements:
            raise CancelledError
        future: Future[Any] = self._client.scatter([value], workers=[worker.address], hash=False)[0]
        return future

    def _program(self, worker: ClusterWorker, job: RunningJob) -> Future[Any]:
        if job not in worker.programs:
            program = RemoteProgram(job.open_program, sendable(job.stored.plan), job.stored.tables)
            worker.programs[job] = self._send(worker, program)
        return worker.programs[job]

    def _request(self, worker: ClusterWorker, key: Hashable, request: Payload) -> list[bytes] | Future[Any]:
        """A large request is sent once to each worker. A small one is sent with each task."""
        if sum(map(len, request)) < LARGE_REQUEST:
            return sendable(request)
        if worker.request is None or worker.request[0] != key:
            worker.request = key, self._send(worker, sendable(request))
        return worker.request[1]

    def _upload(self, placement: Placement, job: RunningJob, source: StoreSource, spans: list[Span]) -> None:
        for span in spans[len(placement.spans) :]:
            if job.abandoned:
                raise TaskAbandoned
            with self._uploads:
                placement.spans[span] = self._send(placement.worker, tuple(vars(source.read(span)).values()))

    def _call(self, task: RemoteTask, worker: ClusterWorker, job: RunningJob) -> TaskResult | str:
        # Not `submit`: the task's worker is already chosen, and scheduling it would cost four times as much.
        async def call() -> Any:
            return await self._client.run(run_bigs_task, task, workers=[worker.address])

        reply = asyncio.run_coroutine_threadsafe(call(), self._loop)
        try:
            while not wait([reply], POLL_SECONDS).done:
                if job.abandoned:
                    raise TaskAbandoned
                if worker not in self._placements:
                    raise CancelledError
            result: TaskResult | str = reply.result()[worker.address]
            return result
        finally:
            reply.cancel()

    def _failure(self, worker: ClusterWorker, error: Exception) -> Exception:
        try:
            self._thread_counts()  # A call can fail before the client knows that the scheduler has gone.
        except ClusterError:
            return TaskLost(None)  # `poll` reports the lost scheduler.
        if not isinstance(error, CancelledError | TaskLost | OSError):
            return ClusterError(
                f"The Dask worker at {worker.address} could not run a task: {error!r}. "
                "Check that it has the same packages as this machine."
            )
        self._placements.forget(worker)
        return TaskLost(f"the Dask worker at {worker.address}")
