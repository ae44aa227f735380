"""Fitting an initial model to the table on which it is to go on."""

from dataclasses import replace

import numpy as np

from bigs.data.schema import HASHED_WIDTH, Column, Schema, joined_sets, packed_set, stable_hashes
from bigs.data.table import Table
from bigs.data.vocabulary import joined_names
from bigs.errors import BigsError, SettingError
from bigs.fit.cost_function import loss_of
from bigs.fit.learning.given import held_weights
from bigs.fit.spec import FitSpec, Spec
from bigs.fit.targets import check_same_offsets, checked_label
from bigs.kernels.layout import Doubles, Integers
from bigs.model.target import list_labels, same_label
from bigs.model.terms.encoder import Encoder
from bigs.model.terms.feature_map import FeatureMap
from bigs.model.trained import TrainedModel

_FORMS = {"linear": "a linear model", "centroids": "k-means", "custom": "a model of a user's class"}


def laid_out_for(model: TrainedModel, table: Table) -> TrainedModel:
    """The model with the table's new categories and indices too, at weight 0."""
    Encoder(table.schema, model.features.plain_terms, f'table "{table.name}"')
    check_same_offsets(model.schema, table)
    if model.features.inputs:  # It keeps its levels, so that the two compare line by line.
        return model
    schema = widened(model.schema, table.schema)
    old = model.features
    features = FeatureMap.of(
        schema, every_feature=all(getattr(term, "occurring", None) is None for term in old.terms)
    )
    if features.terms == old.terms:
        return replace(model, schema=table.schema if schema == table.schema else schema)
    # Where each old feature goes. One that stood for the unseen has no slot and no weight, and is left behind.
    moves = [
        (term.features_in(wider), at.start)
        for term, (wider, at) in zip(old.terms, features.placed, strict=True)
    ]
    places = np.concatenate([np.where(moved < 0, -1, first + moved) for moved, first in moves])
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
            features.terms, replace(scaling, width=features.width, features=places[scaling.features])
        ),
        weights=_spread(model.weights, places, features.width, axis),
        memory=model.memory | {name: _spread(v, places, features.width, axis) for name, v in weighty.items()},
    )


def check_continuation(model: TrainedModel, options: Spec, table: Table, user: str) -> None:
    target = model.target
    if model.features.inputs:
        _check_terms_can_be_kept(model, options)
    elif options.has_grids or options.candidates or options.word_weights != "counts":
        raise SettingError(
            "initialModel has its features and its loss, so they cannot be chosen. Train anew."
        )
    if options.form != model.form:
        raise SettingError(f"initialModel is {_FORMS[model.form]}, but {user} trains {_FORMS[options.form]}.")
    if options.algorithm.purpose not in (None, target.purpose):
        raise SettingError(f"initialModel is a {target.purpose}, and {user} is not. Use its cost function.")
    options.check_start(model, user)
    if getattr(options.algorithm, "number_of_centroids", "auto") not in ("auto", len(model.weights)):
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


def _check_terms_can_be_kept(model: TrainedModel, options: Spec) -> None:
    if (
        not isinstance(options, FitSpec)
        or options.candidates
        or loss_of(options.algorithm, model.target.outputs).link != model.link
    ):
        raise SettingError(
            f"initialModel has curves, pairs or tf-idf under {model.cost_function}. Use that cost function, "
            "with the tuned method."
        )
    if model.edited is not None and model.edited[:-1].any() and model.target.outputs > 1:
        raise SettingError(
            "initialModel was edited, and only a model of a number or two classes can hold its edits."
        )


def with_edits_of(earlier: TrainedModel | None, model: TrainedModel) -> TrainedModel:
    """A refitted model still says which of its weights a person set. An edited bias stays too."""
    if earlier is None or earlier.edited is None:
        return model
    weights = model.weights.copy()
    if earlier.edited[-1]:
        weights[:, -1] = earlier.weights[:, -1]
    return replace(
        model,
        weights=weights,
        edits=earlier.edits,
        bounds=earlier.bounds if earlier.has_edited_bounds else model.bounds,
        has_edited_bounds=earlier.has_edited_bounds,
        edited=np.append(held_weights(earlier, model.features.terms)[0], earlier.edited[-1]),
    )


def _spread(array: Doubles, places: Integers, width: int, axis: int) -> Doubles:
    """The features along `axis` go to `places`, and a bias stays last."""
    moved = np.moveaxis(array, axis, 0)
    spread = np.zeros((width + len(moved) - len(places), *moved.shape[1:]))
    spread[places[places >= 0]], spread[width:] = moved[: len(places)][places >= 0], moved[len(places) :]
    return np.ascontiguousarray(np.moveaxis(spread, 0, axis))


def widened(schema: Schema, other: Schema) -> Schema:
    """`schema` with the categories and indices of `other` too."""
    if schema.indices is not None:
        known, more = schema.indices, other.indices or schema.indices
        indices = range(min(known.start, more.start), max(known.stop, more.stop))
        return replace(schema, indices=indices, occurring=joined_sets(schema.occurring, other.occurring))
    others = {column.name: column for column in other.columns}
    return replace(
        schema, columns=tuple(_joined(column, others.get(column.name, column)) for column in schema.columns)
    )


def _joined(column: Column, added: Column) -> Column:
    if column.categories is not None:
        return replace(column, categories=tuple(sorted({*column.categories, *(added.categories or ())})))
    if column.occurring is None:
        return column
    occurring = joined_sets(column.occurring, _occurring(added))
    return replace(column, occurring=occurring, names=joined_names(column.names, added.names))


def _occurring(column: Column) -> str | None:
    """Its slots, were it hashed."""
    if column.categories is None:
        return column.occurring
    return packed_set(np.unique(stable_hashes(column.categories) % HASHED_WIDTH).astype(np.int64))
