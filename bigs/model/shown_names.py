"""Which names of words and hashed categories a model file keeps: those that an explanation can show."""

from dataclasses import replace

import numpy as np

from bigs.data.schema import Schema
from bigs.data.vocabulary import greatest
from bigs.kernels.layout import Doubles, Integers
from bigs.model.terms.grids import Grid
from bigs.model.terms.names import named_features
from bigs.model.terms.plain import SparseTerm
from bigs.model.trained import TrainedModel

MOST_SHOWN = 4_000
"""For each column, shared between the two ends of every output."""
_FEWEST_AT_AN_END = 10


def with_shown_names(model: TrainedModel) -> Schema:
    """The model's schema, with the names of its strongest features and of its grids' levels alone."""
    if not any(column.names for column in model.schema.columns):
        return model.schema
    features, strengths = model.features, _strengths(model)
    shown: dict[str, list[Integers]] = {
        column.name: [np.zeros(0, np.int64)] for column in model.schema.columns
    }
    for term, first in zip(features.terms, features.starts.tolist(), strict=False):
        if isinstance(term, Grid):
            for source, levels in ((axis.source, axis.levels) for axis in term.axes):
                if isinstance(source, SparseTerm):
                    places = named_features(model.schema, source, np.array(levels, np.int64))[1]
                    shown[source.column].append(places[places >= 0])
        elif isinstance(term, SparseTerm):
            places = named_features(model.schema, term, np.arange(term.width))[1]
            named = np.flatnonzero(places >= 0)
            shown[term.column].append(places[named[_at_the_ends(strengths[:, first + named])]])
    columns = (
        replace(own, names=own.vocabulary.only(np.concatenate(shown[own.name])).packed())
        if own.names
        else own
        for own in model.schema.columns
    )
    return replace(model.schema, columns=tuple(columns))


def _strengths(model: TrainedModel) -> Doubles:
    """(outputs or clusters, features): what an explanation ranks the features by."""
    weights, width = model.weights, model.features.width
    if model.form == "custom":
        return weights.reshape(len(weights), -1).T if model.acts_linearly else np.zeros((0, width))
    if model.form == "linear":
        return weights
    shares = model.prior / (model.prior.sum() or 1)
    distances = weights - shares @ weights
    deviations = model.profile.deviations if model.profile else None
    spreads = np.sqrt(shares @ np.square(distances)) if deviations is None else deviations
    return np.asarray(distances / np.where(spreads > 0, spreads, np.inf))


def _at_the_ends(strengths: Doubles) -> Integers:
    if len(strengths) and strengths.shape[1] <= MOST_SHOWN:
        return np.arange(strengths.shape[1])
    is_shown = np.zeros(strengths.shape[1], np.bool_)
    for own in strengths:
        count = max(MOST_SHOWN // (2 * len(strengths)), _FEWEST_AT_AN_END)
        is_shown |= greatest(own, count) | greatest(-own, count)
    return np.flatnonzero(is_shown)
