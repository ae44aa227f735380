"""What a setting is to predict from a table, or why it cannot."""

from dataclasses import replace

from bigs.data.schema import MAX_CLASSES, Label, Schema
from bigs.data.table import Table
from bigs.errors import BigsError, SettingError, did_you_mean
from bigs.fit.spec import Spec
from bigs.model.loss import PROBABILITY_LINKS, Loss
from bigs.model.target import Purpose, Target, list_labels, same_label

_FEW_VALUES = 20


def purpose_of(spec: Spec, label: Label | None) -> Purpose:
    by_label: Purpose = "unsupervised" if label is None else "classifier" if label.is_class else "regressor"
    return spec.algorithm.purpose or by_label


def checked_label(table: Table, purpose: Purpose, user: str) -> Label:
    label = table.schema.label
    if label is None:
        raise SettingError(
            f'{user} needs a label, and table "{table.name}" has none. Import it with --label.'
        )
    name = f'the label "{label.name}" of table "{table.name}"'
    if purpose == "regressor" and not label.is_numeric:
        raise SettingError(
            f"{user} predicts a number, but {name} is text: {list_labels(label.classes)}. "
            "Use a classifier such as LogRegressionCostFunction, or import with another --label."
        )
    if purpose == "classifier" and not label.is_class and not _could_be_classes(label):
        raise SettingError(
            f"{user} predicts a class, but {name} is a number with many values. "
            "Use a regressor such as SquaredCostFunction, or import with another --label."
        )
    return label


def target_for(spec: Spec, table: Table, user: str) -> Target:
    purpose = purpose_of(spec, table.schema.label)
    if purpose != "classifier" and (spec.classes or spec.positive_class or spec.class_weight != "none"):
        raise SettingError(f"classes, positiveClass and classWeight are for classifiers, and {user} is none.")
    if purpose == "unsupervised":
        return Target(purpose)
    label = checked_label(table, purpose, user)
    if purpose == "regressor":
        return Target(purpose)
    classes = _classes(spec, label, table.name)
    if spec.positive_class is None:
        return Target(purpose, classes)
    wanted = spec.positive_class
    positive = next((name for name in classes if same_label(name) == same_label(wanted)), None)
    if positive is None:
        hint = did_you_mean(wanted, classes) or f" Its classes are {list_labels(classes)}."
        raise SettingError(f'positiveClass is "{wanted}", which is no class of table "{table.name}".{hint}')
    others = [name for name in classes if name != positive]
    if len(others) == 1:
        return Target(purpose, (others[0], positive))
    return Target(purpose, (f"not {positive}", positive), against_rest=True)


def check_loss(loss: Loss, target: Target, table: Table, user: str) -> None:
    if loss.link == "log" and target.purpose != "regressor":
        raise SettingError(f'{user} has a log link, which is for a number. Give it purpose = "regressor".')
    if loss.link in PROBABILITY_LINKS and target.purpose != "classifier":
        raise SettingError(f'{user} has a logit link, which is for classes. Give it purpose = "classifier".')
    check_domain(loss, table.schema.label, user)


def check_domain(loss: Loss | None, label: Label | None, user: str) -> None:
    if loss is None or label is None or loss.domain == "any":
        return
    if label.first_negative:
        raise SettingError(
            f'{label.first_negative}: the label "{label.name}" is negative, which {user} cannot fit. '
            "Fix or remove such rows, or use SquaredCostFunction."
        )
    if label.first_zero and loss.domain == "positive":
        raise SettingError(
            f'{label.first_zero}: the label "{label.name}" is 0, and {user} needs it above 0. '
            "Remove such rows, or use TweedieCostFunction with a power below 2."
        )
    if label.first_above_one and loss.domain == "share":
        raise SettingError(
            f'{label.first_above_one}: the label "{label.name}" is above 1, and {user} needs a share from '
            "0 to 1. Divide percentages by 100, or use SquaredCostFunction."
        )


def check_roles(spec: Spec, loss: Loss, target: Target, table: Table, user: str) -> None:
    roles = table.schema.roles
    if roles.exposure and spec.takes_offsets and loss.link != "log":
        raise SettingError(
            f'the exposure "{roles.exposure}" needs a log link, and {user} has none. Set costFunction to '
            "PoissonCostFunction, GammaCostFunction or TweedieCostFunction."
        )
    for role in ("offset", "exposure"):
        if (column := getattr(roles, role)) and (not spec.takes_offsets or target.outputs > 1):
            raise SettingError(
                f'the {role} "{column}" needs a linear model of a number or of two classes, '
                f"and this is none. Leave {role} out, and ignore that column."
            )


def check_same_offsets(model: Schema, table: Table) -> None:
    """Weights that were fitted beside an offset mean nothing without one, nor the other way round."""
    for role in ("offset", "exposure"):
        needed, given = getattr(model.roles, role), getattr(table.schema.roles, role)
        if needed and not given:
            raise BigsError(f'the model needs its {role}. Import table "{table.name}" with {role}: {needed}')
        if given and not needed:
            raise BigsError(f'the model has no {role}. Import table "{table.name}" without that key.')


def labelled_for(schema: Schema, target: Target) -> Schema:
    """The schema of a model, by which other files' labels are read as its target."""
    label = schema.label
    if label is None:
        return schema
    label = replace(label, first_negative=None, first_zero=None, first_above_one=None)
    if target.purpose == "unsupervised":
        return replace(schema, label=label)
    if target.purpose == "regressor":
        return replace(schema, label=replace(label, is_class=False, values=(), counts=()))
    seen = set(map(same_label, label.values))
    absent = () if target.against_rest else tuple(c for c in target.classes if same_label(c) not in seen)
    values = label.values + absent
    label = replace(label, is_class=True, values=values, counts=label.counts + (0,) * len(absent))
    return replace(schema, label=replace(label, is_numeric=label.is_numeric and _are_numbers(values)))


def _could_be_classes(label: Label) -> bool:
    values = label.values
    return bool(values) and (len(values) <= _FEW_VALUES or all(float(value).is_integer() for value in values))


def _are_numbers(labels: tuple[str, ...]) -> bool:
    return all(isinstance(same_label(name), float) for name in labels)


def _classes(spec: Spec, label: Label, table: str) -> tuple[str, ...]:
    classes = label.classes
    if spec.classes:
        listed = {same_label(name): name for name in spec.classes}
        if unlisted := tuple(name for name in classes if same_label(name) not in listed):
            raise SettingError(
                f'table "{table}" has {list_labels(unlisted)}, which classes lacks. List them all.'
            )
        if len(listed) > MAX_CLASSES:
            raise SettingError(f"classes lists {len(listed):,}, and the limit is {MAX_CLASSES:,}.")
        classes = tuple((listed | {same_label(name): name for name in classes}).values())
        classes = tuple(sorted(classes, key=float if _are_numbers(classes) else None))
    if len(classes) < 2:
        raise SettingError(
            f'table "{table}" has only one class, {list_labels(classes)}, in "{label.name}". Import it with the '
            "right --label, or list all the classes in the classes key if others will follow."
        )
    return classes
