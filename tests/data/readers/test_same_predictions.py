import os
from functools import cache

import numpy as np
import polars as pl
import pytest

import bigs
from tests.data.readers.random_tables import random_table
from tests.model.databases import assert_as_predict, assert_selects_as_predict, database  # noqa: F401
from tests.model.runtimes import from_json, from_onnx

SEEDS = range(int(os.environ.get("BIGS_EXAMPLES", 8)))


def sources(table, folder):
    """The rows as written and as meant, through each way in."""
    for name, frame in (("written", table.written), ("meant", table.meant)):
        frame.to_csv(folder / f"{name}.csv", index=False, sep=table.separator if name == "written" else ",")
        frame.to_parquet(folder / f"{name}.parquet")
        yield from (folder / f"{name}.csv", folder / f"{name}.parquet", frame, pl.from_pandas(frame))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_model_predicts_the_same_through_csv_parquet_and_data_frames(seed, tmp_path):
    table = random_table(seed)
    training, *others = sources(table, tmp_path)
    bigs.train(training, keys=table.keys, auto=False).save(tmp_path / "model")
    model = bigs.Model.load(tmp_path / "model")
    predict = model.predict if model.classes is None else model.predict_proba
    expected = predict(training)
    assert len(np.unique(expected, axis=0)) > len(expected) / 2
    for source in others:
        np.testing.assert_allclose(predict(source), expected, rtol=1e-6, err_msg=str(source)[:80])
    np.testing.assert_allclose(predict(table.written[:1]), expected[:1], rtol=1e-6)


@cache
def trained(seed):
    """Every other model has curves."""
    table = random_table(seed)
    return table, bigs.train(
        table.written, keys=table.keys | ({"curves": "auto"} if seed % 2 else {}), auto=False
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_sql_predicts_the_same_from_the_values_that_were_meant(database, seed):  # noqa: F811
    table, model = trained(seed)
    assert_selects_as_predict(database, model, table.meant, table.written)


@pytest.mark.parametrize("runtime", [from_onnx, from_json])
@pytest.mark.parametrize("seed", SEEDS)
def test_onnx_and_json_predict_the_same_from_the_values_that_were_meant(runtime, seed):
    table, model = trained(seed)
    assert_as_predict(model, table.written, *runtime(model._trained, table.meant))
