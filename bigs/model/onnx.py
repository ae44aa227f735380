"""A model as an ONNX graph, which predicts from the columns in the file's own units."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bigs._version import __version__
from bigs.errors import BigsError, require_extra
from bigs.kernels.layout import Doubles, Integers
from bigs.losses.loss import Link
from bigs.model.trained import TrainedModel

# Pinned, because a runtime refuses a file that is newer than itself.
_IR_VERSION = 8
_OPSETS = {"": 17, "ai.onnx.ml": 2}
_MAX_BYTES = 2**31 - 2**26  # what protobuf can hold, less room for the rest of the graph
_DESCRIPTIONS = {
    "numeric": "A number. NaN is missing.",
    "date": "Seconds since 1970-01-01 UTC. NaN is missing.",
    "categorical": "Spelled as in the model's feature names. Empty is missing; an unknown one counts as none.",
}


def to_onnx(model: TrainedModel) -> bytes:
    """The bytes of an ONNX file. Each of its inputs says in its `doc_string` what it takes.

    A column is an input of its own name and of shape (rows,): doubles for numbers and dates, strings for
    categories. A LIBSVM model has the one input `features`, of shape (rows, features). An offset or an
    exposure is a column like any other. The outputs are `prediction` and, where the model has them, `probabilities`.
    """
    _check(model)
    require_extra("onnx", "onnx", "The onnx format")
    graph = _Graph()
    z = _with_offsets(graph, model, _margins(graph, model))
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
        mean = graph.node("Exp", z) if model.link == "log" else z
        graph.output("prediction", graph.node("Squeeze", mean, [1]), np.float64, "The predicted label.")
    return graph.serialized()


def _check(model: TrainedModel) -> None:
    instead = "Download it in the model format, and use bigs predict."
    if model.form == "custom":
        raise BigsError(
            f"This model predicts through the Python code of {model.cost_function}, "
            f"which ONNX cannot run. {instead}"
        )
    if model.features.inputs:
        raise BigsError(
            "This model's features are derived from its columns, by --auto or by curves, pairs, increasing, "
            f"decreasing or wordWeights, and the onnx format cannot hold those. {instead}"
        )
    for column in model.schema.columns:
        if not column.is_number and column.categories is None:
            what = (
                "is text" if column.kind == "text" else f"has over {model.schema.max_categories:,} categories"
            )
            raise BigsError(
                f'Column "{column.name}" {what}, and ONNX has no operator that hashes it as bigs does. '
                f"{instead} Or train without the column: ignore: {column.name}"
            )
    if 8 * model.features.width * (max(len(model.weights), 2) + 2) > _MAX_BYTES:
        raise BigsError(f"This model's {model.weights.size:,} weights pass ONNX's limit of 2 GB. {instead}")


class _Graph:
    def __init__(self) -> None:
        import onnx

        self._helper, self._from_array = onnx.helper, onnx.numpy_helper.from_array
        self._graph = onnx.GraphProto(name="bigs")
        self._taken = {"prediction", "probabilities"}

    def input(self, name: str, dtype: type, description: str, *widths: int) -> str:
        name = self._unused(name)
        self._graph.input.append(self._declaration(name, dtype, description, widths))
        return name

    def output(self, name: str, value: str, dtype: type, description: str, *widths: int) -> None:
        self._graph.node.append(self._helper.make_node("Identity", [value], [name]))
        self._graph.output.append(self._declaration(name, dtype, description, widths))

    def node(self, operator: str, *operands: ArrayLike, **attributes: Any) -> str:
        """The name of the result. An operand is such a name, or else a constant."""
        names = [value if isinstance(value, str) else self._constant(value) for value in operands]
        result = self._unused(f"{operator} {len(self._taken)}")
        self._graph.node.append(self._helper.make_node(operator, names, [result], **attributes))
        return result

    def cast(self, value: str, dtype: type) -> str:
        return self.node("Cast", value, to=self._type(dtype))

    def serialized(self) -> bytes:
        model = self._helper.make_model(
            self._graph,
            ir_version=_IR_VERSION,
            opset_imports=[self._helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            producer_name="bigs",
            producer_version=__version__,
        )
        return bytes(model.SerializeToString())

    def _constant(self, value: ArrayLike) -> str:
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


def _margins(graph: _Graph, model: TrainedModel) -> str:
    """(rows, outputs), where the greatest is the predicted class or cluster."""
    schema = model.schema
    weights, biases = _linear_form(model)
    terms = []
    if schema.indices is not None:
        description = f"The first column is feature {schema.indices.start}."
        matrix = graph.input("features", np.float64, description, schema.width)
        features = model.features.spread(np.arange(model.features.width, dtype=np.float64)[None])[0].astype(
            np.int64
        )
        terms.append(graph.node("MatMul", _scaled(graph, model, matrix, features), weights[features]))
    inputs = [
        graph.input(column.name, np.float64 if column.is_number else str, _DESCRIPTIONS[column.kind])
        for column in schema.columns
    ]
    # A category's 1 is subject to the threshold too.
    present = model.features.scaling.threshold is None or model.features.scaling.threshold < 1
    number_inputs, first = [], 0
    for column, name in zip(schema.columns, inputs, strict=True):
        if column.categories is None:
            number_inputs.append(graph.node("Unsqueeze", name, [1]))
        else:
            places = graph.node(
                "LabelEncoder",
                name,
                domain="ai.onnx.ml",
                keys_strings=column.categories,
                values_int64s=range(column.width),
                default_int64=column.width,
            )
            with_unseen = np.pad(weights[first : first + column.width] * present, [(0, 1), (0, 0)])
            terms.append(graph.node("Gather", with_unseen, places))
        first += column.width
    if number_inputs:
        features, offsets = model.features.numbers
        matrix = graph.node("Sub", graph.node("Concat", *number_inputs, axis=1), offsets)
        terms.append(graph.node("MatMul", _scaled(graph, model, matrix, features), weights[features]))
    return graph.node("Sum", *terms, biases)


def _with_offsets(graph: _Graph, model: TrainedModel, z: str) -> str:
    roles, offsets = model.schema.roles, []
    if roles.offset:
        offsets.append(graph.input(roles.offset, np.float64, "The offset, which is added to the margin."))
    if roles.exposure:
        offsets.append(graph.node("Log", graph.input(roles.exposure, np.float64, "The exposure, above 0.")))
    signs = [-1.0, 1.0] if model.target.classes else [1.0]  # Two classes have the margins −z and z.
    for offset in offsets:
        z = graph.node("Add", z, graph.node("Mul", graph.node("Unsqueeze", offset, [1]), signs))
    return z


def _linear_form(model: TrainedModel) -> tuple[Doubles, Doubles]:
    """Weights (features, outputs) and biases, with the weights rounded as the kernels round them."""
    if model.form == "centroids":
        # The nearest centroid w is the one with the greatest wᵀx − ½‖w‖².
        centroids = model.weights.astype(np.float32).astype(np.float64)
        return centroids.T, -np.square(centroids).sum(axis=1) / 2
    weights = model.weights
    if len(model.target.classes) == 2:
        weights = np.concatenate([-weights, weights])
    return weights[:, :-1].T.astype(np.float32).astype(np.float64), weights[:, -1]


def _scaled(graph: _Graph, model: TrainedModel, matrix: str, features: Integers) -> str:
    """As `Scaling.apply`, and like it in float32, so that a value at the threshold falls on the same side."""
    shift, factor, fill = (values[features] for values in model.features.scaling.everywhere)
    scaled = graph.node("Mul", graph.node("Sub", graph.cast(matrix, np.float32), shift), factor)
    scaled = graph.node("Where", graph.node("IsNaN", scaled), fill, scaled)
    if model.features.scaling.threshold is not None:
        scaled = graph.node("Greater", scaled, np.float32(model.features.scaling.threshold))
    return graph.cast(scaled, np.float64)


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
