"""Whether the default model can be trusted: against CatBoost, against the plain model, and on awkward rows.

The error is RMSE for a number and log loss for classes, on rows that training did not see.
"""

import logging
from functools import partial
from statistics import geometric_mean

import click
import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV

import bigs
from benchmarks import r_tables
from benchmarks.harness import Row, fastest
from benchmarks.r_tables import CONTINGENCY_LABELS, TABLES

FOLDS = 3
SPLITS_BY_SIZE = {30: 20, 100: 10, 300: 5, 1_000: 3}
"""A smaller sample's error is noisier, so it gets more splits."""
TEST_ROWS = 3_000
COPIED_ROWS = 1_000
WIDE_SHAPES = {"100x500": (100, 500), "300x2000": (300, 2_000), "100x20000": (100, 20_000)}


def has_number(rows, label):
    return pd.api.types.is_numeric_dtype(rows[label])


def default_model(rows, label, auto=None, validated=False, **keys):
    # Random folds ask about the same period, and not about the next one.
    keys |= {"time": "none", "labelType": "number" if has_number(rows, label) else "class"}
    return bigs.train(rows, label=label, auto=auto, keys=keys if validated else keys | {"validation": "none"})


plain_model = partial(default_model, auto=False, regularization="auto")


def row_losses(model, rows, label):
    """Without the rows of a class that the model never saw."""
    if has_number(rows, label):
        return np.square(rows[label].to_numpy() - model.predict(rows))
    is_own = rows[label].to_numpy(str)[:, None] == np.asarray(model.classes, str)
    return -np.log(np.maximum(model.predict_proba(rows)[is_own], 1e-15))


def error_of(losses, rows, label):
    return np.sqrt(losses.mean()) if has_number(rows, label) else losses.mean()


def error(model, rows, label):
    return error_of(row_losses(model, rows, label), rows, label)


def cross_validated(trainer, rows, label, units=None):
    """Row i is held out in fold i mod 3. With `units`, all the rows of unit i are."""
    folds = (np.arange(len(rows)) if units is None else units) % FOLDS
    losses = [row_losses(trainer(rows[folds != k], label), rows[folds == k], label) for k in range(FOLDS)]
    return error_of(np.concatenate(losses), rows, label)


def printed_error(model):
    (stage,) = model.summary["stages"]
    metrics = stage["settings"][stage["best"] - 1]["metrics"]
    return metrics["rmse" if model.classes is None else "log_loss"]["mean"]


def ratio(name, ours, theirs, **bounds):
    return Row(name, ours / theirs, detail=f"{ours:.5g} against {theirs:.5g}", **bounds)


def near(name, ours, theirs, share):
    return ratio(name, ours, theirs, at_least=1 - share, at_most=1 + share)


def against_catboost(name):
    table = TABLES[name]
    ours = cross_validated(default_model, table.read(), table.label)
    yield ratio(f"{name}: error over CatBoost's", ours, table.catboost, at_most=1.12)


def against_plain(name):
    rows, label = TABLES[name].read(), TABLES[name].label
    trainers = (default_model, plain_model)
    for size, splits in SPLITS_BY_SIZE.items():
        if size > len(rows) * (FOLDS - 1) / FOLDS:
            break
        errors = []
        for seed in range(splits):
            mixed = rows.sample(frac=1, random_state=seed)
            training, test = mixed[:size], mixed[size : size + TEST_ROWS]
            if training[label].nunique() > 1:
                errors.append([error(trainer(training, label), test, label) for trainer in trainers])
        yield ratio(f"{name}, {size:,} rows: error over plain", *np.mean(errors, axis=0), at_most=1.02)
    whole = (cross_validated(trainer, rows, label) for trainer in trainers)
    yield ratio(f"{name}, whole: error over plain", *whole, at_most=1.02)


def swapped_cells(name):
    rows, label = TABLES[name].read(), TABLES[name].label
    if not has_number(rows, label):
        return
    random, columns = np.random.default_rng(0), rows.columns.drop(label)
    mixed = rows.sample(20_000, replace=True, random_state=0, ignore_index=True)
    is_swapped = random.random((len(mixed), len(columns))).argsort(axis=1) < 2
    for column, chosen in zip(columns, is_swapped.T, strict=True):
        others = rows[column].sample(len(mixed), replace=True, random_state=random, ignore_index=True)
        mixed[column] = mixed[column].mask(chosen, others)
    predictions = default_model(rows, label).predict(mixed)
    least, most = rows[label].min(), rows[label].max()
    beyond = max(0, least - predictions.min(), predictions.max() - most) / (most - least)
    detail = f"{predictions.min():.5g} to {predictions.max():.5g}, for labels of {least:.5g} to {most:.5g}"
    yield Row(f"{name}, two cells swapped: beyond the labels", beyond, None, 0.5, detail, " ranges")


def copied_rows(name):
    rows, label = TABLES[name].read(), TABLES[name].label
    size = min(COPIED_ROWS, len(rows) // 2)
    training, test = rows[:size], rows[size : size + TEST_ROWS]
    thrice, once = (default_model(pd.concat([training] * times), label, validated=True) for times in (3, 1))
    title = f"{name}, each row three times over once"
    yield near(f"{title}: error", error(thrice, test, label), error(once, test, label), 0.03)
    yield near(f"{title}: printed error", printed_error(thrice), printed_error(once), 0.07)


def new_groups(name):
    table = TABLES[name]
    rows = table.read(keep=table.group)
    groups, _ = pd.factorize(rows[table.group])
    errors = (
        cross_validated(partial(trainer, group=table.group), rows, table.label, groups)
        for trainer in (default_model, plain_model)
    )
    yield ratio(f"{name}, new values of {table.group}: error over plain", *errors, at_most=1.03)


def counts_as_weights(name):
    """The cells hold every case, so the error is on the training rows."""
    cells, label = r_tables.read("datasets", name), CONTINGENCY_LABELS[name]
    cases = cells.loc[cells.index.repeat(cells.Freq)].drop(columns="Freq")
    weighted = default_model(cells, label, validated=True, weight="Freq")
    written = default_model(cases, label, validated=True)
    title = f"{name}, counts over the rows written out"
    yield near(f"{title}: error", error(weighted, cases, label), error(written, cases, label), 0.01)
    yield near(f"{title}: printed error", printed_error(weighted), printed_error(written), 0.01)


def wide_table(name):
    """Made-up columns that share ten factors, as genes do. The label follows the factors."""
    (size, width), random = WIDE_SHAPES[name], np.random.default_rng(0)
    factors = random.normal(size=(size + 500, 10))
    x = factors @ random.normal(size=(10, width)) / 3 + random.normal(size=(len(factors), width))
    y = factors.sum(axis=1) + random.normal(size=len(factors))
    rows = pd.DataFrame(x).add_prefix("x").assign(y=y)
    training, test = rows[:size], rows[size:]
    ridge = partial(RidgeCV(np.logspace(-2, 6, 30)).fit, x[:size], y[:size])
    ours, plain = (partial(trainer, training, "y") for trainer in (default_model, plain_model))
    our_time, plain_time, ridge_time = fastest(ours, plain, ridge, repeats=2)
    yield ratio(f"{name}: seconds over plain", our_time, plain_time, at_most=3)
    yield ratio(f"{name}: plain's seconds over RidgeCV's", plain_time, ridge_time)
    ridge_error = np.sqrt(np.mean(np.square(ridge().predict(x[size:]) - y[size:])))
    yield ratio(f"{name}: error over RidgeCV's", error(ours(), test, "y"), ridge_error)


PARTS = {
    "catboost": (against_catboost, list(TABLES)),
    "plain": (against_plain, list(TABLES)),
    "swapped": (swapped_cells, list(TABLES)),
    "copies": (copied_rows, list(TABLES)),
    "groups": (new_groups, [name for name, table in TABLES.items() if table.group]),
    "counts": (counts_as_weights, list(CONTINGENCY_LABELS)),
    "wide": (wide_table, list(WIDE_SHAPES)),
}


def rows_of(part, chosen):
    measure, names = PARTS[part]
    values = []
    for name in names:
        if name in chosen or not chosen:
            for row in measure(name):
                values.append(row.value)
                yield row
    if part == "catboost" and len(values) > 1:
        target = 0.975 if len(values) == len(names) else None
        yield Row(f"geometric mean of these {len(values)}", geometric_mean(values), at_most=target)


@click.command(epilog=f"The parts are {', '.join(PARTS)}.")
@click.argument("words", nargs=-1, metavar="[PART] [TABLE]...")
def main(words):
    """Run one part or all, on the tables named or all."""
    parts, chosen = ([words[0]], words[1:]) if words and words[0] in PARTS else (list(PARTS), words)
    known = dict.fromkeys(name for part in parts for name in PARTS[part][1])
    if unknown := [name for name in chosen if name not in known]:
        raise click.UsageError(f"There is no table {unknown[0]}. There are {', '.join(known)}.")
    logging.getLogger("bigs").setLevel(logging.ERROR)
    click.echo("| | measured | target | detail |\n| --- | --- | --- | --- |")
    for part in parts:
        for row in rows_of(part, chosen):
            click.echo(row)


if __name__ == "__main__":
    main()
