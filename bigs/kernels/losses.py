"""Each loss's value, slope and curvature in the margin z. Whatever a caller leaves unused is compiled away."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bigs.kernels.compiling import inline, kernel
from bigs.kernels.intrinsics import call_user, exponent_of, power_of_two
from bigs.kernels.layout import (
    SOFTMAX,
    USERS,
    Doubles,
    DoublesIn,
    DoublesIn2,
    DoublesOut2,
    Rules,
    RulesOut,
    formula_code,
)

Triple = tuple[float, float, float]
Formula = Callable[[float, float, float, float], Triple]
"""From z, y, the loss's parameter and the smoothing μ, to ℓ, ℓ′ and ℓ″.

Only a loss with a kink is given a μ above 0, and must then return its Moreau envelope.
"""

FORMULAS: dict[str, Formula] = {}
IS_LOGISTIC, IS_SOFTMAX, IS_USERS = map(formula_code, ("logistic", SOFTMAX, USERS))
_ROUNDER = 1.5 * 2.0**52
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(10))
_ATANH_SERIES = tuple(1 / (2 * n + 1) for n in range(11))


@inline
def _decay(x: float) -> Any:
    """exp(−x) for x ≥ −700, to 11 digits. Unlike the C library's, it is inlined and vectorises."""
    x = 700.0 if x > 700.0 else x  # min() would swallow a NaN
    shifted = _ROUNDER - x * math.log2(math.e)
    r = (_ROUNDER - shifted) * math.log(2) - x
    c, r2 = _EXP_SERIES, r * r
    r4 = r2 * r2
    low = (c[0] + c[1] * r) + r2 * (c[2] + c[3] * r)
    high = (c[4] + c[5] * r) + r2 * (c[6] + c[7] * r)
    return (low + r4 * (high + r4 * (c[8] + c[9] * r))) * power_of_two(shifted)


@inline
def _log1p(x: float) -> float:
    """log(1 + x) for x in [0, 1], as 2 atanh(x / (2 + x))."""
    s = x / (2 + x)
    total = 0.0
    for n in range(len(_ATANH_SERIES)):
        total = total * (s * s) + _ATANH_SERIES[len(_ATANH_SERIES) - 1 - n]
    return 2 * s * total


@inline
def _exp(x: float) -> Any:
    """Past 700 it stays at 10³⁰⁴, which is as good as an overflow."""
    return _decay(-700.0 if x > 700.0 else -x)


@inline
def _log(x: float) -> Any:
    """To 12 digits, and vectorised. Of 0, it is −690."""
    x = 1e-300 if x < 1e-300 else x
    exponent = exponent_of(x)
    return exponent * math.log(2) + _log1p(x * power_of_two(_ROUNDER - exponent) - 1)


@inline
def _ramp(u: float, sign: float, height: float, width: float) -> Triple:
    """height × max(0, u), where du/dz is `sign`, with its corner rounded to a parabola from 0 to `width`."""
    if u >= width:
        return height * (u - width / 2), height * sign, 0.0
    if u <= 0:
        return 0.0, 0.0, 0.0
    return height * (u * u / (2 * width)), height * sign * (u / width), height * (1 / width)


def formula(function: Formula) -> Formula:
    """Let a `Loss` name this function."""
    FORMULAS[function.__name__] = inline(function)
    return FORMULAS[function.__name__]


@formula
def logistic(z: float, y: float, parameter: float, smoothing: float) -> Triple:
    margin = y * z
    odds = _decay(abs(margin))
    likelier = 1 / (1 + odds)
    wrong = odds * likelier if margin > 0 else likelier
    return _log1p(odds) + max(-margin, 0.0), -y * wrong, odds * likelier * likelier


@formula
def squared_hinge(z: float, y: float, parameter: float, smoothing: float) -> Triple:
    short = max(1 - y * z, 0.0)
    return short * short / 2, -y * short, 1.0 * (short > 0)


@formula
def squared(z: float, y: float, factor: float, smoothing: float) -> Triple:
    return factor * (z - y) ** 2 / 2, factor * (z - y), factor


@formula
def hinge(z: float, y: float, margin: float, smoothing: float) -> Triple:
    return _ramp(margin - y * z, -y, 1.0, smoothing)


@formula
def modified_huber(z: float, y: float, parameter: float, smoothing: float) -> Triple:
    return _ramp(1 - y * z, -y, 4.0, 2.0)


@formula
def huber(z: float, y: float, epsilon: float, smoothing: float) -> Triple:
    return _ramp(abs(z - y), math.copysign(1, z - y), epsilon, epsilon * (1 + smoothing))


@formula
def epsilon_insensitive(z: float, y: float, epsilon: float, smoothing: float) -> Triple:
    return _ramp(abs(z - y) - epsilon, math.copysign(1, z - y), 1.0, smoothing)


@formula
def pinball(z: float, y: float, quantile: float, smoothing: float) -> Triple:
    height = 1 - quantile if z >= y else quantile
    return _ramp(abs(z - y), 1.0 if z >= y else -1.0, height, height * smoothing)


@formula
def poisson(z: float, y: float, parameter: float, smoothing: float) -> Triple:
    mean = _exp(z)
    return mean - y + y * (_log(y) - z), mean - y, mean


@formula
def gamma(z: float, y: float, parameter: float, smoothing: float) -> Triple:
    ratio = y * _exp(-z)
    return ratio - 1 + z - _log(y), 1 - ratio, ratio


@formula
def tweedie(z: float, y: float, power: float, smoothing: float) -> Triple:
    """For a power strictly between 1 and 2."""
    a, b = power - 1, 2 - power
    falling, rising = y * _exp(-a * z), _exp(b * z)
    least = _exp(b * _log(y)) * (y > 0) * (1 / (a * b))
    return falling * (1 / a) + rising * (1 / b) - least, rising - falling, a * falling + b * rising


@formula
def fractional_logistic(z: float, y: float, parameter: float, smoothing: float) -> Triple:
    odds = _decay(abs(z))
    likelier = 1 / (1 + odds)
    # From the nearer end of 0 to 1, where a small share keeps its digits.
    far, rare = 1 - y if z > 0 else y, min(y, 1 - y)
    least = (1 - rare) * _log1p(rare / (1 - rare)) - rare * _log(rare)
    slope = far - odds * likelier if z > 0 else odds * likelier - far
    return _log1p(odds) + far * abs(z) - least, slope, odds * likelier * likelier


def _chain(name: str, *others: str) -> Callable[[Any, float, float, float], Triple]:
    """A compiled `if` for each formula."""
    code, own = formula_code(name), FORMULAS[name]
    if not others:
        return inline(lambda rule, z, y, smoothing: own(z, y, rule.parameter, smoothing))
    rest = _chain(*others)
    return inline(
        lambda rule, z, y, smoothing: (
            own(z, y, rule.parameter, smoothing) if rule.formula == code else rest(rule, z, y, smoothing)
        )
    )


by_rule = _chain(*FORMULAS)


@inline
def slope_of(rule: Any, z: float, y: float) -> Any:
    if rule.formula == IS_USERS:
        return call_user(rule.user_derivative, z, y, rule.user_fault)
    return by_rule(rule, z, y, 0.0)[1]


@inline
def _users_envelope(rule: Any, z: float, y: float) -> Triple:
    """The envelope's slope s solves s = ℓ′(z − μs), and lies between 0 and ℓ′(z)."""
    slope, mu = call_user(rule.user_derivative, z, y, rule.user_fault), rule.smoothing
    if mu > 0 and call_user(rule.user_derivative, z - mu * slope, y, rule.user_fault) != slope:
        short, half = 0.0, slope / 2
        for _ in range(52):
            tried = short + half
            is_short = (
                call_user(rule.user_derivative, z - mu * tried, y, rule.user_fault) - tried
            ) * slope > 0
            short, half = tried if is_short else short, half / 2
        slope = short
    value = call_user(rule.user_loss, z - mu * slope if mu > 0 else z, y, rule.user_fault)
    return value + mu * slope * slope / 2 if mu > 0 else value, slope, 0.0


@inline
def target_of(label: float, output: int, outputs: int) -> float:
    """With several outputs the label is a class's index, and each output is one class against the rest."""
    if outputs == 1:
        return label
    return 1.0 if label == output else -1.0


@inline
def softmax(z: Any) -> None:
    """Turn margins into probabilities in place."""
    top = z[0]
    for k in range(len(z)):
        top = max(top, z[k])
    for k in range(len(z)):
        z[k] = _decay(top - z[k])
    total = 0.0
    for k in range(len(z)):
        total += z[k]
    for k in range(len(z)):
        z[k] *= 1 / total


@inline
def _evaluate_softmax(
    rule: Any, margins: Any, labels: Any, values: Any, slopes: Any, curvatures: Any
) -> None:
    """In runs that stay in the cache, and in stages, of which those over the flat arrays vectorise."""
    count, outputs = margins.shape
    share, value, curvature = slopes.flat, values.flat, curvatures.flat
    for first in range(0, count, 128):
        stop = min(first + 128, count)
        for i in range(first, stop):
            z, gaps, top = margins[i], slopes[i], margins[i, 0]
            for k in range(np.uint64(outputs)):
                top = z[k] if z[k] > top else top
            for k in range(np.uint64(outputs)):
                gaps[k] = top - z[k]
        for at in range(np.uint64(first * outputs), np.uint64(stop * outputs)):
            value[at], curvature[at] = 0.0, _decay(share[at])
        for i in range(first, stop):
            odds, own, label, total = curvatures[i], slopes[i], np.uint64(labels[i]), 0.0
            for k in range(np.uint64(outputs)):
                total += odds[k]
            values[i, 0], inverse = own[label] + math.log(total), 1 / total
            for k in range(np.uint64(outputs)):
                own[k] = odds[k] * inverse
        for at in range(np.uint64(first * outputs), np.uint64(stop * outputs)):
            curvature[at] = share[at] * (1 - share[at])
        for i in range(first, stop):
            slopes[i, np.uint64(labels[i])] -= 1


def _elementwise(at_margin: Callable[[Any, float, float], Triple]) -> Callable[..., None]:
    """The loop of a loss that is a sum over the outputs."""

    @inline
    def fill(rule: Any, margins: Any, labels: Any, values: Any, slopes: Any, curvatures: Any) -> None:
        count, outputs = margins.shape
        if outputs == 1:  # by itself, this loop vectorises
            z, value, slope, curvature = margins.flat, values.flat, slopes.flat, curvatures.flat
            for i in range(count):
                value[i], slope[i], curvature[i] = at_margin(rule, z[i], labels[i])
        else:
            for i in range(count):
                for k in range(outputs):
                    y = target_of(labels[i], k, outputs)
                    values[i, k], slopes[i, k], curvatures[i, k] = at_margin(rule, margins[i, k], y)

    return fill


def _loop_of(code: int) -> Callable[..., None]:
    if code == IS_SOFTMAX:
        return _evaluate_softmax
    if code == IS_USERS:
        return _elementwise(_users_envelope)
    (own,) = (function for name, function in FORMULAS.items() if formula_code(name) == code)
    return _elementwise(inline(lambda rule, z, y: own(z, y, rule.parameter, rule.smoothing)))


@functools.cache
def _evaluation(code: int) -> Callable[..., None]:
    """A kernel for each formula, so that a job compiles only its own."""
    fill = _loop_of(code)

    @kernel
    def evaluate(
        margins: DoublesIn2,
        labels: DoublesIn,
        rules: RulesOut,
        values: DoublesOut2,
        slopes: DoublesOut2,
        curvatures: DoublesOut2,
    ) -> None:
        fill(rules[0], margins, labels, values, slopes, curvatures)

    return evaluate


def evaluate(
    margins: Doubles, labels: Doubles, rules: Rules, values: Doubles, slopes: Doubles, curvatures: Doubles
) -> None:
    """Fill three arrays shaped as `margins` (rows, outputs). A softmax's value goes to its first output."""
    _evaluation(int(rules["formula"][0]))(margins, labels, rules, values, slopes, curvatures)
