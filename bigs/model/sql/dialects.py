"""What SQLite, PostgreSQL and DuckDB each write in their own way."""

import json
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from bigs.data.schema import tidied
from bigs.errors import BigsError

_FEW_KEYS = 200
"""Up to this many, comparing a cell with each is quick enough."""
_GROUP = 32
"""Operands in one bracket. SQLite and DuckDB nest at most 1,000 operators, and SQLite passes 127 arguments."""
_NUMBER = "^[-+]?(([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-9]+)?|inf|infinity)$"
_JULIAN_DAY_OF_YEAR_1 = 1721425.5

Results = list[tuple[str, str]]
"""A name and an expression for each column."""
Steps = Callable[[list[str]], str]
"""The SELECT of these expressions, after the steps that they need."""


def number(value: float) -> str:
    """With an exponent, without which it would be an integer or a decimal."""
    if math.isinf(value):
        return "9e999" if value > 0 else "-9e999"
    text = repr(float(value))
    return text if "e" in text else f"{text}e0"


def identifier(name: str) -> str:
    return '"' + _checked(name).replace('"', '""') + '"'


def total(terms: Sequence[str], separator: str = " + ") -> str:
    if len(terms) > _GROUP:
        return total([total(group, separator) for group in _groups(terms)], separator)
    return f"({separator.join(terms)})"


def selected(results: Results) -> str:
    return ",\n  ".join(f"{expression} AS {identifier(name)}" for name, expression in results)


def _spellings(name: str) -> list[str]:
    return list(dict.fromkeys([tidied(name), unicodedata.normalize("NFD", tidied(name))]))


def _groups(items: Sequence[str]) -> list[Sequence[str]]:
    return [items[start : start + _GROUP] for start in range(0, len(items), _GROUP)]


def _checked(text: str) -> str:
    if "\0" in text:
        raise BigsError(f"SQL cannot hold the NUL character in {text!r}. Remove it, and train again.")
    return text


class Dialect:
    name: str
    max_columns: float = math.inf
    fence = ""
    """Keeps the planner from copying a step's expressions into each of their uses."""
    greatest_function = "greatest"

    def text(self, value: str) -> str:
        return "'" + _checked(value).replace("'", "''") + "'"

    def texts(self, values: Iterable[str]) -> str:
        return ", ".join(map(self.text, dict.fromkeys(values)))

    def identity(self, name: str) -> bytes:
        """Equal for names that the engine takes for the same."""
        return name.encode().lower()

    def double(self, value: float) -> str:
        return f"CAST('{value!r}' AS DOUBLE PRECISION)"

    def cell(self, name: str, is_exact: bool, let: Callable[[str], str]) -> str:
        """Unless `is_exact`, the table may spell the name with other spaces or in another case."""
        # SQLite reads an unknown name as text, unless it is qualified.
        return f"t.{identifier(name)}"

    def first_source(self, table: str) -> str:
        """The FROM of the first step. It has none if it is run for each row of the table."""
        return ""

    def statement(self, table: str, kept: Results, results: Results, steps: Steps) -> str:
        """A filter on a kept column must reach the table, which it cannot do through a fence."""
        raise NotImplementedError

    def is_number(self, cell: str) -> str:
        """By its type."""
        raise NotImplementedError

    def as_number(self, cell: str) -> str:
        """A cell that `is_number` as a double, with NULL for NaN."""
        return f"nullif(CAST({self.as_text(cell)} AS DOUBLE PRECISION), {self.double(math.nan)})"

    def as_text(self, cell: str) -> str:
        """A date is in ISO form."""
        return f"CAST({cell} AS TEXT)"

    def parsed_number(self, text: str) -> str:
        """NULL if the text is no number."""
        return f"CASE WHEN lower({text}) ~ '{_NUMBER}' THEN CAST({text} AS DOUBLE PRECISION) END"

    def stripped_parts(self, text: str, separator: str, padding: str) -> str:
        """The text without the padding round each of its parts."""
        pattern = f"[{re.escape(padding)}]*{re.escape(separator)}[{re.escape(padding)}]*"
        stripped = f"trim({text}, {self.text(padding)})"
        return f"regexp_replace({stripped}, {self.text(pattern)}, {self.text(separator)}, 'g')"

    def character(self, code: int) -> str:
        return f"chr({code})"

    def floor(self, value: str, type: str = "INTEGER") -> str:
        """As an integer, of a value that is not negative."""
        return f"CAST(floor({value}) AS {type})"

    def quotient(self, whole: str, divisor: str) -> str:
        """Of integers, without the remainder."""
        return f"({whole} / {divisor})"

    def with_commas(self, whole: str) -> str:
        return f"printf('%,d', {whole})"

    def iso_date(self, days: str) -> str:
        """Of the day that is so many after the first of the year 1."""
        return f"CAST(DATE '0001-01-01' + {days} AS TEXT)"

    def greatest(self, values: Sequence[str]) -> str:
        if len(values) > _GROUP:
            return self.greatest([self.greatest(group) for group in _groups(values)])
        return values[0] if len(values) == 1 else f"{self.greatest_function}({', '.join(values)})"

    def days_before(self, year: str, month: str) -> str:
        """From the start of the year 1 to that of the month."""
        return f"CAST(make_date({year}, {month}, 1) - DATE '0001-01-01' AS INTEGER)"

    def month(self, days: str) -> str:
        """From 1, of the day that is so many after the first of the year 1."""
        return f"CAST(extract(month FROM DATE '0001-01-01' + {days}) AS INTEGER)"

    def failure(self, message: str) -> str:
        """A number that stops the query when it is evaluated, with this expression's text."""
        raise NotImplementedError

    def element(self, values: Sequence[str], index: str) -> str:
        """One of these numbers, from 0. A CASE would be slow to plan and to run."""
        raise NotImplementedError

    def lookup(self, cell: str, indices: dict[str, int], default: str) -> str:
        if len(indices) > _FEW_KEYS:
            return f"coalesce({self._search(cell, indices)}, {default})"
        cases = " ".join(f"WHEN {self.text(key)} THEN {index}" for key, index in indices.items())
        return f"CASE {cell} {cases} ELSE {default} END"

    def _search(self, cell: str, indices: dict[str, int]) -> str:
        raise NotImplementedError


class Sqlite(Dialect):
    name, max_columns = "sqlite", 2000
    fence, greatest_function = " LIMIT -1 OFFSET 0", "max"

    def double(self, value: float) -> str:
        return number(value)

    def statement(self, table: str, kept: Results, results: Results, steps: Steps) -> str:
        if len(results) == 1:
            ((name, expression),) = results
            return f"SELECT\n  {selected([*kept, (name, f'({steps([expression])})')])}\nFROM {table} AS t"
        # A subquery gives one value, and only a function can be joined to each row. So the results pass as JSON.
        items = total([f"json_quote({expression})" for _, expression in results], " || ',' || ")
        unpacked = [(name, f"json_extract(r.value, '$[{at}]')") for at, (name, _) in enumerate(results)]
        packed = steps([f"'[[' || {items} || ']]'"])
        return f"SELECT\n  {selected(kept + unpacked)}\nFROM {table} AS t, json_each(({packed})) AS r"

    def is_number(self, cell: str) -> str:
        return f"typeof({cell}) IN ('integer', 'real')"

    def as_number(self, cell: str) -> str:
        return f"CAST({cell} AS REAL)"

    def stripped_parts(self, text: str, separator: str, padding: str) -> str:
        parts = f"""'[' || replace(json_quote({text}), {self.text(separator)}, '","') || ']'"""
        joined = f"group_concat(trim(value, {self.text(padding)}), {self.text(separator)})"
        return f"(SELECT {joined} FROM json_each({parts}))"

    def character(self, code: int) -> str:
        return f"char({code})"

    def floor(self, value: str, type: str = "INTEGER") -> str:
        return f"CAST({value} AS {type})"

    def iso_date(self, days: str) -> str:
        return f"date({days} + {_JULIAN_DAY_OF_YEAR_1})"

    def parsed_number(self, text: str) -> str:
        # A cast makes 0 of any text. The comparison converts only text that is a number.
        return f"CASE WHEN CAST({text} AS REAL) = {text} THEN CAST({text} AS REAL) END"

    def days_before(self, year: str, month: str) -> str:
        return f"(julianday(printf('%04d-%02d-01', {year}, {month})) - {_JULIAN_DAY_OF_YEAR_1})"

    def month(self, days: str) -> str:
        return f"CAST(strftime('%m', {days} + {_JULIAN_DAY_OF_YEAR_1}) AS INTEGER)"

    def failure(self, message: str) -> str:
        # Outside a trigger, only a wrong JSON path raises an error with text of our own.
        return f"json_extract('0', {message})"

    def element(self, values: Sequence[str], index: str) -> str:
        # There are no arrays. A blob is cut without a scan, and has 1 or 2 bytes to a character.
        width = max(map(len, values)) + 1
        packed = "".join(value.ljust(width) for value in values)
        size = f"{width} * length(CAST(' ' AS BLOB))"
        return (
            f"CAST(CAST(substr(CAST('{packed}' AS BLOB), 1 + ({index}) * ({size}), {size}) AS TEXT) AS REAL)"
        )

    def _search(self, cell: str, indices: dict[str, int]) -> str:
        by_ending = defaultdict(list)
        for key, index in indices.items():
            # SQLite compares each bare constant with all the others while it plans, but not a call.
            by_ending[key[-2:]].append(f"WHEN trim({self.text(key)}) THEN {index}")
        cases = (
            f"WHEN {self.text(end)} THEN CASE {cell} {' '.join(whens)} END"
            for end, whens in by_ending.items()
        )
        return f"CASE substr({cell}, -2) {' '.join(cases)} END"


class Postgresql(Dialect):
    name, max_columns, fence = "postgresql", 1600, " OFFSET 0"

    def text(self, value: str) -> str:
        # In a plain string, a server's setting decides what a backslash means.
        return "E" + super().text(value.replace("\\", "\\\\")) if "\\" in value else super().text(value)

    def with_commas(self, whole: str) -> str:
        return f"to_char({whole}, 'FM9,999,999,999,999,999')"

    def iso_date(self, days: str) -> str:
        return f"to_char(CAST(DATE '0001-01-01' + {days} AS TIMESTAMP), 'YYYY-MM-DD')"

    def identity(self, name: str) -> bytes:
        return name.encode()[:63].decode(errors="ignore").encode()

    def cell(self, name: str, is_exact: bool, let: Callable[[str], str]) -> str:
        # As JSON, a row can be read by names that are found at run time, and its dates heed no DateStyle.
        spellings = [self.text(self.identity(spelling).decode()) for spelling in _spellings(name)]
        compared = "tidied" if is_exact else "lower(tidied)"
        wanted = ", ".join(text if is_exact else f"lower({text})" for text in spellings)
        # The count keeps the planner from evaluating the failure in advance.
        failure = self.failure(f"{self.text(f'The table needs one column {name}, not ')} || count(*)")
        exact = f"min(name) FILTER (WHERE name = {spellings[0]})"
        found = f"coalesce({exact}, CASE count(*) WHEN 1 THEN min(name) ELSE CAST({failure} AS TEXT) END)"
        key = f'(SELECT {found} FROM "column names" WHERE {compared} IN ({wanted}))'
        return f"{let('to_jsonb(t.*)')} -> {key}"

    def statement(self, table: str, kept: Results, results: Results, steps: Steps) -> str:
        spaces = "'[[:space:]' || chr(160) || ']+'"
        nulls = f"SELECT t.* FROM (SELECT) AS one LEFT JOIN {table} AS t ON false"
        names = (
            f"SELECT name, trim(regexp_replace(name, {spaces}, ' ', 'g')) AS tidied\n"
            f"FROM jsonb_object_keys((SELECT to_jsonb(n.*) FROM ({nulls}) AS n)) AS name"
        )
        scored = steps([f"{expression} AS r{at}" for at, (_, expression) in enumerate(results)])
        named = [(name, f"r.r{at}") for at, (name, _) in enumerate(results)]
        return (
            f'WITH "column names" AS MATERIALIZED (\n{names}\n)\n'
            f"SELECT\n  {selected(kept + named)}\nFROM {table} AS t, LATERAL ({scored}) AS r"
        )

    def is_number(self, cell: str) -> str:
        return f"""(jsonb_typeof({cell}) = 'number' OR {cell} = '"NaN"')"""

    def as_text(self, cell: str) -> str:
        return f"({cell} #>> '{{}}')"

    def failure(self, message: str) -> str:
        return f"CAST({message} AS DOUBLE PRECISION)"

    def element(self, values: Sequence[str], index: str) -> str:
        return f"(CAST('{{{','.join(values)}}}' AS DOUBLE PRECISION[]))[1 + {index}]"

    def _search(self, cell: str, indices: dict[str, int]) -> str:
        document = json.dumps({_checked(key): index for key, index in indices.items()}, ensure_ascii=False)
        return f"CAST(CAST({self.text(document)} AS JSONB) ->> {cell} AS INTEGER)"


class Duckdb(Dialect):
    name = "duckdb"

    def quotient(self, whole: str, divisor: str) -> str:
        return f"({whole} // {divisor})"

    def cell(self, name: str, is_exact: bool, let: Callable[[str], str]) -> str:
        if is_exact:
            return super().cell(name, is_exact, let)
        space = r"[\s\pZ]"
        names = "|".join(
            f"{space}+".join(map(re.escape, spelling.split(" "))) for spelling in _spellings(name)
        )
        return f"COLUMNS({self.text(f'(?i)^{space}*({names}){space}*$')})"

    def first_source(self, table: str) -> str:
        return f"\nFROM {table} AS t"

    def statement(self, table: str, kept: Results, results: Results, steps: Steps) -> str:
        return steps([selected([result]) for result in kept + results])

    def is_number(self, cell: str) -> str:
        return f"regexp_full_match(typeof({cell}), '[A-Z]*INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL[(0-9,)]*')"

    def as_number(self, cell: str) -> str:
        return f"nullif(CAST({cell} AS DOUBLE), {self.double(math.nan)})"

    def failure(self, message: str) -> str:
        return f"error({message})"

    def element(self, values: Sequence[str], index: str) -> str:
        return f"(CAST('[{','.join(values)}]' AS DOUBLE[]))[1 + {index}]"

    def _search(self, cell: str, indices: dict[str, int]) -> str:
        place = f"list_position([{self.texts(indices)}], {cell}) - 1"
        return f"CAST({self.element(list(map(str, indices.values())), place)} AS INTEGER)"


DIALECTS = {dialect.name: dialect for dialect in (Sqlite(), Postgresql(), Duckdb())}
