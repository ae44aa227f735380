"""A row's reasons, against the effects that made its label."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import bigs
from bigs.errors import BigsError

FORMAT_1 = Path(__file__).parents[1] / "run" / "store" / "formats" / "1"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    random = np.random.default_rng(0)
    income, gross, noise = random.normal(size=(3, 400))
    net, region = gross + noise / 10, random.choice(["north", '=a,"b"'], 400)
    y = 2 * income + 5 * gross - 4 * net + (region == "north")
    frame = pl.DataFrame({"=income": income, "gross": gross, "net": net, "region": region, "y": y})
    path = tmp_path_factory.mktemp("reasons") / "model"
    bigs.train(frame, label="y", auto=False).save(path)
    return bigs.Model.load(path)


ROW = pl.DataFrame({"=income": [-1.5], "gross": [2.0], "net": [2.1], "region": ['=a,"b"']})


def test_columns_that_move_together_are_one_reason(model):
    assert model.predict(ROW, reasons=4).row(0)[1:] == (
        "=income of -1.5 lowered it",
        "gross of 2 and net of 2.1 raised it",
        'region being =a,"b" lowered it',
        None,
    )
    apart = bigs.Model(replace(model._trained, profile=replace(model._trained.profile, together=None)))
    assert apart.predict(ROW, reasons=2).row(0)[1:] == ("gross of 2 raised it", "net of 2.1 lowered it")


def test_reasons_follow_the_other_columns_and_stay_text(model, tmp_path):
    for name in ("out.csv", "out.parquet"):
        model.predict(ROW, keep="net", interval=0.8, reasons=3, to=tmp_path / name)
    text, table = pl.read_csv(tmp_path / "out.csv"), pl.read_parquet(tmp_path / "out.parquet")
    assert text.columns == table.columns
    assert text.columns == ["net", "prediction", "lower", "upper", "reason1", "reason2", "reason3"]
    assert text.row(0)[4:] == ("'" + table["reason1"][0], *table.row(0)[5:])


@pytest.mark.parametrize("keys", [{}, {"wordWeights": "tfidf"}])
def test_text_gives_its_words(keys):
    notes = [
        "the parcel was broken",
        "the parcel was lovely",
        "a parcel came",
        "broken again",
        "lovely again",
    ]
    frame = pl.DataFrame({"note": notes * 20, "y": ["angry", "calm", "calm", "angry", "calm"] * 20})
    model = bigs.train(frame, label="y", keys={"text": "note", **keys}, auto=False)
    found = model.predict(pl.DataFrame({"note": ["Broken, zzz", "lovely"]}), reasons=1)["reason1"]
    assert found.to_list() == [
        "“broken” in note pointed towards angry",
        "“lovely” in note pointed towards calm",
    ]


@pytest.mark.parametrize("count", [0, 1.5, True, 101])
def test_a_bad_count_is_refused(model, count):
    with pytest.raises(BigsError, match="whole number from 1"):
        model.predict(ROW, reasons=count)


def test_a_model_of_clusters_has_none():
    with pytest.raises(BigsError, match="k-means"):
        bigs.Model.load(FORMAT_1 / "kmeans.model").export("sql", reasons=1)


def test_a_model_of_format_1_has_no_names_for_its_words():
    found = bigs.Model.load(FORMAT_1 / "linear.model").predict(FORMAT_1 / "notes.csv", reasons=1)
    assert found["reason1"][0] == "the wording of note pointed towards glad"
