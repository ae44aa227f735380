"""What runs on a Dask worker."""

import asyncio
import logging
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.typing import Key
from distributed import Worker
from numpy.typing import NDArray

from bigs.data.records import Records
from bigs.data.table import Span, Table
from bigs.protocol import OpenProgram, Output, Payload, Program, TaskResult
from bigs.run.engine.budget import COPIES, size_of
from bigs.run.engine.cache import SpanCache
from bigs.run.engine.failures import TaskAbandoned, TaskLost, describe_failure
from bigs.run.engine.machine import default_memory, one_blas_thread
from bigs.run.engine.partition import CachedPartition

CACHE_SHARE = 0.3
"""Of a worker's memory limit. Dask starts to spill the undecoded rows at 0.6."""

Arrays = dict[str, NDArray[Any]]
"""`Records.arrays()`, in a form whose size Dask can tell."""

# A Dask worker would log a line for every task.
logging.getLogger("distributed.worker").addFilter(lambda record: record.args != ("run_bigs_task",))


def sendable(payload: Payload) -> list[bytes]:
    return [bytes(run) for run in payload]


@dataclass
class RemoteCache:
    """A worker's cache. It is held as Dask data, so that it goes when the driver does."""

    memory: int | None
    _cache: SpanCache | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteCache, (self.memory,)  # When Dask spills the cache to disk, it is emptied instead.

    def get(self, worker: Worker) -> SpanCache:
        if self._cache is None:
            limit = worker.memory_manager.memory_limit
            default = int(CACHE_SHARE * limit) if limit else default_memory()
            self._cache = SpanCache(default if self.memory is None else self.memory)
        return self._cache


@dataclass
class RemoteProgram:
    """Opened by its first task on each worker."""

    open_program: OpenProgram
    plan: Payload
    tables: Mapping[str, Table]

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        self._program: Program | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteProgram, (self.open_program, self.plan, self.tables)

    def get(self) -> Program:
        with self._lock:
            if self._program is None:
                self._program = self.open_program(self.plan, self.tables)
            return self._program


@dataclass(frozen=True)
class RemoteTask:
    """A task. What has been sent to the worker before is named by its Dask key."""

    job: int
    round: int
    partition: int
    spans: Mapping[Span, Key]
    cache: Key
    program: Key
    request: Key | list[bytes]
    ended_jobs: Sequence[int]


async def _held(worker: Worker, key: Key) -> Any:
    # Only on the event loop is it safe to touch a worker's data, which may have been spilled.
    if key not in worker.data:
        raise TaskLost(None)
    return worker.data[key]


@dataclass(frozen=True)
class DaskSource:
    worker: Worker
    loop: asyncio.AbstractEventLoop
    keys: Mapping[Span, Key]

    def key(self, span: Span) -> Key:
        return self.keys[span]

    def read(self, span: Span) -> Records:
        arrays: Arrays = asyncio.run_coroutine_threadsafe(
            _held(self.worker, self.keys[span]), self.loop
        ).result()
        # Arrays that come from the network may be unaligned.
        return Records(**{name: np.require(array, requirements=["C", "A"]) for name, array in arrays.items()})


async def run_bigs_task(task: RemoteTask, dask_worker: Worker) -> TaskResult | str:
    """The result, or the job's error as text: a user's exception might not be picklable."""
    loop = asyncio.get_running_loop()
    cache = (await _held(dask_worker, task.cache)).get(dask_worker)
    for job in task.ended_jobs:
        cache.release(job)
    partition = CachedPartition(
        task.partition,
        list(task.spans),
        DaskSource(dask_worker, loop, task.spans),
        cache=cache,
        job=task.job,
        round=task.round,
        is_abandoned=lambda: task.program not in dask_worker.data,
    )
    request = task.request if isinstance(task.request, list) else await _held(dask_worker, task.request)
    program = await _held(dask_worker, task.program)
    result = await loop.run_in_executor(dask_worker.executor, _run, program, request, partition)
    if isinstance(result, TaskResult) and not partition.is_abandoned():
        cache.reserve(task.job, dask_worker.state.nthreads * COPIES * size_of([request, result.content]))
    return result


def _run(program: RemoteProgram, request: Payload, partition: CachedPartition) -> TaskResult | str:
    try:
        with one_blas_thread():
            result = program.get().run(request, partition)
    except (TaskLost, TaskAbandoned):
        raise TaskLost(None) from None
    except BaseException as error:
        return describe_failure(error)
    outputs = [Output(out.stage, out.name, out.output_table, sendable(out.content)) for out in result.outputs]
    return TaskResult(sendable(result.content), outputs)
