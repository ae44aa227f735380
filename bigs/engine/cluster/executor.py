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
from bigs.engine.cluster.placement import Home, Placement, Placements
from bigs.engine.cluster.remote import Decodings, Order, RemoteProgram, run_bigs_task, sendable
from bigs.engine.failures import ClusterError, Lost
from bigs.engine.job import Job
from bigs.engine.machine import describe_platform
from bigs.engine.partition import Abandoned, rows_of
from bigs.engine.protocol import Payload, TaskResult, Work
from bigs.errors import BigsError
from bigs.store.queue import Task
from bigs.table.table import Span

SLOTS_PER_THREAD = 4
"""Tasks queue at their workers, which hides the round trip."""
MAX_SLOTS = 1024
UPLOADS = 4
"""Blocks in the driver's memory at once."""
LARGE_REQUEST = 2**16
CENSUS_SECONDS = 1.0


class ClusterExecutor:
    def __init__(self, client: Client, memory: int | None, say: Callable[[str], None]) -> None:
        self._client, self._memory, self._say = client, memory, say
        self._address = client.scheduler_info()["address"]
        self._loop: asyncio.AbstractEventLoop = cast(Any, client.loop).asyncio_loop
        self._placements = Placements()
        self._uploads = threading.Semaphore(UPLOADS)
        self._ended_jobs: tuple[int, ...] = ()
        self._counted = -float("inf")
        self._said: set[str] = set()
        self.slots = 1
        self.tend()

    def tend(self) -> None:
        """Follow the workers that join and leave."""
        if time.monotonic() - self._counted < CENSUS_SECONDS:
            return
        threads = self._census()
        homes = self._placements.homes()
        for home in homes:
            if home.address not in threads:
                self._placements.forget(home)
        if joined := sorted(threads.keys() - {home.address for home in homes}):
            with suppress(OSError):  # One has left again. The others are admitted at the next census.
                for address, (version, platform) in self._client.run(probe(), workers=joined).items():
                    self._admit(address, threads[address], version, platform)
        if not threads:
            self._say_once(f"The cluster has no workers. Start one with: dask worker {self._address}")
        if any(home.programs for home in homes):
            # The scheduler sees none of our tasks, and may be set to close when idle.
            fire_and_forget(self._client.submit(int, pure=False))
        self.slots = min(max(SLOTS_PER_THREAD * sum(threads.values()), 1), MAX_SLOTS)
        self._counted = time.monotonic()

    def _census(self) -> dict[str, int]:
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
            self._say_once(
                f"The cluster has {platform}, and this is {describe_platform()}. "
                "Results may differ in the last digits from those of a local run."
            )
        decodings = self._client.scatter(Decodings(self._memory), workers=[address], hash=False)
        self._placements.admit(Home(address, threads, decodings))

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._say(text)

    def release(self, job: Job) -> None:
        self._ended_jobs = (job.number, *self._ended_jobs[:15])
        self._placements.release(job.number)
        for home in self._placements.homes():
            home.programs.pop(job, None)

    def run(self, job: Job, task: Task) -> TaskResult:
        work = job.stored.work(task)
        blocks = job.stored.blocks[work.table]
        spans = {
            span: (blocks[span.block], span.start, span.stop) for span in job.spans(work, task.partition)
        }
        placement = self._place(job, spans)
        home = placement.home
        ended = [number for number in self._ended_jobs if number != job.number]
        try:
            with home.sending:
                program = self._program(home, job)
                request = self._request(home, (job.number, task.round, task.work), work.request)
                self._upload(placement, job, work, list(spans))
            keys = {span: future.key for span, future in placement.spans.items()}
            order = Order(
                job.number,
                task.round,
                task.partition,
                keys,
                home.decodings.key,
                program.key,
                request if isinstance(request, list) else request.key,
                ended,
            )
            result = self._call(order, home, job)
        except BigsError:
            raise
        except Exception as error:
            raise self._loss(home, error) from error
        if isinstance(result, str):
            raise BigsError(result)
        return result

    def _place(self, job: Job, spans: dict[Span, tuple[int, int, int]]) -> Placement:
        rows = sum(span.stop - span.start for span in spans)
        while not job.abandoned:
            if placement := self._placements.place(tuple(spans.items()), rows, job.number):
                return placement
            time.sleep(0.1)
        raise Abandoned

    def _send(self, home: Home, value: object) -> Future[Any]:
        if home not in self._placements:
            raise CancelledError
        future: Future[Any] = self._client.scatter([value], workers=[home.address], hash=False)[0]
        return future

    def _program(self, home: Home, job: Job) -> Future[Any]:
        if job not in home.programs:
            program = RemoteProgram(job.open_program, sendable(job.stored.plan), job.stored.tables)
            home.programs[job] = self._send(home, program)
        return home.programs[job]

    def _request(self, home: Home, key: Hashable, request: Payload) -> list[bytes] | Future[Any]:
        """A large one is sent once for all of a worker's partitions. A small one is quicker with its task."""
        if sum(map(len, request)) < LARGE_REQUEST:
            return sendable(request)
        if home.request is None or home.request[0] != key:
            home.request = key, self._send(home, sendable(request))
        return home.request[1]

    def _upload(self, placement: Placement, job: Job, work: Work, spans: list[Span]) -> None:
        for span in spans[len(placement.spans) :]:
            if job.abandoned:
                raise Abandoned
            with self._uploads:
                block = job.stored.read_block(work.table, job.stored.blocks[work.table][span.block])
                placement.spans[span] = self._send(placement.home, tuple(vars(rows_of(block, span)).values()))

    def _call(self, order: Order, home: Home, job: Job) -> TaskResult | str:
        # Not `submit`: the task's place is settled, and scheduling it would cost four times as much.
        async def call() -> Any:
            return await self._client.run(run_bigs_task, order, workers=[home.address])

        reply = asyncio.run_coroutine_threadsafe(call(), self._loop)
        try:
            while not wait([reply], CENSUS_SECONDS).done:
                if job.abandoned:
                    raise Abandoned
                if home not in self._placements:
                    raise CancelledError
            result: TaskResult | str = reply.result()[home.address]
            return result
        finally:
            reply.cancel()

    def _loss(self, home: Home, error: Exception) -> Exception:
        try:
            self._census()  # A call can fail before the client knows that the scheduler has gone.
        except ClusterError:
            return Lost(None)  # `tend` reports the scheduler.
        if not isinstance(error, CancelledError | Lost | OSError):
            return ClusterError(
                f"The Dask worker at {home.address} could not run a task: {error!r}. "
                "Check that it has the same packages as this machine."
            )
        self._placements.forget(home)
        return Lost(f"the Dask worker at {home.address}")
