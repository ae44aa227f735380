"""The column that orders a table's rows: checking the one that is named, or finding it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from bigs.data.date_parts import UNITS, composed
from bigs.data.readers import time_signs
from bigs.data.readers.cells import factorize, parse_numbers
from bigs.data.readers.dates import ISO_DATE, parse_dates
from bigs.data.readers.options import ParserOptions
from bigs.data.readers.parsed import CELLS_AHEAD, Sample
from bigs.data.schema import Column, NumberForm
from bigs.kernels.layout import Doubles
from bigs.wording import abridged

_LEAST_TIMES, _LEAST_ROWS = 8, 20
"""Fewer leave too little to train on before the times that are held out."""
_IN_ORDER = ("year", "month", "day", "hour", "minute")
_INSTEAD = "Name another column, or set time: none"


class TimeFinder:
    """`columns` are those that may serve, by name. `lines` are for the report."""

    def __init__(
        self,
        columns: Mapping[str, Column],
        sample: Sample,
        options: ParserOptions,
        forms: Mapping[str, NumberForm],
    ) -> None:
        self._columns, self._sample, self._options, self._forms = columns, sample, options, forms
        self._numbers = {name: c for name, c in columns.items() if c.kind == "numeric" and not c.source}
        self._read: dict[tuple[Column, int], Doubles] = {}
        self.lines: list[str] = []

    def named(self, names: Sequence[str]) -> Column:
        """It refuses what cannot order the rows."""
        error = self._options.error
        for name in names:
            if name not in self._numbers and (len(names) > 1 or self._columns[name].kind != "date"):
                remedy = "Write it as a number." if len(names) > 1 else "If it holds dates, set dateFormat."
                wanted = "numbers" if len(names) > 1 else "numbers or dates"
                raise error("time", f'time names "{name}", which does not hold {wanted}. {remedy} {_INSTEAD}')
        time = self._columns[names[0]] if len(names) == 1 else self._date_of(self._by_unit(names))
        values, said = self._values(time), f'time names "{", ".join(names)}"'
        known = values[np.isfinite(values)]
        if len(known) < len(values) / 2:
            problem = "make no date" if time.parts else "have no value"
            remedy = (
                "The parts are a year of four digits, a month from 1, and so on"
                if time.parts
                else "Fill it in"
            )
            raise error("time", f"{said}, but most rows {problem}. {remedy}. {_INSTEAD}")
        # A sorted file may have more times after the rows that were looked at.
        if np.ptp(known) == 0 and len(values) < CELLS_AHEAD // len(self._sample.info.names):
            raise error("time", f"{said}, which is the same in every row. {_INSTEAD}")
        return time

    def found(self) -> Column | None:
        usable, doubts = {}, []
        for column, clock in self._candidates():
            values = self._values(column)
            times = values[np.isfinite(values)]
            if len(times) < 0.9 * len(values):
                doubts.append((column, "is missing in too many rows"))
            elif len(np.unique(times)) < _LEAST_TIMES or len(times) < _LEAST_ROWS:
                doubts.append((column, "has too few distinct times"))
            elif (signs := time_signs.signs_of(column.inputs, clock, times)).is_enough:
                usable[column] = signs
            else:
                doubts.append((column, "may not say when a row happened"))
        if not usable:
            self.lines += [
                f'No time was taken: "{", ".join(column.inputs)}" {reason}. '
                f"If it orders the rows, set time: {','.join(column.inputs)}"
                for column, reason in doubts[:1]
            ]
            return None
        time = max(usable, key=usable.__getitem__)
        others = [c.name for c in self._columns.values() if c.kind == "date" and c != time]
        passed_over = f", and not {abridged(others)}" if others else ""
        self.lines.append(
            f'Took "{", ".join(time.inputs)}" for the time{passed_over}. '
            "To take another column, name it in the time key. For no time, set time: none"
        )
        return time

    def counters(self, time: Column, names: Sequence[str]) -> list[str]:
        """Those of `names` that only count the time."""
        columns = [self._columns[name] for name in names if name in self._numbers]
        # The first rows rule out nearly all of them.
        return [
            column.name
            for column in columns
            if time_signs.never_falls(self._values(column, 0), self._values(time, 0))
            and time_signs.counts_time(column.name, self._values(column), self._values(time))
        ]

    def _candidates(self) -> Iterator[tuple[Column, time_signs.Clock]]:
        dates = [c for c in self._columns.values() if c.kind == "date" and not c.is_time_of_day]
        for date in (*dates, *map(self._date_of, self._sets_of_parts())):
            if not time_signs.is_origin(date.inputs[0]):
                yield date, "date"
        has_year = any(time_signs.words_of(name) == ["year"] for name in self._numbers)
        for name in filter(time_signs.may_be_clock, self._numbers):
            values = self._values(self._columns[name])
            known = values[np.isfinite(values)]
            if len(known) and (clock := time_signs.clock_of(name, known, has_year)):
                yield self._columns[name], clock

    def _sets_of_parts(self) -> Iterator[dict[str, str]]:
        """Columns that are named alike but for their unit, and hold its values."""
        by_stem: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
        for name in self._numbers:
            words = time_signs.words_of(name)
            if (unit := _unit_of(name)) and _holds(unit, self._values(self._columns[name])):
                by_stem[tuple(word for word in words if word != unit)].setdefault(unit, name)
        for stem, names in by_stem.items():
            order = _IN_ORDER[:-1] if "month" in names else ("year", "quarter")
            units = list(takewhile(names.__contains__, order))
            # Such a pair as `start_year` and `start_month` more often describes a thing than dates a row.
            if len(units) > (2 if stem else 1):
                yield {unit: names[unit] for unit in units}

    def _by_unit(self, names: Sequence[str]) -> dict[str, str]:
        """Their names say which is which, or else their order does."""
        units = [_unit_of(name) or unit for name, unit in zip(names, _IN_ORDER, strict=False)]
        is_known = set(units) in ({"year", "quarter"}, set(_IN_ORDER[: len(names)]))
        is_week = any("week" in time_signs.words_of(name) for name in names)
        if not is_known or is_week or len(set(names)) != len(units) or len(names) != len(units):
            raise self._options.error(
                "time",
                f'time names "{", ".join(names)}", which are not the parts of a date. List a year and a '
                "quarter, or a year, month, day, hour and minute as far as there are any. Or name one column.",
            )
        return {unit: names[units.index(unit)] for unit in UNITS if unit in units}

    def _date_of(self, parts: Mapping[str, str]) -> Column:
        name = "date"
        while name in self._sample.info.names:
            name += " (derived)"
        date = Column(name, "date", date_format=ISO_DATE, parts=tuple(parts.values()), units=tuple(parts))
        seconds = np.sort(self._values(date, 0))
        known = int(np.isfinite(seconds).sum())
        return replace(date, offset=float(seconds[(known - 1) // 2])) if known else date

    def _values(self, column: Column, cells: int = CELLS_AHEAD) -> Doubles:
        """Within so many of the file's cells, or for 0 in the sample. NaN where there is none."""
        if column.parts:
            parts = (self._values(self._columns[name], cells) for name in column.parts)
            return composed(dict(zip(column.units, parts, strict=True)))
        if (column, cells) not in self._read:
            sample, options, name = self._sample, self._options, column.name
            written = sample.further(name, cells) if cells else sample.column(name)
            if column.date_format and written.dtype.is_temporal():
                values = parse_dates(written, column.date_format, options).to_numpy()
            elif column.date_format:
                distinct, codes = factorize(written)
                values = parse_dates(distinct, column.date_format, options).to_numpy().take(codes)
            else:
                values = parse_numbers(
                    written, options, sample.decimal_comma, self._forms.get(name)
                ).to_numpy()
            self._read[column, cells] = column.from_numbers(values)
        return self._read[column, cells]


def _unit_of(name: str) -> str | None:
    """The first that it names, so that `day_of_month` is a day. `day_of_week` has none."""
    words = time_signs.words_of(name)
    return None if "week" in words else next((word for word in words if word in UNITS), None)


def _holds(unit: str, values: Doubles) -> bool:
    """But for a few slips. Months from 0 do not, and days up to 7 are those of the week."""
    known = values[np.isfinite(values)]
    if not len(known) or (unit == "day" and known.max() <= 7):
        return False
    return bool(np.isin(known, UNITS[unit]).mean() >= 0.98)
