"""The model file: a zip of NumPy arrays and one JSON document. Nothing in it is pickled or evaluated."""

import io
import json
import math
import zipfile
from dataclasses import asdict, replace
from typing import Any, get_args

import numpy as np
import xxhash

from bigs.data.schema import Schema, with_tuples
from bigs.data.vocabulary import Vocabulary
from bigs.errors import BigsError
from bigs.model.contributions import Contributions, has_indexed_terms
from bigs.model.field_types import has_type
from bigs.model.inference import Inference
from bigs.model.loss import Link, Loss
from bigs.model.profile import QUANTILES, Profile
from bigs.model.stage_report import StageReport
from bigs.model.target import Purpose, Target
from bigs.model.terms.feature_map import FeatureMap
from bigs.model.terms.grids import Axis, Grid, term_sources
from bigs.model.terms.plain import TERMS, Number, Term, Words, terms_of
from bigs.model.terms.scaling import Scaling
from bigs.model.trained import TrainedModel

FORMAT = 3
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
        "schema": _with_names_in_use(model).to_json(),
        "terms": [_term_document(term) for term in model.features.terms],
        "target": asdict(model.target),
        "threshold": model.features.scaling.threshold,
        "constant": model.constant,
        "penalty": model.penalty,
        "report": model.report,
        "inputs": model.features.inputs and [_term_document(term) for term in model.features.inputs],
        "loss": model.loss and {key: value for key, value in asdict(model.loss).items() if value != math.inf},
        "inference": model.inference and asdict(model.inference),
    }
    arrays: dict[str, Any] = {
        "weights": model.weights,
        "prior": model.prior,
        "idf": model.features.idf,
        "class_weights": model.class_weights,
        **{f"scaling.{name}": getattr(model.features.scaling, name) for name in _SCALING_ARRAYS},
        **{
            f"profile.{name}": array for name, array in (vars(model.profile) if model.profile else {}).items()
        },
        **{f"memory.{name}": value for name, value in model.memory.items()},
    }
    arrays = {name: np.asarray(array) for name, array in arrays.items() if array is not None}
    # As it will be read: JSON makes strings of keys that are numbers, which then sort differently.
    document["checksum"] = _checksum(json.loads(json.dumps(document)), arrays)
    arrays = {_DOCUMENT: np.frombuffer(json.dumps(document).encode(), np.uint8)} | arrays
    file = io.BytesIO()
    np.savez_compressed(file, allow_pickle=False, **arrays)
    return file.getvalue()


def _with_names_in_use(model: TrainedModel) -> Schema:
    """The schema without the words and hashed categories that are no feature of the model."""
    used = {source.column: source for term in model.features.terms for source in term_sources(term)}
    columns = list(model.schema.columns)
    for at, column in enumerate(columns):
        if column.names:
            term = used.get(column.name)
            slots = term.feature_slots() if term else np.empty(0, np.int64)
            columns[at] = replace(column, names=column.vocabulary.only(slots, column.width).packed())
    return replace(model.schema, columns=tuple(columns))


def _checksum(document: dict[str, Any], arrays: dict[str, Any]) -> str:
    """Of the document and the arrays' shapes. A lost field could otherwise pass for one with its default."""
    shapes = {name: (array.dtype.str, array.shape) for name, array in arrays.items()}
    return xxhash.xxh3_64_hexdigest(json.dumps([document, shapes], sort_keys=True).encode())


def from_bytes(content: bytes | memoryview, name: str) -> TrainedModel:
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as archive:
            document = json.loads(archive[_DOCUMENT].tobytes())
            if document["format"] <= FORMAT:
                _check_archive(content)
                arrays = {entry: archive[entry] for entry in archive if entry != _DOCUMENT}
                return _checked(_whole_model(document, arrays))
    except Exception as error:  # zipfile, its decompressors and NumPy have a dozen kinds between them
        raise damaged(name) from error
    raise BigsError(
        f"{name} has model format {document['format']}, and this bigs reads up to {FORMAT}. Upgrade bigs."
    )


def damaged(name: str) -> BigsError:
    return BigsError(
        f"{name} is not a bigs model file, or is damaged. "
        "Write one with bigs train, or bigs output.download JOB STAGE model -o FILE."
    )


def _whole_model(document: dict[str, Any], arrays: dict[str, Any]) -> TrainedModel:
    checksum = document.pop("checksum", None)
    model = _assemble(document, arrays)
    if document["format"] in (1, 2):  # They have no checksum.
        is_whole = (
            has_type(model, TrainedModel)
            and has_type(model.report, StageReport | None)
            and _fits_columns(model)
        )
    else:
        is_whole = checksum == _checksum(document, arrays)
    if not is_whole:
        raise ValueError("a field is missing or was changed")
    return model


def _fits_columns(model: TrainedModel) -> bool:
    """Whether what describes the columns and the terms has an entry for each."""
    features, profile, inference = model.features, model.profile, model.inference
    fits = all(column.categories is None or column.kind == "categorical" for column in model.schema.columns)
    if profile and profile.quantiles is not None:
        numbers = sum(isinstance(term, Number) for term in features.plain_terms)
        fits &= profile.quantiles.shape == (
            features.width if has_indexed_terms(features) else numbers,
            QUANTILES,
        )
    if profile and profile.importances is not None:
        fits &= profile.importances.shape == (len(Contributions(model).names),)
    if inference:
        fits &= len(inference.features) == len(inference.estimates) == len(inference.errors)
    return fits


def _check_archive(content: bytes | memoryview) -> None:
    """NumPy may stop reading an entry short of its checksum, and a damaged directory turns entries into a comment."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if archive.testzip() or any(entry.comment for entry in archive.infolist()):
            raise ValueError("the archive is damaged")


def _assemble(document: dict[str, Any], arrays: dict[str, Any]) -> TrainedModel:
    schema, target = Schema.from_json(document["schema"]), document["target"]
    scaling = {name: arrays[f"scaling.{name}"].astype(dtype) for name, dtype in _SCALING_ARRAYS.items()}
    # Format 1 had no terms of its own: its features were its columns.
    inputs = tuple(_term(own, ()) for own in document.get("inputs") or ())
    terms = (
        terms_of(schema, every_feature=True)
        if document["format"] == 1
        else tuple(_term(own, inputs) for own in document["terms"])
    )
    idf = arrays["idf"].astype(np.float32) if "idf" in arrays else None
    width = sum(term.width for term in terms)
    profile = {key.removeprefix("profile."): own for key, own in arrays.items() if key.startswith("profile.")}
    return TrainedModel(
        schema=schema,
        features=FeatureMap(
            terms, Scaling(width, threshold=document["threshold"], **scaling), inputs or None, idf
        ),
        target=Target(target["purpose"], with_tuples(target)["classes"], target["against_rest"]),
        weights=arrays["weights"].astype(np.float64),
        prior=arrays["prior"],
        class_weights=arrays.get("class_weights"),
        memory={
            key.removeprefix("memory."): array if array.ndim else array.item()
            for key, array in arrays.items()
            if key.startswith("memory.")
        },
        constant=document.get("constant"),
        penalty=document.get("penalty"),
        profile=Profile(**profile) if profile else None,
        report=document.get("report"),
        loss=Loss(**document["loss"]) if document.get("loss") else None,
        inference=Inference(**with_tuples(document["inference"])) if document.get("inference") else None,
        **{name: document[name] for name in _PLAIN_FIELDS},
    )


def _term_document(term: Term) -> dict[str, Any]:
    if not isinstance(term, Grid):
        return {"term": type(term).__name__, **asdict(term)}
    return {"term": "Grid", "axes": [vars(axis) | {"source": axis.source.title} for axis in term.axes]}


def _term(document: dict[str, Any], inputs: tuple[Term, ...]) -> Term:
    fields = with_tuples(document)
    if fields["term"] == "Grid":
        sources = {term.title: term for term in inputs}
        return Grid.of(
            *(
                Axis(sources[own["source"]], tuple(own["knots"]), tuple(own["levels"]))
                for own in fields["axes"]
            )
        )
    return TERMS[fields.pop("term")](**fields)


def _check_derivation(features: FeatureMap) -> None:
    inputs = {term.title: term for term in features.plain_terms}
    fits = len(inputs) == len(features.plain_terms) and not features.is_indexed
    fits &= features.idf is None or features.idf.shape == (sum(term.width for term in inputs.values()),)
    fits &= features.idf is None or bool(np.isfinite(features.idf).all())
    for term in features.terms:
        if not isinstance(term, Grid):
            fits &= term == inputs[term.title] or (
                isinstance(term, Words) and term.slots == inputs[term.title].slots
            )
            continue
        fits &= len(term.axes) in (1, 2)
        for axis in term.axes:
            cells = np.array(axis.knots if isinstance(axis.source, Number) else axis.levels, np.float32)
            fits &= len(cells) == axis.size - 1 and bool(
                np.isfinite(cells).all() and (np.diff(cells) > 0).all()
            )
            fits &= not isinstance(axis.source, Words) and all(type(level) is int for level in axis.levels)
            fits &= len(cells) > 1 if axis.knots else 0 <= cells[0] <= cells[-1] < axis.source.width
    if not fits:
        raise ValueError("a derived term does not fit its columns")


def _checked(model: TrainedModel) -> TrainedModel:
    """The kernels check no bounds, so a file whose shapes disagree must not reach them."""
    width, weights, scaling, target = (
        model.features.width,
        model.weights,
        model.features.scaling,
        model.target,
    )
    classes = len(target.classes)
    slots = (
        model.features.feature_slots()
        if any(getattr(term, "occurring", None) for term in model.features.terms)
        else np.empty(0)
    )
    if slots.min(initial=-1) < -1 or slots.max(initial=-1) >= model.features.slots:
        raise ValueError("a term has a feature outside its slots")
    for names in filter(None, (column.names for column in model.schema.columns)):
        Vocabulary.unpacked(names)  # Refuses damaged ones.
    if model.features.inputs:
        _check_derivation(model.features)
    if model.link not in get_args(Link) or target.purpose not in get_args(Purpose):
        raise ValueError("the model is of an unknown kind")
    if (classes > 1) != (target.purpose == "classifier"):
        raise ValueError("the classes do not fit the purpose")
    shape = {
        "linear": (target.outputs, width + 1),
        "centroids": (len(weights), width),
        "custom": weights.shape,
    }[model.form]
    remembered = dict.fromkeys(("iterate", "total", "paid"), shape)
    remembered |= dict.fromkeys(("iteration", "updates", "averaged", "l1_due", "step"), ())
    remembered |= {"counts": (len(weights),), "class_sums": (classes, width + 1)}
    expected = [
        (weights, shape),
        (model.prior, (len(weights) if model.form == "centroids" else max(classes, 1),)),
        (model.class_weights, (classes,)),
        *((getattr(model.profile, name, None), (width,)) for name in ("means", "deviations", "errors")),
        *((getattr(scaling, name), (scaling.features.size,)) for name in _SCALING_ARRAYS),
        *((value, remembered.get(name, np.shape(value))) for name, value in model.memory.items()),
    ]
    for array, wanted in expected:
        if array is not None and (np.shape(array) != wanted or not np.isfinite(array).all()):
            raise ValueError("an array does not fit the columns, or is not finite")
    if not weights.size or scaling.features.min(initial=0) < 0 or scaling.features.max(initial=-1) >= width:
        raise ValueError("the weights or the scaling do not fit the columns")
    return model
