"""Cutting rows into blocks, each a uniformly random sample of all the rows, in bounded memory.

Rows are gathered into runs, and each run is shuffled and set aside. A random sample of the whole then takes
a hypergeometric number of rows from the front of every run.
"""

import contextlib
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigs.model.records import Records
from bigs.modules.data.read_ahead import map_ahead
from bigs.modules.data.sources import OnProgress
from bigs.modules.data.spill import Spilled, SpillFile

BLOCK_BYTES = 4 * 2**20
BLOCK_ROWS = 32_768
RUN_BYTES = 128 * 2**20
_LEAST_READ_BYTES = 2**18
# The first runs are smaller, which makes them quicker to shuffle. Full ones keep a huge file's runs few.
_SMALL_RUNS = 32
_SMALL_RUNS_IN_MEMORY = 5


@dataclass
class _Run:
    rows: int
    nbytes: int
    parts: deque[Records | Spilled] = field(default_factory=deque)

    def next_rows(self, count: int) -> Iterator[Records | Spilled]:
        while count:
            part = self.parts.popleft()
            if len(part) > count:
                self.parts.appendleft(part.slice(count, len(part)))
                part = part.slice(0, count)
            count -= len(part)
            yield part


def into_blocks(batches: Iterable[Records]) -> Iterator[Records]:
    return map(concatenate, _groups(batches, itertools.repeat(BLOCK_BYTES), BLOCK_ROWS))


def shuffled(
    batches: Iterable[Records], seed: Sequence[int], scratch: Path | None, on_progress: OnProgress | None
) -> Iterator[Records]:
    """The rows in a random order that depends only on the rows and `seed`."""
    with contextlib.closing(SpillFile(scratch)) as spill:

        def set_aside(numbered: tuple[int, list[Records]]) -> _Run:
            number, group = numbered
            records = concatenate(group)
            group.clear()
            order = np.random.default_rng([*seed, 0, number]).permutation(len(records))
            run = _Run(len(records), _bytes_of(records, len(records)))
            step = _rows_in(BLOCK_BYTES, run.rows, run.nbytes)
            for start in range(0, run.rows, step):
                part = take(records, order[start : start + step])
                run.parts.append(spill.write(part) if scratch and number >= _SMALL_RUNS_IN_MEMORY else part)
            return run

        small = [RUN_BYTES // _SMALL_RUNS_IN_MEMORY] * _SMALL_RUNS
        groups = _groups(batches, itertools.chain(small, itertools.repeat(RUN_BYTES)), 2**31)
        runs = list(map_ahead(set_aside, enumerate(groups), 1))
        total, done = sum(run.nbytes for run in runs), 0
        for records in _merged(runs, seed):
            done += _bytes_of(records, len(records))
            if on_progress:
                on_progress("storing", done, total)
            yield records


def _merged(runs: list[_Run], seed: Sequence[int]) -> Iterator[Records]:
    if len(runs) <= 1:
        yield from (part for run in runs for part in run.next_rows(run.rows) if isinstance(part, Records))
        return
    left = np.array([run.rows for run in runs])
    # With many runs, larger samples keep each read from the spill file long enough to be worth its seek.
    sample_bytes = min(max(BLOCK_BYTES, len(runs) * _LEAST_READ_BYTES), RUN_BYTES // 2)
    step = _rows_in(sample_bytes, int(left.sum()), sum(run.nbytes for run in runs))
    generator = np.random.default_rng([*seed, 1])

    def samples() -> Iterator[tuple[list[Records | Spilled], NDArray[np.int64]]]:
        while rows := int(left.sum()):
            # NumPy's own hypergeometric draw stops at a billion rows.
            drawn = generator.choice(rows, min(step, rows), replace=False, shuffle=False)
            counts = np.diff(np.searchsorted(np.sort(drawn), np.cumsum(left)), prepend=0)
            np.subtract(left, counts, out=left)
            parts = [
                part
                for run, count in zip(runs, counts.tolist(), strict=True)
                for part in run.next_rows(count)
            ]
            yield parts, generator.permutation(len(drawn))

    def gather(sample: tuple[list[Records | Spilled], NDArray[np.int64]]) -> Records:
        parts, order = sample
        return take(
            concatenate([part if isinstance(part, Records) else part.read() for part in parts]), order
        )

    yield from map_ahead(gather, samples(), 1)


def _rows_in(nbytes: int, total_rows: int, total_bytes: int) -> int:
    """Rounded up as in `_groups`, so that rows of one width become blocks without another copy."""
    return min(-(-nbytes * total_rows // total_bytes), BLOCK_ROWS * max(1, nbytes // BLOCK_BYTES))


def _bytes_of(records: Records, rows: Any) -> Any:
    """The bytes of the first `rows` rows."""
    fixed = 4 * records.numbers.shape[1] + 8 * records.categories.shape[1] + 28
    ends = fixed * rows + 8 * records.starts[rows]
    return ends if isinstance(rows, np.ndarray) else int(ends)


def _groups(batches: Iterable[Records], sizes: Iterator[int], max_rows: int) -> Iterator[list[Records]]:
    """Cut after the row that reaches either limit, wherever the batches happen to end."""
    group: list[Records] = []
    bytes_left, rows_left = next(sizes), max_rows
    for records in batches:
        while len(records):
            rows = min(len(records), rows_left)
            if _bytes_of(records, rows) > bytes_left:
                rows = int(np.searchsorted(_bytes_of(records, np.arange(rows + 1)), bytes_left))
            group.append(records.slice(0, rows))
            bytes_left, rows_left = bytes_left - _bytes_of(records, rows), rows_left - rows
            records = records.slice(rows, len(records))
            if bytes_left <= 0 or rows_left == 0:
                yield group
                group, bytes_left, rows_left = [], next(sizes), max_rows
    if group:
        yield group


def concatenate(parts: Sequence[Records]) -> Records:
    if len(parts) == 1:
        return parts[0]
    before = itertools.accumulate((len(part.indices) for part in parts), initial=0)
    starts = [
        parts[0].starts[:1],
        *(part.starts[1:] + count for part, count in zip(parts, before, strict=False)),
    ]
    names = [name for name in vars(parts[0]) if name != "starts"]
    arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    return Records(starts=np.concatenate(starts), **arrays)


def take(records: Records, rows: NDArray[np.int64]) -> Records:
    starts = np.zeros(len(rows) + 1, np.int64)
    entries = starts[:0]
    if len(records.indices):
        firsts = records.starts[rows]
        lengths = records.starts[rows + 1] - firsts
        np.cumsum(lengths, out=starts[1:])
        entries = np.repeat(firsts - starts[:-1], lengths)
        entries += np.arange(len(entries))
    return Records(
        records.numbers.take(rows, axis=0),
        records.categories.take(rows, axis=0),
        starts,
        records.indices.take(entries),
        records.values.take(entries),
        records.labels.take(rows),
        records.row_numbers.take(rows),
        np.zeros(len(rows), np.uint32),
    )
