import json
import re
import runpy
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris

from bigs.cli.group import command_line
from tests.report.made_up import Parsed

ROOT = Path(__file__).parents[1]
IRIS = load_iris()


@pytest.fixture
def bigs(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)

    def run(*arguments):
        words = ["--store", str(tmp_path / "bigs.db"), *map(str, arguments)]
        result = CliRunner().invoke(command_line, words, catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    return run


def run_example(bigs, name):
    """Import as the job's comment says, run the job, and return the summary's stages."""
    job = Path("jobs", name)
    bigs(*re.search(r"bigs (import\.file .*)", job.read_text(encoding="utf-8"))[1].split())
    return json.loads(bigs("run", job, "--json"))["stages"]


def report(bigs, folder):
    bigs("report", 1, "-o", folder / "report.html")
    return Parsed((folder / "report.html").read_text(encoding="utf-8"))


def best_mean(stage, metric):
    return stage["settings"][stage["best"] - 1]["metrics"][metric]["mean"]


def test_the_data_is_fishers():
    species, setosa = (pd.read_csv(ROOT / "datasets" / name) for name in ("iris.csv", "iris0.csv"))
    for frame in (species, setosa):
        np.testing.assert_array_equal(frame.iloc[:, :4], IRIS.data)
    np.testing.assert_array_equal(species["species"], IRIS.target_names[IRIS.target])
    np.testing.assert_array_equal(setosa["setosa"], np.where(IRIS.target == 0, 1, -1))


@pytest.mark.parametrize("name", ["sgd-logit-iris.job", "sgd-hinge-iris.job"])
def test_setosa_is_told_from_the_rest(bigs, name):
    (stage,) = run_example(bigs, name)
    assert stage["method"] == "textbook"
    assert best_mean(stage, "accuracy") >= 0.95


@pytest.mark.parametrize(("name", "excess"), [("onlineKmeans-iris.job", 0.01), ("sgd-kmeans-iris.job", 0.1)])
def test_k_means_ends_near_scikit_learns(bigs, tmp_path, name, excess):
    run_example(bigs, name)
    optimum = KMeans(3, n_init=10, random_state=0).fit(IRIS.data).inertia_ / 2
    assert float(bigs("output.download", 1, 2, "raw")) == pytest.approx(optimum, rel=excess)
    clusters = report(bigs, tmp_path).rows[1:4]
    assert sum(int(row[1]) for row in clusters) == 150


def test_the_sweeps_best_penalty_is_not_at_an_edge(bigs, tmp_path):
    (stage,) = run_example(bigs, "sweep-iris.yaml")
    assert len(stage["settings"]) == 12
    assert best_mean(stage, "accuracy") >= 0.94
    assert not stage["remarks"]
    assert set(report(bigs, tmp_path).charts) >= {
        "Log loss against LogRegressionCostFunction.regularization",
        "Log loss against LogRegressionCostFunction.multiclass",
        "ROC curve",
        "Cost by iteration",
        "Each worker's tasks and merges over time",
    }


def test_petal_widths_are_predicted_and_onnx_agrees(bigs, tmp_path):
    (stage,) = run_example(bigs, "regression-iris.job")
    assert best_mean(stage, "r2") >= 0.94
    assert "Residuals" in report(bigs, tmp_path).charts

    for form in ("model", "onnx"):
        bigs("output.download", 1, 1, form, "-o", tmp_path / form)
    expected = bigs("predict", tmp_path / "model", "datasets/iris.csv").split()[1:]
    columns = pd.read_csv("datasets/iris.csv").drop(columns="petal_width")
    session = onnxruntime.InferenceSession(tmp_path / "onnx", providers=["CPUExecutionProvider"])
    (found,) = session.run(None, {name: column.to_numpy() for name, column in columns.items()})
    np.testing.assert_allclose(found, np.array(expected, float), atol=1e-5)


def test_the_three_species_are_told_apart(bigs):
    training, _ = run_example(bigs, "multiclass-iris.job")
    assert best_mean(training, "accuracy") >= 0.94
    predicted = [line.split(",")[0] for line in bigs("output.download", 1, 2, "csv").split()[1:]]
    assert np.mean(predicted == IRIS.target_names[IRIS.target]) >= 0.95


def test_the_claims_are_what_their_generator_prints(capsys):
    runpy.run_path(str(ROOT / "datasets/make_claims.py"), run_name="__main__")
    assert capsys.readouterr().out.splitlines() == (ROOT / "datasets/claims.csv").read_text().splitlines()


def test_claim_frequencies_beat_a_constant_rate_and_the_path_is_drawn(bigs, tmp_path):
    (stage,) = run_example(bigs, "frequency-claims.job")
    (setting,) = stage["settings"]
    assert best_mean(stage, "deviance") < setting["baseline"]["deviance"]["mean"]
    page, chosen = report(bigs, tmp_path), f"{setting['chosen']['regularization']:.4g}"
    assert "regularization" in page.charts["Penalty path"]
    for text in (f"The chosen penalty, {chosen},", "Deviance", "Guessing is a constant rate."):
        assert text in page.text
    assert f"Chosen for auto: regularization {chosen}" in bigs("validation.summary", 1)
