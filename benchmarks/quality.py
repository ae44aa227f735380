"""How near the tuned default comes to the optimum on real data: python -m benchmarks.quality FOLDER [SETS]"""

from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import scipy.sparse
from sklearn.metrics import get_scorer

from benchmarks import data
from benchmarks.harness import Row
from benchmarks.jobs import cost_function
from benchmarks.optimum import KINKED, REGRESSORS, Objective, least_cost
from benchmarks.real_sets import SETS
from bigs.data.csr import stack
from bigs.model.terms.encoder import Encoder
from bigs.model.terms.plain import terms_of
from bigs.modules.validation import CrossValidation
from tests.fit.fitting import fit, table

PARTITIONS = (1, 2, 8)
GAMMA = 1e-4
CLASSIFIERS = ("LogRegression", "SquaredHinge", "Adaline", "ModifiedHuber", "Hinge")


@dataclass(frozen=True)
class Case:
    loss: str
    gamma: float = GAMMA
    l1_ratio: float = 0.0

    @property
    def allowed(self):
        """In per cent."""
        return 1.0 if self.l1_ratio or self.loss in KINKED else 0.1

    def __str__(self):
        return f"{self.loss}{' with L1' * bool(self.l1_ratio)}, γ = {self.gamma:g}"


def cases(is_regression, is_wide_ranging):
    losses = REGRESSORS if is_regression else CLASSIFIERS
    yield from (Case(loss) for loss in losses)
    yield Case(losses[0], l1_ratio=1.0)
    if is_wide_ranging:
        yield from (Case(loss, gamma) for loss in losses if loss not in KINKED for gamma in (1e-2, 1e-6))


def encoded(rows):
    encode = Encoder(rows.table.schema, terms_of(rows.table.schema), "rows")
    return [encode(block) for block in rows.blocks]


def scaled_matrix(rows, model):
    """The features that the model's weights act on, less those that never occur; and which those are."""
    blocks = encoded(rows)
    x = stack([model.features.scaling.apply(block.rows, block.has_missing) for block in blocks])
    y = np.concatenate([block.codes if model.target.classes else block.labels for block in blocks])
    if model.target.classes:
        y = np.array([model.target.classes.index(value) for value in rows.table.schema.label.values])[y]
    if isinstance(x, np.ndarray):
        return x.astype(float), y, np.arange(x.shape[1])
    used = np.unique(x.indices)
    x = scipy.sparse.csr_array((x.values.astype(float), x.indices, x.starts), (len(y), model.features.width))
    return x[:, used], y, used


def excess(rows, case):
    """The worst excess over the optimum, in per cent, and the most iterations."""
    keys = cost_function(case.loss, case.gamma, case.l1_ratio)
    fits = [fit(rows, threads=2, numberOfPartitions=partitions, **keys) for partitions in PARTITIONS]
    x, y, used = scaled_matrix(rows, fits[0].model)
    objective = Objective(case.loss, x, y, case.gamma, case.l1_ratio)
    ends = [own.model.weights[:, [*used, -1]].T for own in fits]
    if x.size < 10**7:
        least = least_cost(x, y, case.loss, case.gamma, case.l1_ratio)
    else:  # from nothing, the solver would take hours, so it tries to improve on the best of these
        best = min(ends, key=objective)
        least = min(objective(best), objective(objective.optimum(iterations=300, start=best)))
    worst = max(map(objective, ends))
    return 100 * (worst / least - 1), max(own.setting["costs"][-1][0] for own in fits)


def against_reference(name, rows, folder):
    real = SETS[name]
    loss = "Squared" if real.metric == "r2" else "LogRegression"
    ours = min(
        fit(rows, validation="CrossValidation", numberOfPartitions=count, **cost_function(loss)).mean(
            real.metric
        )
        for count in PARTITIONS
    )
    (x, y), blocks, scores = real.read(folder), encoded(rows), []
    starts, score = np.cumsum([0, *map(len, blocks)]), get_scorer(real.metric.replace("auc", "roc_auc"))
    numbers, rows_of = np.concatenate([block.row_numbers for block in blocks]), getattr(x, "iloc", x)
    for fold in CrossValidation().splits():
        counts = np.concatenate(
            [fold.counts(rows.table, *pair) for pair in zip(blocks, starts, strict=False)]
        )
        train, test = numbers[counts > 0], numbers[counts == 0]
        model = real.reference(rows_of[train], GAMMA).fit(rows_of[train], y[train])
        scores.append(score(model, rows_of[test], y[test]))
    detail = f"{ours:.4f} against {np.mean(scores):.4f}"
    return Row(f"{name}: {real.metric} over the reference", ours - np.mean(scores), -0.005, None, detail, "")


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice([*SETS, "fashion"]))
def main(folder, names):
    """FOLDER holds the files that benchmarks/real_sets.py names."""
    for name in names or [*SETS, "fashion"]:
        if real := SETS.get(name):
            rows = table(folder / real.file, shuffle=True, **real.parser_keys())
            click.echo(against_reference(name, rows, folder))
        else:
            (x, y), (test_x, test_y) = data.fashion(), data.fashion("t10k")
            rows = table(x, y, shuffle=True)
            accuracy = np.mean(
                fit(rows, threads=2, **cost_function("LogRegression")).public.predict(test_x) == test_y
            )
            click.echo(Row("fashion: test accuracy", accuracy, at_least=0.841 - 0.005, unit=""))
        for case in cases(real and real.metric == "r2", is_wide_ranging=bool(real)):
            worst, iterations = excess(rows, case)
            click.echo(Row(f"{name}: {case}", worst, None, case.allowed, f"{iterations} iterations", "%"))


if __name__ == "__main__":
    main()
