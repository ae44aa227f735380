"""Reading dates from their text in SQL. An engine's cast would guess at a day's place, or heed the session."""

import re
from string import ascii_lowercase, digits
from typing import NamedTuple

from bigs.data.calendar import PARTS
from bigs.data.date_parts import SECONDS, UNITS
from bigs.data.schema import Column
from bigs.errors import BigsError
from bigs.model.sql.dialects import Dialect, number
from bigs.model.sql.query import Query
from bigs.model.time_zones import DAY, transitions_of

_ISO, _UNIX = "%Y-%m-%d", "%s"
SECONDS_BEFORE_1970 = number(62_135_596_800)
"""From the first day of the year 1, a Monday."""
_SYNONYMS = {
    "%F": _ISO,
    "%D": "%m/%d/%y",
    "%T": "%H:%M:%S",
    "%R": "%H:%M",
    "%e": "%d",
    "%I": "%H",
    "%b": "%B",
}
_FIELDS: dict[str, tuple[str, int | None]] = {
    "%Y": (digits, 4),
    **dict.fromkeys(["%y", "%m", "%d", "%H", "%M", "%S"], (digits, 2)),
    **dict.fromkeys(["%B", "%a", "%A", "%p"], (ascii_lowercase, None)),
    **dict.fromkeys(["%z", "%:z", "%#z"], (digits + "+-:z", None)),
    "%.f": (digits + ".", None),
}
"""The characters of each field of a format, and how many it has at most."""
_CHANGES_AT_ONCE = 20
"""About the root of the number of a zone's changes, which makes for the fewest comparisons."""


class Written(NamedTuple):
    """A date as it is written."""

    clock: str
    """Seconds since 1970 by its clock, or NULL if the text is no date."""
    offset: str
    """The seconds by which that clock is ahead of UTC, or NULL if it does not say."""


def can_read(column: Column) -> bool:
    """Whether SQL reads text as in training, and not just ISO text."""
    pieces = _pieces(column.date_format or _ISO)
    return pieces == [_UNIX] or all(piece in _FIELDS or len(piece) == 1 for piece in pieces)


def read_date(query: Query, column: Column, text: str) -> Written:
    """`text` is in lower case: ISO text, or in the column's format."""
    sql, let = query.dialect, query.let
    if (column.date_format or "").startswith("%Y-%d-"):
        raise BigsError(
            f'SQL cannot tell the dates of column "{column.name}", written as {column.date_format}, from ISO '
            "dates. Write them with the month before the day, and train again."
        )
    fields, rest = _scanned(query, _as_iso(query, column, text), _ISO)
    year, month, day = (_integer(fields[field]) for field in ("%Y", "%m", "%d"))
    is_date = f"{year} >= 100 AND {month} BETWEEN 1 AND 12"
    days = let(f"CASE WHEN {is_date} THEN {sql.days_before(year, month)} + {day} - 1 END")
    time = _read_time(query, rest)
    seconds = f"{days} * {number(DAY)} - {SECONDS_BEFORE_1970} + {time.clock}"
    clock = f"CASE WHEN {sql.month(days)} = {month} THEN {seconds} END"
    if column.date_format == _UNIX:
        clock = f"coalesce({clock}, {sql.parsed_number(text)})"
    return Written(let(clock), time.offset)


def composed_date(query: Query, parts: dict[str, str]) -> str:
    """Unix seconds from the doubles of each unit, or NULL if they make no date."""
    sql, let = query.dialect, query.let
    whole = {}
    for unit, value in parts.items():
        within = let(f"CASE WHEN {value} BETWEEN {UNITS[unit][0]} AND {UNITS[unit][-1]} THEN {value} END")
        whole[unit] = let(
            f"CASE WHEN {within} = CAST({within} AS INTEGER) THEN CAST({within} AS INTEGER) END"
        )
    month = whole.get("month") or let(f"{whole['quarter']} * 3 - 2")
    days = let(f"{sql.days_before(whole['year'], month)} + {whole.get('day', 1)} - 1")
    time = "".join(f" + {whole[unit]} * {SECONDS[unit]}" for unit in ("hour", "minute") if unit in whole)
    seconds = f"{days} * {number(DAY)} - {SECONDS_BEFORE_1970}{time}"
    # SQLite writes a missing year as 0.
    return let(f"CASE WHEN {whole['year']} > 0 AND {sql.month(days)} = {month} THEN {seconds} END")


def instant_and_clock(query: Query, date: Written, zone: str | None) -> tuple[str, str]:
    """Unix seconds, and the same on the clock that gives the month, weekday and hour."""
    let = query.let
    seconds = let(f"{date.clock} - coalesce({date.offset}, 0)")
    if zone is None:
        return seconds, date.clock
    # For a date with no zone, this is the offset some hours off, which leads to the right one.
    ahead = let(_offset_at(seconds, zone))
    guess = let(f"{seconds} - {ahead}")
    instant = f"CASE WHEN {date.offset} IS NULL THEN {seconds} - {_offset_at(guess, zone)} ELSE {seconds} END"
    return let(instant), let(f"CASE WHEN {date.offset} IS NULL THEN {seconds} ELSE {seconds} + {ahead} END")


def calendar_part(sql: Dialect, clock: str, part: str) -> str:
    """From 0."""
    hours, days = (sql.floor(f"({clock} + {SECONDS_BEFORE_1970}) / {unit}") for unit in (3600, DAY))
    return {"month": f"{sql.month(days)} - 1", "weekday": f"{days} % 7", "hour": f"{hours} % 24"}[part]


def _offset_at(instant: str, zone: str) -> str:
    def chosen(starts: list[int], values: list[str]) -> str:
        cases = "".join(
            f"WHEN {instant} < {start} THEN {value} " for start, value in zip(starts, values, strict=False)
        )
        return f"CASE {cases}ELSE {values[-1]} END" if cases else values[-1]

    starts, offsets = transitions_of(zone)
    size = _CHANGES_AT_ONCE
    groups = [
        chosen(starts[first : first + size - 1], list(map(str, offsets[first : first + size])))
        for first in range(0, len(offsets), size)
    ]
    return f"({chosen(starts[size - 1 :: size], groups)})"


def _pieces(date_format: str) -> list[str]:
    for short, full in _SYNONYMS.items():
        date_format = date_format.replace(short, full)
    return re.findall(r"%[.:#]?.|.", date_format)


def _leading(text: str, characters: str, most: int | None = None) -> tuple[str, str]:
    """The run of these characters that starts the text, and what follows it."""
    head = f"substr({text}, 1, {most})" if most else text
    length = f"length({head}) - length(ltrim({head}, '{characters}'))"
    return f"substr({text}, 1, {length})", f"substr({text}, 1 + {length})"


def _integer(text: str) -> str:
    return f"CAST(nullif({text}, '') AS INTEGER)"


def _scanned(query: Query, text: str, date_format: str) -> tuple[dict[str, str], str]:
    """The text of each field, and what follows the last. That is NULL if the text does not fit the format."""
    fields = {}
    for piece in _pieces(date_format):
        if piece in _FIELDS:
            field, text = _leading(query.let(text), *_FIELDS[piece])
            fields[piece] = query.let(field)
        elif piece == " ":
            text = f"ltrim({text})"
        else:
            mark = query.dialect.text(piece.lower())
            text = f"CASE WHEN substr({text}, 1, 1) = {mark} THEN substr({text}, 2) END"
    return fields, query.let(text)


def _as_iso(query: Query, column: Column, text: str) -> str:
    if column.date_format in (None, _ISO, _UNIX) or not can_read(column):
        return text
    assert column.date_format
    if column.is_time_of_day:
        return f"CASE WHEN {text} LIKE '____-%' THEN {text} ELSE '1970-01-01 ' || {text} END"
    fields, rest = _scanned(query, text, column.date_format)
    year, month, day = (fields.get(field, "'1'") for field in ("%Y", "%m", "%d"))
    if short := fields.get("%y"):
        year = (
            f"CASE WHEN length({short}) < 2 THEN NULL WHEN {short} < '70' THEN '20' ELSE '19' END || {short}"
        )
    if name := fields.get("%B"):
        cases = " ".join(f"WHEN '{word.lower()}' THEN '{at}'" for at, word in enumerate(PARTS["month"], 1))
        month = f"CASE substr({name}, 1, 3) {cases} END"
    parts = [year, "'-'", month, "'-'", day]
    if "%H" in fields:
        parts += ["' '", fields["%H"], "':'", fields.get("%M", "'0'"), "':'", fields.get("%S", "'0'")]
    parts += [fields[field] for field in ("%.f", "%p", "%z", "%:z", "%#z") if field in fields]
    # A column of reals has 20240131.0.
    parts.append(f"CASE WHEN {rest} = '.0' THEN '' ELSE {rest} END")
    return f"CASE WHEN {text} LIKE '____-__-__%' THEN {text} ELSE {' || '.join(parts)} END"


def _read_time(query: Query, text: str) -> Written:
    """What follows a date: nothing, or a time with or without colons, and then AM, PM or a zone."""
    sql, let = query.dialect, query.let
    hour, rest = map(let, _leading(f"ltrim({text}, 't _-')", digits, 2))
    minute, rest = map(let, _leading(f"ltrim({rest}, ':')", digits, 2))
    second, rest = _leading(f"ltrim({rest}, ':')", digits + ".")
    second, suffix = let(f"'0' || {second}"), let(f"replace(trim({rest}), ':', '')")
    hour, minute, second = _integer(hour), _integer(minute), sql.parsed_number(second)
    size = " + ".join(
        f"CAST('0' || substr({suffix}, {place}, 2) AS INTEGER) * {unit}"
        for place, unit in ((2, 3600), (4, 60), (6, 1))
    )
    offset = let(
        f"CASE WHEN {suffix} IN ('z', 'utc', 'gmt') THEN 0 WHEN length({suffix}) IN (3, 5, 7) "
        f"THEN CASE rtrim({suffix}, '{digits}') WHEN '+' THEN {size} WHEN '-' THEN -({size}) END END"
    )
    hours = (
        f"CASE WHEN {suffix} = '' OR {offset} IS NOT NULL THEN {hour} "
        f"WHEN {hour} BETWEEN 1 AND 12 THEN {hour} % 12 + CASE {suffix} WHEN 'am' THEN 0 WHEN 'pm' THEN 12 END END"
    )
    seconds = (
        f"CASE WHEN {text} = '' THEN 0 WHEN {hour} < 24 AND {minute} < 60 AND {second} < 61 "
        f"THEN {hours} * 3600 + {minute} * 60 + {second} END"
    )
    return Written(let(seconds), offset)
