"""Random tables, each as people write it and as the plain values that it means."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

ROWS = 80


@dataclass(frozen=True)
class RandomTable:
    written: pd.DataFrame
    """Every cell is text."""
    meant: pd.DataFrame
    """Typed, with nulls for missing cells. An export is fed these values."""
    keys: dict[str, str]
    separator: str


def _numbers(pattern, scale=1.0):
    def column(random, has_commas):
        values = (random.normal(size=ROWS) * scale).round(2)
        cells = [pattern.format(abs(value)) for value in values]
        if has_commas:
            cells = [cell.translate(str.maketrans(".,", ",.")) for cell in cells]
        negative = random.choice(["-{}", "({})"])
        return [negative.format(c) if v < 0 else c for c, v in zip(cells, values, strict=True)], pd.Series(
            values
        )

    return column


def _dates(pattern):
    def column(random, _):
        moments = pd.Series(pd.to_datetime(random.integers(19_000, 20_000, ROWS), unit="D"))
        return moments.dt.strftime(pattern), moments

    return column


def _choices(spellings, meanings, dtype):
    def column(random, _):
        drawn = random.integers(len(spellings), size=ROWS)
        return np.array(spellings)[drawn], pd.Series(np.array(meanings)[drawn]).astype(dtype)

    return column


COLUMNS = {
    "plain": _numbers("{:.2f}"),
    "dollars": _numbers("US${:,.2f}", 5000),
    "euros": _numbers("{:,.2f} €", 5000),
    "share": _numbers("{:.2f}%", 30),
    "total": _numbers("{:,.2f}", 1e6),
    "day": _dates("%Y-%m-%d"),
    "stamp": _dates("%Y%m%dT%H%M%S"),
    "since": _dates("%d/%m/%Y"),
    "flag": _choices(["False", "True"], [0, 1], "Int64"),
    "member": _choices(["no", "yes"], [False, True], "boolean"),
    "bit": _choices(["0", "1"], [False, True], "boolean"),
    "colour": _choices(["red", "green", "Côte"], ["red", "green", "Côte"], "category"),
    "grade": _choices(["1.0", "2.0", "07"], [1, 2, 7], "Int64"),
}


def random_table(seed: int) -> RandomTable:
    """Its label is the last column, y."""
    random = np.random.default_rng(seed)
    has_commas, mark = random.random() < 0.4, str(random.choice(["-200", "-", "n.a."]))
    written, meant = {}, {}
    for name in map(str, random.choice(list(COLUMNS), 7, replace=False)):
        cells, values = COLUMNS[name](random, has_commas)
        is_missing = random.random(ROWS) < random.choice([0, 0.2])
        written[name], meant[name] = np.where(is_missing, mark, cells), values.mask(is_missing)
    written["y"], meant["y"] = COLUMNS[random.choice(["dollars", "member", "colour"])](random, has_commas)
    keys = {"missing": mark} | ({"categorical": "grade"} if "grade" in written else {})
    return RandomTable(pd.DataFrame(written), pd.DataFrame(meant), keys, ";" if has_commas else ",")
