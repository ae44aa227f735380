"""The table of a model's coefficients, and what is needed to read it."""

import math
import sys
from typing import Literal, NotRequired, TypedDict, cast

from bigs.model.inference import CONFIDENCE, Coefficient
from bigs.model.loss import Link
from bigs.model.trained import TrainedModel

Ratio = Literal["rate", "odds"]
RATIOS: dict[Link, Ratio] = {"log": "rate", "logit": "odds", "logistic": "odds", "softmax": "odds"}
_MAX_EXPONENT = math.log(sys.float_info.max)


class CoefficientRow(Coefficient):
    ratio: NotRequired[float | None]
    """exp(estimate), under a log or logistic link. Like the ends of its interval, None if it overflows."""
    ratio_lower: NotRequired[float | None]
    ratio_upper: NotRequired[float | None]


class StandardErrors(TypedDict):
    kind: Literal["classic", "robust", "clustered"]
    confidence: float
    degrees_of_freedom: float | None
    dispersion: float | None
    groups: int | None
    ratio: Ratio | None
    references: list[str]
    aliased: list[str]
    caveats: list[str]


def coefficients_of(model: TrainedModel) -> list[CoefficientRow] | None:
    if model.inference is None:
        return None
    rows = cast(list[CoefficientRow], model.inference.coefficients())
    if model.link in RATIOS:
        for row in rows:
            row["ratio"] = _exp(row["estimate"])
            row["ratio_lower"], row["ratio_upper"] = _exp(row["lower"]), _exp(row["upper"])
    return rows


def standard_errors_of(model: TrainedModel) -> StandardErrors | None:
    if (inference := model.inference) is None:
        return None
    return StandardErrors(
        kind=inference.kind,
        confidence=CONFIDENCE,
        degrees_of_freedom=inference.degrees_of_freedom,
        dispersion=inference.dispersion,
        groups=inference.groups,
        ratio=RATIOS.get(model.link),
        references=list(inference.references),
        aliased=list(inference.aliased),
        caveats=list(inference.caveats),
    )


def _exp(value: float) -> float | None:
    return math.exp(value) if value < _MAX_EXPONENT else None
