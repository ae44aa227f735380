"""Counts, lists and cells as messages show them."""

from collections.abc import Sequence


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
