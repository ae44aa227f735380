"""Fitting an initial model to the table on which it is to go on."""

from dataclasses import replace

import numpy as np

from bigs.errors import BigsError, SettingError
from bigs.features.encoder import Encoder, widened
from bigs.kernels.layout import Doubles, Integers
from bigs.model.target import list_labels, same_label
from bigs.model.trained import TrainedModel
from bigs.solvers.options import Recipe
from bigs.table.table import Table
from bigs.training.targets import checked_label

_FORMS = {"linear": "a linear model", "centroids": "k-means", "custom": "a model of a user's class"}


def laid_out_for(model: TrainedModel, table: Table) -> TrainedModel:
    """The model with the table's new categories and indices too, at weight 0."""
    Encoder(table.schema, model.schema, f'table "{table.name}"')
    schema, places = widened(model.schema, table.schema)
    if schema.width == model.schema.width:
        return replace(model, schema=table.schema if schema == table.schema else schema)
    axis = 0 if model.form == "custom" else 1
    if model.weights.shape[axis] - len(places) not in (0, 1):
        raise BigsError(
            f'table "{table.name}" has new categories or features, and the weights of initialModel, of shape '
            f"{model.weights.shape}, have no row for each feature. Train anew, on all the rows."
        )
    weighty = {name: value for name, value in model.memory.items() if np.ndim(value) >= model.weights.ndim}
    return replace(
        model,
        schema=schema,
        scaling=replace(model.scaling, width=schema.width, features=places[model.scaling.features]),
        weights=_spread(model.weights, places, schema.width, axis),
        memory=model.memory | {name: _spread(v, places, schema.width, axis) for name, v in weighty.items()},
    )


def check_continuation(model: TrainedModel, recipe: Recipe, table: Table, user: str) -> None:
    target = model.target
    if recipe.form != model.form:
        raise SettingError(f"initialModel is {_FORMS[model.form]}, but {user} trains {_FORMS[recipe.form]}.")
    if recipe.algorithm.purpose not in (None, target.purpose):
        raise SettingError(f"initialModel is a {target.purpose}, and {user} is not. Use its cost function.")
    if recipe.counts and ("class_sums" not in model.memory or recipe.threshold != model.scaling.threshold):
        raise SettingError(f"{user} can go on only from a model of its own, with the same threshold.")
    if not recipe.counts and model.scaling.threshold is not None:
        raise SettingError(
            f"initialModel sees only whether each feature is present, so {user} cannot go on from it. "
            "Use BernoulliNaiveBayes, or train anew."
        )
    may_gain_a_bias = model.form == "linear" and recipe.fit_bias
    if model.form != "centroids" and recipe.fit_bias != model.fit_bias and not may_gain_a_bias:
        raise SettingError("fitBias must be as it was for initialModel.")
    if (wanted := getattr(recipe.algorithm, "number_of_centroids", None)) and wanted != len(model.weights):
        raise SettingError(f"initialModel has {len(model.weights)} centroids. Set numberOfCentroids to that.")
    if target.purpose == "unsupervised":
        return
    label = checked_label(table, target.purpose, user)
    if target.purpose == "classifier":
        remedy = "Train the first model again, with all the classes in its classes key."
        target.class_indices(label, f'table "{table.name}"', remedy)
        known = list(map(same_label, target.classes))
        has_other_classes = not target.against_rest and any(
            same_label(c) not in known for c in recipe.classes
        )
        if has_other_classes or same_label(recipe.positive_class or target.classes[-1]) != known[-1]:
            raise SettingError(
                f"initialModel's classes are {list_labels(target.classes)}, for good. {remedy}"
            )


def _spread(array: Doubles, places: Integers, width: int, axis: int) -> Doubles:
    """The features along `axis` go to `places`, and a bias stays last."""
    moved = np.moveaxis(array, axis, 0)
    spread = np.zeros((width + len(moved) - len(places), *moved.shape[1:]))
    spread[places], spread[width:] = moved[: len(places)], moved[len(places) :]
    return np.ascontiguousarray(np.moveaxis(spread, 0, axis))
