import re

import pytest

from bigs.api.arguments import parse_overrides
from bigs.errors import BigsError
from bigs.run.jobfile import single_stage_job

EVALUATOR = ("2.proc: SgdCostEvaluator", "2.input.table: t")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["1.Sgd.stepsize: 1"], 'line 4: Sgd has no parameter "stepsize". Did you mean "stepSize"'),
        (["1.sgd.stepSize: 1"], 'line 4: .*Did you mean "Sgd.stepSize"'),
        (["1.stepSize: 1"], 'line 4: .*Did you mean "Sgd.stepSize"'),
        (["1.Sgd.regularization: 1"], 'line 4: .*Did you mean "HingeCostFunction.regularization"'),
        (["1.output.tabel: x"], 'line 4: .*Did you mean "output.table"'),
        (["1.Sgd.stepSize: fast"], "line 4: Sgd.stepSize must be a number"),
        (["1.Sgd.stepSize: 1:fast"], 'line 4: .*not "fast"'),
        (["1.Sgd.stepSize: 1:nan"], 'line 4: .*not "nan"'),
        (["1.Sgd.stepSize: 1:"], "line 4: .*has an empty value"),
        (["1.Sgd.stepSize: -1"], r"line 4: .*\(above 0\)"),
        (["1.Sgd.stepSize: -1:0"], "line 4: all 2 settings are invalid"),
        (["1.Sgd.positiveClass:"], "line 4: Sgd.positiveClass has no value"),
        (["1.HingeCostFunction.regularization: 3", "1.Sgd.stepSize: 1"], "line 5: .*shrink factor"),
        (["1.example.parameter1: 1"], "line 4: .*does not use example"),
        (["1.Holdout.ordered: true"], "line 4: .*does not have validation: Holdout"),
        (["1.validation: Bootstraping"], 'line 4: .*Did you mean "Bootstrapping"'),
        (["1.validation: CrossValidation", "1.CrossValidation.numberOfFolds: 3:5"], "line 5: .*whole number"),
        (["1.validation: Holdout", "1.Holdout.predictProcess: Sgd"], "line 5: predictProcess must be"),
        (["1.validation: Holdout", "1.SgdPredict.costFunction: example"], "line 5: .*stage's cost function"),
        (["1.metric: rmse"], "line 4: metric must be one of accuracy"),
        (["1.metric: acuracy"], 'line 4: .*Did you mean "accuracy"'),
        (["1.model: a.model"], "line 4: .*Sgd.initialModel"),
        (["2.proc: SgdPredict"], "line 4: stage 2 needs the key input.table"),
        (["2.proc: SgdPredict", "2.inputTable: t"], 'line 5: .*Did you mean "input.table"'),
        (["2.input.table: t"], "line 4: stage 2 needs the key proc"),
        (
            ["2.proc: Sgd", "2.input.table: t", "2.HingeCostFunction.l1Ratio: 1"],
            "line 4: stage 2 needs the key Sgd.costFunction",
        ),
        (["2.proc: Sgd", "2.input.table: t", "2.costFunction: example"], 'line 6: .*"Sgd.costFunction"'),
        (["2.proc: OnlineKmeans", "2.input.table: t"], "needs the key OnlineKmeans.numberOfCentroids"),
        (["0.proc: SgdPredict", "0.input.table: t"], "line 4: SgdPredict needs a model"),
        ([*EVALUATOR, "2.validation: Holdout"], "line 6: .*nothing to validate"),
        ([*EVALUATOR, "2.HingeCostFunction.regularization: 1:2"], "line 6: .*must be a number"),
        ([*EVALUATOR, "2.model: a", "2.SgdEvaluator.model: b"], "line 7: .*already given .*line 6"),
    ],
)
def test_a_bad_key_is_refused_with_its_line(folder, lines, message):
    assert re.search(message, folder.refusal(*lines))


@pytest.mark.parametrize(
    ("cost", "message"),
    [
        ("Hinge", 'Did you mean "HingeCostFunction"'),
        ("bigs.modules.HingeCostFunction", 'Did you mean "HingeCostFunction"'),
        ("HingeCostFunction:SquaredCostFunction", "both classifier and regressor"),
        ("KmeansCostFunction", "needs the key KmeansCostFunction.numberOfCentroids"),
        ("nowhere.Mine", r'no .*nowhere\.py, and no module "nowhere"'),
        ("fractions.Fraction", "must extend bigs.modules.learning.sgd.SgdAlgorithm"),
    ],
)
def test_a_bad_cost_function_is_refused(folder, cost, message):
    assert re.search(message, folder.refusal(cost=cost))


def test_a_cost_function_key_multiplies_only_its_own_settings(folder):
    lines = ["1.Sgd.stepSize: 0.1 : auto", "1.example.parameter1: 1:2"]
    (stage,) = folder.stages(*lines, cost="HingeCostFunction:bigs.modules.learning.sgd.functions.example")
    assert [(setting.number, *setting.values.values()) for setting in stage.settings] == [
        (1, "HingeCostFunction", 0.1),
        (2, "HingeCostFunction", "auto"),
        (3, "example", 0.1, 1.0),
        (4, "example", 0.1, 2.0),
        (5, "example", "auto", 1.0),
        (6, "example", "auto", 2.0),
    ]
    last = stage.settings[-1]
    assert list(last.values) == ["Sgd.costFunction", "Sgd.stepSize", "example.parameter1"]
    assert (last.process.cost_function, last.process.method, last.algorithm.parameter1) == (
        "example",
        "textbook",
        2,
    )


def test_invalid_settings_are_marked_and_the_others_kept(folder):
    lines = ["1.Sgd.stepSize: -1:0.1:1", "1.HingeCostFunction.regularization: 3"]
    negative, good, large = folder.stages(*lines)[0].settings
    assert ("above 0" in negative.error, good.error, "shrink factor" in large.error) == (True, None, True)
    assert "skip 2 of its 3" in folder.job(*lines).warnings[0]


def test_a_huge_sweep_is_refused_with_its_count(folder):
    values = ":".join(map(str, range(1, 1001)))
    lines = [f"1.Sgd.{key}: {values}" for key in ("seed", "iterations", "batchSize")]
    assert "1,000,000,000 settings" in folder.refusal(*lines)
    assert len(folder.job(lines[0]).keys_in_force()[1]["Sgd.seed"]) == 1000


def test_a_colon_in_a_label_or_a_path_is_no_sweep(folder):
    job = folder.job("1.Sgd.positiveClass: a:b", "1.Sgd.classes: a:b, c", "1.Sgd.initialModel: C:/m")
    keys = job.keys_in_force()[1]
    assert [keys[f"Sgd.{key}"] for key in ("positiveClass", "classes", "initialModel")] == [
        "a:b",
        ["a:b", "c"],
        "C:/m",
    ]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([], ("HingeCostFunction", 0.5, 0.25)),
        (["2.SgdEvaluator.costFunction: HingeCostFunction"], ("HingeCostFunction", 0.5, 0.25)),
        (["2.HingeCostFunction.regularization: 0"], ("HingeCostFunction", 0, 0.25)),
        (["2.SgdCostEvaluator.costFunction: AdalineCostFunction"], ("AdalineCostFunction", 0.0001, 0)),
    ],
)
def test_an_evaluator_inherits_what_it_does_not_give(folder, lines, expected):
    algorithm = folder.stages(*EVALUATOR, *lines)[1].algorithm_for(
        folder.model(regularization=0.5, l1Ratio=0.25)
    )
    assert (type(algorithm).__name__, algorithm.regularization, algorithm.l1_ratio) == expected
    assert bool(folder.job(*EVALUATOR, *lines).warnings) == (expected[0] != "HingeCostFunction")


DEFAULTS = {
    "proc": "Sgd",
    "input.table": "t",
    "Sgd.costFunction": "HingeCostFunction",
    "HingeCostFunction.l1Ratio": "0.5",
    "validation": "CrossValidation",
    "CrossValidation.numberOfFolds": "3",
}


def single(*texts):
    return single_stage_job("train", parse_overrides(texts), DEFAULTS).keys_in_force()[1]


def test_a_bare_key_goes_to_the_class_that_has_it():
    keys = single("regularization=1:2", "seed=7", "numberOfFolds=4")
    assert keys["HingeCostFunction.regularization"] == [1, 2]
    assert (keys["Sgd.seed"], keys["CrossValidation.seed"], keys["CrossValidation.numberOfFolds"]) == (
        7,
        0,
        4,
    )


def test_the_defaults_of_a_replaced_class_are_dropped():
    assert single("costFunction=example")["example.l1Ratio"] == 0
    assert "validation" not in single("validation=none")
    assert single("proc=OnlineKmeans", "numberOfCentroids=2")["OnlineKmeans.numberOfCentroids"] == 2


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["stepsze=1"], 'Did you mean "Sgd.stepSize"'),
        (
            ["costFunction=HingeCostFunction:example", "l1Ratio=1"],
            "HingeCostFunction.l1Ratio or example.l1Ratio",
        ),
        (["validation=none", "CrossValidation.seed=1"], "does not have validation"),
    ],
)
def test_a_bad_bare_key_is_refused(texts, message):
    with pytest.raises(BigsError, match=message):
        single(*texts)
