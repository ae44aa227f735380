"""Keeping what a dataclass has cached out of its pickles, such as those that scikit-learn makes of an estimator."""

from dataclasses import fields
from typing import Any


class PickledWithoutCaches:
    def __getstate__(self: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
