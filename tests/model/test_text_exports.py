import csv
import io
import json
import runpy

import numpy as np
import pandas as pd
import pytest

from bigs.model.exports import cost_as_text, model_as_text
from tests.fit.fitting import fit
from tests.fit.samples import features, labels, with_ones

X = features(80, 3)
FRAME = pd.DataFrame(X * [1, 1e3, 1] + [0, 0, 1.7e9], columns=["=a", 'b, "c"', "time"])
NAMES = np.array(["no", "some", "yes"])
MODELS = {
    "two classes": (
        NAMES[labels(X, "two") + 1],
        {"costFunction": "LogRegressionCostFunction"},
        (4,),
        ["weight"],
    ),
    "three classes": (
        NAMES[labels(X, "three")],
        {"costFunction": "LogRegressionCostFunction"},
        (4, 3),
        list(NAMES),
    ),
    "regression": (labels(X, "number"), {"costFunction": "SquaredCostFunction"}, (4,), ["weight"]),
    "k-means": (None, {"proc": "OnlineKmeans", "numberOfCentroids": 2}, (3, 2), ["centroid 0", "centroid 1"]),
}


def defined_by(source, folder):
    (folder / "exported.py").write_text(source)
    return runpy.run_path(folder / "exported.py")


@pytest.mark.parametrize("name", MODELS)
def test_every_format_has_every_digit_in_the_stated_shape(name, tmp_path):
    y, keys, shape, header = MODELS[name]
    model = fit(FRAME, y, **keys).model
    parameters, document = model.parameters(), json.loads(model_as_text(model, "json"))
    (_, *columns), *lines = csv.reader(io.StringIO(model_as_text(model, "csv")))
    assert parameters.shape == shape
    for found in (
        defined_by(model_as_text(model, "numpy"), tmp_path)["parameters"],
        np.loadtxt(io.StringIO(model_as_text(model, "raw"))),
        np.array(document["parameters"]),
        np.array([line[1:] for line in lines], float).squeeze(),
    ):
        np.testing.assert_array_equal(found, parameters, strict=True)
    assert document["features"] == list(FRAME)
    assert document["classes"] == (sorted(set(y)) if "classes" in name else None)
    assert columns == header
    assert [line[0] for line in lines] == ["'=a", 'b, "c"', "time", "(bias)"][: shape[0]]


def test_parameters_predict_from_the_files_own_numbers():
    y, keys, *_ = MODELS["regression"]
    fitted = fit(FRAME, y, **keys)
    np.testing.assert_allclose(with_ones(FRAME) @ fitted.parameters, fitted.public.predict(FRAME), atol=1e-4)


def test_a_cost_has_every_digit_in_every_format(tmp_path):
    cost = {"rows": 3, "cost": 0.1 + 0.2, "mean_cost": (0.1 + 0.2) / 3}
    assert float(cost_as_text(cost, "raw")) == cost["cost"]
    assert defined_by(cost_as_text(cost, "numpy"), tmp_path)["cost"] == cost["cost"]
    assert json.loads(cost_as_text(cost, "json")) == cost
    (line,) = csv.DictReader(io.StringIO(cost_as_text(cost, "csv")))
    assert {name: float(cell) for name, cell in line.items()} == cost
