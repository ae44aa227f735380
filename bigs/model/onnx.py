"""A model as an ONNX graph, which predicts from the columns in the file's own units."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bigs._version import __version__
from bigs.data.calendar import calendar_codes
from bigs.data.date_parts import MONTHS, SECONDS, UNITS
from bigs.data.schema import MISSING_NUMBERS, TAG_PADDING, Column, Schema
from bigs.errors import BigsError, require_extra
from bigs.kernels.layout import Doubles
from bigs.model.formula import (
    INSTEAD,
    category_spellings,
    check_portable,
    formula_of,
    missing_dates,
    missing_numbers,
    with_float32,
)
from bigs.model.loss import Link
from bigs.model.terms.plain import Calendar, Date, Number, SparseTerm
from bigs.model.terms.term import Axis, Term
from bigs.model.time_zones import transitions_of
from bigs.model.trained import TrainedModel

# Pinned, because a runtime refuses a file that is newer than itself.
_IR_VERSION, _OPSET, _ML_OPSET = 8, 17, 2
_IR_VERSION_FOR_TAGS, _OPSET_FOR_TAGS = 9, 20  # the first with RegexFullMatch
_MAX_BYTES = 2**31 - 2**26  # what protobuf can hold, less room for the rest of the graph
_DESCRIPTIONS = {
    "numeric": "A number. NaN is missing.",
    "date": "Seconds since 1970-01-01 UTC. NaN is missing.",
    "time": "Seconds since midnight. NaN is missing.",
    "categorical": "Spelled as in the data, without padding. Empty is missing; an unknown one counts as none.",
    "text": "Not used.",
    "offset": "The offset, which is added to the margin.",
    "exposure": "The exposure, above 0.",
}


def to_onnx(model: TrainedModel) -> bytes:
    """The bytes of an ONNX file. Each of its inputs says in its `doc_string` what it takes.

    A column is an input of its own name and of shape (rows,): doubles for numbers and dates, strings for
    categories. A LIBSVM model has the one input `features`, of shape (rows, features). An offset or an
    exposure is a column like any other. The outputs are `prediction` and, where the model has them, `probabilities`.
    """
    check_portable(model, "ONNX")
    if 8 * model.features.width * (max(len(model.weights), 2) + 2) > _MAX_BYTES:
        raise BigsError(f"This model's {model.weights.size:,} weights pass ONNX's limit of 2 GB. {INSTEAD}")
    require_extra("onnx", "onnx", "The onnx format")
    graph = _Graph()
    z = _Margins(graph, model).of_outputs()
    classes = model.target.classes
    if model.form == "centroids":
        nearest = graph.node("ArgMax", z, axis=1, keepdims=0)
        graph.output("prediction", nearest, np.int64, "The nearest centroid, from 0.")
    elif model.target.purpose == "classifier":
        best = graph.node("ArgMax", z, axis=1, keepdims=0)
        graph.output("prediction", graph.node("Gather", np.array(classes, object), best), str, "The class.")
        if model.link != "none":
            shares = _probabilities(graph, z, best, model.link, len(classes))
            graph.output("probabilities", shares, np.float64, f"Of the classes {classes}.", len(classes))
    else:
        mean = _mean(graph, z, model.link)
        graph.output("prediction", graph.node("Squeeze", mean, [1]), np.float64, "The predicted label.")
    return graph.serialized()


class _Graph:
    def __init__(self) -> None:
        import onnx

        self._helper, self._from_array = onnx.helper, onnx.numpy_helper.from_array
        self._graph = onnx.GraphProto(name="bigs")
        self._taken = {"prediction", "probabilities"}
        self.metadata: dict[str, str] = {}

    def input(self, name: str, dtype: type, description: str, *widths: int) -> str:
        name = self._unused(name)
        self._graph.input.append(self._declaration(name, dtype, description, widths))
        return name

    def output(self, name: str, value: str, dtype: type, description: str, *widths: int) -> None:
        self._graph.node.append(self._helper.make_node("Identity", [value], [name]))
        self._graph.output.append(self._declaration(name, dtype, description, widths))

    def node(self, operator: str, *operands: ArrayLike, **attributes: Any) -> str:
        """The name of the result. An operand is such a name, or else a constant."""
        names = [value if isinstance(value, str) else self.constant(value) for value in operands]
        result = self._unused(f"{operator} {len(self._taken)}")
        self._graph.node.append(self._helper.make_node(operator, names, [result], **attributes))
        return result

    def cast(self, value: str, dtype: type) -> str:
        return self.node("Cast", value, to=self._type(dtype))

    def serialized(self) -> bytes:
        has_tags = any(node.op_type == "RegexFullMatch" for node in self._graph.node)
        opsets = {"": _OPSET_FOR_TAGS if has_tags else _OPSET, "ai.onnx.ml": _ML_OPSET}
        model = self._helper.make_model(
            self._graph,
            ir_version=_IR_VERSION_FOR_TAGS if has_tags else _IR_VERSION,
            opset_imports=[self._helper.make_opsetid(*opset) for opset in opsets.items()],
            producer_name="bigs",
            producer_version=__version__,
        )
        self._helper.set_model_props(model, self.metadata)
        return bytes(model.SerializeToString())

    def constant(self, value: ArrayLike) -> str:
        name = self._unused(f"constant {len(self._taken)}")
        self._graph.initializer.append(self._from_array(np.asarray(value), name))
        return name

    def _unused(self, name: str) -> str:
        """Inputs, outputs and results share one set of names, and a column can be called anything."""
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def _type(self, dtype: type) -> int:
        return int(self._helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def _declaration(self, name: str, dtype: type, description: str, widths: tuple[int, ...]) -> Any:
        return self._helper.make_tensor_value_info(name, self._type(dtype), ["rows", *widths], description)


class _Margins:
    def __init__(self, graph: _Graph, model: TrainedModel) -> None:
        self._graph, self._node, self._model = graph, graph.node, model
        self._formula, schema = formula_of(model), model.schema.for_predicting
        self._columns = {column.name: column for column in schema.columns}
        # Declared before any node, which could take a column's name.
        self._inputs: dict[str, str] = {}
        for column in schema.columns:
            for part in column.parts:
                self._declare(part, Column(part, "numeric"), "numeric")
            if not column.source and not column.parts:
                self._declare(column.name, column, "time" if column.is_time_of_day else column.kind)
        for column in schema.columns:
            if column.source and column.source not in self._inputs:
                self._declare(column.source, column, "categorical")
            elif column.source and column.categories and not _are_numbers(column.categories, schema):
                self._declare(column.name, column, "categorical")
        for role in ("offset", "exposure"):
            if name := getattr(schema.roles, role):
                self._declare(name, Column(name, "numeric"), role)
        self._levels: dict[str, str] = {}
        self._corners: dict[tuple[object, ...], list[tuple[str, str | None]]] = {}

    def _declare(self, name: str, column: Column, kind: str) -> None:
        """An input, with metadata from which a program can tell how to fill it."""
        is_text = kind in ("categorical", "text")
        self._inputs[name] = self._graph.input(name, str if is_text else np.float64, _DESCRIPTIONS[kind])
        schema = self._model.schema
        self._graph.metadata[self._inputs[name]] = json.dumps(
            {
                "column": column.file_column,
                "kind": "category" if is_text else kind if kind in ("date", "time") else "number",
                "zone": column.zone or "UTC",
                "missing": [*([] if is_text else MISSING_NUMBERS), *map(str.lower, schema.missing)],
                "unreadable": schema.unreadable,
            }
        )

    def of_outputs(self) -> str:
        """(rows, outputs), where the greatest is the predicted class or cluster."""
        node, formula, roles = self._node, self._formula, self._model.schema.roles
        terms = [self._indexed(indexed.term, indexed.weights) for indexed in formula.sparse]
        terms += [self._lines()] if formula.lines else []
        terms += [corner for table in formula.tables for corner in self._interpolated(*table)]
        if not terms:
            rows = node("Shape", next(iter(self._inputs.values())))
            terms.append(node("Unsqueeze", node("Expand", 0.0, rows), [1]))
        z = node("Sum", *terms, formula.bias)
        if self._model.bounds:
            z = node("Clip", z, *self._model.bounds)
        if roles.offset:
            z = node("Add", z, node("Unsqueeze", self._number(roles.offset), [1]))
        if roles.exposure:
            z = node("Add", z, node("Unsqueeze", node("Log", self._number(roles.exposure)), [1]))
        return node("Mul", z, [-1.0, 1.0]) if len(self._model.target.classes) == 2 else z

    def _indexed(self, term: Term, weights: Doubles) -> str:
        assert isinstance(term, SparseTerm)
        matrix = self._graph.input(
            "features", np.float64, f"The first column is feature {term.slots[0]}.", len(term.slots)
        )
        features = term.features_of(np.arange(len(term.slots)))
        scaling = [values[features] for values in self._model.features.scaling.everywhere]
        return self._node(
            "MatMul", self._scaled(self._graph.cast(matrix, np.float32), *scaling), weights[features]
        )

    def _lines(self) -> str:
        node, lines = self._node, self._formula.lines
        matrix = node("Concat", *(node("Unsqueeze", self._feature(line.term), [1]) for line in lines), axis=1)
        scaling = np.array([line.line_scaling for line in lines], np.float32).T
        return node("MatMul", self._scaled(matrix, *scaling), np.array([line.weights[0] for line in lines]))

    def _scaled(self, matrix: str, shift: ArrayLike, factor: ArrayLike, fill: ArrayLike) -> str:
        """As `Scaling.apply`, and like it in float32, so that a value at the threshold falls on the same side."""
        node = self._node
        scaled = node("Mul", node("Sub", matrix, shift), factor)
        scaled = node("Where", node("IsNaN", scaled), fill, scaled)
        if self._formula.threshold is not None:
            scaled = node("Greater", scaled, np.float32(self._formula.threshold))
        return self._graph.cast(scaled, np.float64)

    def _without(self, value: str, codes: Iterable[float]) -> str:
        for code in codes:
            value = self._node("Where", self._node("Equal", value, float(code)), np.nan, value)
        return value

    def _number(self, name: str) -> str:
        return self._without(self._inputs[name], with_float32(missing_numbers(self._model.schema)))

    def _seconds(self, column: Column) -> str:
        """A date that stands for a missing one may come as UTC or on the clock of the column's zone."""
        if column.parts:
            parts = dict(zip(column.units, map(self._number, column.parts), strict=True))
            return _composed_date(self._graph, parts)
        codes = missing_dates(column, self._model.schema)
        starts, offsets = transitions_of(column.zone or "UTC")
        local = [code - offsets[np.searchsorted(starts, code)] for code in codes]
        return self._without(self._inputs[column.name], dict.fromkeys(codes + local))

    def _feature(self, term: Term) -> str:
        assert isinstance(term, Number)
        column = self._columns[term.column]
        if column.source:
            return self._graph.cast(self._flag(column), np.float32)
        value = self._seconds(column) if isinstance(term, Date) else self._number(column.name)
        value = self._without(value, column.sentinels)
        return self._graph.cast(self._node("Sub", value, float(term.origin)), np.float32)

    def _flag(self, column: Column) -> str:
        if column.tag is None or column.separator is None:
            value = self._number(column.file_column)
            return (
                self._node("IsNaN", value)
                if column.equals is None
                else self._node("Equal", value, float(column.equals))
            )
        separator, padding = re.escape(column.separator), f"[{re.escape(TAG_PADDING)}]*"
        tag = f"({re.escape(column.tag)}|{re.escape(unicodedata.normalize('NFD', column.tag))})"
        pattern = f"(?s)(.*{separator})?{padding}{tag}{padding}({separator}.*)?"
        return self._node("RegexFullMatch", self._inputs[column.file_column], pattern=pattern)

    def _interpolated(self, axes: tuple[Axis, ...], table: Doubles) -> Iterator[str]:
        """What each of the cells round a row adds to it."""
        node = self._node
        weights = self._graph.constant(table.reshape(-1, table.shape[-1]))
        for axis in axes:
            if axis.key not in self._corners:
                self._corners[axis.key] = (
                    self._between(axis) if axis.is_interpolated else [(self._cell(axis), None)]
                )
        for corner in product(*(self._corners[axis.key] for axis in axes)):
            cell = corner[0][0]
            for axis, (along, _) in zip(axes[1:], corner[1:], strict=True):
                cell = node("Add", node("Mul", cell, axis.size), along)
            value = node("Gather", weights, cell)
            for _, share in corner:
                value = node("Mul", value, share) if share else value
            yield value

    def _between(self, axis: Axis) -> list[tuple[str, str | None]]:
        """The cells on either side of a number, each with its share."""
        node, cast = self._node, self._graph.cast
        x, knots = (
            cast(self._feature(axis.source), np.float64),
            np.array(axis.knots, np.float32).astype(np.float64),
        )
        passed = cast(
            node("GreaterOrEqual", node("Unsqueeze", x, [1]), np.append(knots[1:-1], np.nan)), np.int64
        )
        cell, is_missing = node("ReduceSum", passed, [1], keepdims=0), node("IsNaN", x)
        fraction = node(
            "Div", node("Sub", x, node("Gather", knots, cell)), node("Gather", np.diff(knots), cell)
        )
        share = node("Unsqueeze", node("Where", is_missing, 0.0, node("Clip", fraction, 0.0, 1.0)), [1])
        below = node("Where", is_missing, len(knots), cell)
        return [(below, node("Sub", 1.0, share)), (node("Add", cell, 1), share)]

    def _band(self, axis: Axis) -> str:
        node, x = self._node, self._feature(axis.source)
        reached = node("GreaterOrEqual", node("Unsqueeze", x, [1]), np.array(axis.knots[1:], np.float32))
        band = node("ReduceSum", self._graph.cast(reached, np.int64), [1], keepdims=0)
        return node("Where", node("IsNaN", x), len(axis.knots), band)

    def _cell(self, axis: Axis) -> str:
        if axis.is_banded:
            return self._band(axis)
        term = axis.source
        if term.title not in self._levels:
            self._levels[term.title] = (
                self._calendar(term) if isinstance(term, Calendar) else self._category(term)
            )
        level = self._levels[term.title]
        return level if len(axis.levels) == term.width else self._node("Gather", axis.cells_by_level, level)

    def _category(self, term: Term) -> str:
        if term.column not in self._inputs:
            return self._category_of_number(self._columns[term.column])
        spellings = category_spellings(term, self._model.schema)
        return self._node(
            "LabelEncoder",
            self._inputs[term.column],
            domain="ai.onnx.ml",
            keys_strings=list(spellings),
            values_int64s=list(spellings.values()),
            default_int64=term.width,
        )

    def _category_of_number(self, column: Column) -> str:
        """For a column that is read as a number too, and so has an input of doubles."""
        assert column.categories is not None
        node, value = self._node, self._number(column.file_column)
        # Infinity, which no category is, stands for NaN, which equals nothing.
        keys = [np.inf if name.lower() in MISSING_NUMBERS else float(name) for name in column.categories]
        value = node("Where", node("IsNaN", value), np.inf, value)
        order = np.argsort(keys)
        ascending = np.array(keys)[order]
        place = self._rank(value, ascending[1:].tolist())
        is_known = node("Equal", node("Gather", ascending, place), value)
        return node("Where", is_known, node("Gather", order, place), len(keys))

    def _rank(self, value: str, ascending: list[float]) -> str:
        """How many of these are at most the value, by a binary search."""
        node, bits = self._node, max(len(ascending).bit_length(), 1)
        padded = np.full(2**bits, np.nan)
        padded[1 : len(ascending) + 1] = ascending
        table, rank = self._graph.constant(padded), self._graph.constant(0)
        for bit in reversed(range(bits)):
            further = node("Add", rank, 2**bit)
            rank = node("Where", node("GreaterOrEqual", value, node("Gather", table, further)), further, rank)
        return rank

    def _calendar(self, term: Calendar) -> str:
        node, column = self._node, self._columns[term.column]
        seconds = self._seconds(column)
        if column.zone:
            starts, offsets = transitions_of(column.zone)
            rank = self._rank(seconds, list(map(float, starts)))
            seconds = node("Add", seconds, node("Gather", np.array(offsets, np.float64), rank))
        is_missing = node("IsNaN", seconds)
        unit = 3600.0 if term.part == "hour" else 86400.0
        count = self._graph.cast(
            node("Floor", node("Div", node("Where", is_missing, 0.0, seconds), unit)), np.int64
        )
        # The hours repeat after a day, the weekdays after a week, and the months after 400 years.
        period = {"hour": 24, "weekday": 7, "month": 146_097}[term.part]
        levels = term.features(calendar_codes(np.arange(0, period * unit, unit, dtype=np.float64))).astype(
            np.uint8
        )
        level = self._graph.cast(node("Gather", levels, node("Mod", count, period)), np.int64)
        return node("Where", is_missing, term.width, level)


def _composed_date(graph: _Graph, parts: dict[str, str]) -> str:
    """Unix seconds from the numbers of each unit, or NaN if they make no date."""
    node, passed = graph.node, {}
    for unit, value in parts.items():
        first, last = float(UNITS[unit][0]), float(UNITS[unit][-1])
        is_valid = node("Equal", node("Clip", node("Floor", value), first, last), value)
        passed[unit] = node("Where", is_valid, node("Sub", value, first), np.nan)

    def total(sizes: dict[str, int]) -> str:
        return node(
            "Sum", 0.0, *(node("Mul", passed[unit], float(sizes[unit])) for unit in passed if unit in sizes)
        )

    def start(months: str) -> str:
        """Years are counted from March, so that a leap day is their last."""
        since_march = node("Add", months, UNITS["year"][0] * 12.0 - 2)
        years = node("Floor", node("Div", since_march, 12.0))
        month = node("Sub", since_march, node("Mul", years, 12.0))
        # Five months have 153 days, and 1970 began 719,468 days after March of the year 0.
        days = [
            node("Floor", node("Div", node("Add", node("Mul", month, 153.0), 2.0), 5.0)),
            node("Mul", years, 365.0),
        ]
        for every, sign in ((4.0, 1.0), (100.0, -1.0), (400.0, 1.0)):
            days.append(node("Mul", node("Floor", node("Div", years, every)), sign))
        return node("Mul", node("Sum", *days, -719_468.0), float(SECONDS["day"]))

    months = total(MONTHS)
    first_day = start(months)
    day = node("Add", first_day, total({"day": SECONDS["day"]}))
    is_in_month = node("Less", day, start(node("Add", months, 1.0)))
    return node("Where", is_in_month, node("Add", first_day, total(SECONDS)), np.nan)


def _are_numbers(categories: tuple[str, ...], schema: Schema) -> bool:
    """Whether a double tells them apart, and from any other cell."""
    if schema.unreadable == "missing":
        return False
    try:
        values = {None if name.lower() in MISSING_NUMBERS else float(name) for name in categories}
    except ValueError:
        return False
    return len(values) == len(categories)


def _mean(graph: _Graph, z: str, link: Link) -> str:
    node = graph.node
    if link == "logit":
        return node("Div", 1.0, node("Add", node("Exp", node("Neg", z)), 1.0))
    return node("Exp", z) if link == "log" else z


def _probabilities(graph: _Graph, z: str, best: str, link: Link, classes: int) -> str:
    node = graph.node
    if link == "softmax":
        return node("Softmax", z, axis=1)
    if link == "logistic":
        # Normalised as logarithms, since every class's sigmoid can underflow.
        rest = node("Log", node("Add", node("Exp", node("Neg", node("Abs", z))), 1.0))
        return node("Softmax", node("Sub", node("Min", z, 0.0), rest), axis=1)
    shares = node("Clip", node("Mul", node("Add", z, 1.0), 0.5), 0.0, 1.0)
    total = node("ReduceSum", shares, [1])
    all_to_best = graph.cast(node("Equal", node("Unsqueeze", best, [1]), np.arange(classes)), np.float64)
    return node("Where", node("Greater", total, 0.0), node("Div", shares, total), all_to_best)
