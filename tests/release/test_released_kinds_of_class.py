"""Each class of `users_classes.py` is least squares in disguise, so it must find the line."""

from pathlib import Path

import numpy as np
import pytest

import bigs

CODE = Path(__file__).with_name("users_classes.py")
X = np.random.default_rng(0).normal(size=(300, 2))
Y = X @ [1.5, -2] + 3


def predictions(name, tmp_path, monkeypatch, **keys):
    monkeypatch.chdir(CODE.parent)
    keys |= {"costFunction": f"users_classes.{name}", "validation": "none"}
    bigs.train(X, Y, keys=keys, auto=False).save(tmp_path / "model")
    model = bigs.Model.load(tmp_path / "model", code=CODE)
    return model.predict(X), model.parameters


@pytest.mark.parametrize(
    "name",
    [
        "OwnLoss",
        "LossOnTheBaseClass",
        "OtherDefaults",
        "OverridesTheLoss",
        "OverridesThePrediction",
        "FiveMethods",
        "CamelCase",
    ],
)
def test_it_trains_and_predicts(name, tmp_path, monkeypatch):
    predicted, parameters = predictions(name, tmp_path, monkeypatch)
    assert predicted == pytest.approx(Y, abs=0.05)
    assert parameters == pytest.approx([1.5, -2, 3], abs=0.02)


def test_a_class_keeps_its_own_name_and_keys(tmp_path, monkeypatch):
    keys = {"weight": 2, "pairs": 4, "link": "log", "penalty": 1, "formula": "other", "text": 1}
    predicted, _ = predictions("PoissonCostFunction", tmp_path, monkeypatch, **keys)
    assert predicted == pytest.approx(Y / 2, abs=0.05)
