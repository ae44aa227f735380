import numpy as np
import pytest
from scipy.sparse import csr_matrix

from bigs import BigsError
from bigs.modules.validation import Bootstrapping, CrossValidation, Holdout
from bigs.run.stages import search
from tests.fit.fitting import fit, run, table
from tests.fit.samples import features, labels
from tests.fit.validation.counting import counts_of

X = features(150, 5, density=0.8)
Y, NUMBERS, THREE = (labels(X, kind) for kind in ("two", "number", "three"))
LOGISTIC, SQUARED = {"costFunction": "LogRegressionCostFunction"}, {"costFunction": "SquaredCostFunction"}
FOLDS = {"validation": "CrossValidation", "numberOfFolds": 3}
IN_ORDER = {"sampling": "sequential", "iterations": 2}


def splits_of(setting):
    return {name: spread["splits"] for name, spread in setting["metrics"].items()}


@pytest.mark.parametrize(
    ("validation", "own"),
    [
        (CrossValidation, {"numberOfFolds": 2}),
        (Holdout, {"ordered": True}),
        (Bootstrapping, {"numberOfBootstraps": 2, "withReplacement": True}),
    ],
)
@pytest.mark.parametrize(
    ("y", "keys"),
    [
        (THREE, LOGISTIC | IN_ORDER | {"stepSize": 0.05, "standardize": True, "penalizeBias": False}),
        (Y, LOGISTIC | {"stepSize": 0.5, "batchSize": "all", "classWeight": "balanced", "standardize": True}),
        (NUMBERS, SQUARED | {"regularization": 0.5, "tolerance": 1e-9}),
        (NUMBERS, {"proc": "PassiveAggressiveRegressor", "standardize": True, **IN_ORDER}),
        (THREE, {"proc": "MultinomialNaiveBayes"}),
    ],
)
def test_a_split_scores_as_if_its_held_out_rows_had_never_been_imported(y, keys, validation, own):
    # The columns drift and have gaps, so that means or scales from all the rows would show.
    x = np.abs(X + 2) * np.linspace(1, 3, len(X))[:, None]
    x[::7, 0] = np.nan
    data = table(x, y, block_rows=40)
    validated = fit(data, validation=validation.__name__, **own, **keys)
    for split, counts in enumerate(counts_of(validation, own, data)):
        alone = fit(np.repeat(x, counts, axis=0), np.repeat(y, counts), **keys)
        expected = fit(x[counts == 0], y[counts == 0], proc="SgdPredict", model=alone).setting
        for part in ("metrics", "baseline"):
            found = {name: spread["splits"][split] for name, spread in validated.setting[part].items()}
            assert found == pytest.approx({name: s["mean"] for name, s in expected[part].items()}, rel=1e-4)


@pytest.mark.parametrize(
    ("validation", "keys"),
    [
        ("CrossValidation", LOGISTIC),
        ("Bootstrapping", LOGISTIC | {"stepSize": 0.05, "iterations": 10, "withReplacement": True}),
    ],
)
def test_random_labels_score_at_chance(validation, keys):
    x, scores = features(100, 120), []
    for y in np.random.default_rng(1).integers(2, size=(5, 100)):
        validated = fit(x, y, validation=validation, regularization=0.01, **keys)
        assert np.mean(validated.public.predict(x) == y) > 0.9
        scores.append([validated.mean("accuracy"), validated.mean("auc")])
    assert np.mean(scores, axis=0) == pytest.approx([0.5, 0.5], abs=0.08)


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
@pytest.mark.parametrize(
    ("y", "keys", "metric", "worst"),
    [
        (THREE, {"costFunction": "HingeCostFunction"}, "accuracy", 0.7),
        (Y, {"costFunction": "PerceptronCostFunction"}, "accuracy", 0.8),
        (Y, {"proc": "PassiveAggressiveClassifier", "average": True}, "accuracy", 0.8),
        (THREE, {"proc": "BernoulliNaiveBayes"}, "accuracy", 0.55),
        (NUMBERS, {"costFunction": "HuberCostFunction"}, "rmse", 0.6),
        (NUMBERS, {"proc": "PassiveAggressiveRegressor"}, "rmse", 1),
        (None, {"proc": "OnlineKmeans", "numberOfCentroids": 4}, "mean_cost", 1.7),
        (
            Y,
            {"costFunction": "KmeansCostFunction", "numberOfCentroids": 4, "stepSize": 0.05, "iterations": 9},
            "mean_cost",
            1.7,
        ),
    ],
)
def test_every_learner_is_validated_and_then_trained_on_the_whole_table(y, keys, metric, worst, form):
    data = table(form(X), y, 2)
    validated = fit(data, **FOLDS, **keys)
    spread = validated.setting["metrics"][metric]
    assert validated.report["metric"] == metric
    assert spread["mean"] > worst if metric == "accuracy" else spread["mean"] < worst
    assert (spread["mean"], spread["std"]) == pytest.approx(
        (np.mean(spread["splits"]), np.std(spread["splits"]))
    )
    assert validated.setting["scored_rows"] == len(X)
    np.testing.assert_array_equal(validated.parameters, fit(data, **keys).parameters)


def test_a_rare_class_is_scored_and_warned_of():
    validated = fit(X[:11], list("aaaaabbbbbc"), validation="CrossValidation", **LOGISTIC)
    assert np.sum(validated.setting["confusion"], axis=1).tolist() == [5, 5, 1]
    assert any('class "c"' in note for note in validated.notes)


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
@pytest.mark.parametrize(
    ("y", "sweep"),
    [
        (Y, {"stepSize": [0.1, 0.01], "costFunction": ["LogRegressionCostFunction", "HingeCostFunction"]}),
        (THREE, {"stepSize": 0.1, "l1Ratio": [0, 1], "average": [False, True], **LOGISTIC}),
        (THREE, {"stepSize": 0.1, "multiclass": ["ova", "multinomial"], "batchSize": [1, 4], **LOGISTIC}),
        (Y, {"stepSize": 0.1, "numberOfPartitions": [1, 3], "standardize": [False, True], **LOGISTIC}),
        (Y, {"regularization": [0.1, 0.001], **LOGISTIC}),
        (Y, {"stepSize": [0.5, 0.1, 0.01], "regularization": [1.9, 0.01, 0], **LOGISTIC}),
        (
            Y,
            {
                "stepSize": 0.1,
                "schedule": ["constant", "invscaling"],
                "penalizeBias": [True, False],
                **LOGISTIC,
            },
        ),
        (Y, {"stepSize": [0.1, 0.01], "fitBias": [True, False], "classWeight": "balanced", **LOGISTIC}),
        (None, {"proc": "OnlineKmeans", "numberOfCentroids": [2, 3]}),
    ],
)
def test_settings_that_share_passes_have_the_splits_and_the_bits_of_separate_jobs(y, sweep, form):
    data, keys = table(form(X), y, 2, block_rows=40), FOLDS | {"iterations": 3}
    swept = fit(data, **keys, **sweep)
    assert len(swept.report["settings"]) == np.prod([len(v) for v in sweep.values() if isinstance(v, list)])
    for setting in swept.report["settings"]:
        alone = fit(
            data, **keys, **sweep | {key.split(".")[1]: value for key, value in setting["values"].items()}
        )
        assert splits_of(setting) == splits_of(alone.setting)
        np.testing.assert_array_equal(swept.model_of(setting["setting"]).weights, alone.model.weights)


def test_a_sweep_takes_the_rounds_of_one_setting_and_waves_change_nothing(monkeypatch):
    keys = FOLDS | SQUARED | {"iterations": 30}
    together = fit(X, NUMBERS, stepSize=[0.001, 0.9, 0.01], **keys)
    assert together.rounds == fit(X, NUMBERS, stepSize=0.01, **keys).rounds
    monkeypatch.setattr(search, "_WAVE_TRIALS", 3)
    in_waves = fit(X, NUMBERS, stepSize=[0.001, 0.9, 0.01], **keys)
    assert in_waves.rounds > 2 * together.rounds
    assert [splits_of(s) for s in in_waves.report["settings"]] == [
        splits_of(s) for s in together.report["settings"]
    ]


def test_a_setting_that_diverges_is_marked_and_only_all_of_them_fail_the_job():
    swept = fit(X, NUMBERS, stepSize=[5, 0.01], **FOLDS, **SQUARED)
    assert "diverged" in swept.report["settings"][0]["error"]
    assert splits_of(swept.setting) == splits_of(fit(X, NUMBERS, stepSize=0.01, **FOLDS, **SQUARED).setting)
    assert set(swept.outputs) == {"model 2", "report"}
    with pytest.raises(BigsError, match=r"diverged.*All 2 settings failed"):
        fit(X, NUMBERS, stepSize=[5, 10], **FOLDS, **SQUARED)


@pytest.mark.parametrize(
    ("metric", "choose"), [("accuracy", np.argmax), ("auc", np.argmax), ("log_loss", np.argmin)]
)
def test_the_metric_chooses_the_setting_that_feeds_later_stages(metric, choose):
    first = {"proc": "Sgd", "Sgd.costFunction": "LogRegressionCostFunction", "Sgd.stepSize": [1e-4, 0.1, 30]}
    first |= {"validation": "CrossValidation", "metric": metric, "input.table": "t"}
    job = {f"stage.1.{key}": value for key, value in first.items()}
    stages = run(job | {"stage.2.proc": "SgdCostEvaluator", "stage.2.input.table": "t"}, t=table(X, Y))
    report = stages[1].report
    assert report["best"] == 1 + choose(
        [setting["metrics"][metric]["mean"] for setting in report["settings"]]
    )
    assert stages[2].report["cost"]["mean_cost"] == pytest.approx(stages[1].setting["costs"][-1][1])


def test_a_sweep_without_validation_is_ranked_on_its_training_rows():
    swept = fit(X, Y, stepSize=[0.1, 0.01], **LOGISTIC)
    assert swept.report["validation"] is None
    assert swept.mean("accuracy") == np.mean(swept.public.predict(X) == Y)


def test_a_partition_with_no_training_rows_takes_no_part_in_the_average():
    keys = LOGISTIC | IN_ORDER | {"stepSize": 0.1}
    validated = fit(X, Y, partitions=2, validation="Holdout", ordered=True, percentageForTraining=0.5, **keys)
    expected = fit(X[75:], Y[75:], proc="SgdPredict", model=fit(X[:75], Y[:75], **keys))
    assert splits_of(validated.setting) == splits_of(expected.setting)
