"""The model file: a zip of NumPy arrays and one JSON document. Nothing in it is pickled or evaluated."""

import io
import json
import zipfile
import zlib
from dataclasses import asdict
from typing import Any

import numpy as np

from bigs.errors import BigsError
from bigs.model.scaling import Scaling
from bigs.model.schema import Schema
from bigs.model.target import Target
from bigs.model.trained import TrainedModel

FORMAT = 1
_DOCUMENT = "bigs-model"
_PLAIN_FIELDS = (
    "form",
    "cost_function",
    "cost_parameters",
    "link",
    "fit_bias",
    "penalize_bias",
    "acts_linearly",
)
_SCALING_ARRAYS = {"features": np.int64, "shift": np.float32, "factor": np.float32, "mean": np.float32}


def to_bytes(model: TrainedModel) -> bytes:
    document = {name: getattr(model, name) for name in _PLAIN_FIELDS} | {
        "format": FORMAT,
        "schema": model.schema.to_json(),
        "target": asdict(model.target),
        "threshold": model.scaling.threshold,
    }
    arrays: dict[str, Any] = {
        _DOCUMENT: np.frombuffer(json.dumps(document).encode(), np.uint8),
        "weights": model.weights,
        "prior": model.prior,
        "class_weights": model.class_weights,
        **{f"scaling.{name}": getattr(model.scaling, name) for name in _SCALING_ARRAYS},
        **{f"memory.{name}": value for name, value in model.memory.items()},
    }
    file = io.BytesIO()
    np.savez_compressed(file, allow_pickle=False, **{k: v for k, v in arrays.items() if v is not None})
    return file.getvalue()


def from_bytes(content: bytes | memoryview, name: str) -> TrainedModel:
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as archive:
            document = json.loads(archive[_DOCUMENT].tobytes())
            if document["format"] > FORMAT:
                raise BigsError(
                    f"{name} has model format {document['format']}, and this bigs reads up to {FORMAT}. Upgrade bigs."
                )
            return _checked(_assemble(document, dict(archive)))
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        TypeError,
        ValueError,
        NotImplementedError,
    ) as error:
        raise BigsError(
            f"{name} is not a bigs model file, or is damaged. "
            "Write one with bigs train, or bigs output.download JOB STAGE model -o FILE."
        ) from error


def _assemble(document: dict[str, Any], arrays: dict[str, Any]) -> TrainedModel:
    schema, target = Schema.from_json(document["schema"]), document["target"]
    scaling = {name: arrays[f"scaling.{name}"].astype(dtype) for name, dtype in _SCALING_ARRAYS.items()}
    return TrainedModel(
        schema=schema,
        scaling=Scaling(schema.width, threshold=document["threshold"], **scaling),
        target=Target(target["purpose"], tuple(target["classes"]), target["against_rest"]),
        weights=arrays["weights"].astype(np.float64),
        prior=arrays["prior"],
        class_weights=arrays.get("class_weights"),
        memory={
            key.removeprefix("memory."): array if array.ndim else array.item()
            for key, array in arrays.items()
            if key.startswith("memory.")
        },
        **{name: document[name] for name in _PLAIN_FIELDS},
    )


def _checked(model: TrainedModel) -> TrainedModel:
    """The kernels check no bounds, so a file whose shapes disagree must not reach them."""
    width, weights, features = model.schema.width, model.weights, model.scaling.features
    shapes = {
        "linear": (model.target.outputs, width + 1),
        "centroids": (len(weights), width),
        "custom": weights.shape,
    }
    remembered = [array for name, array in model.memory.items() if name in ("iterate", "total", "paid")]
    if any(array.shape != shapes[model.form] for array in [weights, *remembered]):
        raise ValueError("the weights do not fit the columns")
    if features.min(initial=0) < 0 or features.max(initial=-1) >= width:
        raise ValueError("the scaling does not fit the columns")
    return model
