import pytest

from bigs.cli.summary import say_summary
from bigs.report.summary import summary_of

METRICS = ("accuracy", "balanced_accuracy", "f1", "auc", "log_loss")


def setting(number, step, score, **more):
    spread = {"mean": score, "std": 0.01, "splits": [score - 0.01, score + 0.01]}
    metrics = dict.fromkeys(METRICS, spread)
    return {"setting": number, "values": {"Sgd.stepSize": step}, "metrics": metrics, **more}


def failed(number, step, error):
    return {"setting": number, "values": {"Sgd.stepSize": step}, "metrics": {}, "error": error}


@pytest.fixture
def show(capsys, monkeypatch):
    def lines(settings, best, columns=80, **changes):
        monkeypatch.setenv("COLUMNS", str(columns))
        report = {
            "stage": 1,
            "kind": "training",
            "process": "Sgd",
            "table": "t",
            "rows": 20,
            "method": "textbook",
        }
        report |= {"classes": ["a", "b"], "validation": "CrossValidation, 2 folds", "metric": "accuracy"}
        say_summary(summary_of(4, "a.job", [report | {"best": best, "settings": settings} | changes]), False)
        return capsys.readouterr().out.splitlines()

    return lines


def ranking(lines):
    start = next(at for at, line in enumerate(lines) if line.split()[:1] == ["setting"])
    return [line.split() for line in lines[start + 1 :]]


def test_settings_are_ranked_with_the_best_and_the_failed_marked(show):
    settings = [failed(1, 9, "It diverged."), setting(2, 1, 0.7), setting(3, 0.1, 0.9), setting(4, 0.01, 0.8)]
    lines = show([*settings, failed(5, -1, "stepSize must be above 0.")], best=3)
    assert [row[:3] for row in ranking(lines)[:5]] == [
        ["*", "3", "0.1"],
        ["4", "0.01", "0.8000"],
        ["2", "1", "0.7000"],
        ["1", "9", "diverged"],
        ["5", "-1", "invalid"],
    ]
    assert "Setting 5: stepSize must be above 0." in lines
    assert not any("edge" in line or "training rows" in line for line in lines)


def test_what_was_found_and_what_each_step_gained_are_printed(show):
    more = {
        "found": ["Rows repeat."],
        "steps": {"constant": 81234.5, "linear": 5.21987},
        "steps_metric": "rmse",
    }
    lines = show([setting(1, 1, 0.9, **more)], best=1)
    assert {"Rows repeat.", "Steps (rmse): constant 81,234, linear 5.22"} < set(lines)


def test_a_loss_ranks_from_the_least(show):
    lines = show([setting(1, 1, 0.9), setting(2, 2, 0.1), setting(3, 3, 0.5)], best=2, metric="log_loss")
    assert [row[0] for row in ranking(lines)[:3]] == ["*", "3", "1"]


@pytest.mark.parametrize(("columns", "shown"), [(60, 2), (80, 3), (120, 5)])
def test_metrics_give_way_to_the_width(show, columns, shown):
    lines = show([setting(1, 1, 0.7), setting(2, 2, 0.9), setting(3, 3, 0.8)], best=2, columns=columns)
    assert max(map(len, lines)) <= columns
    assert ranking(lines)[0].count("±") == shown
    assert any("--json" in line for line in lines) == (shown < 5)


@pytest.mark.parametrize(("best", "advice"), [(1, "smaller"), (2, "larger")])
def test_best_value_at_an_edge_is_remarked(show, best, advice):
    remark = show([setting(1, 1, 0.7), setting(2, 2, 0.7)], best=best)[-1]
    assert "stepSize" in remark and "edge" in remark and advice in remark


def test_ranking_on_training_rows_is_remarked(show):
    lines = show([setting(1, 1, 0.7), setting(2, 2, 0.9), setting(3, 3, 0.8)], best=2, validation=None)
    assert "training rows" in lines[-1]


def test_baseline_confusion_precision_and_recall(show):
    baseline = {"accuracy": {"mean": 0.6, "std": 0, "splits": [0.6, 0.6]}}
    rows = [
        line.split() for line in show([setting(1, 1, 0.7, confusion=[[6, 2], [4, 8]], baseline=baseline)], 1)
    ]
    assert ["accuracy", "0.7000", "±", "0.0100", "0.6000"] in rows
    assert rows[-2:] == [["a", "6", "2", "0.6000", "0.7500"], ["b", "4", "8", "0.8000", "0.6667"]]


def test_many_classes_show_the_commonest_mistake(show):
    classes = [f"class{k}" for k in range(20)]
    confusion = [[9 * (true == k) + (k == 0) for k in range(20)] for true in range(20)]
    lines = show([setting(1, 1, 0.7, confusion=confusion)], best=1, classes=classes)
    assert max(map(len, lines)) <= 80
    assert lines[-2].split() == ["class19", "10", "1.0000", "0.9000", "class0", "(1)"]


@pytest.mark.parametrize("store", ["", "--store s.db"])
def test_counts_are_not_called_classes_when_a_regressor_fits_them(bigs, store):
    command = f"train datasets/claims.csv --no-auto --label claims -o m --set ignore=amount {store}"
    result = bigs(f"{command} --set costFunction=PoissonCostFunction --set exposure=years")
    assert "class" not in result.stderr and "a constant rate" in result.stdout
    assert "a constant rate" in bigs("evaluate m datasets/claims.csv").stdout
    assert "unbalanced" in bigs(f"{command} --set costFunction=LogRegressionCostFunction").stderr


def test_a_quantile_is_set_beside_a_quantile(bigs):
    result = bigs(
        "train datasets/iris.csv --no-auto --label petal_width -o m --set costFunction=QuantileCostFunction"
    )
    assert "always the quantile" in result.stdout


@pytest.mark.parametrize(
    ("row", "shown"),
    [([0.1 + 0.2, 12.3456], "0.30 12.35"), ([1200.0, 3.0], "1,200 3"), ([0.002, 0.0], "0.002000 0.000000")],
)
def test_weighted_counts_are_tidy(show, row, shown):
    lines = show([setting(1, 0.1, 0.9, confusion=[row, row], scored_rows=20)], 1)
    assert next(line.split()[1:3] for line in lines if line.startswith("a ")) == shown.split()
    assert "Each row counts as its weight." in lines
