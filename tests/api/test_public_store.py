import inspect
import io
import logging
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import bigs
from bigs.api.files import write_examples

MANUAL = (Path(__file__).parents[2] / "docs/python.md").read_text(encoding="utf-8")
X = np.random.default_rng(0).normal(size=(60, 2))
Y = X @ [2.0, -1.0] + 3
LEAST_SQUARES = {
    "stage.01.proc": "Sgd",
    "stage.01.input.table": "t",
    "stage.01.Sgd.costFunction": "SquaredCostFunction",
}


@pytest.fixture
def store(tmp_path):
    with bigs.Store(tmp_path / "a.db") as store:
        yield store


@pytest.mark.parametrize(
    "data", [X, scipy.sparse.csr_array(X), pd.DataFrame(X, columns=["a", "b"]), pl.DataFrame(X)], ids=type
)
def test_any_kind_of_data_trains(store, data):
    assert store.import_data(data, "t", 2, labels=Y)["rows"] == 60
    job = store.load_job(keys=LEAST_SQUARES)
    assert (store.submit(job), store.work(threads=1, memory="1M")) == ("queued", [])
    assert store.model(job).parameters == pytest.approx([2, -1, 3], abs=0.01)
    assert store.model(job).predict(data) == pytest.approx(Y, abs=0.05)


def test_list_in_keys_is_a_sweep_unless_the_key_takes_a_list(store):
    store.import_data(X, "t", labels=np.where(Y > 3, "a", "b"))
    keys = LEAST_SQUARES | {
        "stage.01.Sgd.costFunction": "LogRegressionCostFunction",
        "stage.01.Sgd.classes": ["a", "b", "c"],
        "stage.01.LogRegressionCostFunction.regularization": np.array([0.1, 0.01]),
    }
    (stage,) = store.run(keys=keys)["stages"]
    assert stage["classes"] == ["a", "b", "c"]
    assert [list(setting["values"].values()) for setting in stage["settings"]] == [[0.1], [0.01]]


def test_store_that_was_absent_is_seen_once_another_makes_it(store):
    assert store.tables() == [] and not store.path.exists()
    with bigs.Store(store.path) as other:
        other.import_data(X, "t", labels=Y)
    assert store.table("t")["features"] == 2
    assert (store.drop_table("t"), store.drop_table("t")) == (True, False)


def test_output_goes_to_a_stream(store):
    store.import_data(X, "t", labels=Y)
    job, stream = store.run(keys=LEAST_SQUARES)["job"], io.BytesIO()
    store.output(job, 1, to=stream)
    assert list(map(float, stream.getvalue().split())) == store.model(job).parameters.tolist()


def test_warnings_are_logged_and_nothing_is_printed(store, caplog, capsys):
    store.import_data(X[:2], "t", 5, labels=Y[:2])
    assert any(level == logging.WARNING and "2 partitions" in text for _, level, text in caplog.record_tuples)
    assert capsys.readouterr() == ("", "")


def test_manual_example_runs(tmp_path, monkeypatch, capsys):
    write_examples(tmp_path)
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1], {})
    assert "setosa" in capsys.readouterr().out and "(bias)" in Path("weights.csv").read_text()


@pytest.mark.parametrize("cls", [bigs.Store, bigs.Model])
def test_public_members_are_documented(cls):
    for name, member in inspect.getmembers(cls):
        if not name.startswith("_"):
            assert member.__doc__ and re.search(rf"[`.]{name}\b", MANUAL), name


def test_a_list_is_a_sweep_unless_the_key_takes_a_list(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = "from bigs.modules.learning.sgd.functions import HingeCostFunction\n"
    (tmp_path / "tagged.py").write_text(source + "class Tagged(HingeCostFunction): tags = ['none']")
    keys = {"proc": "Sgd", "input.table": "t", "Sgd.costFunction": "tagged.Tagged"}
    keys |= {"Sgd.stepSize": [1, 2], "Tagged.tags": ["a", "b:c"]}
    with bigs.Store(tmp_path / "lists.db") as store:
        job = store.load_job(keys={f"stage.01.{key}": value for key, value in keys.items()})
        in_force = store.status(job)["stages"][0]["keys"]
    assert (in_force["Sgd.stepSize"], in_force["Tagged.tags"]) == ([1, 2], ["a", "b:c"])
