import json
from pathlib import Path

import numpy as np
import pytest

from bigs.api import results

DIVERGING = (
    "--set stage.01.proc=Sgd --set stage.01.input.table=large --set stage.01.Sgd.iterations=50 "
    "--set stage.01.Sgd.costFunction=SquaredCostFunction --set stage.01.Sgd.stepSize=0.01"
)
LARGE = "x,y\n1e6,1\n2e6,2\n3e6,3\n"


@pytest.mark.parametrize("job", ["sgd-logit-iris.job", "sgd-hinge-iris.job"])
def test_original_workflow(bigs, job):
    bigs("drop.table test")
    bigs("import.file datasets/iris0.csv test 1 jobs/annotatedCsv.parser")
    assert bigs(f"job.load jobs/{job}").stdout == "1\n"
    bigs("job.submit 1")
    bigs("worker")
    text = bigs("validation.summary 1").stdout
    assert job in text and "textbook" in text
    summary = bigs.json("validation.summary 1")
    (stage,) = summary["stages"]
    accuracy = stage["settings"][0]["metrics"]["accuracy"]
    assert (summary["job"], stage["stage"], stage["metric"], stage["best"]) == (1, 1, "accuracy", 1)
    assert accuracy["mean"] >= 0.95 and len(accuracy["splits"]) == 3
    assert [(cost["stage"], cost["rows"]) for cost in summary["costs"]] == [(2, 150)]


def test_job_moves_through_its_states(iris):
    iris("job.load jobs/sgd-logit-iris.job")
    for command, state, remedy in [
        ("job.list", "loaded", "job.submit 1"),
        ("job.submit 1", "running", "bigs worker"),
        ("job.submit 1", "running", "bigs worker"),
        ("job.cancel 1", "cancelled", "job.submit 1"),
        ("job.submit 1", "running", "bigs worker"),
    ]:
        iris(command)
        assert iris.json("job.status 1")["state"] == state
        assert state in iris("job.list").stdout and state in iris("job.status 1").stdout
        assert remedy in iris.error("validation.summary 1") and remedy in iris.error("output.download 1 1")
    assert "is done" in iris("worker").stderr
    iris("job.load jobs/sgd-hinge-iris.job")
    assert "job 2 (sgd-hinge-iris.job)" in iris.error("job.submit 1")
    iris("job.delete 2")
    assert iris("job.load jobs/sgd-hinge-iris.job").stdout == "3\n"
    assert [job["job"] for job in iris.json("job.list")] == [1, 3]


def test_failed_job_fails_the_worker_and_stops_no_other(iris):
    iris("import.file - large", input=LARGE)
    iris(f"job.load {DIVERGING}")
    iris("job.load jobs/sgd-logit-iris.job")
    iris("job.submit 1")
    iris("job.submit 2")
    assert "diverged" in iris.error("worker")
    assert [job["state"] for job in iris.json("job.list")] == ["failed", "done"]
    assert "diverged" in iris("job.status 1").stdout
    assert "diverged" in iris.error("output.download 1 1")
    assert iris.error(f"run {DIVERGING}").count("diverged") == 1


def test_run_leaves_other_jobs_alone_and_says_how_to_get_the_model(iris):
    iris("job.load jobs/sgd-hinge-iris.job")
    iris("job.submit 1")
    result = iris("run jobs/sgd-logit-iris.job --store bigs.db")
    assert "loss alone" in result.stdout
    assert "bigs --store bigs.db output.download 2 1 model -o FILE" in result.stderr
    assert [job["state"] for job in iris.json("job.list")] == ["running", "done"]


def test_run_that_cannot_be_submitted_leaves_no_job(bigs):
    assert 'no table "test"' in bigs.error("run jobs/sgd-logit-iris.job")
    assert bigs.json("job.list") == []


def test_status_shows_what_training_chose_and_each_cost(iris):
    iris("run jobs/multiclass-iris.job")
    stage = iris.json("job.status 1")["stages"][0]
    assert stage["keys"]["Sgd.method"] == "tuned" and stage["keys"]["Sgd.standardize"] is True
    assert stage["costs"][-1][1] < stage["costs"][0][1]
    assert f"{stage['costs'][-1][1]:.7g}" in iris("job.status 1").stdout


def test_the_summary_keeps_the_order_of_the_stages(iris):
    shown = iris("run jobs/sgd-logit-iris.job --set stage.03.proc=SgdPredict --set stage.03.input.table=test")
    stages = [line[:7] for line in shown.stdout.splitlines() if line.startswith("Stage")]
    assert stages == ["Stage 1", "Stage 2", "Stage 3"]


def test_formats_give_the_same_numbers(iris):
    iris("run jobs/sgd-logit-iris.job")
    names = {}
    exec(iris("output.download 1 1 numpy").stdout + iris("download.output 1 2 numpy").stdout, names)
    parameters = names["parameters"].tolist()
    assert len(parameters) == 5
    assert list(map(float, iris("output.download 1 1").stdout.split())) == parameters
    assert json.loads(iris("output.download 1 1 json").stdout)["parameters"] == parameters
    assert iris("output.download 1 1 csv -o w.csv").stdout == ""
    assert np.loadtxt("w.csv", delimiter=",", skiprows=1, usecols=1).tolist() == parameters
    assert float(iris("output.download 1 2 raw").stdout) == names["cost"]
    assert json.loads(iris("output.download 1 2 json").stdout)["cost"] == names["cost"]


def test_wrong_stage_setting_format_or_file_is_refused(iris):
    iris("run jobs/sgd-logit-iris.job")
    assert "no job 7" in iris.error("output.download 7 1")
    assert "1, 2" in iris.error("output.download 1 3")
    assert "no setting 2" in iris.error("output.download 1 1 --setting 2")
    assert "holds a cost" in iris.error("output.download 1 2 model -o m")
    assert "overwrite" in iris.error("output.download 1 1 -o bigs.db")
    assert not Path("m").exists()


def test_sweep_gives_the_best_setting_unless_another_is_named(iris):
    best = iris.json("run jobs/sgd-logit-iris.job --set stage.01.Sgd.stepSize=1e-6:0.05")["stages"][0]["best"]
    assert best == 2
    default = iris("output.download 1 1").stdout
    assert default == iris("output.download 1 1 --setting 2").stdout
    assert default != iris("output.download 1 1 --setting 1").stdout


def test_stored_predictions_are_those_of_predict_in_import_order(iris, monkeypatch):
    monkeypatch.setattr(results, "_BATCH_ROWS", 64)
    assert [stage["stage"] for stage in iris.json("run jobs/multiclass-iris.job")["stages"]] == [1, 2]
    iris("output.download 1 1 model -o m")
    predicted = iris("predict m datasets/iris.csv").stdout
    assert iris("output.download 1 2").stdout == predicted
    assert json.loads(iris("output.download 1 2 json").stdout)["predictions"] == predicted.split()[1:]
    assert "csv, json" in iris.error("output.download 1 2 numpy")


def test_report_and_onnx_are_written(iris):
    onnx = pytest.importorskip("onnx")
    iris("run jobs/sgd-logit-iris.job")
    iris("report 1 -o page.html")
    assert "sgd-logit-iris.job" in Path("page.html").read_text(encoding="utf-8")
    iris("output.download 1 1 onnx -o m.onnx")
    onnx.checker.check_model("m.onnx")
