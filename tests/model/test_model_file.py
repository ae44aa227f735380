import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bigs import BigsError, Model
from bigs.model.file import FORMAT, from_bytes, to_bytes
from tests.fit.fitting import fit
from tests.fit.samples import features, labels

X = features(60, 3)
Y = labels(X, "three")
FRAME = pd.DataFrame(np.abs(X), columns=["a", "b", "größe"]).assign(kind=np.resize(["x", "y"], 60))
KEYS = {"costFunction": "LogRegressionCostFunction", "stepSize": 0.1, "average": True, "l1Ratio": 0.5}
KEYS |= {"standardize": True, "classWeight": "balanced"}


@pytest.fixture(scope="module")
def content():
    return to_bytes(fit(FRAME, Y, **KEYS).model)


def rewritten(content, document=(), **changes):
    arrays = dict(np.load(io.BytesIO(content)))
    edited = json.loads(arrays["bigs-model"].tobytes()) | dict(document)
    file = io.BytesIO()
    np.savez(file, **arrays | changes | {"bigs-model": np.frombuffer(json.dumps(edited).encode(), np.uint8)})
    return file.getvalue()


@pytest.mark.parametrize(
    "keys",
    [
        KEYS,
        {"costFunction": "HuberCostFunction"},
        {"costFunction": "HingeCostFunction", "positiveClass": 2},
        {"proc": "OnlineKmeans", "numberOfCentroids": 2},
        {"proc": "BernoulliNaiveBayes", "threshold": 0.5},
    ],
)
def test_a_saved_model_is_the_one_that_training_made(keys, tmp_path):
    fitted = fit(FRAME, Y, **keys)
    fitted.public.save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")
    loaded.save(tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == b"".join(fitted.outputs["model 1"])
    assert loaded.features == ["a", "b", "größe", "kind=x", "kind=y"]


def test_a_newer_format_asks_for_an_upgrade(content):
    with pytest.raises(BigsError, match=f"m.bigs has model format {FORMAT + 1}.*Upgrade"):
        from_bytes(rewritten(content, {"format": FORMAT + 1, "form": "forest"}), "m.bigs")


def test_a_file_that_is_cut_short_or_foreign_is_refused(content):
    foreign = io.BytesIO()
    np.savez(foreign, weights=np.zeros(3))
    for other in (
        *(content[:size] for size in range(0, len(content), 97)),
        b"a,b\n1,2\n",
        foreign.getvalue(),
    ):
        with pytest.raises(BigsError, match=r"m\.bigs is not a bigs model file"):
            from_bytes(other, "m.bigs")


def test_a_flipped_bit_is_refused_or_changes_nothing(content):
    # Checksums cover the entries, so most flips are tried in the directory.
    directory, refused = content.index(b"PK\x01\x02"), 0
    places = [
        *range(0, directory, 11),
        *range(directory, directory + 250),
        *range(len(content) - 250, len(content)),
    ]
    for place in places:
        damaged = bytearray(content)
        damaged[place] ^= 1
        try:
            model = from_bytes(bytes(damaged), "m")
        except BigsError:
            refused += 1
        else:
            assert to_bytes(model) == content
    assert refused > len(places) / 2


@pytest.mark.parametrize(
    "changes",
    [
        {"weights": np.zeros((3, 5))},
        {"weights": np.full((3, 6), np.nan)},
        {"weights": np.array([print], object)},
        {"prior": np.ones(2)},
        {"class_weights": np.ones(2)},
        {"scaling.features": np.array([0, 1, 9])},
        {"scaling.factor": np.ones(1)},
        {"memory.total": np.zeros((3, 2))},
        {"memory.updates": np.zeros(2)},
        {"document": {"link": "probit"}},
        {"document": {"form": "forest"}},
        {"document": {"format": "one"}},
    ],
)
def test_parts_that_disagree_are_refused(content, changes):
    assert to_bytes(from_bytes(rewritten(content), "m")) == content
    unguarded = rewritten(content, {"format": 2})  # It has no checksum.
    assert to_bytes(from_bytes(unguarded, "m")) == content
    with pytest.raises(BigsError, match="is damaged"):
        from_bytes(rewritten(unguarded, **changes), "m")


def document_of(content):
    return json.loads(np.load(io.BytesIO(content))["bigs-model"].tobytes())


def with_one_change(value):
    """Copies in which one part, at any depth, is gone or is of another type."""
    keys = value if isinstance(value, dict) else range(len(value[:1])) if isinstance(value, list) else ()
    for key in keys:
        lacking = value.copy()
        del lacking[key]
        yield lacking
        for part in ([[]], *with_one_change(value[key])):
            changed = value.copy()
            changed[key] = part
            yield changed


def test_a_field_that_is_missing_or_changed_is_refused_at_any_depth(content):
    arrays, document = dict(np.load(io.BytesIO(content))), document_of(content)
    damaged = [{name: array for name, array in arrays.items() if name != lost} for lost in arrays]
    for changed in with_one_change(document):
        damaged.append(arrays | {"bigs-model": np.frombuffer(json.dumps(changed).encode(), np.uint8)})
    assert len(damaged) > 200
    for entries in damaged:
        np.savez(file := io.BytesIO(), **entries)
        with pytest.raises(BigsError, match=r"m\.bigs is not a bigs model file"):
            from_bytes(file.getvalue(), "m.bigs")


@pytest.mark.parametrize(
    "damage",
    [
        lambda document, arrays: document["schema"]["columns"][0].update(offset="0"),
        lambda document, arrays: document["schema"]["columns"][3].update(categories=[]),
        lambda document, arrays: document["schema"]["label"].update(counts=None),
        lambda document, arrays: document["schema"]["roles"].update(weight=1),
        lambda document, arrays: document["inputs"][0].update(origin=None),
        lambda document, arrays: document["target"].update(classes="x"),
        lambda document, arrays: document.update(cost_parameters=[]),
        lambda document, arrays: arrays.update({"profile.quantiles": np.zeros((1, 41))}),
        lambda document, arrays: arrays.update({"profile.importances": np.zeros(1)}),
    ],
)
def test_a_field_of_the_wrong_type_or_size_is_refused_in_format_2(damage):
    old = (Path(__file__).parents[1] / "run/store/formats/2/curves.model").read_bytes()
    damage(document := document_of(old), arrays := {})
    with pytest.raises(BigsError, match="is damaged"):
        from_bytes(rewritten(old, document, **arrays), "m")
