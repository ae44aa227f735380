"""Printing. Users' text passes through here, so that none of it can steer a terminal."""

import json
import re
import shutil
from collections.abc import Iterable, Sequence

import click

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_GAP = "  "


def harmless(text: str, *, keep_lines: bool = False) -> str:
    """With control characters spelled out, as in \\x1b."""
    if keep_lines:
        return "\n".join(map(harmless, text.split("\n")))
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def say(lines: Iterable[str]) -> None:
    click.echo("".join(f"{harmless(line)}\n" for line in lines), nl=False)


def say_json(value: object) -> None:
    click.echo(json.dumps(value))


class TerminalStream:
    """Stands in for standard output's bytes when they go to a terminal."""

    def write(self, content: bytes) -> None:
        click.echo(harmless(content.decode(errors="backslashreplace"), keep_lines=True), nl=False)

    def flush(self) -> None:
        pass


def aligned(rows: Sequence[Sequence[str]], left: Iterable[int] = (0,)) -> list[str]:
    """A line for each row. The columns `left` are aligned to the left, and the others to the right."""
    from rich.cells import cell_len

    cells, left = [[harmless(cell) for cell in row] for row in rows], set(left)
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(column: int, cell: str) -> str:
        padding = " " * (widths[column] - cell_len(cell))
        return cell + padding if column in left else padding + cell

    return [_GAP.join(padded(column, cell) for column, cell in enumerate(row)).rstrip() for row in cells]


def fit(lines: Iterable[str]) -> bool:
    """Whether the lines fit the terminal, or 100 columns where there is none."""
    from rich.cells import cell_len

    return max(map(cell_len, lines)) <= shutil.get_terminal_size((100, 24)).columns


def size(nbytes: float) -> str:
    from rich.filesize import decimal

    return decimal(int(nbytes))
