"""The loops round a user's methods. They are compiled with each class, and so are not cached on disk.

`rows` is (dense, starts, indices, values), of which the dense or the sparse part is empty, so that one
compilation serves both. `x` and `lent` are scratch: the user's methods see only these copies.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

from bigs.kernels.linear import step_size
from bigs.kernels.losses import by_rule
from bigs.kernels.rows import fetch_ahead

# Not `compiling.inline`: users' code allocates, and raises on a division by zero.
_inline: Callable[[Callable[..., Any]], Callable[..., Any]] = njit(forceinline=True)


@_inline
def _lend(rows: Any, i: int, w: Any, x: Any, lent: Any) -> None:
    dense, starts, indices, values = rows
    if len(starts):
        for j in range(len(x)):
            x[j] = 0.0
    if len(x) > dense.shape[1]:
        x[-1] = 1.0
    if len(starts):
        for at in range(starts[i], starts[i + 1]):
            x[indices[at]] += values[at]
    else:
        for j in range(dense.shape[1]):
            x[j] = dense[i, j]
    flat = lent.flat
    for j in range(len(w)):
        flat[j] = w[j]


@_inline
def _add(gradient: Any, factor: float, lent: Any, total: Any) -> None:
    if gradient.shape != lent.shape:
        raise ValueError
    flat = gradient.flat
    for j in range(len(total)):
        total[j] += factor * flat[j]


def descend(
    self: Any,
    rows: Any,
    x: Any,
    lent: Any,
    w: Any,
    y: Any,
    order: Any,
    row_weights: Any,
    batch: int,
    rules: Any,
    total: Any,
    gradient: Any,
) -> None:
    """With a batch of 0, only add up `gradient` over all of `order`."""
    rule, size = rules[0], 0
    for position in range(len(order)):
        fetch_ahead(rows[0], y, order, position)
        i = np.int64(order[position])
        weight = row_weights[i] if len(row_weights) else 1.0
        if weight != 0:
            _lend(rows, i, w, x, lent)
            _add(np.asarray(self.get_cost_gradient(x, y[i], lent)), weight, lent, gradient)
        size += 1
        if batch and (size == batch or position == len(order) - 1):
            rate, size = step_size(rule) / size, 0
            for j in range(len(w)):
                w[j] -= rate * gradient[j]
                gradient[j] = 0.0
            rule.updates += 1
            if rule.updates >= rule.average_from:
                rule.averaged += 1
                for j in range(len(w)):
                    total[j] += w[j]


def costs(self: Any, rows: Any, x: Any, lent: Any, w: Any, y: Any, out: Any) -> None:
    for i in range(len(out)):
        _lend(rows, i, w, x, lent)
        out[i] = self.get_cost(x, y[i], lent)


def predictions(self: Any, rows: Any, x: Any, lent: Any, w: Any, out: Any) -> None:
    for i in range(len(out)):
        _lend(rows, i, w, x, lent)
        out[i] = self.predict_annotation(x, lent)


# In functions of their own, so that a None fails to become a number where `try` can catch it.
@_inline
def _loss(self: Any, z: float, y: float) -> Any:
    return self.loss(z, y) * 1.0


@_inline
def _derivative(self: Any, z: float, y: float) -> Any:
    return self.derivative(z, y) * 1.0


def loss(z: float, y: float, self: Any) -> Any:
    try:
        return _loss(self, z, y)
    except Exception:
        return _fault(self, 1.0, z, y)


def derivative(z: float, y: float, self: Any) -> Any:
    try:
        return _derivative(self, z, y)
    except Exception:
        return _fault(self, 2.0, z, y)


@_inline
def _fault(slots: Any, method: float, z: float, y: float) -> float:
    """An exception cannot cross a C call, so the first one's arguments are kept, to raise it again."""
    if slots[0] == 0:
        slots[0], slots[1], slots[2] = method, z, y
    return np.nan


def built_in_formula(self: Any, z: float, y: float) -> Any:
    """Stands in for `LinearCostFunction._formula`, which calls a kernel."""
    return by_rule(self._rule[0], z, y, 0.0)
