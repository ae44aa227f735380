"""A file's drift in words, for the terminal and as an HTML page."""

from collections.abc import Mapping
from typing import Any

from bigs.report.pages import filled
from bigs.wording import abridged, counted


def verdict(drift: Mapping[str, Any]) -> str:
    past = sum(column["drifted"] for column in drift["columns"])
    subject = f"{counted(past, 'column')} {'is' if past == 1 else 'are'}" if past else "no column is"
    rows = counted(drift["rows"], "row")
    return f"In {rows}, {subject} past a PSI of {drift['limit']:g} by more than chance."


def notes(drift: Mapping[str, Any]) -> list[str]:
    lists = {"Not compared, since time moves on": drift["time"], "Not compared": drift["not_compared"]}
    return [f"{title}: {abridged(names)}." for title, names in lists.items() if names]


def effect(column: Mapping[str, Any]) -> str:
    if (move := column["effect"]) is None:
        return ""
    return f"{float(f'{move:.3g}'):+,.12g}" if move else "0"


def drift_page(drift: Mapping[str, Any], name: str) -> str:
    return filled(
        "drift.html", drift=drift, name=name, verdict=verdict(drift), notes=notes(drift), effect=effect
    )
