import sys

import numpy as np
import pytest

from bigs.data.schema import HASHED_WIDTH, Column
from bigs.errors import BigsError
from bigs.fit.validation.metrics import METRICS
from bigs.report.pages import page
from bigs.report.text import METRIC_NAMES
from bigs.run.store.jobs import MAX_ACTIVITIES, Activity
from tests.report.made_up import Parsed, model_of, report_of, setting_of


def parsed(report, model=None, activities=()):
    return Parsed(page(7, "my.job", [report], {1: model} if model else {}, list(activities)))


def test_precision_and_recall_stand_beside_the_confusion_matrix():
    setting = setting_of(1, {}, 0.5, confusion=[[6, 2, 0], [4, 8, 0], [0, 0, 0]])
    assert parsed(report_of([setting], ["a", "b", "c"])).rows[1:] == [
        ["a", "6", "2", "0", "0.600", "0.750"],
        ["b", "4", "8", "0", "0.800", "0.667"],
        ["c", "0", "0", "0", "–", "–"],
    ]


def test_categories_are_ranked_by_their_effect():
    model = model_of([Column("town", "categorical", categories=("Leeds", "York", "Hull"))], [[1, -2, 3, 9]])
    rows = parsed(report_of([setting_of(1, {}, 2.0, "rmse")]), model).rows
    assert [(row[0], row[2]) for row in rows[1:]] == [("Hull", "+3"), ("Leeds", "+1"), ("York", "-2")]


def test_clusters_have_their_sizes_and_centroids():
    model = model_of(["x", "y"], [[1, 2], [3, 2]], form="centroids", factor=0.5, prior=[70, 30])
    rows = parsed(report_of([setting_of(1, {}, 2.0, "mean_cost")]), model).rows
    assert rows[:3] == [
        ["Cluster", "Rows", "", "x", "y"],
        ["0", "70", "", "2", "2"],
        ["1", "30", "", "6", "2"],
    ]


@pytest.mark.parametrize(
    ("metric", "order", "at_edge"), [("accuracy", "2314", False), ("rmse", "1324", True)]
)
def test_settings_are_ranked_with_failures_last(metric, order, at_edge):
    settings = [setting_of(n, {"Sgd.stepSize": n / 10}, s, metric) for n, s in [(1, 0.2), (2, 0.9), (3, 0.5)]]
    settings.append({"setting": 4, "values": {"Sgd.stepSize": 9.0}, "metrics": {}, "error": "It diverged."})
    found = parsed(report_of(settings, best=int(order[0])))
    assert "".join(row[0] for row in found.rows[1:]) == order
    assert found.rows[-1] == ["4", "9", "It diverged."]
    assert ("edge of its sweep" in found.text) == at_edge


def test_scores_on_training_rows_are_flagged():
    assert "no validation" in parsed(report_of([setting_of(1, {}, 0.9)], validation=None)).text


def test_each_workers_tasks_are_counted():
    activities = [Activity("a", "task", 0, 10, 12), Activity("a", "task", 1, 11, 12)]
    activities += [Activity("b", "merge", None, 12, 12.5)]
    found = parsed(report_of([setting_of(1, {}, 0.9)]), activities=activities)
    assert found.rows[1:] == [["a", "2", "0", "3"], ["b", "0", "1", "0.5"]]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_setting_that_all_but_diverged_can_be_drawn():
    settings = [
        setting_of(number, {"Sgd.stepSize": number}, score, "rmse", costs=[[1, 1.0], [2, score]])
        for number, score in [(1, 1e-3), (2, 1e9), (3, 1e300)]
    ]
    labels = parsed(report_of(settings)).charts["RMSE against Sgd.stepSize"]
    assert not any("$" in label for label in labels)


def test_the_page_of_a_huge_job_stays_small():
    random, classes = np.random.default_rng(0), [f"class {k}" for k in range(1000)]
    costs = [[at, 1 / at] for at in range(1, 2000)]
    settings = [
        setting_of(
            at + 1, {"Sgd.stepSize": 1.1 ** (at // 2), "Sgd.average": bool(at % 2)}, score, costs=costs
        )
        for at, score in enumerate(np.linspace(0.9, 0.1, 1000).tolist())
    ]
    confusion = np.eye(1000, dtype=int)
    confusion[987, 654] = 50
    settings[0]["confusion"] = confusion.tolist()
    settings[0]["roc"] = {name: np.sort(random.random((2, 200))).tolist() for name in classes[:100]}
    model = model_of([Column("words", "text")], random.normal(size=(3, HASHED_WIDTH + 1)), classes[:3])
    activities = [Activity(f"worker {at % 40}", "task", 0, at, at + 99) for at in range(MAX_ACTIVITIES)]
    html = page(1, "huge.job", [report_of(settings, classes)], {1: model}, activities)
    assert len(html) < 1_500_000
    found = Parsed(html)
    assert {"class 654", "class 987"} < {row[0] for row in found.rows}
    for notice in ("Not listed: 975 settings", "30 classes with the most mistakes", "the first 5,000 tasks"):
        assert notice in found.text


def test_a_missing_report_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(BigsError, match=r'"report" extra.*Jinja2'):
        page(1, "my.job", [], {}, [])


@pytest.mark.parametrize("metric", [name for names in METRICS.values() for name in names])
def test_every_metric_has_a_card(metric):
    found = Parsed(page(1, "job", [report_of([setting_of(1, {}, 0.25, metric)])], {}, []))
    assert f"{METRIC_NAMES[metric]} 0.2500" in found.text


def test_a_weighted_confusion_matrix_is_not_called_a_count():
    setting = setting_of(1, {}, 0.9, confusion=[[0.1 + 0.2, 0.1], [0.0, 0.6]], scored_rows=100)
    found = Parsed(page(1, "job", [report_of([setting], ["a", "b"])], {}, []))
    assert ["a", "0.3000", "0.1000", "1.000", "0.750"] in found.rows
    assert "The weights of held-out rows" in found.text
