import inspect
import math

import numpy as np
import pytest

from bigs import kernels
from bigs.classic.custom.running import how_it_runs, own_loss
from bigs.errors import BigsError
from bigs.kernels.layout import USERS
from bigs.model.loss import Loss
from bigs.modules.learning.sgd import LinearCostFunction
from bigs.modules.learning.sgd.functions import HuberCostFunction

FACTORS = {"one": 1.0}


def cube(u):
    if u == 7:
        raise ValueError("seven")
    return u**3


class Quartic(LinearCostFunction):
    height = 1.0

    def loss(self, z, y):
        return None if z == 9 else self.height * (z - y) ** 4 / 4

    def derivative(self, z, y):
        return self.height * cube(z - y)


class SlowQuartic(Quartic):
    def loss(self, z, y):
        return super().loss(z, y)

    def derivative(self, z, y):
        return FACTORS["one"] * self.height * cube(z - y)


def evaluate(fields, *z):
    values, slopes, curvatures = np.empty((3, len(z), 1))
    rule = Loss(USERS).rule(**fields)
    kernels.losses.evaluate(np.array(z, float)[:, None], np.ones(len(z)), rule, values, slopes, curvatures)
    return values.ravel().tolist(), slopes.ravel().tolist()


@pytest.mark.parametrize("cls", [Quartic, SlowQuartic])
def test_each_setting_has_its_own_parameters(cls):
    with own_loss(cls()) as low, own_loss(cls.with_values({"height": 2.0})) as high:
        assert evaluate(low, 3, 0) == ([4, 0.25], [8, -1])
        assert evaluate(high, 3, 0) == ([8, 0.5], [16, -2])
        assert (low["user_derivative"] == high["user_derivative"]) == (cls is Quartic)


@pytest.mark.parametrize("cls", [Quartic, SlowQuartic])
def test_an_exception_shows_the_users_line(cls):
    line = inspect.getsourcelines(cube)[1] + 2
    message = rf"derivative raised ValueError: seven \(.*test_own_losses.py, line {line}, in cube\)"
    with pytest.raises(BigsError, match=message), own_loss(cls()) as fields:
        evaluate(fields, 1, 8, 2)


@pytest.mark.parametrize("cls", [Quartic, SlowQuartic])
def test_a_loss_that_is_no_number_says_so(cls):
    with (
        pytest.raises(BigsError, match="must return one number, but returned None"),
        own_loss(cls()) as fields,
    ):
        evaluate(fields, 9)


@pytest.mark.parametrize("cls", [Quartic, SlowQuartic])
def test_an_overflow_is_left_to_be_seen_as_divergence(cls):
    with own_loss(cls()) as fields:
        values, slopes = evaluate(fields, 1e200, 3)
    assert (math.isfinite(values[0]), math.isfinite(slopes[0]), slopes[1]) == (False, False, 8)


def test_a_built_in_can_keep_its_loss_and_change_its_derivative():
    class Steeper(HuberCostFunction):
        def derivative(self, z, y):
            return 2 * self.epsilon

    for epsilon, loss in [(1.0, 2.5), (2.0, 4.0)]:
        with own_loss(Steeper.with_values({"epsilon": epsilon})) as fields:
            assert evaluate(fields, 4) == ([loss], [2 * epsilon])
    assert "Steeper is compiled" in how_it_runs(Steeper())


def test_the_user_is_told_what_stops_compilation():
    class Counting(Quartic):
        calls = 0

        def derivative(self, z, y):
            self.calls += 1
            return z

    line = inspect.getsourcelines(SlowQuartic.loss)[1] + 1
    assert "Quartic is compiled" in how_it_runs(Quartic())
    assert how_it_runs(SlowQuartic()).endswith(f"numba cannot use super ({__file__}, line {line}).")
    assert how_it_runs(Counting()).startswith("Counting's derivative is interpreted")
    assert "it changes self.calls" in how_it_runs(Counting())
