from pathlib import Path

import numpy as np
import pytest

import bigs
from tests.fit.fitting import fit, run, table
from tests.fit.samples import features, labels, with_ones
from tests.run.store.inspection import count, sql

X = features(80, 4)
Y = labels(X, "two")
IRIS = Path(__file__).parents[3] / "datasets" / "iris0.csv"
ORIGINAL_JOB = """
stage.01.proc: bigs.modules.learning.sgd.Sgd
stage.01.Sgd.instancesPerDataPartition: 150
stage.01.Sgd.stepSize: 0.0001
stage.01.Sgd.iterations: 1
stage.01.Sgd.costFunction: bigs.modules.learning.sgd.functions.example
stage.01.example.parameter1: 0.1
stage.01.input.table: test
stage.01.output.table: datasets
# optional
stage.01.validation: bigs.modules.validation.Bootstrapping
stage.01.Bootstrapping.numberOfBootstraps: 3
stage.01.Bootstrapping.percentageForTraining: 0.9
stage.01.Bootstrapping.predictProcess: bigs.modules.learning.sgd.SgdPredict
stage.01.SgdPredict.costFunction: bigs.modules.learning.sgd.functions.example
# optional
stage.02.proc: bigs.modules.learning.sgd.SgdCostEvaluator
stage.02.SgdEvaluator.costFunction: bigs.modules.learning.sgd.functions.example
stage.02.input.table: test
stage.02.output.table: datasets
"""


def job_of(*stages):
    return {
        f"stage.{n}.{key}": value
        for n, keys in enumerate(stages, 1)
        for key, value in ({"input.table": "t"} | keys).items()
    }


def test_a_job_of_the_original_tool_runs_unchanged(tmp_path):
    (tmp_path / "original.job").write_text(ORIGINAL_JOB)
    with bigs.Store(tmp_path / "bigs.db") as store:
        store.import_file(IRIS, "test", 1)
        summary = store.run(tmp_path / "original.job")
        store.output(1, 2, to=tmp_path / "cost")
        w = store.model(1).parameters
    rows = np.loadtxt(IRIS, delimiter=",", skiprows=1)
    expected = np.sum((rows[:, -1] - with_ones(rows[:, :-1]) @ w) ** 2 + 0.1 * w @ w / 2)
    assert float((tmp_path / "cost").read_text()) == pytest.approx(expected, rel=1e-5)
    assert expected < len(rows)
    assert len(summary["stages"][0]["settings"][0]["metrics"]["accuracy"]["splits"]) == 3


def test_a_stage_uses_the_nearest_earlier_model_and_overrides_only_its_own_keys():
    huber = {"proc": "Sgd", "Sgd.costFunction": "HuberCostFunction", "Sgd.stepSize": 0.1}
    huber |= {"HuberCostFunction.epsilon": 100, "HuberCostFunction.regularization": 0.5}
    cost = {"proc": "SgdCostEvaluator"}
    stages = run(
        job_of(
            {"proc": "OnlineKmeans", "OnlineKmeans.numberOfCentroids": 2},
            cost,
            huber,
            cost | {"HuberCostFunction.regularization": 0},
            cost,
        ),
        t=table(X, Y),
    )
    w = stages[3].parameters
    loss = np.mean((with_ones(X) @ w - Y) ** 2) / 2
    expected = [stages[1].setting["costs"][-1][1], loss, loss + 0.5 * w @ w / 2]
    assert [stages[n].report["cost"]["mean_cost"] for n in (2, 4, 5)] == pytest.approx(expected, rel=1e-5)


def test_a_later_stages_table_is_checked_before_any_training():
    job = job_of(
        {"proc": "Sgd", "Sgd.costFunction": "AdalineCostFunction", "Sgd.stepSize": 50},
        {"proc": "SgdPredict", "input.table": "narrow"},
    )
    with pytest.raises(bigs.BigsError, match='stage 2: table "narrow" has no column "4"'):
        run(job, t=table(X, Y), narrow=table(X[:, :3], Y))


def test_a_finished_job_keeps_its_models_and_no_tasks_weights(tmp_path):
    path, x = tmp_path / "bigs.db", features(80, 2000)
    keys = {
        "proc": "Sgd",
        "Sgd.costFunction": "HingeCostFunction",
        "Sgd.stepSize": [0.1, 0.01],
        "Sgd.iterations": 3,
    }
    with bigs.Store(path) as store:
        store.import_data(x, "t", 4, labels=Y, keys={"shuffle": False})
        store.run(keys=job_of(keys | {"validation": "CrossValidation"}))
        stored = store.model(1, setting=2).parameters
        store.model(1, setting=2).save(tmp_path / "m")
    alone = fit(x, Y, partitions=4, costFunction="HingeCostFunction", stepSize=0.01, iterations=3)
    np.testing.assert_array_equal(stored, alone.parameters)
    assert (count(path, "tasks"), count(path, "works"), count(path, "outputs")) == (0, 0, 3)
    assert (
        sum(len(cell) for row in sql(path, "SELECT * FROM runs") for cell in row if isinstance(cell, bytes))
        < 2 * (tmp_path / "m").stat().st_size + stored.nbytes
    )
