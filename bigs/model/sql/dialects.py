"""What SQLite, PostgreSQL and DuckDB each write in their own way."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from bigs.errors import BigsError

_FEW_KEYS = 200
"""Up to this many, comparing a cell with each is quick enough."""
_GROUP = 32
"""Operands in one bracket. SQLite and DuckDB nest at most 1,000 operators, and SQLite passes 127 arguments."""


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
    infinity = "CAST('Infinity' AS DOUBLE PRECISION)"

    def text(self, value: str) -> str:
        return "'" + _checked(value).replace("'", "''") + "'"

    def texts(self, values: Iterable[str]) -> str:
        return ", ".join(map(self.text, dict.fromkeys(values)))

    def identity(self, name: str) -> bytes:
        """Equal for names that the engine takes for the same."""
        return name.encode().lower()

    def trimmed(self, cell: str) -> str:
        """The cell as text, whatever its type, without padding."""
        spaces = " || ".join(["' '", *map(self.character, (9, 10, 13, 160))])
        return f"trim(CAST({cell} AS TEXT), {spaces})"

    def character(self, code: int) -> str:
        return f"chr({code})"

    def floor(self, value: str) -> str:
        """As an integer, of a value that is not negative."""
        return f"CAST(floor({value}) AS INTEGER)"

    def greatest(self, values: Sequence[str]) -> str:
        if len(values) > _GROUP:
            return self.greatest([self.greatest(group) for group in _groups(values)])
        return values[0] if len(values) == 1 else f"{self.greatest_function}({', '.join(values)})"

    def as_number(self, cell: str, failure: str) -> str:
        return f"CAST(CAST({cell} AS TEXT) AS DOUBLE PRECISION)"

    def seconds(self, clock: str) -> str:
        """Since 1970, from ISO text without a zone."""
        return f"CAST(extract(epoch FROM CAST({clock} AS TIMESTAMP)) AS DOUBLE PRECISION)"

    def failure(self, message: str) -> str:
        """A number that stops the query when it is evaluated, with this expression's text."""
        raise NotImplementedError

    def element(self, values: Sequence[str], index: str) -> str:
        """One of these numbers, from 0. A CASE would be slow to plan and to run."""
        raise NotImplementedError

    def lookup(self, cell: str, indices: dict[str, int], default: int) -> str:
        if len(indices) > _FEW_KEYS:
            return f"coalesce({self._search(cell, indices)}, {default})"
        cases = " ".join(f"WHEN {self.text(key)} THEN {index}" for key, index in indices.items())
        return f"CASE {cell} {cases} ELSE {default} END"

    def _search(self, cell: str, indices: dict[str, int]) -> str:
        raise NotImplementedError


class Sqlite(Dialect):
    name, max_columns = "sqlite", 2000
    fence, greatest_function, infinity = " LIMIT -1 OFFSET 0", "max", "9e999"

    def character(self, code: int) -> str:
        return f"char({code})"

    def floor(self, value: str) -> str:
        return f"CAST({value} AS INTEGER)"

    def as_number(self, cell: str, failure: str) -> str:
        # A cast makes 0 of any text. The comparison converts only text that is a number.
        is_number = f"CAST({cell} AS REAL) = {cell} OR typeof({cell}) = 'integer'"
        return f"CASE WHEN {is_number} THEN CAST({cell} AS REAL) ELSE {failure} END"

    def seconds(self, clock: str) -> str:
        return f"round((julianday({clock}) - 2440587.5) * 86400000) / 1000"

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
            f"WHEN {self.text(end)} THEN CASE {cell} {' '.join(own)} END" for end, own in by_ending.items()
        )
        return f"CASE substr({cell}, -2) {' '.join(cases)} END"


class Postgresql(Dialect):
    name, max_columns, fence = "postgresql", 1600, " OFFSET 0"

    def text(self, value: str) -> str:
        # In a plain string, a server's setting decides what a backslash means.
        return "E" + super().text(value.replace("\\", "\\\\")) if "\\" in value else super().text(value)

    def identity(self, name: str) -> bytes:
        return name.encode()[:63].decode(errors="ignore").encode()

    def failure(self, message: str) -> str:
        return f"CAST({message} AS DOUBLE PRECISION)"

    def element(self, values: Sequence[str], index: str) -> str:
        return f"(CAST('{{{','.join(values)}}}' AS DOUBLE PRECISION[]))[1 + {index}]"

    def _search(self, cell: str, indices: dict[str, int]) -> str:
        document = json.dumps({_checked(key): index for key, index in indices.items()}, ensure_ascii=False)
        return f"CAST(CAST({self.text(document)} AS JSONB) ->> {cell} AS INTEGER)"


class Duckdb(Dialect):
    name = "duckdb"

    def as_number(self, cell: str, failure: str) -> str:
        return f"CAST({cell} AS DOUBLE)"

    def failure(self, message: str) -> str:
        return f"error({message})"

    def element(self, values: Sequence[str], index: str) -> str:
        return f"(CAST('[{','.join(values)}]' AS DOUBLE[]))[1 + {index}]"

    def _search(self, cell: str, indices: dict[str, int]) -> str:
        place = f"list_position([{self.texts(indices)}], {cell}) - 1"
        return f"CAST({self.element(list(map(str, indices.values())), place)} AS INTEGER)"


DIALECTS = {dialect.name: dialect for dialect in (Sqlite(), Postgresql(), Duckdb())}
