"""Jobs of the product's own processes, on a small table of numbers, categories and missing cells."""

import numpy as np

import bigs
from bigs.run.store import StoreFile
from tests.fit.claims import FEATURES, policies

TEXTBOOK = """
stage.01.proc: Sgd
stage.01.Sgd.costFunction: LogRegressionCostFunction
stage.01.Sgd.stepSize: 0.1:0.01
stage.01.Sgd.iterations: 3
stage.01.input.table: rows
stage.01.validation: Bootstrapping
stage.01.Bootstrapping.numberOfBootstraps: 2
stage.02.proc: SgdPredict
stage.02.input.table: rows
"""
TUNED = """
stage.01.proc: Sgd
stage.01.Sgd.costFunction: LogRegressionCostFunction
stage.01.input.table: rows
stage.01.validation: CrossValidation
stage.01.CrossValidation.numberOfFolds: 2
stage.02.proc: SgdCostEvaluator
stage.02.input.table: rows
"""
CLAIMS = """
stage.01.proc: Sgd
stage.01.Sgd.costFunction: PoissonCostFunction
stage.01.PoissonCostFunction.regularization: auto
stage.01.Sgd.standardErrors: robust
stage.01.input.table: claims
stage.01.validation: Holdout
stage.02.proc: SgdPredict
stage.02.input.table: claims
"""
CURVES = """
stage.01.proc: Sgd
stage.01.Sgd.costFunction: auto
stage.01.Sgd.curves: auto
stage.01.Sgd.pairs: auto, b*colour
stage.01.Sgd.increasing: a
stage.01.input.table: rows
stage.01.validation: Holdout
stage.02.proc: SgdPredict
stage.02.input.table: rows
"""
KMEANS = """
stage.01.proc: OnlineKmeans
stage.01.OnlineKmeans.numberOfCentroids: 3
stage.01.OnlineKmeans.iterations: 4
stage.01.input.table: rows
"""
USERS = """
stage.01.proc: Sgd
stage.01.Sgd.costFunction: own_cost.Squares
stage.01.Sgd.stepSize: 0.01
stage.01.Sgd.iterations: 10
stage.01.input.table: rows
"""
OWN_COST = """
import numpy as np
from bigs.modules.learning.sgd import SgdAlgorithm

class Squares(SgdAlgorithm):
    def get_cost_gradient(self, x, y, w):
        return ((x * w).sum() - y) * x

    def predict_annotation(self, x, w):
        return np.sign((x * w).sum())

    def get_initial_parameters(self, samples):
        return np.zeros(samples.shape[1])
"""


def write_rows(path, rows=300):
    random = np.random.default_rng(0)
    lines = ["a,b,colour,y"]
    for row, (a, b, noise) in enumerate(random.normal(size=(rows, 3))):
        colour = ("red", "green", "blue")[row % 3]
        lines.append(
            f"{a:.3f},{'' if row % 17 == 0 else f'{b:.3f}'},{colour},{'yes' if a + b + noise > 0 else 'no'}"
        )
    path.write_text("\n".join(lines) + "\n")
    return path


def submitted(path, *jobs, partitions=3):
    """A new store at this path, in which these jobs are running."""
    folder = path.parent
    (folder / "own_cost.py").write_text(OWN_COST)
    with bigs.Store(path) as store:
        store.import_file(write_rows(folder / "rows.csv"), "rows", partitions)
        if CLAIMS in jobs:
            policies(300)[[*FEATURES, "years", "times", "fleet", "claims"]].to_csv(
                folder / "claims.csv", index=False
            )
            roles = {"weight": "times", "exposure": "years", "group": "fleet"}
            store.import_file(folder / "claims.csv", "claims", 2, keys=roles)
        for text in jobs:
            (folder / "real.job").write_text(text)
            store.submit(store.load_job(folder / "real.job"))
    return path


def outputs(path):
    """Every byte that the store's jobs have left. They must all be done."""
    with StoreFile(path, create=False) as store:
        jobs = store.jobs.list()
        assert [(job.state, job.error) for job in jobs] == [("done", None)] * len(jobs)
        keys = [
            (j.number, stage, name)
            for j in jobs
            for stage in (1, 2)
            for name in store.outputs.names(j.number, stage)
        ]
        assert {job for job, _, _ in keys} == {job.number for job in jobs}
        return {key: store.outputs.read(*key) for key in keys}


def finished(path, **options):
    with bigs.Store(path) as store:
        store.work(**options)
    return outputs(path)
