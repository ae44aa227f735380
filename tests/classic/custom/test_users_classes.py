from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import pytest

from bigs.errors import BigsError
from bigs.fit.cost_function import form_of, has_own_loss
from bigs.modules.learning.sgd import LinearCostFunction, SgdAlgorithm
from bigs.modules.learning.sgd.bases import check_class
from bigs.modules.learning.sgd.functions import HuberCostFunction, SquaredCostFunction
from bigs.parameters import REQUIRED, Entry, parameter


class Many(HuberCostFunction):
    epsilon = 2.0
    whole = 1
    flag = False
    unset = None
    needed: int
    shape: Literal["flat", "round"] = "flat"
    sizes = (1, 2)
    declared_rate: float = parameter(0.5, "A rate.", above=0)
    untyped = parameter(0.5, "Another.")
    table = np.ones(3)
    fixed: ClassVar[int] = 1
    _private = 1

    def __init__(self):
        self.made_later = "a"
        self.log = []


def parse(key, text):
    entry = Entry(key, text, "here")
    return Many.parameter_for(key, entry).parse(entry)


def test_public_attributes_with_plain_values_are_parameters():
    assert Many.with_values({}).values() == {
        **{"regularization": 0.0001, "l1Ratio": 0, "epsilon": 2, "whole": 1, "flag": False, "unset": None},
        **{"needed": REQUIRED, "shape": "flat", "sizes": (1, 2), "declaredRate": 0.5, "untyped": 0.5},
        "made_later": "a",
    }
    assert not Many.parameters()["sizes"].sweeps


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("whole", "2", 2),
        ("whole", "0.5", 0.5),
        ("flag", "true", True),
        ("unset", "1e-3", 0.001),
        ("unset", "text", "text"),
        ("sizes", "3, 4", (3, 4)),
        ("declared_rate", "1", 1.0),
        ("untyped", "1", 1.0),
        ("made_later", "1", "1"),
        ("madeLater", "1", "1"),
    ],
)
def test_a_value_is_typed_by_annotation_or_default(key, text, value):
    assert repr(parse(key, text)) == repr(value)


@pytest.mark.parametrize(
    ("key", "text"), [("needed", "0.5"), ("shape", "odd"), ("epsilon", "0"), ("table", "1")]
)
def test_a_wrong_value_is_refused(key, text):
    with pytest.raises(BigsError, match=key):
        parse(key, text)


def test_a_dataclass_works():
    @dataclass
    class Fields(SquaredCostFunction):
        rate: float = 1.0

    check_class(Fields)
    assert Fields.with_values({"rate": 2.0}).values()["rate"] == 2


def test_the_original_spellings_are_the_same_methods():
    class Doubled(SquaredCostFunction):
        regularization = 0.0

        def getCost(self, x, y, w):
            return 2 * super().getCost(x, y, w)

    class Again(Doubled):
        def get_cost(self, x, y, w):
            return 2 * super().get_cost(x, y, w)

    arguments = (np.ones(1), 3.0, np.ones(1))
    assert (Doubled().get_cost(*arguments), Again().getCost(*arguments)) == (4, 8)
    assert form_of(Doubled()) == "custom"


def test_a_loss_and_a_derivative_make_a_linear_cost_function():
    class Direct(SgdAlgorithm):
        def loss(self, z, y): ...

        def derivative(self, z, y): ...

    check_class(Direct)
    assert (has_own_loss(Direct()), form_of(Direct()), Direct().regularization) == (True, "linear", 0.0001)


def gradient(self, x, y, w): ...


@pytest.mark.parametrize(
    ("base", "members", "message"),
    [
        (SgdAlgorithm, {"get_gradient": gradient}, r'get_cost_gradient\(self, x, y, w\).*"get_gradient"'),
        (SgdAlgorithm, {"getCostGradient": gradient}, r"needs the method predict_annotation\(self, x, w\)"),
        (LinearCostFunction, {"loss": lambda self, z, y: 0}, r"needs the method derivative\(self, z, y\)"),
        (
            SquaredCostFunction,
            {"get_cost": lambda self, x, w: 0},
            r"must be a method get_cost\(self, x, y, w\)",
        ),
        (SquaredCostFunction, {"purpose": "regression"}, 'purpose must be "classifier"'),
        (SquaredCostFunction, {"__init__": lambda self, rate: None}, r"Mine\(\) raised TypeError.*rate"),
    ],
)
def test_an_incomplete_class_is_refused(base, members, message):
    with pytest.raises(BigsError, match=message):
        check_class(type("Mine", (base,), members))
