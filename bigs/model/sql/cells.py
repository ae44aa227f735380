"""Reading a table's cells in SQL as the readers do, whatever type the table gives their column."""

import re

from bigs.features.terms import Calendar, Date, Number, Term
from bigs.model.formula import category_spellings, missing_numbers, without_zero_decimals
from bigs.model.sql.dialects import number
from bigs.model.sql.query import Query
from bigs.table.booleans import TRUTH
from bigs.table.schema import MISSING_NUMBERS, Schema

_FIELDS = {"%Y": 4, "%m": 2, "%d": 2}
_SECONDS_BEFORE_1970 = 62_135_596_800.0
"""From the first day of the year 1, a Monday."""


class Cells:
    def __init__(self, query: Query, schema: Schema) -> None:
        self._query, self._sql, self._schema = query, query.dialect, schema
        self._columns = {column.name: column for column in schema.columns}
        self._missing = [*MISSING_NUMBERS, *map(str.lower, schema.missing)]

    def number(self, name: str) -> str:
        """A double, or NULL where it is missing."""
        sql, cell = self._sql, self._query.column(name)
        text = f"lower(trim(CAST({cell} AS TEXT)))"
        cases = f"WHEN {cell} IS NULL OR {text} IN ({sql.texts(self._missing)}) THEN NULL"
        if name in self._columns and self._columns[name].is_boolean:
            for truth in (0, 1):
                spellings = sql.texts(word for word in TRUTH if TRUTH[word] == truth)
                cases += f" WHEN {text} IN ({spellings}) THEN {truth}"
        else:
            # A model of format 1 does not know which of its columns are booleans.
            cases += f" WHEN {text} = 'true' THEN 1 WHEN {text} = 'false' THEN 0"
        value = f"CASE {cases} ELSE {sql.as_number(cell, self._failure(name, 'a number', cell))} END"
        for code in missing_numbers(self._schema):
            value = f"nullif({value}, {sql.infinity if code == float('inf') else number(code)})"
        return self._query.let(value)

    def feature(self, term: Number) -> str:
        """Less its origin, and rounded to the 24 bits of float32 by Veltkamp's splitting."""
        x = self._date(term.column)[2] if isinstance(term, Date) else self.number(term.column)
        x = f"({x} - {number(term.origin)})" if term.origin else x
        return self._query.let(f"{x} * {2**29 + 1} - ({x} * {2**29 + 1} - {x})")

    def level(self, term: Term) -> str:
        """The index of the row's category, or the term's width if it has none."""
        sql, let = self._sql, self._query.let
        if isinstance(term, Calendar):
            text, clock, _ = self._date(term.column)
            hours = sql.floor(f"({clock} + {number(_SECONDS_BEFORE_1970)}) / 3600")
            parts = {
                "month": f"CAST(substr({text}, 6, 2) AS INTEGER) - 1",
                "weekday": f"{sql.floor(f'{hours} / 24')} % 7",
                "hour": f"{hours} % 24",
            }
            return let(f"coalesce({parts[term.part]}, {term.width})")
        text = let(f"coalesce({sql.trimmed(self._query.column(term.column))}, '')")
        spellings = category_spellings(term, self._schema)
        plain = {without_zero_decimals(spelling): index for spelling, index in spellings.items()}
        if len(plain) < len(spellings):
            bare = f"rtrim({text}, '0')"
            is_whole = f"{text} LIKE '_%.%0' AND ltrim({bare}, '-0123456789') = '.'"
            text = let(f"CASE WHEN {is_whole} THEN rtrim({bare}, '.') ELSE {text} END")
        return let(sql.lookup(text, plain, term.width))

    def _date(self, name: str) -> tuple[str, str, str]:
        """Its ISO text, and its seconds since 1970 by its own clock and in UTC."""
        sql, let = self._sql, self._query.let
        cell = sql.trimmed(self._query.column(name))
        missing = sql.texts([*self._missing, "nat", *(f"{mark} 00:00:00" for mark in self._schema.missing)])
        written = let(f"CASE WHEN lower({cell}) NOT IN ({missing}) THEN {cell} END")
        text = let(self._as_iso(written, self._columns[name].date_format or ""))
        failure = self._failure(name, "an ISO date", written)
        zone = f"ltrim(substr({text}, 17), '0123456789:. ')"
        seconds = sql.seconds(f"trim(substr({text}, 1, length({text}) - length({zone})))")
        # Left to itself, an engine would guess the order of the day and the month.
        iso = f"CASE WHEN {text} LIKE '____-__-__%' THEN {seconds} END"
        clock = let(f"CASE WHEN {text} IS NOT NULL THEN coalesce({iso}, {failure}) END")
        minutes = (
            f"CAST(substr({zone}, 2, 2) AS INTEGER) * 60 "
            f"+ CAST('0' || substr(replace({zone}, ':', ''), 4, 2) AS INTEGER)"
        )
        ahead = (
            f"CASE WHEN {text} IS NULL OR {zone} IN ('', 'Z', 'UTC', 'GMT') THEN 0 "
            f"WHEN {zone} LIKE '+%' THEN {minutes} WHEN {zone} LIKE '-%' THEN -({minutes}) ELSE {failure} END"
        )
        return text, clock, let(f"{clock} - 60 * {ahead}")

    def _as_iso(self, text: str, date_format: str) -> str:
        """Rearranges a date that is written as in training, if that has digits in fixed places."""
        if date_format == "%H:%M":
            return f"CASE WHEN {text} LIKE '__:__%' THEN '1970-01-01 ' || {text} ELSE {text} END"
        if date_format == "%Y-%m":
            return f"CASE WHEN {text} LIKE '____-__' THEN {text} || '-01' ELSE {text} END"
        pieces = re.findall(r"%.|.", date_format)
        if date_format == "%Y-%m-%d" or sorted(p for p in pieces if p not in "-/. ") != sorted(_FIELDS):
            return text
        pattern, fields = "", {}
        for piece in pieces:
            if piece in _FIELDS:
                fields[piece] = f"substr({text}, {len(pattern) + 1}, {_FIELDS[piece]})"
            pattern += "_" * _FIELDS[piece] if piece in _FIELDS else piece
        iso = " || '-' || ".join(fields[field] for field in _FIELDS)
        is_written_so = f"{text} LIKE '{pattern}%'"
        if pattern != "____-__-__":
            is_written_so += f" AND {text} NOT LIKE '____-__-__%'"
        time = f"substr({text}, {len(pattern) + 1})"
        time = self._with_colons(time) if date_format == "%Y%m%d" else time
        return f"CASE WHEN {is_written_so} THEN {iso} || {time} ELSE {text} END"

    def _with_colons(self, time: str) -> str:
        """What follows a date with no separators may have none either, as in 20141013T093000."""
        time = self._query.let(f"ltrim({time}, 'T ')")
        minutes = f"' ' || substr({time}, 1, 2) || ':' || substr({time}, 3, 2)"
        return (
            f"CASE WHEN {time} = '' THEN '' WHEN {time} LIKE '__:%' THEN ' ' || {time} "
            f"WHEN substr({time}, 5, 1) BETWEEN '0' AND '9' THEN {minutes} || ':' || substr({time}, 5) "
            f"ELSE {minutes} || substr({time}, 5) END"
        )

    def _failure(self, name: str, wanted: str, cell: str) -> str:
        return self._sql.failure(f"{self._sql.text(f'Column {name} needs {wanted}, not ')} || {cell}")
