"""What a model learned, as `explain --json` prints it."""

from typing import TypedDict

from bigs.api.coefficients import CoefficientRow, StandardErrors, coefficients_of, standard_errors_of
from bigs.api.summary import spell_value
from bigs.model.trained import TrainedModel


class Explanation(TypedDict):
    cost_function: str
    label: str | None
    classes: list[str] | None
    roles: dict[str, str]
    coefficients: list[CoefficientRow] | None
    standard_errors: StandardErrors | None


def explanation_of(model: TrainedModel) -> Explanation:
    label = model.schema.label
    return Explanation(
        cost_function=spell_value(model.cost_function),
        label=label.name if label and model.target.purpose != "unsupervised" else None,
        classes=list(model.target.classes) or None,
        roles=model.schema.roles.columns(),
        coefficients=coefficients_of(model),
        standard_errors=standard_errors_of(model),
    )
