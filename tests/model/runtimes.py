"""Predicting from the onnx and json formats, without bigs."""

import json
import re
import unicodedata
from collections import Counter
from contextlib import chdir
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import xxhash
from scipy.special import expit

from bigs.model.exports import exported


def as_numbers(cells):
    if cells.dtype.kind == "M":
        cells = (cells - pd.Timestamp(0, tz=cells.dt.tz).as_unit("s")).dt.total_seconds()
    return cells.to_numpy(float, na_value=np.nan)


def as_texts(cells):
    return np.array(["" if pd.isna(cell) else str(cell) for cell in cells.astype(object)], object)


def from_onnx(model, frame):
    content = exported(model, "onnx")
    onnx.checker.check_model(content, full_check=True)
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    inputs = {
        each.name: (as_texts if each.type == "tensor(string)" else as_numbers)(frame[each.name])
        for each in session.get_inputs()
    }
    return [*session.run(None, inputs), None][:2]


def from_the_manuals_onnx_recipe(model, frame, folder):
    manual = (Path(__file__).parents[2] / "docs" / "exports.md").read_text(encoding="utf-8")
    (recipe,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    (folder / "datasets").mkdir(exist_ok=True)
    frame.to_csv(folder / "datasets" / "iris.csv", index=False)
    (folder / "iris.onnx").write_bytes(exported(model, "onnx"))
    onnx.checker.check_model(folder / "iris.onnx", full_check=True)
    names = {}
    with chdir(folder):
        exec(recipe, names)
    return names["prediction"], names["probabilities"]


def from_slots(term, text):
    """What one cell of words or of a hashed category adds to the margins."""
    keys = re.findall(r"\w+", text.lower()) if term["kind"] == "text" else [text]
    values = Counter(xxhash.xxh3_64_intdigest(key.encode()) % term["size"] for key in keys)

    def entry(slots, entries, slot):
        return np.array(entries[slots.index(slot if slot in slots else -1)])

    if "idf" in term:
        values = {s: (1 + np.log(n)) * entry(*term["idf"].values(), s) for s, n in values.items()}
        values = {s: value / (np.linalg.norm(list(values.values())) or 1) for s, value in values.items()}
    return sum(value * entry(term["slots"], term["weights"], slot) for slot, value in values.items())


def from_json(model, frame):
    """It follows docs/exports.md."""
    document = json.loads(exported(model, "json"))
    formula, rows = document["formula"], len(frame)
    codes = pd.to_numeric(pd.Series(formula["missing"], dtype=object), errors="coerce")

    def feature(source):
        cells = frame[source["column"]]
        if "tag" in source:
            lists = (text.strip().split(source["separator"]) for text in as_texts(cells))
            return np.array(
                [source["tag"] in [part.strip(" \"'[]{}") for part in parts] for parts in lists], float
            )
        x = as_numbers(cells)
        x = np.where(np.isin(x, [*codes, *source.get("sentinels", [])]), np.nan, x)
        if "equals" in source:
            x = np.isnan(x) if source["equals"] is None else x == source["equals"]
        return (x - source["origin"]).astype(np.float32).astype(float)

    def shares(axis):
        if "edges" in axis:
            x, count = feature(axis), len(axis["edges"]) + 1
            return np.eye(count + 1)[np.where(np.isnan(x), count, np.digitize(x, axis["edges"]))]
        if "knots" in axis:
            x, knots = feature(axis), axis["knots"]
            known = [np.nan_to_num(np.interp(x, knots, hat)) for hat in np.eye(len(knots))]
            return np.column_stack([*known, np.isnan(x)])
        cells = frame[axis["column"]]
        if "part" in axis:
            cells = cells.dt.tz_convert(axis["zone"]) if "zone" in axis else cells
            names = cells.dt.strftime({"month": "%b", "weekday": "%a", "hour": "%-H"}[axis["part"]])
        else:
            names = [unicodedata.normalize("NFC", text.strip()) for text in as_texts(cells)]
            names = [formula["spellings"][axis["column"]].get(name, name) for name in names]
        known = np.array(names, object)[:, None] == np.array(axis["categories"], object)
        return np.column_stack([known, ~known.any(axis=1)]).astype(float)

    z = np.tile(formula["bias"], (rows, 1))
    for line in formula["lines"]:
        x = np.nan_to_num((feature(line) - line["shift"]) * line["factor"], nan=line["fill"])
        z += np.outer(x if formula["threshold"] is None else x > formula["threshold"], line["weights"])
    for table in formula["tables"]:
        letters = "abcdef"[: len(table["axes"])]
        pattern = "".join(f"r{letter}," for letter in letters) + f"{letters}k->rk"
        z += np.einsum(pattern, *map(shares, table["axes"]), np.array(table["weights"]))
    for term in formula["sparse"]:
        for row, text in enumerate(as_texts(frame[term["column"]])):
            z[row] += from_slots(term, text)
    z = z.clip(*formula["bounds"]) if formula["bounds"] else z
    for role, function in (("offset", np.asarray), ("exposure", np.log)):
        if formula[role]:
            z += function(as_numbers(frame[formula[role]]))[:, None]
    if formula["predicts"] == "number":
        return {"none": np.asarray, "log": np.exp, "logit": expit}[formula["link"]](z[:, 0]), None
    if formula["predicts"] == "cluster":
        return z.argmax(axis=1), None
    z = np.hstack([-z, z]) if z.shape[1] == 1 else z
    prediction = np.array(document["classes"])[z.argmax(axis=1)]
    if formula["link"] == "none":
        return prediction, None
    if formula["link"] == "clipped":
        odds = np.clip((1 + z) / 2, 0, 1)
        odds[np.arange(rows), z.argmax(axis=1)] += ~odds.any(axis=1)
    else:
        z = -np.logaddexp(0, -z) if formula["link"] == "logistic" else z
        odds = np.exp(z - z.max(axis=1, keepdims=True))
    return prediction, odds / odds.sum(axis=1, keepdims=True)
