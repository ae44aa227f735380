"""Property files and `--set`, as entries that remember where they were written."""

import re
from collections.abc import Iterable
from pathlib import Path

from bigs.errors import BigsError
from bigs.parameters import Entry

MAX_CHARACTERS = 2**20
_TRAILING_SPACE = re.compile(r"(?<![\\ \t])[ \t]+$", re.MULTILINE)
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def read_text(path: Path) -> str:
    """Bytes that are not UTF-8 are let through, since they do no harm in a comment."""
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise BigsError(f"Cannot read {path}: {error.strerror}.") from error
    if len(text) > MAX_CHARACTERS:
        raise BigsError(f"{path} is over 1 MB, too large for a job or parser file. Is it a data file?")
    return text


def checked_text(entry: Entry) -> Entry:
    if _NOT_TEXT.search(entry.key + entry.text):
        raise entry.error("this is not UTF-8 text. Save the file as UTF-8.")
    return entry


def property_entries(path: Path) -> list[Entry]:
    import javaproperties  # Late, because it imports urllib and ssl.

    entries, line = [], 1
    try:
        for element in javaproperties.parse(_TRAILING_SPACE.sub("", read_text(path))):
            if isinstance(element, javaproperties.KeyValue):
                entries.append(checked_text(Entry(element.key, element.value, f"{path}, line {line}")))
            line += element.source.count("\n")
    except javaproperties.InvalidUEscapeError as error:
        raise BigsError(
            f"{path}, line {line}: \\u must be followed by four hexadecimal digits. "
            "Write a backslash as \\\\, or use / in a path."
        ) from error
    return entries


def by_key(entries: Iterable[Entry]) -> dict[str, Entry]:
    """Refuses a key that is given twice."""
    found: dict[str, Entry] = {}
    for entry in entries:
        if entry.key in found:
            raise given_twice(found[entry.key], entry)
        found[entry.key] = entry
    return found


def given_twice(first: Entry, second: Entry) -> BigsError:
    return second.error(f"{second.key} is already given ({first.where}). Remove one of the two.")


def read_properties(path: Path) -> list[Entry]:
    return list(by_key(property_entries(path)).values())
