"""Reading a table's cells in SQL as the readers do, whatever type the table gives their column."""

import re
import unicodedata
from collections.abc import Iterable

from bigs.data.booleans import TRUTH
from bigs.data.schema import MISSING_NUMBERS, TAG_PADDING, Column, NumberForm, Schema
from bigs.model.formula import (
    category_spellings,
    missing_dates,
    missing_numbers,
    with_float32,
    without_zero_decimals,
)
from bigs.model.sql.dates import calendar_part, can_read, composed_date, instant_and_clock, read_date
from bigs.model.sql.dialects import number
from bigs.model.sql.query import Query
from bigs.model.terms.plain import Calendar, Date, Flag, Number
from bigs.model.terms.term import Term

_WHITE_SPACE = (
    *range(9, 14),
    32,
    0x85,
    0xA0,
    0x1680,
    *range(0x2000, 0x200B),
    0x2028,
    0x2029,
    0x202F,
    0x205F,
    0x3000,
)
"""Unicode's, which the readers strip from a cell."""
_SPACES = " \xa0\u202f\u2009"
_THOUSANDS_SEPARATORS = "'’" + _SPACES
_FLOAT32_MAX = "3.4028235e38"


class Cells:
    def __init__(self, query: Query, schema: Schema) -> None:
        self._query, self._sql, self._schema = query, query.dialect, schema
        self._columns = {column.name: column for column in schema.columns}
        self._missing = self._sql.texts([*MISSING_NUMBERS, *map(str.lower, schema.missing)])

    def number(self, name: str) -> str:
        """A double, or NULL where it is missing."""
        sql, let, cell = self._sql, self._query.let, self._query.cell(name)
        text, failure = self._trimmed(cell), self._failure(name, "a number", sql.as_text(cell))
        # A model of format 1 does not know which of its columns are booleans.
        is_boolean = name in self._columns and self._columns[name].is_boolean
        truths = TRUTH if is_boolean else {"false": 0, "true": 1}
        readings = [*self._readings(name, text), sql.lookup(f"lower({text})", truths, "NULL"), failure]
        value = (
            f"CASE WHEN {sql.is_number(cell)} THEN {sql.as_number(cell)} "
            f"WHEN lower({text}) NOT IN ({self._missing}) THEN coalesce({', '.join(readings)}) END"
        )
        value = let(self._without(value, with_float32(missing_numbers(self._schema))))
        failure = self._failure(
            name, "a number within 3.4e38", f"CAST({value} AS TEXT)", may_be_missing=False
        )
        return let(f"CASE WHEN abs({value}) > {_FLOAT32_MAX} THEN {failure} ELSE {value} END")

    def feature(self, term: Term) -> str:
        """Less its origin, and rounded to the 24 bits of float32 by Veltkamp's splitting."""
        x = self.unrounded(term)
        if isinstance(term, Flag):
            return x
        return self._query.let(f"{x} * {2**29 + 1} - ({x} * {2**29 + 1} - {x})", term.column, "value")

    def unrounded(self, term: Term) -> str:
        """Less its origin."""
        assert isinstance(term, Number)
        column = self._columns.get(term.column) or Column(term.column, "numeric")
        if column.source:
            return self._query.let(f"CASE WHEN {self._flag(column)} THEN 1 ELSE 0 END", column.name, "flag")
        x = self._date(column)[0] if isinstance(term, Date) else self.number(column.name)
        x = self._without(x, column.sentinels)
        return f"({x} - {number(term.origin)})" if term.origin else x

    def level(self, term: Term) -> str:
        """The index of the row's category, or the term's width if it has none."""
        sql, let, column = self._sql, self._query.let, self._columns[term.column]
        if isinstance(term, Calendar):
            return let(
                f"coalesce({calendar_part(sql, self._date(column)[1], term.part)}, {term.width})",
                term.title,
                "level",
            )
        cell, text = self._query.cell(column.file_column), self._category(column)
        spellings = category_spellings(term, self._schema)
        is_number, bare = sql.is_number(cell), f"rtrim({text}, '0')"
        # A number is known by its value, where text is known by its spelling: 2.50 may be the category 2.5.
        exact = sql.texts(["", *(c for c in column.categories or () if re.fullmatch(r"-?\d+\.\d*0|NaN", c))])
        is_whole = f"ltrim({bare}, '-0123456789') = '.'"
        cases = (
            f"WHEN {text} IN ({exact}) THEN {text} "
            f"WHEN {is_number} AND lower({text}) IN ('nan', '-nan') THEN '' "
            f"WHEN {text} LIKE '_%.%0' AND ({is_whole} OR {is_number} AND {text} NOT LIKE '%e%') "
            f"THEN rtrim({bare}, '.')"
        )
        fractions = spellings.keys() - category_spellings(term, self._schema, from_numbers=False).keys()
        if fractions:
            cases += f" WHEN NOT {is_number} AND {text} IN ({sql.texts(sorted(fractions))}) THEN NULL"
        plain = {without_zero_decimals(spelling): index for spelling, index in spellings.items()}
        return let(
            sql.lookup(let(f"CASE {cases} ELSE {text} END"), plain, str(term.width)), column.name, "level"
        )

    def _trimmed(self, cell: str) -> str:
        spaces = self._query.let(" || ".join(map(self._sql.character, _WHITE_SPACE)), role="white space")
        return f"trim({self._sql.as_text(cell)}, {spaces})"

    def _without(self, value: str, codes: Iterable[float]) -> str:
        for code in codes:
            value = f"nullif({value}, {self._sql.double(code)})"
        return value

    def _category(self, column: Column) -> str:
        text = self._query.let(f"coalesce({self._trimmed(self._query.cell(column.file_column))}, '')")
        if not self._schema.missing:
            return text
        marks = self._sql.texts(mark.lower() for mark in self._schema.missing)
        return self._query.let(f"CASE WHEN lower({text}) IN ({marks}) THEN '' ELSE {text} END")

    def _flag(self, column: Column) -> str:
        sql = self._sql
        if column.tag is None or column.separator is None:
            value = self.number(column.file_column)
            return f"{value} IS NULL" if column.equals is None else f"{value} = {number(column.equals)}"
        separator = sql.text(column.separator)
        stripped = sql.stripped_parts(self._category(column), column.separator, TAG_PADDING)
        tags = self._query.let(f"{separator} || {stripped} || {separator}")
        spellings = dict.fromkeys([column.tag, unicodedata.normalize("NFD", column.tag)])
        wanted = (sql.text(column.separator + tag + column.separator) for tag in spellings)
        return " OR ".join(f"replace({tags}, {tag}, '') <> {tags}" for tag in wanted)

    def _readings(self, name: str, text: str) -> list[str]:
        """The numbers that the text may stand for, of which the first that is not NULL counts."""
        sql, let, schema = self._sql, self._query.let, self._schema
        form = schema.forms.get(name, NumberForm())
        has_comma = (form.decimal or schema.decimal) == "comma"
        if not (name in schema.forms or has_comma or schema.has_thousands or schema.unreadable == "missing"):
            # A form that training never met stops the query, which spares a wide model three steps.
            return [sql.parsed_number(text)]
        text = self._with_plain_sign(let(text), schema.forms.get(name))
        is_grouped = bool(form.decimal) or schema.has_thousands
        readings = [self._with_mark(text, "," if has_comma else ".", is_grouped)]
        if form.decimal or has_comma:
            readings.append(self._with_mark(text, "." if has_comma else ",", bool(form.decimal)))
        return readings

    def _with_plain_sign(self, text: str, form: NumberForm | None) -> str:
        """Without the unit, and with -5 for (5) and −5. In a column of a known form, also for 5- and - 5."""
        sql, let = self._sql, self._query.let
        if form and form.unit:
            bare = f"trim(replace({text}, {sql.text(form.unit)}, ' '), {sql.text(_SPACES)})"
            text = f"CASE WHEN {bare} = '-' AND {text} <> '-' THEN '0' ELSE {bare} END"
        text = let(f"replace(replace(lower({text}), '−', '-'), '–', '-')")
        negative = f"'-' || trim({text}, {sql.text('()-' + _SPACES)})"
        cases = f"WHEN {text} LIKE '(%)' THEN {negative}"
        if form:
            cases += (
                f" WHEN {text} LIKE '%,-' OR {text} LIKE '%.-' THEN rtrim({text}, ',.-')"
                f" WHEN {text} LIKE '-%' OR {text} LIKE '%-' THEN {negative}"
                f" WHEN {text} LIKE '+%' THEN trim({text}, {sql.text('+' + _SPACES)})"
            )
        return let(f"CASE {cases} ELSE {text} END")

    def _with_mark(self, text: str, decimal_mark: str, is_grouped: bool) -> str:
        """`text` is in lower case, so a G can stand for a thousands separator."""
        sql = self._sql
        for separator in ("." if decimal_mark == "," else ",") + _THOUSANDS_SEPARATORS * is_grouped:
            text = f"replace({text}, {sql.text(separator)}, 'G')"
        text = self._query.let(f"replace({text}, ',', '.')")
        if is_grouped:
            has_groups = (
                f"{text} || '.' LIKE '%G___.%' AND {text} NOT LIKE '%.%G%' AND {text} NOT LIKE '%G_G%' "
                f"AND substr(ltrim({text}, '+-'), 1, 4) LIKE '_%G%' AND ltrim({text}, '+-') NOT LIKE '0%'"
            )
            text = self._query.let(f"CASE WHEN {has_groups} THEN replace({text}, 'G', '') ELSE {text} END")
        return sql.parsed_number(text)

    def _date(self, column: Column) -> tuple[str, str]:
        """Its Unix seconds, and the same on the clock of its calendar."""
        if column.parts:
            parts = dict(zip(column.units, map(self.number, column.parts), strict=True))
            seconds = composed_date(self._query, parts)
            return seconds, seconds
        let, written = self._query.let, self._query.let(self._trimmed(self._query.cell(column.name)))
        text = let(f"CASE WHEN lower({written}) NOT IN ({self._missing}, 'nat') THEN lower({written}) END")
        date = read_date(self._query, column, text)
        # A cell that only `predict` can read must not pass for a missing one.
        failure = self._failure(column.name, "a date", written, may_be_missing=can_read(column))
        clock = f"CASE WHEN {text} IS NOT NULL THEN coalesce({date.clock}, {failure}) END"
        if codes := ", ".join(map(number, missing_dates(column, self._schema))):
            is_code = f"{date.clock} - coalesce({date.offset}, 0) IN ({codes})"
            clock = f"CASE WHEN {is_code} THEN NULL ELSE {clock} END"
        return instant_and_clock(self._query, date._replace(clock=let(clock)), column.zone)

    def _failure(self, name: str, wanted: str, cell: str, may_be_missing: bool = True) -> str:
        if self._schema.unreadable == "missing" and may_be_missing:
            return "NULL"
        return self._sql.failure(f"{self._sql.text(f'Column {name} needs {wanted}, not ')} || {cell}")
