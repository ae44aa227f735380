"""What a program written against a release relies on still holds."""

import json

import pytest

from tests.release.surface import HERE, PARTS

RELEASES = sorted(HERE.glob("surface-*.json"))
# Changed on purpose, each with its upgrade step in CHANGELOG.md.
CHANGED = {"bigs.train takes auto=False"}
LEARNING = "bigs.modules.learning"
# The release also took a class by the module that defined it.
CLASS_PATHS = {
    "proc": [
        *(f"{LEARNING}.{path}.Sgd" for path in ("sgd", "sgd.process")),
        *(f"{LEARNING}.{path}.BernoulliNaiveBayes" for path in ("online", "online.processes")),
    ],
    "costFunction": [
        *(f"{LEARNING}.sgd.{path}.HingeCostFunction" for path in ("functions", "functions.linear")),
        f"{LEARNING}.sgd.functions.example",
    ],
    "validation": [f"bigs.modules.{path}.Holdout" for path in ("validation", "validation.methods")],
}


@pytest.mark.parametrize("part", PARTS)
def test_every_released_fact_holds(part):
    today = set(PARTS[part]()) | CHANGED
    assert RELEASES
    for release in RELEASES:
        assert [fact for fact in json.loads(release.read_text())[part] if fact not in today] == []


@pytest.mark.parametrize(("key", "path"), [(key, path) for key in CLASS_PATHS for path in CLASS_PATHS[key]])
def test_a_class_is_found_by_each_of_its_paths(bigs, key, path):
    bigs(f"train datasets/iris.csv --no-auto -o m --store s.db --set {key}={path}")
    in_force = bigs.json("job.status 1 --store s.db")["stages"][0]["keys"]
    assert in_force["Sgd.costFunction" if key == "costFunction" else key] == path.rpartition(".")[2]


@pytest.mark.parametrize(
    ("package", "functions"), [("sgd", "functions"), ("sgd.evaluators", "functions.kmeans")]
)
def test_the_stages_that_use_a_model_are_found_by_each_of_their_paths(iris, package, functions):
    keys = {
        "01.proc": "Sgd",
        "01.Sgd.costFunction": f"{LEARNING}.sgd.{functions}.KmeansCostFunction",
        "01.KmeansCostFunction.numberOfCentroids": 2,
        "02.proc": f"{LEARNING}.{package}.SgdPredict",
        "03.proc": f"{LEARNING}.{package}.SgdCostEvaluator",
        **{f"0{stage}.input.table": "iris" for stage in (1, 2, 3)},
    }
    summary = iris.json("run " + " ".join(f"--set stage.{key}={value}" for key, value in keys.items()))
    assert [cost["rows"] for cost in summary["costs"]] == [150]


@pytest.mark.parametrize(
    ("process", "key", "value", "owner"),
    [
        ("Sgd", "regularization", 0.5, "LogRegressionCostFunction"),
        ("Sgd", "numberOfFolds", 3, "CrossValidation"),
        ("Sgd", "seed", 3, "Sgd"),
        ("BernoulliNaiveBayes", "threshold", 2.5, "BernoulliNaiveBayes"),
        ("MultinomialNaiveBayes", "smoothing", 0.5, "MultinomialNaiveBayes"),
    ],
)
def test_a_short_key_means_what_it_meant(bigs, process, key, value, owner):
    bigs(f"train datasets/iris.csv --no-auto -o m --store s.db --set proc={process} --set {key}={value}")
    assert bigs.json("job.status 1 --store s.db")["stages"][0]["keys"][f"{owner}.{key}"] == value
