import polars as pl
import pytest

import bigs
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
