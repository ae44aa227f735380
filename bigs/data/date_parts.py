"""A date whose year, month, day and so on are columns of their own."""

from collections.abc import Mapping

import numpy as np

from bigs.kernels.layout import Doubles

UNITS = {
    "year": range(1000, 3000),
    "quarter": range(1, 5),
    "month": range(1, 13),
    "day": range(1, 32),
    "hour": range(25),
    "minute": range(60),
}
"""The values of each. Some files count the hours from 1, and their 24 is the next midnight."""
SECONDS = {"day": 86_400, "hour": 3600, "minute": 60}
MONTHS = {"year": 12, "quarter": 3, "month": 1}


def composed(parts: Mapping[str, Doubles]) -> Doubles:
    """Unix seconds, from the numbers of each unit. NaN where one is missing, or there is no such date."""
    is_valid = np.all([np.isin(values, UNITS[unit]) for unit, values in parts.items()], axis=0)
    passed = {unit: np.where(is_valid, parts[unit] - UNITS[unit][0], 0).astype(np.int64) for unit in parts}
    month = np.datetime64(str(UNITS["year"][0]), "M") + sum(
        passed.get(unit, 0) * months for unit, months in MONTHS.items()
    )
    is_valid &= month.astype("datetime64[D]") + passed.get("day", 0) < month + 1
    within = sum(passed.get(unit, 0) * seconds for unit, seconds in SECONDS.items())
    return np.where(is_valid, month.astype("datetime64[s]").astype(np.int64) + within, np.nan)
