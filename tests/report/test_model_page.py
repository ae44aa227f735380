import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bigs
from bigs.api.model import read_model
from bigs.report.effects import density
from bigs.report.pages import model_page
from bigs.report.svg import date_axis, fitting_axis, linear_axis, ratio_axis
from tests.report.made_up import Parsed, model_of, report_of, setting_of

ROOT = Path(__file__).parents[2]
ODD = "</text><script>"


def page_of(model):
    return Parsed(model_page(model._trained, "my.model", model.summary))


def test_a_page_says_what_predicts_how_and_how_well():
    random = np.random.default_rng(0)
    x, kinds = random.uniform(-2, 2, 1500), random.choice([ODD, "b"], 1500)
    z = 2 * np.cos(2 * x) + np.where(kinds == ODD, 2, -2) * x
    frame = pd.DataFrame({"x": x, "kind": kinds, "y": np.where(z > random.logistic(size=1500), "yes", "no")})
    found = page_of(bigs.train(frame, label="y", auto=True))
    assert found.text.index("What predicts") < found.text.index("How Effects") < found.text.index("How well")
    assert {"The effect of x", "Calibration", "Precision against recall", "Lift"} < set(found.charts)
    assert "×1" in found.charts["The effect of x"]
    (pair,) = (texts for name, texts in found.charts.items() if "*" in name)
    assert ODD in pair
    assert "script" not in found.tags
    matrix = {row[0]: row for row in found.rows if len(row) == 5}
    half = next(row for row in found.rows if row[0] == "0.5")
    assert [float(cell[:-1]) / 100 for cell in half[2:]] == pytest.approx(list(map(float, matrix["yes"][3:])))


def test_a_page_says_what_was_found_and_what_each_step_gained():
    model = bigs.train(ROOT / "datasets/iris.csv", auto=False)._trained
    model.report["settings"][0] |= {"found": [ODD], "steps": {"linear": 0.25}, "steps_metric": "log_loss"}
    found = Parsed(model_page(model, "my.model"))
    assert ODD in found.text and "script" not in found.tags
    assert "Log loss after each step: linear 0.25" in found.text


def test_without_validation_the_held_out_panels_are_left_out_and_the_sweep_is_shown():
    keys = {"validation": "none", "regularization": [0.1, 1]}
    found = page_of(bigs.train(ROOT / "datasets/iris.csv", keys=keys, auto=False))
    assert not {"Calibration", "Lift", "ROC curve"} & set(found.charts)
    assert "no rows were held out" in found.text
    assert "The best of 2 settings" in found.text


@pytest.mark.parametrize("name", ["linear.model", "kmeans.model"])
def test_a_model_of_format_1_says_what_it_lacks(name):
    found = Parsed(model_page(read_model(ROOT / "tests/run/store/formats/1" / name), name))
    assert "is of format 1" in found.text
    assert "no record of its validation" in found.text


@pytest.mark.parametrize("is_swept", [False, True])
def test_cost_and_silhouette_are_drawn_against_the_number_of_clusters(is_swept):
    tried = [[2, 90.0, 0.3], [3, 50.0, 0.7], [4, 40.0, 0.5]]
    settings = [setting_of(1, {}, 50.0, "mean_cost", clusterings=tried)]
    if is_swept:
        settings = [
            setting_of(k - 1, {"Kmeans.numberOfCentroids": k}, cost, "mean_cost") for k, cost, _ in tried
        ]
        for setting, (*_, silhouette) in zip(settings, tried, strict=True):
            setting["metrics"] |= setting_of(1, {}, silhouette, "silhouette")["metrics"]
    model = model_of(["x", "y"], np.eye(3, 2), form="centroids", prior=[1, 2, 3])
    charts = Parsed(model_page(replace(model, report=report_of(settings)), "k")).charts
    assert {"2", "4", "40", "90"} < set(charts["Mean cost against the number of clusters"])
    assert {"2", "4", "0.3", "0.7"} < set(charts["Silhouette against the number of clusters"])


def test_the_density_is_that_of_the_rows():
    rows = np.random.default_rng(0).beta(2, 4, 100_000)
    edges, shares = density(np.quantile(rows, np.linspace(0, 1, 41)), 0.05, 0.65)
    np.testing.assert_allclose(shares, np.histogram(rows, edges)[0] / len(rows), atol=0.005)


@pytest.mark.parametrize(
    ("axis", "value", "label"),
    [
        (linear_axis("", [1e9, 1e9 + 4]), 1e9 + 1, "1,000,000,001"),
        (linear_axis("", [0, 0]), 0, "0"),
        (ratio_axis("", [-1, 1]), np.log(2), "×2"),
        (fitting_axis("", [1e-4, 1]), 0.01, "0.01"),
        (date_axis("", [1.5e9, 1.65e9]), 1_577_836_800, "2020"),
    ],
)
def test_a_tick_is_where_its_label_says(axis, value, label):
    assert {text: at for at, text in axis.ticks}[label] == pytest.approx(value, rel=1e-12)


def test_the_command_takes_a_model_file_and_needs_no_store(tmp_path):
    script = """
import sys
from bigs.cli.results import report
report([sys.argv[1], "-o", "page.html"], standalone_mode=False)
assert "sqlite3" not in sys.modules
"""
    model = ROOT / "tests/run/store/formats/1/linear.model"
    subprocess.run([sys.executable, "-c", script, model], cwd=tmp_path, check=True)
    assert [path.name for path in tmp_path.iterdir()] == ["page.html"]
    assert "What predicts" in (tmp_path / "page.html").read_text(encoding="utf-8")
