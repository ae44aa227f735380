"""A task's way to its rows."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from bigs.engine.cache import SpanCache
from bigs.model.protocol import Decoded, Decoder
from bigs.model.records import Records
from bigs.model.table import Span

D = TypeVar("D", bound=Decoded)


class Abandoned(BaseException):
    """Ends a task whose result no one wants. Not an `Exception`, so that programs let it through."""


def rows_of(block: Records, span: Span) -> Records:
    """A part of a block is copied, or it would keep the whole block in memory."""
    part = block.slice(span.start, span.stop)
    return part if part is block else Records(*(array.copy() for array in vars(part).values()))


@dataclass(frozen=True)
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

    def read(self, span: int, decoder: Decoder[D]) -> D:
        if self.is_abandoned():
            raise Abandoned
        rows = self.spans[span]
        key = self.identify(rows), decoder.key
        return self.cache.get(key, lambda: decoder(self.fetch(rows)), self.job, self.round)

    def expect(self, spans: Sequence[int], decoder: Decoder[Decoded]) -> None:
        pass
