"""From the levels that a table has for one column of a term, to the axis that they make."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np

from bigs.data.schema import MISSING_CATEGORY, Schema, tidied
from bigs.errors import did_you_mean
from bigs.model.table.reading import WrittenRow
from bigs.model.table.rows import AND_OVER, MISSING, OTHER, TO, UNSEEN, axis_levels, level_names
from bigs.model.terms.plain import Calendar, Date, Levels, Number, OneHot
from bigs.model.terms.term import Axis

Written = Mapping[str, WrittenRow]
"""Each distinct level, with its first row."""
_CONVERTED = re.compile(
    r"[-+]?[\d.,]+(e[-+]?\d+|%)?|\d+([-/.:] ?\d+)+\.?([ T]\d.*| [ap]m)?|\d+[-/. ]+[^\W\d]{3,4}\.?([-/ ]\d+)?"
    r"|[^\W\d]{3,4}\.?[-/ ]\d+|#\w+[?!]",
    re.IGNORECASE,
)
"""What a spreadsheet makes of a level: a number, a date such as 05-Jan, or an error."""
_ROUNDING = 1e-6
"""Of the way to the next knot. A spreadsheet saves fewer digits than it read."""


def matched(text: str, row: WrittenRow, known: Mapping[str, int], written: Written) -> int | None:
    """A name, also where a spreadsheet has made 7 of 007, or TRUE of true."""
    if text in known:
        return known[text]
    number, bare = row.number(text), tidied(text)
    alike = [
        at
        for name, at in known.items()
        if tidied(name) == bare
        or (name.lower() == bare.lower() and name.lower() in ("true", "false"))
        or (number is not None and name not in written and row.number(name) == number)
    ]
    return alike[0] if len(alike) == 1 else None


def category_axis(old: Axis, source: Levels, written: Written, schema: Schema) -> tuple[Axis, dict[str, int]]:
    """With each level's cell. New categories go at the end of the axis's source, so that no other moves."""
    names = level_names(source, schema, list(range(source.width)))
    known = {name: at for at, name in enumerate(names)}
    last = (MISSING, OTHER) if isinstance(source, Calendar) else (UNSEEN, OTHER)
    found = {
        text: matched(text, row, known, written) for text, row in written.items() if text.strip() not in last
    }
    gone = [names[at] for at in sorted({*old.levels} - {*found.values()})]
    features = {}
    for text, feature in found.items():
        if feature is None:
            source = _with_category(source, text.strip(), written[text], gone, names)
        features[text] = source.width - 1 if feature is None else feature
    levels = tuple(sorted({*old.levels, *features.values()}))
    cells = {level: at for at, level in enumerate(levels)}
    return Axis(source, levels=levels), {
        text: cells.get(features.get(text, -1), len(levels)) for text in written
    }


def _with_category(source: Levels, text: str, row: WrittenRow, gone: list[str], names: list[str]) -> OneHot:
    if not text:
        raise row.error(f'a level of "{row.term}" is empty. For an empty cell, write {MISSING}.')
    lost = [name for name in gone if re.search(r"\d|^[-+=@]", name)]
    if lost and _CONVERTED.fullmatch(text):
        raise row.error(
            f'"{text}" is no level of "{source.title}", and "{lost[0]}" is gone. A spreadsheet may have turned it '
            "into a date or a number. Format the column as text, and type the level again."
        )
    if not isinstance(source, OneHot):
        raise row.error(
            f'"{source.title}" has no level "{text}", and takes no new one.{did_you_mean(text, names)}'
        )
    category = MISSING_CATEGORY if text == MISSING else text
    if category in source.categories:
        raise row.error(f'the level "{text}" is written in two ways. Keep one.')
    return replace(source, categories=(*source.categories, category))


def number_axis(old: Axis, written: Written, schema: Schema) -> tuple[Axis, dict[str, int]]:
    """Of bands or of knots, with each level's cell."""
    rows = {text: row for text, row in written.items() if text.strip() != MISSING}
    spans = {text: _span(old, tidied(text), row) for text, row in rows.items()}
    bands = sorted((low, high, text) for text, (low, high) in spans.items() if high is not None)
    title, knots = old.source.title, tuple(sorted({low for low, _ in spans.values()}))
    if bands and len(bands) < len(spans):
        text = next(text for text, (_, high) in spans.items() if high is None)
        raise rows[text].error(
            f'"{text}" is no band, and other levels of "{title}" are. Write it as {bands[0][2]} is.'
        )
    for (start, end, earlier), (low, high, text) in pairwise(bands):
        if low != end and (low, high) != (start, end):
            raise rows[text].error(
                f'"{title}" has {"a gap" if low > end else "an overlap"} between "{earlier}" and '
                f'"{text}". Start each band where the one before it ends.'
            )
    if bands and bands[-1][1] != np.inf:
        text = bands[-1][2]
        raise rows[text].error(
            f'"{title}" has a gap above "{text}". End it with a band such as "65{AND_OVER}".'
        )
    if len(knots) < 2:
        raise next(iter(written.values())).error(
            f'"{title}" needs two bands or knots, such as "{axis_levels(old, schema)[0]}". '
            "To drop the term, delete all of its rows."
        )
    cells = {text: knots.index(spans[text][0]) if text in spans else len(knots) for text in written}
    return Axis(old.source, knots, is_banded=bool(bands)), cells


def _span(old: Axis, text: str, row: WrittenRow) -> tuple[float, float | None]:
    """A band's two edges, or a knot and None."""
    if text.endswith(AND_OVER):
        return _knot(old, text.removesuffix(AND_OVER), row), np.inf
    low, is_band, high = text.partition(TO)
    span = _knot(old, low, row), _knot(old, high, row) if is_band else None
    if span[1] is not None and span[1] <= span[0]:
        raise row.error(f'the band "{text}" is empty. Put its lower edge first.')
    return span


def _knot(old: Axis, text: str, row: WrittenRow) -> float:
    source = old.source
    assert isinstance(source, Number)
    spelled = [source.spelled(knot) for knot in old.knots]
    if text in spelled:
        return old.knots[spelled.index(text)]
    value = _moment(text, source) if isinstance(source, Date) else row.number(text)
    if value is None or abs(value - source.origin) > float(np.finfo(np.float32).max):
        raise row.error(
            f'"{text}" is no {"date" if isinstance(source, Date) else "number"} of "{source.title}". '
            f'Format the column as text, and write levels like "{spelled[0]}" or "{spelled[0]}{TO}{spelled[1]}".'
        )
    knot = float(np.float32(value - source.origin))
    nearest = min(old.knots, key=lambda each: abs(each - knot))
    return nearest if abs(nearest - knot) <= _ROUNDING * np.diff(old.knots).min() else knot


def _moment(text: str, source: Date) -> float | None:
    try:
        moment = datetime.fromisoformat(f"1970-01-01 {text:0>5}" if source.is_time_of_day else text)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
