"""Model files of formats 1 and 2. Nothing else knows how they differ from the present one."""

from typing import Any

from bigs.data.schema import Schema
from bigs.model.contributions import Contributions, has_indexed_terms
from bigs.model.field_types import has_type
from bigs.model.profile import QUANTILES
from bigs.model.stage_report import StageReport
from bigs.model.terms.plain import terms_of
from bigs.model.trained import TrainedModel

OLD_FORMATS = (1, 2)
_LATER_FIELDS = ("constant", "bounds", "intervals", "penalty", "report", "inputs", "loss", "inference")


def upgraded(document: dict[str, Any]) -> dict[str, Any]:
    """An old file's document with every field of the present format."""
    document = dict.fromkeys(_LATER_FIELDS) | document
    if document["format"] == 1:  # It had no terms: its features were its columns.
        terms = terms_of(Schema.from_json(document["schema"]), every_feature=True)
        document["terms"] = [term.document() for term in terms]
    return document


def is_whole(model: TrainedModel) -> bool:
    """Old files have no checksum, so each field's type and size is checked."""
    if not (has_type(model, TrainedModel) and has_type(model.report, StageReport | None)):
        return False
    features, profile, inference = model.features, model.profile, model.inference
    fits = all(column.categories is None or column.kind == "categorical" for column in model.schema.columns)
    if profile and profile.quantiles is not None:
        numbers = sum(term.storage == "numbers" for term in features.plain_terms)
        fits &= profile.quantiles.shape == (
            features.width if has_indexed_terms(features) else numbers,
            QUANTILES,
        )
    if profile and profile.importances is not None:
        fits &= profile.importances.shape == (len(Contributions(model).names),)
    if inference:
        fits &= len(inference.features) == len(inference.estimates) == len(inference.errors)
    return fits
