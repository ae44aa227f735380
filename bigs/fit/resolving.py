"""From a spec as it was written to the one that is trained on a given table."""

from dataclasses import replace

from bigs.data.schema import Label
from bigs.data.table import Table
from bigs.errors import SettingError
from bigs.fit.continuing import check_continuation
from bigs.fit.convex.standard_errors import check_standard_errors
from bigs.fit.cost_function import automatic_choices, loss_of
from bigs.fit.learning.request import TermRequest
from bigs.fit.scans import View
from bigs.fit.spec import FitSpec, Spec
from bigs.fit.targets import check_loss, check_roles, checked_label, target_for
from bigs.model.target import same_label
from bigs.model.terms.feature_map import FeatureMap
from bigs.model.trained import TrainedModel

MAX_WEIGHTS = 2**27


def resolve(
    spec: Spec, table: Table, features: FeatureMap, start: TrainedModel | None, learner: str | None
) -> tuple[Spec, View]:
    """The spec with its candidate losses, and what it predicts from what. Raises a `SettingError`.

    The table's label and roles, and the columns that curves and pairs name, must suit the spec. Messages
    name the cost function, or the `learner` if it takes none.
    """
    spec = with_loss_for(spec, table)
    name = learner or type(spec.algorithm).__name__
    if start:
        check_continuation(start, spec, table, name)
    if start and start.features.inputs:
        spec = replace(
            spec, curves=("auto",), word_weights="counts" if start.features.idf is None else "tfidf"
        )
    target = start.target if start else target_for(spec, table, name)
    loss = loss_of(spec.algorithm, target.outputs)
    check_loss(loss, target, table, name)
    check_roles(spec, loss, target, table, name)
    view = View(features, target, fits_rates=loss.fits_rates)
    _check_terms(spec, view)
    if spec.weights(view) > MAX_WEIGHTS:
        raise SettingError(
            f"{name} would have {spec.weights(view):,} weights, and the limit is {MAX_WEIGHTS:,}. "
            "Use fewer classes, centroids or text columns."
        )
    return spec, view


def _check_terms(spec: Spec, view: View) -> None:
    if isinstance(spec, FitSpec) and spec.standard_errors != "none":
        check_standard_errors(spec, spec.standard_errors, view)
    if spec.has_grids:
        request = TermRequest.of(spec, view.features.terms)
        if (request.increasing or request.decreasing) and view.target.outputs > 1:
            raise SettingError(
                "increasing and decreasing are for a number or two classes. Set positiveClass."
            )


def with_loss_for(spec: Spec, table: Table) -> Spec:
    """For `costFunction: auto`, the spec of the loss that suits the label, or of those that may."""
    choices = automatic_choices(spec.algorithm)
    if not choices:
        return spec
    label = checked_label(table, "unsupervised", "costFunction: auto")
    classes = [choices[formula] for formula in _suitable_losses(label, bool(table.schema.roles.exposure))]
    values = spec.algorithm.values()
    first, *others = (
        replace(spec, algorithm=cls.with_values(values), cost_function=cls.__name__) for cls in classes
    )
    return replace(first, candidates=(first, *others)) if others else first


def _suitable_losses(label: Label, has_exposure: bool) -> list[str]:
    """Training narrows them to three, once it has seen the labels."""
    if has_exposure:
        return ["poisson" if _is_count(label) else "tweedie"]
    if label.is_class:
        return ["logistic"]
    if label.first_negative:
        return ["squared"]
    losses = (
        ["squared", "poisson"] if label.first_above_one else ["squared", "fractional_logistic", "poisson"]
    )
    losses += [] if label.first_zero else ["gamma"]
    return losses if _is_count(label) else [*losses, "tweedie"]


def _is_count(label: Label) -> bool:
    values = [same_label(value) for value in label.values]
    return bool(values) and all(isinstance(value, float) and value.is_integer() for value in values)
