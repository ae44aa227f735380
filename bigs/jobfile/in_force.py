"""Every key's value in a stage, defaults included, as `job.status` shows them."""

import math
from typing import Any

from bigs.jobfile.classes import simple_name
from bigs.jobfile.inheritance import Inheritance
from bigs.training.stages import Stage


def keys_in_force(stage: Stage) -> dict[str, Any]:
    """A key that differs between settings has the list of its values."""
    process = type(stage.process).__name__
    keys: dict[str, Any] = {"proc": process, "input.table": stage.table}
    validation = stage.validation and type(stage.validation).__name__
    optional = {"output.table": stage.output_table, "validation": validation, "metric": stage.metric}
    keys |= {key: value for key, value in optional.items() if value}

    groups: list[tuple[str, dict[str, Any]]] = []
    for setting in stage.settings:
        values = setting.process.in_force(setting.algorithm)
        groups.append((process, values))
        if setting.algorithm:
            groups.append((values["costFunction"], setting.algorithm.values()))
    if stage.validation:
        groups.append((type(stage.validation).__name__, stage.validation.values()))
    if isinstance(stage.algorithm_for, Inheritance):
        groups += stage.algorithm_for.own_values.items()

    seen: dict[str, list[Any]] = {}
    for name, values in groups:
        for key, value in values.items():
            distinct = seen.setdefault(f"{simple_name(name)}.{key}", [])
            # By their spelling, because true and 1 are equal in Python and not in a job.
            if repr(_plain(value)) not in map(repr, distinct):
                distinct.append(_plain(value))
    return keys | {key: values if len(values) > 1 else values[0] for key, values in seen.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
