"""A task's way to its rows."""

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from bigs.engine.cache import SpanCache
from bigs.engine.protocol import Decoded, Decoder
from bigs.table.records import Records
from bigs.table.table import Span

D = TypeVar("D", bound=Decoded)

READ_AHEAD = 2


class Abandoned(BaseException):
    """Ends a task whose result no one wants. Not an `Exception`, so that programs let it through."""


def rows_of(block: Records, span: Span) -> Records:
    """A part of a block is copied, or it would keep the whole block in memory."""
    part = block.slice(span.start, span.stop)
    return part if part is block else Records(*(array.copy() for array in vars(part).values()))


@dataclass
class CachedPartition:
    index: int
    spans: Sequence[Span]
    identify: Callable[[Span], Hashable]
    """Equal for spans of the same rows, in any job."""
    fetch: Callable[[Span], Records]
    cache: SpanCache
    job: Hashable
    round: int
    is_abandoned: Callable[[], bool]
    readers: ThreadPoolExecutor | None = None
    """Where to read ahead, if fetching is slow enough for that to pay."""
    _expected: deque[Span] = field(default_factory=deque)
    _ahead: dict[Span, Future[Records]] = field(default_factory=dict)

    def read(self, span: int, decoder: Decoder[D]) -> D:
        if self.is_abandoned():
            raise Abandoned
        rows = self.spans[span]
        ahead = self._ahead.pop(rows, None)
        self._read_ahead()

        def load() -> D:
            # A read that has not begun is as quickly done here.
            return decoder(self.fetch(rows) if ahead is None or ahead.cancel() else ahead.result())

        return self.cache.get((self.identify(rows), decoder.key), load, self.job, self.round)

    def expect(self, spans: Sequence[int], decoder: Decoder[Decoded]) -> None:
        if self.readers:
            key, wanted = decoder.key, (self.spans[span] for span in spans)
            self._expected = deque(rows for rows in wanted if (self.identify(rows), key) not in self.cache)
            self._ahead = {}
            self._read_ahead()

    def _read_ahead(self) -> None:
        while self.readers and self._expected and len(self._ahead) < READ_AHEAD:
            rows = self._expected.popleft()
            self._ahead[rows] = self.readers.submit(self.fetch, rows)
