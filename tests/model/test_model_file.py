import io
import json

import numpy as np
import pandas as pd
import pytest

from bigs import BigsError, Model
from bigs.model.file import FORMAT, from_bytes, to_bytes
from tests.solvers.fitting import fit
from tests.solvers.samples import features, labels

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
    with pytest.raises(BigsError, match="is damaged"):
        from_bytes(rewritten(content, **changes), "m")
