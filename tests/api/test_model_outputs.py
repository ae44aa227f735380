import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from bigs import Model, train

IRIS = "datasets/iris.csv"


def test_a_notebook_shows_the_terms_as_text_with_no_extra(monkeypatch):
    for module in ("jinja2",):
        monkeypatch.setitem(sys.modules, module, None)
    frame = pd.DataFrame({"<img src=x>": ["<script>", "a & b"] * 20, "<i>": ["<no>", "<yes>"] * 20})
    page = ElementTree.fromstring(train(frame, keys={"validation": "none"}, auto=False)._repr_html_())
    assert {own.tag for own in page.iter()} == {"div", "p", "b", "table", "thead", "tbody", "tr", "th", "td"}
    assert all(text in "".join(page.itertext()) for text in ("<img src=x>", "<i>", "<yes>", "a & b"))


def test_export_gives_text_or_bytes_and_writes_them(bigs):
    model = train(IRIS, keys={"validation": "none"}, auto=False)
    assert np.array_equal(np.loadtxt(model.export("raw").splitlines()), model.parameters)
    assert model.export("model", "copy") == Path("copy").read_bytes()
    assert np.array_equal(Model.load("copy").parameters, model.parameters)
    with closing(sqlite3.connect(":memory:")) as database:
        pd.read_csv(IRIS).to_sql("flowers", database)
        found = pd.read_sql(model.export("sql", table="flowers", keep="species"), database)
    assert found.columns[0] == "species" and found["prediction"].tolist() == model.predict(IRIS).tolist()


def test_report_gives_the_page_that_train_writes(bigs):
    bigs(f"train {IRIS} --no-auto -o flowers.model --report trained.html")
    assert Model.load("flowers.model").report("loaded.html") == Path("loaded.html").read_text("utf-8")
    for page in (Path("trained.html").read_text("utf-8"), Path("loaded.html").read_text("utf-8")):
        assert "flowers.model" in page and "petal_width" in page


@pytest.mark.parametrize(
    ("report", "status", "message"),
    [("none/r.html", 1, "no folder"), (IRIS, 1, "overwrite"), ("./m", 2, "same file"), ("-", 2, "is a file")],
)
def test_train_checks_the_path_of_its_report_first(bigs, report, status, message):
    assert message in bigs.error(f"train {IRIS} --no-auto -o m --report {report}", status)
    assert not Path("m").exists()


def test_train_checks_the_extra_of_its_report_first(bigs, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    error = bigs.error(f"train {IRIS} --no-auto -o m --report r.html")
    assert "report" in error and "Read 150 rows" not in error and not Path("m").exists()
