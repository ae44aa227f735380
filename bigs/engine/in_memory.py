"""Running a program on rows that are already in memory, with no store."""

import sys
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count, islice

from bigs.engine.cache import SpanCache
from bigs.engine.machine import one_blas_thread, usable_cores
from bigs.engine.partition import CachedPartition
from bigs.engine.protocol import Payload, Program, Step, TaskResult, Work
from bigs.table.records import Records
from bigs.table.table import Span, Table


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
) -> dict[tuple[int, str], Payload]:
    """The program's outputs by stage and name, with the bits that workers would give."""
    cache = SpanCache(sys.maxsize)
    stopped = threading.Event()
    outputs: dict[tuple[int, str], Payload] = {}

    def run(work: Work, index: int, round_: int) -> TaskResult:
        table, blocks = tables[work.table]
        spans, source = table.spans(index, work.partitions), ListSource(work.table, blocks)
        partition = CachedPartition(
            index, spans, source, cache, job=None, round=round_, is_abandoned=stopped.is_set
        )
        with one_blas_thread():
            return program.run(work.request, partition)

    threads = threads or usable_cores()
    with one_blas_thread(), ThreadPoolExecutor(threads, "bigs-task") as pool:
        try:
            step = program.step(None, [])
            for round_ in count():
                outputs |= {(output.stage, output.name): output.content for output in step.outputs}
                if on_step:
                    on_step(step)
                if step.state is None:
                    break
                tasks = [(work, index, round_) for work in step.works for index in range(work.partitions)]
                run_all = map if min(threads, len(tasks)) == 1 else pool.map
                results = list(run_all(lambda task: run(*task), tasks))
                outputs |= {
                    (out.stage, out.name): out.content for result in results for out in result.outputs
                }
                contents = (result.content for result in results)
                step = program.step(step.state, [list(islice(contents, w.partitions)) for w in step.works])
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)
    return outputs
