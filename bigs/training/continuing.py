"""Fitting an initial model to the table on which it is to go on."""

from dataclasses import replace

import numpy as np

from bigs.errors import BigsError, SettingError
from bigs.features.encoder import Encoder
from bigs.features.feature_map import FeatureMap
from bigs.features.terms import terms_of
from bigs.kernels.layout import Doubles, Integers
from bigs.model.target import list_labels, same_label
from bigs.model.trained import TrainedModel
from bigs.solvers.solver import Options
from bigs.table.schema import Schema
from bigs.table.table import Table
from bigs.training.targets import checked_label

_FORMS = {"linear": "a linear model", "centroids": "k-means", "custom": "a model of a user's class"}


def laid_out_for(model: TrainedModel, table: Table) -> TrainedModel:
    """The model with the table's new categories and indices too, at weight 0."""
    Encoder(table.schema, model.features.terms, f'table "{table.name}"')
    schema, places = widened(model.schema, table.schema)
    if schema.width == model.features.width:
        return replace(model, schema=table.schema if schema == table.schema else schema)
    axis = 0 if model.form == "custom" else 1
    if model.weights.shape[axis] - len(places) not in (0, 1):
        raise BigsError(
            f'table "{table.name}" has new categories or features, and the weights of initialModel, of shape '
            f"{model.weights.shape}, have no row for each feature. Train anew, on all the rows."
        )
    scaling = model.features.scaling
    weighty = {name: value for name, value in model.memory.items() if np.ndim(value) >= model.weights.ndim}
    return replace(
        model,
        schema=schema,
        features=FeatureMap(
            terms_of(schema), replace(scaling, width=schema.width, features=places[scaling.features])
        ),
        weights=_spread(model.weights, places, schema.width, axis),
        memory=model.memory | {name: _spread(v, places, schema.width, axis) for name, v in weighty.items()},
    )


def check_continuation(model: TrainedModel, options: Options, table: Table, user: str) -> None:
    target = model.target
    if options.form != model.form:
        raise SettingError(f"initialModel is {_FORMS[model.form]}, but {user} trains {_FORMS[options.form]}.")
    if options.algorithm.purpose not in (None, target.purpose):
        raise SettingError(f"initialModel is a {target.purpose}, and {user} is not. Use its cost function.")
    options.check_start(model, user)
    if (wanted := getattr(options.algorithm, "number_of_centroids", None)) and wanted != len(model.weights):
        raise SettingError(f"initialModel has {len(model.weights)} centroids. Set numberOfCentroids to that.")
    if target.purpose == "unsupervised":
        return
    label = checked_label(table, target.purpose, user)
    if target.purpose == "classifier":
        remedy = "Train the first model again, with all the classes in its classes key."
        target.class_indices(label, f'table "{table.name}"', remedy)
        known = list(map(same_label, target.classes))
        has_other_classes = not target.against_rest and any(
            same_label(c) not in known for c in options.classes
        )
        if has_other_classes or same_label(options.positive_class or target.classes[-1]) != known[-1]:
            raise SettingError(
                f"initialModel's classes are {list_labels(target.classes)}, for good. {remedy}"
            )


def _spread(array: Doubles, places: Integers, width: int, axis: int) -> Doubles:
    """The features along `axis` go to `places`, and a bias stays last."""
    moved = np.moveaxis(array, axis, 0)
    spread = np.zeros((width + len(moved) - len(places), *moved.shape[1:]))
    spread[places], spread[width:] = moved[: len(places)], moved[len(places) :]
    return np.ascontiguousarray(np.moveaxis(spread, 0, axis))


def widened(schema: Schema, other: Schema) -> tuple[Schema, Integers]:
    """`schema` with the categories and indices of `other` too, and where each of its features went."""
    if schema.indices is not None:
        own, more = schema.indices, other.indices or schema.indices
        indices = range(min(own.start, more.start), max(own.stop, more.stop))
        return replace(schema, indices=indices), np.arange(len(own)) + own.start - indices.start
    others = {column.name: column.categories or () for column in other.columns}
    columns, places, first = [], [], 0
    for column in schema.columns:
        grown, moved = column, np.arange(column.width)
        if column.categories is not None:
            categories = sorted({*column.categories, *others.get(column.name, ())})
            place_of = {category: place for place, category in enumerate(categories)}
            grown = replace(column, categories=tuple(categories))
            moved = np.array([place_of[category] for category in column.categories], np.int64)
        columns.append(grown)
        places.append(first + moved)
        first += grown.width
    return replace(schema, columns=tuple(columns)), np.concatenate(places)
