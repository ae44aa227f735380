"""Running a program on rows that are already in memory, with no store."""

import sys
import threading
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice

from bigs.data.records import Records
from bigs.data.table import Span, Table
from bigs.protocol import Payload, Program, Step, TaskResult, Work
from bigs.run.engine.budget import Footprint
from bigs.run.engine.cache import SpanCache
from bigs.run.engine.machine import one_blas_thread, usable_cores
from bigs.run.engine.partition import CachedPartition

_THREADED_BYTES, _THREADED_SECONDS = 2**22, 2e-3
"""A task of fewer rows, in a job whose tasks take less time, is mostly Python, which threads only slow."""


@dataclass(frozen=True)
class ListSource:
    table: str
    blocks: Sequence[Records]

    def key(self, span: Span) -> Hashable:
        return self.table, span

    def read(self, span: Span) -> Records:
        return self.blocks[span.block].slice(span.start, span.stop)


def run_in_memory(
    program: Program,
    tables: Mapping[str, tuple[Table, Sequence[Records]]],
    threads: int | None = None,
    on_step: Callable[[Step], None] | None = None,
    memory: int = sys.maxsize,
) -> dict[tuple[int, str], Payload]:
    """The program's outputs by stage and name, with the bits that workers would give.

    What the rows leave of `memory` goes first to the models, and then to decoded rows, as in a worker.
    """
    arrays = (array for _, blocks in tables.values() for block in blocks for array in block.arrays().values())
    room = memory - sum(array.nbytes for array in arrays)
    cache, footprint = SpanCache(room), Footprint()
    threads = threads or usable_cores()
    stopped = threading.Event()
    outputs: dict[tuple[int, str], Payload] = {}
    pool: ThreadPoolExecutor | None = None
    are_long = is_warned = False

    def run(work: Work, index: int, round_: int) -> TaskResult:
        table, blocks = tables[work.table]
        spans, source = table.spans(index, work.partitions), ListSource(work.table, blocks)
        partition = CachedPartition(
            index, spans, source, cache, job=None, round=round_, is_abandoned=stopped.is_set
        )
        result = program.run(work.request, partition)
        footprint.note_task(round_, work.request, result.content)
        return result

    def run_on_pool(slots: threading.Semaphore, task: tuple[Work, int, int]) -> TaskResult:
        with slots, one_blas_thread():
            return run(*task)

    def run_round(works: Sequence[Work], round_: int) -> list[TaskResult]:
        """Tasks run on this thread until one proves long."""
        nonlocal pool, are_long
        tasks = [(work, index, round_) for work in works for index in range(work.partitions)]
        is_large = any(tables[work.table][0].nbytes >= _THREADED_BYTES for work in works)
        results: list[TaskResult] = []
        for at, task in enumerate(tasks):
            start = time.perf_counter()
            fitting = footprint.tasks_within(room, threads)
            cache.reserve(None, footprint.needed(fitting))
            if (is_large or are_long) and fitting > 1 and at < len(tasks) - 1:
                if pool is None:
                    pool = ThreadPoolExecutor(threads, "bigs-task")
                    stack.callback(pool.shutdown, cancel_futures=True)
                    stack.callback(stopped.set)
                results += pool.map(partial(run_on_pool, threading.Semaphore(fitting)), tasks[at:])
                are_long = time.perf_counter() - start > _THREADED_SECONDS * (len(tasks) - at)
                break
            results.append(run(*task))
            are_long = time.perf_counter() - start > _THREADED_SECONDS
        return results

    with one_blas_thread(), ExitStack() as stack:
        step = program.step(None, [])
        footprint.note_merge([], step)
        for round_ in count():
            outputs |= {(output.stage, output.name): output.content for output in step.outputs}
            if not is_warned and (shortfall := footprint.shortfall(memory)):
                step, is_warned = replace(step, notes=[*step.notes, shortfall]), True
            if on_step:
                on_step(step)
            if step.state is None:
                break
            results = run_round(step.works, round_)
            outputs |= {(out.stage, out.name): out.content for result in results for out in result.outputs}
            contents = (result.content for result in results)
            step = program.step(step.state, [list(islice(contents, w.partitions)) for w in step.works])
            footprint.note_merge((result.content for result in results), step)
            del results, contents  # Or they would be held beside the next round's.
    return outputs
