"""A time zone as a table, for runtimes that know no zones."""

from bisect import bisect_left
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

DAY = 86_400
# No zone changed before 1844, and polars, which reads dates for `predict`, lists no change after 2099.
_FIRST, _LAST = (int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) for year in (1844, 2100))


class Transitions(NamedTuple):
    starts: list[int]
    """The Unix seconds at which the clocks change."""
    offsets: list[int]
    """The seconds by which the clock is ahead of UTC: before the first change, and then from each on."""


@cache
def transitions_of(zone: str) -> Transitions:
    """`zone` is a name, or an offset such as +02:00."""
    clock = datetime.strptime(zone, "%z").tzinfo if zone.startswith(("+", "-")) else ZoneInfo(zone)

    def offset_at(instant: int) -> int:
        offset = datetime.fromtimestamp(instant, clock).utcoffset()
        assert offset is not None
        return int(offset.total_seconds())

    starts, offsets = [], [offset_at(_FIRST)]
    for day in range(_FIRST, _LAST, DAY):
        if offset_at(day + DAY) != offsets[-1]:
            second = bisect_left(range(day, day + DAY), True, key=lambda at: offset_at(at) != offsets[-1])
            starts.append(day + second)
            offsets.append(offset_at(day + DAY))
    return Transitions(starts, offsets)
