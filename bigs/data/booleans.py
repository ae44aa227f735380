"""The spellings of false and true."""

from collections.abc import Collection

_PAIRS = (("false", "true"), ("0", "1"), ("no", "yes"), ("f", "t"), ("n", "y"), ("off", "on"))
TRUTH = {spelling: truth for pair in _PAIRS for truth, spelling in enumerate(pair)}
"""0 or 1, by the spelling in lower case."""


def boolean_spellings(values: Collection[str]) -> dict[str, str]:
    """If the values are one pair of booleans, the one that each spelling in lower case stands for."""
    if len(values) > 4:
        return {}
    present = [value for value in values if value.lower() not in ("", "na", "?")]
    lower = sorted(value.lower() for value in present)
    if lower not in (*map(sorted, _PAIRS), ["false"], ["true"]):
        return {}
    by_truth = {0: "false", 1: "true"} | {TRUTH[value.lower()]: value for value in present}
    return {spelling: by_truth[truth] for spelling, truth in TRUTH.items()}
