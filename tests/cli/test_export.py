import io
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

TRAIN = "train datasets/iris.csv --no-auto -o m.model --store s.db"


def test_export_and_download_give_the_same_bytes(bigs):
    bigs(TRAIN)
    for format in ("raw", "numpy", "json", "csv", "model", "onnx"):
        bigs(f"export m.model {format} -o exported")
        bigs(f"--store s.db output.download 1 1 {format} -o downloaded")
        assert Path("exported").read_bytes() == Path("downloaded").read_bytes(), format


def test_the_query_selects_what_predict_prints(bigs):
    bigs(TRAIN)
    expected = pd.read_csv(io.StringIO(bigs("predict m.model datasets/iris.csv --probabilities").stdout))
    with closing(sqlite3.connect(":memory:")) as database:
        pd.read_csv("datasets/iris.csv").to_sql("my flowers", database, index_label="id")
        found = pd.read_sql(
            bigs("export m.model sql --table 'my flowers' --keep id,species").stdout, database
        )
    assert list(found) == ["id", "species", *expected]
    assert found["prediction"].tolist() == expected["prediction"].tolist()
    np.testing.assert_allclose(found.iloc[:, 3:], expected.iloc[:, 1:], rtol=1e-5)


def test_mistakes_are_explained_and_write_nothing(bigs):
    shutil.copy(Path(__file__).parents[1] / "run/store/formats/1/linear.model", "m.model")
    assert "-o FILE" in bigs.error("export m.model onnx", 2)
    assert "--keep is for the format sql" in bigs.error("export m.model json --keep id", 2)
    assert "would overwrite" in bigs.error("export m.model json -o m.model")
    assert "is empty" in bigs.error("export m.model sql --table ''")
    assert "ignore: note" in bigs.error("export m.model sql -o m.sql")
    assert not Path("m.sql").exists()
