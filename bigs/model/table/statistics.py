"""What training knew of each row of a model's table: its interval, its rows, and actual against expected."""

from statistics import NormalDist

import numpy as np

from bigs.kernels.layout import Doubles
from bigs.model.inference import CONFIDENCE
from bigs.model.profile import cell_features
from bigs.model.table.rows import BASE, TableRow
from bigs.model.terms.plain import Number
from bigs.model.trained import TrainedModel

_ROUNDING = 1e-6


def reaches(model: TrainedModel, rows: list[TableRow]) -> Doubles:
    """Half the width of each row's interval, on the scale of z. NaN where it is not known."""
    features = model.features
    by_feature = _tested_reaches(model) if model.inference else _estimated_reaches(model)
    by_feature[by_feature <= _ROUNDING * by_feature.max(initial=0)] = np.nan
    if model.edited is not None:
        by_feature[:, model.edited[:-1]] = np.nan
    found = np.full(len(rows), np.nan)
    for at, row in enumerate(rows):
        if row.term_index is None or row.cell is None:
            continue
        feature = features.starts[row.term_index] + row.cell
        found[at] = by_feature[row.output, feature]
        if isinstance(features.terms[row.term_index], Number):
            # A line is surest at the mean, and less sure in proportion to the distance from it.
            weight, mean = model.weights[row.output, feature], features.scaling.everywhere[2][feature]
            found[at] *= abs(row.effect / weight - mean) if weight else np.nan
    return found


def _estimated_reaches(model: TrainedModel) -> Doubles:
    """(outputs, features)"""
    by_feature = np.zeros((len(model.weights), model.features.width))
    if model.profile and model.profile.errors is not None:
        by_feature += NormalDist().inv_cdf((1 + CONFIDENCE) / 2) * model.profile.errors
    return by_feature


def _tested_reaches(model: TrainedModel) -> Doubles:
    """Likewise, from the standard errors."""
    assert model.inference is not None
    features = model.features
    known = {each["feature"]: each["upper"] - each["estimate"] for each in model.inference.coefficients()}
    names = [name for term in features.terms for name in term.names(model.schema, np.arange(term.width))]
    in_file_units = np.array([known.get(name, 0.0) for name in names])
    return np.tile(in_file_units / features.scaling.everywhere[1], (len(model.weights), 1))


def totals(model: TrainedModel, rows: list[TableRow]) -> Doubles:
    """(rows, 3): the weight or exposure, actual, and expected. NaN where they are not known."""
    found = np.full((len(rows), 3), np.nan)
    if model.profile is None or (kept := model.profile.totals) is None:
        return found
    features, outputs = model.features, model.target.outputs
    places = {feature: at for at, feature in enumerate(cell_features(features).tolist())}
    for at, row in enumerate(rows):
        place = -1 if row.term == BASE and row.term_index is None else None
        if row.term_index is not None and row.cell is not None:
            place = places.get(int(features.starts[row.term_index]) + row.cell)
        if place is not None:
            found[at] = kept[place, [0, 1 + row.output, 1 + outputs + row.output]]
    return found
