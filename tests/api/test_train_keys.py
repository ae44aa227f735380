import gzip

import numpy as np
import polars as pl
import pytest

import bigs
from bigs.api import tables
from bigs.api.arguments import entries_of
from bigs.api.training import TrainKeys

OWN_CLASS = """
from bigs.modules.validation import Holdout
from bigs.parameters import parameter

class Own(Holdout):
    max_categories: int = parameter(0, "Its own.")
"""


def colours(*names):
    return pl.DataFrame({"colour": list(names) * 2, "y": [0] * len(names) + [1] * len(names)})


@pytest.mark.parametrize(("limit", "width"), [(3, 3), (2, 2**18)])
@pytest.mark.parametrize("key", ["maxCategories", "parser.maxCategories"])
def test_a_column_is_hashed_past_max_categories(key, limit, width):
    model = bigs.train(colours("a", "b", "c"), keys={key: limit, "validation": "none"})
    assert len(model.features) == width


def test_a_class_keeps_a_short_key_that_the_parser_also_has(tmp_path, monkeypatch):
    (tmp_path / "own_validation.py").write_text(OWN_CLASS)
    monkeypatch.chdir(tmp_path)
    given = {"validation": "own_validation.Own", "maxCategories": 7, "parser.maxCategories": 9}
    keys = TrainKeys(entries_of(given))
    keys.check()
    assert [(entry.key, entry.text) for entry in keys.parser_entries] == [("maxCategories", "9")]
    assert [entry.key for entry in keys.job_entries] == ["validation", "maxCategories"]


@pytest.mark.parametrize("shuffle", [True, False])
def test_only_rows_that_outgrow_the_memory_go_through_a_store(tmp_path, monkeypatch, shuffle):
    path = tmp_path / "rows.csv.gz"
    lines = (f"{row % 91},c{row % 7},{row % 3 % 2}\n" for row in range(70_000))
    path.write_bytes(gzip.compress("".join(["x,c,y\n", *lines]).encode()))
    stored, write_table = [], tables.write_table
    monkeypatch.setattr(tables, "write_table", lambda *given: stored.append(1) or write_table(*given))
    keys = {"validation": "none", "shuffle": shuffle}
    in_memory = bigs.train(path, keys=keys, memory="3M")
    assert not stored
    through_store = bigs.train(path, keys=keys, memory="2M")
    assert stored
    np.testing.assert_array_equal(in_memory.parameters, through_store.parameters)
