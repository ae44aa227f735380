import json
import pickle
from itertools import count

import numpy as np
import polars as pl
import pytest
import xxhash

import bigs
from bigs.data import vocabulary
from bigs.data.readers import TableReader, sources
from bigs.data.schema import Schema
from bigs.data.table import Table
from bigs.model.file import from_bytes, to_bytes
from bigs.model.terms.encoder import Encoder
from bigs.model.terms.plain import terms_of
from bigs.parameters import Entry


def slot(word):
    return xxhash.xxh3_64_intdigest(word.encode()) % 2**18


@pytest.fixture
def schema_of(tmp_path):
    def read(cells, base=None, **keys):
        path = tmp_path / "rows.csv"
        pl.DataFrame({"x": cells, "y": [0] * len(cells)}).write_csv(path)
        entries = [Entry(key, str(value), "--set") for key, value in keys.items()]
        reader = TableReader(path, entries, base=base and Table("t", base, 1, ((10**6,),), 0))
        list(reader.blocks())
        return Schema.from_json(json.loads(json.dumps(reader.schema.to_json())))

    return read


def all_names(schema, term=None):
    term = term or terms_of(schema)[0]
    return dict(zip(term.feature_slots()[1:], term.labels(schema, range(1, term.width)), strict=True))


def test_each_word_names_its_own_slot(schema_of):
    schema = schema_of(["The cat, the HAT", "", "Élan 猫", "é" * 80], text="x")
    words = {slot(word): word for word in ("the", "cat", "hat", "élan", "猫")}
    assert all_names(schema) == words | {slot("é" * 80): "é" * 48 + "…"}
    assert terms_of(schema)[0].labels(schema, [0]) == ["#unseen"]


def test_runs_have_single_spaces_and_stay_within_a_row(schema_of):
    schema = schema_of(["Not" + "-" * 200 + "so, good", "", "bad"] * 2, text="x", ngrams=3)
    runs = {"not", "so", "good", "bad", "not so", "so good", "not so good"}
    assert set(all_names(schema).values()) == runs
    assert len(schema.columns[0].vocabulary.names) == len(runs)


@pytest.mark.parametrize("keys", [{"text": "x"}, {"categorical": "x", "maxCategories": 1}])
def test_the_commoner_of_two_in_a_slot_names_it_through_appends(schema_of, keys):
    seen = {}
    pair = next((seen[slot(w)], w) for w in map("w{}".format, count()) if seen.setdefault(slot(w), w) != w)
    for rare, common in (pair, pair[::-1]):
        schema = schema_of([rare] * 3 + [common] * 5, **keys)
        assert all_names(schema) == {slot(rare): common}
        assert all_names(schema_of([rare, "new"], schema)) == {slot(rare): common, slot("new"): "new"}
        assert all_names(schema_of([rare] * 3, schema)) == {slot(rare): rare}


def test_listed_categories_keep_their_names_when_an_append_hashes_them(schema_of):
    schema = schema_of(["b\nc", "Ñ"], schema_of(["A", "d"], categorical="x", maxCategories=3))
    assert all_names(schema) == {slot("A"): "A", slot("d"): "d", slot("Ñ"): "Ñ", slot("b\nc"): "b c"}


@pytest.mark.parametrize("ngrams", [1, 2])
def test_a_full_vocabulary_takes_in_the_common_words_of_the_last_rows(schema_of, monkeypatch, ngrams):
    monkeypatch.setattr(vocabulary, "MAX_NAMES", 300)
    monkeypatch.setattr(sources, "CHUNK_BYTES", 2**14)
    cells = [f"rare{row} topic{row // 500} end{row // 500} other{row}" for row in range(3000)]
    schema, again = (schema_of(cells, text="x", ngrams=ngrams) for _ in range(2))
    assert len(schema.columns[0].vocabulary.names) == 300
    assert schema.columns[0].names == again.columns[0].names
    names = set(all_names(schema).values())
    assert {f"topic{k}" if ngrams == 1 else f"topic{k} end{k}" for k in range(6)} <= names


def test_every_word_of_a_large_vocabulary_is_named(schema_of):
    cells = [" ".join(f"w{row}x{place}" for place in range(100)) for row in range(1000)]
    names = all_names(schema_of(cells, text="x")).values()
    assert len(names) > 2**16
    assert all(name.startswith("w") for name in names)


def test_names_are_no_part_of_a_key_and_may_be_absent(schema_of):
    schema = schema_of(["red fox"], text="x")
    document = schema.to_json()
    del document["columns"][0]["names"]
    bare, terms = Schema.from_json(document), terms_of(schema)
    assert Encoder(bare, terms, "t").key == Encoder(schema, terms, "t").key
    assert all_names(bare) == {slot(word): f"#{slot(word)}" for word in ("red", "fox")}


@pytest.fixture(scope="module")
def reviews():
    random, labels = np.random.default_rng(0), np.arange(300) % 3
    texts = [f"w{random.integers(200)} w{random.integers(200)} very sign{label}" for label in labels]
    return pl.DataFrame({"x": texts, "y": labels})


@pytest.mark.parametrize("keys", [{"text": "x"}, {"categorical": "x", "maxCategories": 5}])
def test_a_saved_model_lists_what_occurs_by_name(keys):
    words = [f"w{number}" for number in range(5000)]
    rows = pl.DataFrame({"x": words, "y": np.random.default_rng(0).normal(size=5000)})
    trained = bigs.train(rows, keys=keys | {"regularization": 0.001}, auto=False)._trained
    model = bigs.Model(from_bytes(to_bytes(trained), "m"))
    assert len(model.features) == len(set(map(slot, words))) == len(model.export("csv").splitlines()) - 2
    named = [name.removeprefix("x=") for name in model.features]
    assert set(named) <= set(words)
    expected = model.parameters[:-1] + model.parameters[-1]
    assert model.predict(pl.DataFrame({"x": named})) == pytest.approx(expected, abs=1e-6)
    assert to_bytes(model._trained) == to_bytes(trained)


def test_a_model_file_has_no_run_of_words_that_is_no_feature():
    rows = pl.DataFrame({"x": ["red fox", "blue hen"] * 20 + ["red secret"], "y": [0, 1] * 20 + [0]})
    trained = bigs.train(rows, keys={"text": "x", "ngrams": 2}, auto=False)._trained
    names = from_bytes(to_bytes(trained), "m").schema.columns[0].vocabulary.names
    assert set(names) == {b"red", b"fox", b"blue", b"hen", b"red fox", b"blue hen"}


def test_predicting_does_not_swell_a_pickle(reviews):
    model = bigs.train(reviews, keys={"text": "x", "ngrams": 2}, auto=False)
    predictions = model.predict(reviews)
    content = pickle.dumps(model)
    assert len(content) < 200_000
    assert (pickle.loads(content).predict(reviews) == predictions).all()
