"""A task's rows: read from a source of blocks, decoded and cached."""

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from bigs.data.records import Records
from bigs.data.table import Span
from bigs.protocol import Decoded, Decoder
from bigs.run.engine.cache import SpanCache
from bigs.run.engine.failures import TaskAbandoned

D = TypeVar("D", bound=Decoded)

READ_AHEAD = 2


def rows_of(block: Records, span: Span) -> Records:
    """A part of a block is copied, or it would keep the whole block in memory."""
    part = block.slice(span.start, span.stop)
    return part if part is block else part.copy()


class BlockSource(Protocol):
    """Where one table's blocks come from: a list, the store, or a Dask worker's data."""

    def key(self, span: Span) -> Hashable:
        """Equal for spans of the same rows, in any job, so that jobs share the cache."""

    def read(self, span: Span) -> Records:
        """May be called from several threads at once."""


@dataclass
class CachedPartition:
    index: int
    spans: Sequence[Span]
    source: BlockSource
    cache: SpanCache
    job: Hashable
    round: int
    is_abandoned: Callable[[], bool]
    readers: ThreadPoolExecutor | None = None
    """Threads that read ahead, for a source that is slow enough to need them."""
    _expected: deque[Span] = field(default_factory=deque)
    _ahead: dict[Span, Future[Records]] = field(default_factory=dict)

    def read(self, span: int, decoder: Decoder[D]) -> D:
        if self.is_abandoned():
            raise TaskAbandoned
        rows = self.spans[span]
        ahead = self._ahead.pop(rows, None)
        self._read_ahead()

        def load() -> D:
            # If the read-ahead has not started, cancel it and read on this thread.
            return decoder(self.source.read(rows) if ahead is None or ahead.cancel() else ahead.result())

        return self.cache.get((self.source.key(rows), decoder.key), load, self.job, self.round)

    def derived(self, span: int, key: Hashable, compute: Callable[[], D]) -> D:
        return self.cache.get(
            (self.source.key(self.spans[span]), self.job, key), compute, self.job, self.round
        )

    def expect(self, spans: Sequence[int], decoder: Decoder[Decoded]) -> None:
        if self.readers:
            key, wanted = decoder.key, (self.spans[span] for span in spans)
            self._expected = deque(rows for rows in wanted if (self.source.key(rows), key) not in self.cache)
            self._ahead = {}
            self._read_ahead()

    def _read_ahead(self) -> None:
        while self.readers and self._expected and len(self._ahead) < READ_AHEAD:
            rows = self._expected.popleft()
            self._ahead[rows] = self.readers.submit(self.source.read, rows)
