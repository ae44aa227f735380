"""Running a user's class over rows: through its five methods, or as the loss of the built-in kernels."""

import copy
import ctypes
import functools
import inspect
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from bigs import kernels
from bigs.classic.custom.calls import FAULT_SLOTS, Method, Obstacle
from bigs.classic.custom.inspection import check_nothing_is_remembered, lacks
from bigs.data.csr import densify, row_count, unmixed
from bigs.errors import BigsError, DivergedError
from bigs.fit.cost_function import (
    FIVE_METHODS,
    FORMULAS,
    LinearCostFunction,
    SgdAlgorithm,
    built_in_loss,
    form_of,
)
from bigs.kernels.layout import RULE, Doubles, Indices, Rows, Rules, Singles, SparseRows, new_rule
from bigs.model.trained import Predictions, TrainedModel

if TYPE_CHECKING:
    from bigs.classic.custom.compiled import CompiledClass


_classes: dict[tuple[Any, ...], "CompiledClass"] = {}
_lock = threading.Lock()


class Snapshot:
    """Numbers are read from `slots` at run time, so that settings share one compilation. The rest is constant."""

    def __init__(self, algorithm: SgdAlgorithm) -> None:
        cls: type = type(algorithm)
        attributes = {
            name: staticmethod(value) if callable(value) else value for name, value in vars(algorithm).items()
        }
        members = _class_members(cls) | attributes
        numbers = {name: kind for name, value in members.items() if (kind := _number_kind(value))}
        self.slots = np.array([0] * FAULT_SLOTS + [members[name] for name in numbers], np.float64)
        constants = {
            field.attribute: members.get(field.attribute)
            for field in algorithm.parameters().values()
            if field.attribute not in numbers
        }
        if isinstance(algorithm, LinearCostFunction) and not built_in_loss(algorithm).is_users:
            constants["_rule"] = members["_rule"] = built_in_loss(algorithm).rule()
        key = (cls, *numbers.items(), repr(constants))
        with _lock:
            if key not in _classes:
                from bigs.classic.custom.compiled import CompiledClass

                _classes[key] = CompiledClass(members, numbers)
            self.compiled = _classes[key]

    @property
    def address(self) -> int:
        return self.slots.ctypes.data


@functools.cache
def _class_members(cls: type) -> dict[str, Any]:
    return {name: inspect.getattr_static(cls, name) for name in dir(cls) if not name.startswith("__")}


def _number_kind(value: Any) -> type | None:
    if isinstance(value, bool):
        return bool
    if isinstance(value, int):
        return int if abs(value) <= 2**53 else None
    return float if isinstance(value, float) else None


_GRADIENT, _PREDICTION, _INITIAL, _SAMPLE_SIZE, _COST = FIVE_METHODS
_NO_SPARSE = SparseRows(np.empty(0, np.int64), np.empty(0, np.uint32), np.empty(0, np.float32))


class Methods:
    """Each loop runs compiled if it can. If that raises, it is run again interpreted, to find the line."""

    def __init__(self, algorithm: SgdAlgorithm, width: int, fit_bias: bool) -> None:
        self._algorithm, self._width, self._length = algorithm, width, width + fit_bias
        self.has_cost = not lacks(algorithm, _COST)

    def sample_size(self) -> int:
        return Method(self._algorithm, _SAMPLE_SIZE).count()

    def initial(self, rows: Rows) -> Doubles:
        samples = np.ones((row_count(rows), self._length))
        if len(samples):
            samples[:, : self._width] = densify(rows, self._width)
        algorithm = copy.copy(self._algorithm)
        method = Method(algorithm, _INITIAL)
        with np.errstate(all="ignore"):
            w = np.array(method.array(None, samples), order="C")
        if not np.isfinite(w).all():
            raise method.wrong(w[~np.isfinite(w)][0].item(), "finite numbers")
        check_nothing_is_remembered(self._algorithm, algorithm)
        return w

    def descend(
        self,
        rows: Rows,
        y: Doubles,
        order: Indices,
        row_weights: Doubles,
        batch: int,
        rule: Rules,
        w: Doubles,
        total: Doubles,
    ) -> None:
        """Update `w`, `rule` and `total` in place. `row_weights` may be empty."""
        new_w, new_total, advanced = w.copy(), np.zeros(w.size), rule.copy()
        if total.size:
            new_total[:] = total.flat
        arguments = (_doubles(y), np.ascontiguousarray(order, np.uint32), _doubles(row_weights), int(batch))
        if self._compiled("descend", rows, new_w, *arguments, advanced, new_total, np.zeros(w.size)):
            w[...], rule[...] = new_w, advanced
            if total.size:
                total[...] = new_total.reshape(total.shape)
            return
        gradient_of = self._gradients(rows, y, row_weights, w)
        state = SimpleNamespace(**dict(zip(RULE.names or (), rule.item(), strict=True)))
        step_size = kernels.linear.step_size
        with np.errstate(all="ignore"):
            for first in range(0, len(order), batch):
                members = order[first : first + batch].tolist()
                w -= step_size(state) / len(members) * gradient_of(members)
                state.updates += 1
                if state.updates >= state.average_from:
                    state.averaged += 1
                    total += w.reshape(total.shape)
        rule["updates"], rule["averaged"] = state.updates, state.averaged

    def gradient_sum(self, rows: Rows, y: Doubles, factors: Doubles, w: Doubles) -> Doubles:
        """Σ factor × gradient. A row whose factor is 0 is not shown to the class."""
        order, gradient = np.arange(row_count(rows), dtype=np.uint32), np.zeros(w.size)
        arguments = (_doubles(y), order, _doubles(factors), 0, new_rule(), np.empty(0), gradient)
        if self._compiled("descend", rows, w.copy(), *arguments):
            return gradient.reshape(w.shape)
        with np.errstate(all="ignore"):
            return self._gradients(rows, y, factors, w)(order.tolist())

    def costs(self, rows: Rows, y: Doubles, w: Doubles) -> Doubles:
        if not self.has_cost:
            name = type(self._algorithm).__name__
            raise BigsError(f"{name} has no method get_cost(self, x, y, w), so it has no cost. Add one.")
        return self._each_row("costs", _COST, rows, w, _doubles(y))

    def predictions(self, rows: Rows, w: Doubles) -> Doubles:
        return self._each_row("predictions", _PREDICTION, rows, w)

    def _each_row(self, loop: str, name: str, rows: Rows, w: Doubles, *labels: Doubles) -> Doubles:
        out = np.empty(row_count(rows))
        if not self._compiled(loop, rows, w.copy(), *labels, out):
            method, plain = Method(self._algorithm, name), unmixed(rows)
            with np.errstate(all="ignore"):
                for i in range(len(out)):
                    out[i] = method.number(self._x(plain, i), *(y.item(i) for y in labels), w.copy())
        return out

    def _gradients(
        self, rows: Rows, y: Doubles, weights: Doubles, w: Doubles
    ) -> Callable[[list[int]], Doubles]:
        method, plain = Method(self._algorithm, _GRADIENT), unmixed(rows)

        def weighted_sum(members: list[int]) -> Doubles:
            total = np.zeros(w.shape)
            for i in members:
                if weight := weights.item(i) if len(weights) else 1.0:
                    gradient = method.array(w.shape, self._x(plain, i), y.item(i), w.copy())
                    total += gradient if weight == 1 else weight * gradient
            return total

        return weighted_sum

    def _x(self, rows: Singles | SparseRows, i: int) -> Doubles:
        x = np.zeros(self._length)
        if isinstance(rows, SparseRows):
            entries = slice(rows.starts[i], rows.starts[i + 1])
            np.add.at(x, rows.indices[entries], rows.values[entries])
        else:
            x[: self._width] = rows[i]
        if self._length > self._width:
            x[-1] = 1
        return x

    def _compiled(self, name: str, rows: Rows, w: Doubles, *arguments: Any) -> bool:
        """Whether the compiled loop ran to its end."""
        snapshot = Snapshot(self._algorithm)
        loop = snapshot.compiled.loop(name, w.ndim)
        if isinstance(loop, Obstacle):
            return False
        if isinstance(rows := unmixed(rows), SparseRows):
            both = (np.empty((0, self._width), np.float32), *rows)
        else:
            both = (np.ascontiguousarray(rows, np.float32), *_NO_SPARSE)
        try:
            loop(snapshot.address, both, np.empty(self._length), np.empty(w.shape), w.reshape(-1), *arguments)
        except (Exception, SystemExit):
            return False
        return True


def _doubles(array: Doubles) -> Doubles:
    return np.ascontiguousarray(array, np.float64)


_Callback = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double, ctypes.c_double, ctypes.c_void_p)


@contextmanager
def own_loss(algorithm: SgdAlgorithm) -> Iterator[dict[str, Any]]:
    """The fields of a rule, which are valid inside the block. Where the user's code raises, it gives NaN.

    The exception is raised at the end of the block, unless it only came of an overflow.
    """
    snapshot = Snapshot(algorithm)
    faults: list[BaseException] = []
    fields, callbacks = {"user_fault": snapshot.address}, []
    for name in FORMULAS:
        address = snapshot.compiled.address(name)
        if isinstance(address, Obstacle):
            callbacks.append(_callback(Method(algorithm, name), faults))
            address = ctypes.cast(callbacks[-1], ctypes.c_void_p).value or 0
        fields[f"user_{name}"] = address
    try:
        with np.errstate(all="ignore"):
            yield fields
    finally:  # the user's error explains any that its NaN has caused in the block
        which, z, y = snapshot.slots[:3].tolist()
        if which:
            faults.append(_raise_again(algorithm, FORMULAS[int(which) - 1], z, y))
        for fault in faults:
            if not isinstance(fault, DivergedError):
                raise fault


def _callback(method: Method, faults: list[BaseException]) -> Any:
    def call(z: float, y: float, _: int) -> float:
        try:
            return math.nan if faults else method.number(z, y)
        except DivergedError:
            return math.nan
        except BaseException as error:
            faults.append(error)
            return math.nan

    return _Callback(call)


def _raise_again(algorithm: SgdAlgorithm, name: str, z: float, y: float) -> BigsError:
    """Compiled code keeps no traceback."""
    try:
        with np.errstate(all="ignore"):
            result = Method(algorithm, name).number(z, y)
    except BigsError as error:
        return error
    kind = BigsError if math.isfinite(result) else DivergedError
    return kind(f"{type(algorithm).__name__}.{name} raised an exception at z = {z!r}, y = {y!r}.")


_LOOPS = {"get_cost_gradient": "descend", "predict_annotation": "predictions", "get_cost": "costs"}


def how_it_runs(algorithm: SgdAlgorithm, weights: Doubles | None = None) -> str:
    """One sentence. `weights` are the initial ones of a class with the five methods."""
    compiled, name = Snapshot(algorithm).compiled, type(algorithm).__name__
    results: dict[str, object]
    if form_of(algorithm) == "custom":
        dimensions = 1 if weights is None else weights.ndim
        results = {
            m: compiled.loop(loop, dimensions) for m, loop in _LOOPS.items() if not lacks(algorithm, m)
        }
    else:
        results = {method: compiled.address(method) for method in FORMULAS}
    obstacles = {method: result for method, result in results.items() if isinstance(result, Obstacle)}
    if not obstacles:
        return f"{name} is compiled: numba supports all of its code."
    which = " and ".join(obstacles)
    verb = "is" if len(obstacles) == 1 else "are"
    subject = f"{name} is" if len(obstacles) == len(results) else f"{name}'s {which} {verb}"
    return f"{subject} interpreted, which is slower, because {next(iter(obstacles.values())).reason}."


def predict(model: TrainedModel, rows: Rows, algorithm: SgdAlgorithm) -> Predictions:
    """From scaled rows."""
    methods, target = Methods(algorithm, model.features.width, model.fit_bias), model.target
    values = methods.predictions(rows, model.weights.copy())
    if target.purpose == "unsupervised" and methods.has_cost:
        return Predictions(values, costs=methods.costs(rows, np.zeros(row_count(rows)), model.weights.copy()))
    if target.purpose != "classifier":
        return Predictions(values)
    if len(target.classes) > 2 and len(wrong := values[~np.isin(values, np.arange(len(target.classes)))]):
        raise BigsError(
            f"{type(algorithm).__name__}.predict_annotation gave {wrong[0]:g}. With {len(target.classes)} classes, "
            f"it must give a class's index, from 0 to {len(target.classes) - 1}."
        )
    return Predictions(target.indices_of(values))
