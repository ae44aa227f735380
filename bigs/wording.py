"""Counts, lists and cells as messages show them."""

from collections.abc import Sequence

_SECONDS = {"year": 31_556_952, "month": 2_629_746, "day": 86_400, "hour": 3_600, "minute": 60, "second": 1}


def abridged(items: Sequence[str], limit: int = 12) -> str:
    """A list short enough for a message."""
    shown = items if len(items) <= limit else [*items[: limit - 2], "...", items[-1]]
    return ", ".join(map(_shortened, shown))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def quoted(cell: object) -> str:
    return f'"{_shortened(str(cell).strip())}"'


def _shortened(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:57]}..."


def spell_distance(distance: float, column: str, is_date: bool) -> str:
    """Between two times. That of dates is in seconds, and a number's unit is known only from a name such as week."""
    if is_date:
        unit = next((unit for unit, size in _SECONDS.items() if distance >= 2.5 * size), "second")
        return counted(round(distance / _SECONDS[unit]), unit)
    amount = f"{distance:,.0f}" if distance >= 100 else f"{distance:.3g}"
    unit = column.lower().removesuffix("s")
    return f"{amount} {unit if unit in (*_SECONDS, 'quarter', 'week') else 'unit'}{'s' * (amount != '1')}"
