"""Reading one date without polars, where it is written so plainly that the ordinary reader must agree."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import cache

from bigs.data.calendar import PARTS
from bigs.data.date_parts import MONTHS, SECONDS, UNITS
from bigs.data.schema import TIME_OF_DAY

_EPOCH = datetime(1970, 1, 1)
_MONTH_NAMES = (
    "January|February|March|April|May|June|July|August|September|October|November|December"
    f"|{'|'.join(PARTS['month'])}"
)
_FIELDS = {
    "%Y": r"(?P<year>[12]\d{3})",
    "%y": r"(?P<short_year>(?!69)\d\d)",  # Libraries disagree on the century of 69.
    "%m": r"(?P<month>\d\d?)",
    "%B": f"(?P<month_name>{_MONTH_NAMES})",
    "%d": r"(?P<day>\d\d?)",
}
_CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d)(:(?P<second>\d\d))?"
_COMPACT = (
    r"(?P<year>[12]\d{3})(?P<month>\d\d)(?P<day>\d\d)([ T](?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)?)?"
)


@cache
def _pattern(date_format: str) -> re.Pattern[str] | None:
    if date_format == TIME_OF_DAY:
        return re.compile(_CLOCK, re.ASCII)
    if date_format == "%Y%m%d":
        return re.compile(_COMPACT, re.ASCII)
    pieces = re.split(r"([-/., ]+)", date_format)
    codes = pieces[::2]
    units = sorted(code.lower().replace("b", "m") for code in codes)
    if not set(codes) <= _FIELDS.keys() or units not in (["%d", "%m", "%y"], ["%m", "%y"]):
        return None
    day = "".join(_FIELDS.get(piece) or re.escape(piece) for piece in pieces)
    # With no day, polars takes only a month of two digits.
    return re.compile(f"{day}([ T]{_CLOCK})?" if "%d" in codes else day.replace("?)", ")"), re.ASCII)


def written_seconds(text: str, date_format: str) -> float | None:
    """Unix seconds. None if it is not plainly a date of this format."""
    if not (pattern := _pattern(date_format)) or not (match := pattern.fullmatch(text)):
        return None
    found = {name: value for name, value in match.groupdict().items() if value}
    fields = {"year": _EPOCH.year, "month": 1, "day": 1}
    if name := found.pop("month_name", None):
        fields["month"] = PARTS["month"].index(name[:3]) + 1
    if year := found.pop("short_year", None):
        fields["year"] = int(year) + (1900 if int(year) > 69 else 2000)
    fields |= {name: int(value) for name, value in found.items()}
    try:
        return (datetime(**fields, tzinfo=None) - _EPOCH).total_seconds()
    except ValueError:
        return None


def composed_seconds(parts: Mapping[str, float]) -> float | None:
    """What `composed` gives for one row, without NumPy's cost for each call. None if there is no such date."""
    if not all(value.is_integer() and int(value) in UNITS[unit] for unit, value in parts.items()):
        return None
    passed = {unit: int(value) - UNITS[unit][0] for unit, value in parts.items()}
    years, months = divmod(sum(passed.get(unit, 0) * size for unit, size in MONTHS.items()), 12)
    first = datetime(UNITS["year"][0] + years, months + 1, 1)
    if (first + timedelta(days=passed.get("day", 0))).month != first.month:
        return None
    return (first - _EPOCH).total_seconds() + sum(
        passed.get(unit, 0) * size for unit, size in SECONDS.items()
    )
