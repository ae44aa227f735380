import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from bigs.cli.group import command_line

ROOT = Path(__file__).parents[3]
CONSTANT = """\
from bigs.modules.learning.sgd import SgdAlgorithm
SLOPES = {{"only": {}}}
class Mine(SgdAlgorithm):
    def getCostGradient(self, x, y, w):
        return [SLOPES[{!r}]] * len(w)
    def predictAnnotation(self, x, w):
        return 1 if SLOPES and w @ x > 0 else -1
"""
JOB = """\
stage.01.proc: Sgd
stage.01.Sgd.costFunction: costs.Mine
stage.01.Sgd.stepSize: 1
stage.01.input.table: test
"""


def bigs(*arguments, status=0):
    result = CliRunner().invoke(command_line, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def weights(job, stage=1):
    return np.array(json.loads(bigs("output.download", job, stage, "json").stdout)["parameters"])


def write_job(folder, slope, key="only", more=""):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "costs.py").write_text(CONSTANT.format(slope, key))
    Path(folder, "a.job").write_text(JOB + more)
    return Path(folder, "a.job")


@pytest.fixture(autouse=True)
def iris(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BIGS_STORE", str(tmp_path / "bigs.db"))
    bigs("import.file", ROOT / "datasets/iris0.csv", "test", 1)


def test_the_example_trains_as_the_built_in_classes_do():
    result = bigs("run", ROOT / "jobs/custom-iris.job", "--json")
    assert "SmoothHinge is compiled" in result.stderr
    assert "Logistic is compiled" in result.stderr
    for stage in json.loads(result.stdout)["stages"][:2]:
        assert stage["settings"][0]["metrics"]["accuracy"]["mean"] > 0.95

    # Modified Huber is four times the hinge that is rounded over a width of 2.
    bigs("run", ROOT / "jobs/custom-iris.job", "--set=stage.1.SmoothHinge.width=2")
    built_in = [
        "1.Sgd.costFunction=ModifiedHuberCostFunction",
        "1.ModifiedHuberCostFunction.regularization=0.004",
        "1.Sgd.stepSize=0.0025",
        "2.Sgd.costFunction=LogRegressionCostFunction",
        "2.LogRegressionCostFunction.regularization=0.001",
    ]
    bigs("run", ROOT / "jobs/custom-iris.job", *(f"--set=stage.{key}" for key in built_in))
    for stage in (1, 2):
        np.testing.assert_allclose(weights(2, stage), weights(3, stage), atol=1e-4)
    own, expected = (float(bigs("output.download", job, 3).stdout) for job in (2, 3))
    assert own == pytest.approx(expected, rel=1e-4)


def test_a_worker_elsewhere_runs_each_jobs_code_as_it_was_submitted():
    for number, folder in enumerate(("one", "two"), 1):
        bigs("job.load", write_job(folder, number))
        bigs("job.submit", number)
    write_job("one", 5)
    shutil.rmtree("two")
    Path("elsewhere").mkdir()
    subprocess.run([sys.executable, "-m", "bigs", "worker"], cwd="elsewhere", check=True)
    assert (weights(1).tolist(), weights(2).tolist()) == ([-150] * 5, [-300] * 5)


def test_a_failed_job_shows_the_users_line_and_runs_once_it_is_mended():
    error = bigs("run", write_job("job", 1, key="other"), status=1).stderr
    assert f"KeyError: 'other' ({Path('job/costs.py').absolute()}, line 5, in getCostGradient)" in error
    write_job("job", 1)
    bigs("job.submit", 1)
    assert "Mine is interpreted" in bigs("worker").stderr
    assert weights(1).tolist() == [-150] * 5


def test_a_cost_stage_needs_get_cost():
    job = write_job("job", 1, more="stage.02.proc: SgdCostEvaluator\nstage.02.input.table: test")
    assert "get_cost" in bigs("run", job, status=1).stderr


def test_a_model_predicts_only_with_the_code_that_is_passed():
    bigs("run", write_job("job", -1))
    bigs("output.download", 1, 1, "model", "-o", "m")
    data = ROOT / "datasets/iris0.csv"
    assert "--code" in bigs("predict", "m", data, status=1).stderr
    assert bigs("predict", "m", data, "--code", "job/costs.py").stdout.split() == ["prediction"] + ["1"] * 150
