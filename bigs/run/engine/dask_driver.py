"""Running tasks on a Dask cluster.

The store, the queue and the merges stay in this process, the driver. Each partition is sent to one Dask
worker, once, and its tasks follow it there.
"""

import asyncio
import importlib
import logging
import sys
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import CancelledError, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from typing import Any, cast

import dask
from distributed import Client, Future, LocalCluster, fire_and_forget

from bigs._version import __version__
from bigs.data.table import Span
from bigs.errors import BigsError
from bigs.protocol import Payload, TaskResult
from bigs.run.engine.dask_worker import RemoteCache, RemoteProgram, RemoteTask, run_bigs_task, sendable
from bigs.run.engine.failures import ClusterError, TaskAbandoned, TaskLost
from bigs.run.engine.machine import describe_platform
from bigs.run.engine.tasks import RunningJob, StoreSource
from bigs.run.store.queue import Task

CONNECT_SECONDS = 10
IGNORE_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"
KEEP_FREED_MEMORY = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}
"""By default Dask has malloc return all that is freed, and every block's scratch arrays are faulted in anew."""


@contextmanager
def _script_hidden() -> Iterator[None]:
    """A spawned process first runs its parent's script again, unless that is the module named `__main__`.

    It lasts as long as the cluster, since Dask spawns a new worker for one that dies.
    """
    script, hidden = sys.modules["__main__"], ModuleSpec("__main__", None)
    spec, script.__spec__ = script.__spec__, hidden
    try:
        yield
    finally:
        if spec != hidden:  # Otherwise another thread hid it, and restores it.
            script.__spec__ = spec


@contextmanager
def connect(address: str, local_workers: int) -> Iterator[Client]:
    with ExitStack() as stack:
        is_local = address == "local"
        if is_local:
            stack.enter_context(dask.config.set(KEEP_FREED_MEMORY))
            stack.enter_context(_script_hidden())
            cluster = LocalCluster(
                n_workers=local_workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",  # Dask serves its health checks even with no dashboard.
                scheduler_kwargs={"dashboard": False},
                preload=[IGNORE_CTRL_C],  # The terminal sends it to them too, but the driver closes them.
                silence_logs=logging.CRITICAL + 1,  # It calls a client that leaves in mid-upload critical.
            )
            address = stack.enter_context(cluster).scheduler_address
        try:
            client = Client(
                address, timeout=CONNECT_SECONDS, set_as_default=False, direct_to_workers=is_local
            )
        except (OSError, ValueError, TypeError) as error:
            raise ClusterError(
                f"Cannot reach a Dask scheduler at {address} ({error}). Give --dask the address that "
                '"dask scheduler" prints, such as tcp://host:8786, or use --dask local.'
            ) from error
        stack.callback(client.close)
        yield client


def probe() -> Callable[[], tuple[str | None, str | None]]:
    """A function that gives a process's version of bigs and its platform."""

    # Nested, so that it is sent as code and can run where bigs is missing.
    def version_and_platform() -> tuple[str | None, str | None]:
        version = None
        try:
            version = importlib.import_module("bigs._version").__version__
            from bigs.run.engine.machine import describe_platform
        except ImportError:
            return version, None
        return version, describe_platform()

    return version_and_platform


def check_version(who: str, version: str | None) -> None:
    if version != __version__:
        has = "does not have bigs" if version is None else f"has bigs {version}"
        raise ClusterError(
            f"{who} {has}, and this is bigs {__version__}. "
            "Install the same version on every machine of the cluster, and restart it."
        )


@dataclass(eq=False)
class ClusterWorker:
    """A Dask worker, and what has been sent to it. Dask frees the data when a future is dropped."""

    address: str
    threads: int
    cache: Future[Any]
    programs: dict[Hashable, Future[Any]] = field(default_factory=dict)
    request: tuple[Hashable, Future[Any]] | None = None
    sending: threading.Lock = field(default_factory=threading.Lock)


@dataclass
class Placement:
    worker: ClusterWorker
    rows: int
    jobs: set[int] = field(default_factory=set)
    spans: dict[Span, Future[Any]] = field(default_factory=dict)


class Placements:
    """Which Dask worker holds which partition. Safe to share among threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._workers: dict[str, ClusterWorker] = {}
        self._placed: dict[Hashable, Placement] = {}

    def workers(self) -> list[ClusterWorker]:
        with self._lock:
            return list(self._workers.values())

    def __contains__(self, worker: ClusterWorker) -> bool:
        return self._workers.get(worker.address) is worker

    def _loads(self) -> dict[ClusterWorker, float]:
        loads = dict.fromkeys(self._workers.values(), 0.0)
        for placement in self._placed.values():
            loads[placement.worker] += placement.rows / placement.worker.threads
        return loads

    def admit(self, worker: ClusterWorker) -> None:
        """Add a worker, and take its share of partitions from busier ones, to be placed again."""
        with self._lock:
            self._workers[worker.address] = worker
            loads = self._loads()
            while True:
                busiest = max(loads, key=loads.__getitem__)
                key = next((key for key, placed in self._placed.items() if placed.worker is busiest), None)
                if (
                    key is None
                    or loads[worker] + (self._placed[key].rows + 1) / worker.threads >= loads[busiest]
                ):
                    return
                rows = self._placed.pop(key).rows
                loads[busiest] -= rows / busiest.threads
                loads[worker] += rows / worker.threads

    def forget(self, worker: ClusterWorker) -> None:
        with self._lock:
            if worker in self:
                del self._workers[worker.address]
            self._placed = {
                key: placed for key, placed in self._placed.items() if placed.worker is not worker
            }

    def place(self, key: Hashable, rows: int, job: int) -> Placement | None:
        """Where these rows are, or else the worker with the fewest for each thread. None with no workers."""
        with self._lock:
            if not self._workers:
                return None
            if key not in self._placed:
                loads = self._loads()
                self._placed[key] = Placement(min(loads, key=loads.__getitem__), rows)
            self._placed[key].jobs.add(job)
            return self._placed[key]

    def release(self, job: int) -> None:
        with self._lock:
            for placement in self._placed.values():
                placement.jobs.discard(job)
            self._placed = {key: placed for key, placed in self._placed.items() if placed.jobs}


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
        self._paused: set[str] = set()
        self.slots = 1
        self.poll()

    def poll(self) -> None:
        """Follow the workers that join, pause and leave."""
        if time.monotonic() - self._polled < POLL_SECONDS:
            return
        threads = self._thread_counts()
        self._note_pauses(set(threads))
        workers = self._placements.workers()
        for worker in workers:
            if worker.address not in threads:
                self._placements.forget(worker)
        if joined := sorted(threads.keys() - self._paused - {worker.address for worker in workers}):
            with suppress(OSError):  # One has left or paused. The others are admitted at the next poll.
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

    def _note_pauses(self, addresses: set[str]) -> None:
        with suppress(OSError, CancelledError):  # The next poll reports a lost scheduler.
            scheduler = cast(Any, self._client.scheduler)
            paused = addresses - set(self._client.sync(scheduler.ncores_running, callback_timeout=60))
            for address in sorted(paused & self._paused):  # Seen only once, it may be starting or leaving.
                self._warn_once(
                    f"The Dask worker at {address} has paused, as Dask makes it do when memory is short. "
                    "Its tasks will wait. If it stays paused, lower --memory or raise its --memory-limit."
                )
            self._paused = paused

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
                request = self._request(worker, job, (job.number, task.round, task.work), work.request)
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

    def _send(self, worker: ClusterWorker, job: RunningJob, value: object) -> Future[Any]:
        while True:
            self._wait_while_paused(worker, job)
            try:
                sent = self._client.scatter(
                    [value], workers=[worker.address], hash=False, timeout=POLL_SECONDS
                )
                return cast("Future[Any]", sent[0])
            except TimeoutError as error:
                if "No valid workers" not in str(error):  # Otherwise it has paused since the last poll.
                    raise

    def _wait_while_paused(self, worker: ClusterWorker, job: RunningJob) -> None:
        """Dask refuses to send data to a paused worker."""
        while worker.address in self._paused and not job.abandoned:
            time.sleep(0.1)
        if job.abandoned:
            raise TaskAbandoned
        if worker not in self._placements:
            raise CancelledError

    def _program(self, worker: ClusterWorker, job: RunningJob) -> Future[Any]:
        if job not in worker.programs:
            program = RemoteProgram(job.open_program, sendable(job.stored.plan), job.stored.tables)
            worker.programs[job] = self._send(worker, job, program)
        return worker.programs[job]

    def _request(
        self, worker: ClusterWorker, job: RunningJob, key: Hashable, request: Payload
    ) -> list[bytes] | Future[Any]:
        """A large request is sent once to each worker. A small one is sent with each task."""
        if sum(map(len, request)) < LARGE_REQUEST:
            return sendable(request)
        if worker.request is None or worker.request[0] != key:
            worker.request = key, self._send(worker, job, sendable(request))
        return worker.request[1]

    def _upload(self, placement: Placement, job: RunningJob, source: StoreSource, spans: list[Span]) -> None:
        for span in spans[len(placement.spans) :]:
            self._wait_while_paused(placement.worker, job)  # Not with a place among the uploads.
            with self._uploads:
                placement.spans[span] = self._send(placement.worker, job, source.read(span).arrays())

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
