import sys
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
from scipy import sparse

import bigs
from bigs.api.model import read_model
from bigs.data.readers import InMemory, TableReader
from bigs.data.schema import Column
from bigs.errors import BigsError
from bigs.model.onnx import to_onnx
from bigs.model.target import Target
from bigs.model.terms.encoder import Encoder
from bigs.model.terms.feature_map import FeatureMap
from bigs.model.terms.plain import terms_of
from bigs.model.terms.scaling import Scaling
from bigs.model.trained import TrainedModel
from bigs.parameters import Entry
from tests.fit.claims import FEATURES, policies

ROWS = 200


def read(data):
    """The schema and the one block of these rows, in their order."""
    reader = TableReader(InMemory(data, np.zeros(data.shape[0])), [Entry("shuffle", "false", "the test")])
    (records,) = reader.blocks()
    return reader.schema, records


def mixed_frame(seed, colours=("red", "grün", "", "blue")):
    random = np.random.default_rng(seed)
    seconds = 1_700_000_000 + random.integers(0, 4, ROWS)
    return pl.DataFrame(
        {
            "size": np.where(random.random(ROWS) < 0.2, np.nan, random.normal(0.5, 1, ROWS)),
            "colour": random.choice(colours, ROWS),
            "serial": 1e12 + random.integers(0, 3, ROWS),
            "when": seconds.astype("datetime64[s]").astype("datetime64[us]"),
            "shape": random.choice(["round", "flat"], ROWS),
        }
    )


def inputs_of(frame):
    as_seconds = frame.with_columns(pl.col(pl.Datetime).dt.epoch("s").cast(pl.Float64))
    return {column.name: column.to_numpy() for column in as_seconds}


def random_model(schema, classes=0, link="none", threshold=None, form="linear"):
    random = np.random.default_rng(1)
    features = FeatureMap.of(schema).numbers[0]
    shift, factor, mean = random.uniform(0.2, 1, (3, len(features))).astype(np.float32)
    purpose = "unsupervised" if form == "centroids" else "classifier" if classes else "regressor"
    target = Target(purpose, ("-1", "+1", "é", "d")[:classes])
    shape = (4, schema.width) if form == "centroids" else (target.outputs, schema.width + 1)
    scaling = Scaling(schema.width, features, shift, factor, mean, threshold)
    return TrainedModel(
        form,
        schema,
        FeatureMap(terms_of(schema), scaling),
        target,
        random.normal(size=shape),
        "Q",
        {},
        np.ones(1),
        link,
    )


def session_of(model):
    content = to_onnx(model)
    onnx.checker.check_model(content, full_check=True)
    return onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])


def assert_predicts_as_bigs(model, data, inputs):
    schema, records = read(data)
    expected = model.predict(
        model.features.scaling.apply(Encoder(schema, model.features.terms, "the data")(records).rows)
    )
    session = session_of(model)
    found = dict(zip((out.name for out in session.get_outputs()), session.run(None, inputs), strict=True))
    if model.target.classes:
        assert found["prediction"].tolist() == [model.target.classes[index] for index in expected.values]
    else:
        np.testing.assert_allclose(found["prediction"], expected.values, atol=1e-5, strict=True)
    if expected.probabilities is None:
        assert list(found) == ["prediction"]
    else:
        np.testing.assert_allclose(found["probabilities"], expected.probabilities, atol=1e-4, strict=True)


MODELS = {
    "regression": {},
    "k-means": {"form": "centroids"},
    **{
        f"{classes} classes, {link}": {"classes": classes, "link": link}
        for classes in (2, 4)
        for link in ("none", "logistic", "softmax", "clipped")
    },
    **{f"threshold {value}": {"classes": 4, "link": "softmax", "threshold": value} for value in (0, 0.5, 1)},
}


@pytest.mark.parametrize("keys", MODELS.values(), ids=MODELS)
def test_columns_of_every_kind_with_missing_and_unseen_values(keys):
    schema, _ = read(mixed_frame(0))
    assert [column.kind for column in schema.columns] == [
        "numeric",
        "categorical",
        "numeric",
        "date",
        "categorical",
    ]
    assert schema.columns[2].offset > 0
    new = mixed_frame(1, ("red", "grün", "", "unseen"))
    assert_predicts_as_bigs(random_model(schema, **keys), new, inputs_of(new))


@pytest.mark.parametrize("keys", MODELS.values(), ids=MODELS)
def test_a_libsvm_model_takes_one_matrix(keys):
    matrix = sparse.random_array((ROWS, 12), density=0.4, rng=0)
    model = random_model(read(matrix)[0], **keys)
    assert_predicts_as_bigs(model, matrix, {"features": matrix.toarray()})


@pytest.mark.parametrize("columns", [["size"], ["colour"]])
def test_a_single_column(columns):
    frame = mixed_frame(0)[columns]
    assert_predicts_as_bigs(random_model(read(frame)[0]), frame, inputs_of(frame))


@pytest.mark.parametrize("link", ["logistic", "clipped"])
def test_a_row_that_every_class_rejects_still_has_probabilities(link):
    frame = mixed_frame(0)
    model = random_model(read(frame)[0], classes=4, link=link)
    model.weights[:, -1] -= 2000
    assert_predicts_as_bigs(model, frame, inputs_of(frame))


def test_a_column_named_as_an_output_gets_an_underscore():
    frame = mixed_frame(0).rename({"size": "prediction", "serial": "Unsqueeze 8"})
    inputs = inputs_of(frame.rename({"prediction": "prediction_"}))
    assert_predicts_as_bigs(random_model(read(frame)[0]), frame, inputs)


@pytest.mark.parametrize(("kind", "reason"), [("text", "is text"), ("categorical", "has over 1,000")])
def test_a_hashed_column_is_refused(kind, reason):
    schema = replace(read(mixed_frame(0))[0], columns=(Column("note", kind),))
    with pytest.raises(BigsError, match=f'"note" {reason}.*ignore: note'):
        to_onnx(random_model(schema))


def test_a_model_that_needs_its_class_is_refused():
    model = replace(random_model(read(mixed_frame(0))[0]), form="custom", cost_function="my_costs.Mine")
    with pytest.raises(BigsError, match=r"Python code of my_costs\.Mine"):
        to_onnx(model)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(BigsError, match="pip install onnx"):
        to_onnx(random_model(read(mixed_frame(0))[0]))


@pytest.mark.parametrize(
    ("loss", "label", "roles"),
    [
        ("Poisson", "claims", {"exposure": "years", "offset": "shift"}),
        ("Tweedie", "cost", {"exposure": "years"}),
        ("Gamma", "size", {}),
        ("Squared", "score", {"offset": "shift"}),
        ("LogRegression", "lapsed", {"offset": "shift"}),
    ],
)
def test_links_offsets_and_exposures(tmp_path, loss, label, roles):
    frame, columns = policies(), [*FEATURES, *roles.values()]
    keys = {"costFunction": f"{loss}CostFunction", "weight": "times", **roles}
    model = bigs.train(frame[[*columns, "times", label]], label=label, keys=keys, auto=False)
    model.save(tmp_path / "m")
    found = session_of(read_model(tmp_path / "m")).run(
        None, {name: frame[name].to_numpy() for name in columns}
    )
    np.testing.assert_allclose(found[0].astype(float), model.predict(frame), rtol=1e-5, atol=1e-5)
    if label == "lapsed":
        np.testing.assert_allclose(found[1], model.predict_proba(frame), atol=1e-5)
