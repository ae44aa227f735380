"""The `formula` of the json format: all that a program needs to predict. docs/exports.md describes it."""

from typing import Any

import numpy as np

from bigs.data.schema import Column
from bigs.model.formula import category_spellings, formula_of
from bigs.model.terms.plain import Calendar, Indexed, Number, OneHot, SparseTerm, Words
from bigs.model.terms.term import Axis, Term, WeightedTerm
from bigs.model.trained import TrainedModel


def json_formula(model: TrainedModel) -> dict[str, Any] | None:
    if model.form == "custom":
        return None
    formula, schema = formula_of(model), model.schema
    columns = {column.name: column for column in schema.columns}
    return {
        "predicts": "cluster" if model.form == "centroids" else "class" if model.target.classes else "number",
        "link": model.link,
        "bounds": model.bounds,
        "offset": schema.roles.offset,
        "exposure": schema.roles.exposure,
        "missing": schema.missing,
        "unreadable": schema.unreadable,
        "threshold": formula.threshold,
        "spellings": {
            columns[term.column].file_column: {
                spelling: term.categories[index]
                for spelling, index in category_spellings(term, schema).items()
                if spelling != term.categories[index]
            }
            for term in model.features.plain_terms
            if isinstance(term, OneHot)
        },
        "bias": formula.bias.tolist(),
        "lines": [_line(line, columns) for line in formula.lines],
        "tables": [
            {"axes": [_axis(axis, columns) for axis in axes], "weights": weights.tolist()}
            for axes, weights in formula.tables
        ],
        "sparse": [_sparse(model, weighted, columns) for weighted in formula.sparse],
    }


def _source(term: Term, columns: dict[str, Column]) -> dict[str, Any]:
    column = columns[term.column]
    source: dict[str, Any] = {"column": column.file_column, "kind": term.kind}
    if column.separator:
        source |= {"tag": column.tag, "separator": column.separator}
    elif column.source and column.is_number:
        source["equals"] = column.equals
    if column.parts:
        source["composed_of"] = dict(zip(column.units, column.parts, strict=True))
    if column.sentinels:
        source["sentinels"] = column.sentinels
    if column.zone:
        source["zone"] = column.zone
    if column.is_time_of_day:
        source["kind"] = "time"
    if isinstance(term, Number):
        source["origin"] = term.origin
    if isinstance(term, Calendar):
        source["part"] = term.part
    return source


def _line(line: WeightedTerm, columns: dict[str, Column]) -> dict[str, Any]:
    shift, factor, fill = line.line_scaling
    found = {"shift": shift, "factor": factor, "fill": fill, "weights": line.weights[0].tolist()}
    return _source(line.term, columns) | found


def _axis(axis: Axis, columns: dict[str, Column]) -> dict[str, Any]:
    source = axis.source
    if axis.knots:
        knots = np.array(axis.knots, np.float32).tolist()
        return _source(source, columns) | ({"edges": knots[1:]} if axis.is_banded else {"knots": knots})
    if isinstance(source, SparseTerm):
        return _source(source, columns) | {
            "size": len(source.slots),
            "slots": source.feature_slots()[list(axis.levels)].tolist(),
        }
    assert isinstance(source, OneHot | Calendar)
    return _source(source, columns) | {"categories": [source.categories[level] for level in axis.levels]}


def _sparse(model: TrainedModel, weighted: WeightedTerm, columns: dict[str, Column]) -> dict[str, Any]:
    term, weights = weighted.term, weighted.weights
    assert isinstance(term, SparseTerm)
    found = {"size": len(term.slots), "slots": term.feature_slots().tolist(), "weights": weights.tolist()}
    features = model.features
    if isinstance(term, Indexed):
        shift, factor, _ = features.scaling.everywhere
        return {
            "kind": "indexed",
            "start": term.start,
            "shift": shift.tolist(),
            "factor": factor.tolist(),
        } | found
    if isinstance(term, Words):
        found["ngrams"] = term.ngrams
    if (idf := features.idf_of(term)) is not None:
        found["idf"] = {"slots": found["slots"], "values": idf.tolist()}
    return _source(term, columns) | found
