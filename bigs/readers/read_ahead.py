"""Overlapping the stages of an import."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from bigs.errors import BigsError

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_ahead(function: Callable[[Item], Result], items: Iterable[Item], ahead: int) -> Iterator[Result]:
    """`map`, with threads working on the next `ahead` items while the caller uses a result."""
    with ThreadPoolExecutor(ahead) as pool:
        yield from map_ahead_in(pool, function, items, ahead)


def map_ahead_in(
    pool: ThreadPoolExecutor, function: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    pending: deque[Future[Result]] = deque()
    fault = None
    remaining = iter(items)
    while True:
        try:
            pending.append(pool.submit(function, next(remaining)))
        except StopIteration:
            break
        except BigsError as error:
            fault = error  # Raised in its turn, so that the first fault of a file is the one reported.
            break
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
    if fault:
        raise fault
