"""A model in each of its formats, and a cost as text."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from bigs.errors import BigsError
from bigs.model.csv_text import csv_lines
from bigs.model.file import to_bytes
from bigs.model.json_formula import json_formula
from bigs.model.table.points import Points
from bigs.model.table.workbook import to_workbook
from bigs.model.table.writing import table_of
from bigs.model.trained import TrainedModel

TEXT_FORMATS = ("raw", "numpy", "json", "csv")
FORMATS = (*TEXT_FORMATS, "model", "onnx", "sql", "table")


def exported(
    model: TrainedModel,
    format: str,
    *,
    table: str = "data",
    dialect: str = "sqlite",
    keep: Sequence[str] = (),
    interval: float | None = None,
    threshold: float | None = None,
    reasons: int | None = None,
    points: Points | None = None,
    is_workbook: bool = False,
) -> bytes:
    """The last two keywords are for the format table, and the others for sql."""
    if format not in FORMATS:
        raise BigsError(f'A model has no format "{format}". Choose from: {", ".join(FORMATS)}.')
    if points is not None and format != "table":
        raise BigsError("points are for the format table. Leave them out.")
    if format == "sql":
        from bigs.model.sql import to_sql

        return to_sql(model, table, dialect, keep, interval, threshold, reasons).encode()
    if (interval, threshold, reasons) != (None, None, None):
        raise BigsError("interval, threshold and reasons are for the format sql. Leave them out.")
    if format == "table":
        whole = table_of(model, points)
        return to_workbook(whole) if is_workbook else whole.csv().encode()
    if format == "onnx":
        from bigs.model.onnx import to_onnx

        return to_onnx(model)
    return to_bytes(model) if format == "model" else model_as_text(model, format).encode()


def model_as_text(model: TrainedModel, format: str) -> str:
    parameters = model.parameters()
    table = parameters.reshape(len(parameters), -1).tolist()
    if format == "raw":
        return "".join(" ".join(map(repr, row)) + "\n" for row in table)
    if format == "numpy":
        rows = "".join(f"    {row!r},\n" for row in parameters.tolist())
        return f"import numpy as np\n\nparameters = np.array([\n{rows}])\n"
    features, classes = model.feature_names(), list(model.target.classes)
    if format == "json":
        document = {"features": features, "classes": classes or None, "parameters": parameters.tolist()}
        if model.form == "centroids":
            document["cluster_sizes"] = model.prior.astype(np.int64).tolist()
        return json.dumps(document | {"formula": json_formula(model)}) + "\n"
    outputs = len(table[0])
    if model.form == "centroids":
        header = [f"centroid {k}" for k in range(outputs)]
    elif outputs == 1:
        header = ["weight"]
    else:
        header = classes if len(classes) == outputs else [f"weight {k}" for k in range(outputs)]
    names: Sequence[Any] = [*features, "(bias)"]
    if len(table) - len(features) not in (0, 1):
        names = range(len(table))
    return csv_lines([["feature", *header], *([name, *row] for name, row in zip(names, table, strict=False))])


def cost_as_text(cost: dict[str, Any], format: str) -> str:
    if format == "json":
        return json.dumps(cost) + "\n"
    if format == "csv":
        return csv_lines([list(cost), list(cost.values())])
    return f"cost = {cost['cost']!r}\n" if format == "numpy" else f"{cost['cost']!r}\n"
