"""How the files of the latest format were made: python tests/run/store/formats/make.py NEW_FOLDER

A new format gets a new folder. The files of a released format are never made again.
"""

import contextlib
import io
import json
import lzma
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import bigs

FINISHED = """
stage.01.proc: Sgd
stage.01.Sgd.costFunction: LogRegressionCostFunction
stage.01.LogRegressionCostFunction.regularization: 0.01:1
stage.01.validation: CrossValidation
stage.01.input.table: notes
stage.01.output.table: results
stage.02.proc: SgdPredict
stage.02.input.table: notes
stage.03.proc: SgdCostEvaluator
stage.03.input.table: notes
"""
LOADED = """
stage.01.proc: Sgd
stage.01.Sgd.costFunction: SquaredCostFunction
stage.01.SquaredCostFunction.regularization: 0
stage.01.input.table: pairs
"""
CLUSTERS = {"proc": "OnlineKmeans", "OnlineKmeans.numberOfCentroids": 3}
CURVES = {
    "proc": "Sgd",
    "Sgd.costFunction": "PoissonCostFunction",
    "Sgd.curves": "auto",
    "Sgd.pairs": "price*shop",
    "Sgd.wordWeights": "tfidf",
    "validation": "Holdout",
    "input.table": "visits",
}
VISITS = {"exposure": "hours", "weight": "times", "text": "note", "ngrams": 2, "labelType": "number"}


def write_inputs():
    random = np.random.default_rng(0)
    notes, pairs = ["size,colour,note,mood"], []
    for row in range(40):
        mood = ("glad", "sad")[row % 2]
        size = "" if row % 13 == 5 else f"{1e6 + random.normal(row % 2):.2f}"
        words = [*random.choice(["Rain", "café", "tea", "late", "bus"], 2), ("sun", "fog")[row % 2]]
        notes.append(f"{size},{random.choice(['red', 'green', 'blue'])},{' '.join(words)},{mood}")
        first, third = random.integers(-8, 9, 2) / 4
        pairs.append(f"{2 * first - 3 * third + 0.5} 1:{first} 3:{third}")
    Path("notes.csv").write_text("\n".join(notes) + "\n", "utf-8")
    Path("pairs.libsvm").write_text("\n".join(pairs) + "\n")
    points = random.normal(size=(30, 2)) + 5 * np.arange(30)[:, None] % 15
    np.savetxt("points.csv", points, "%.2f", ",", header="x,y", comments="")
    visits = ["day,price,shop,note,hours,times,visits"]
    for row in range(120):
        price, hours, note = random.uniform(1, 9), random.integers(1, 9), ("sale on", "half shut")[row % 2]
        count = random.poisson(hours * np.exp(2 + np.sin(price) * (row % 3) / 2 - row % 2 + row % 7 / 5))
        day = np.datetime64("2024-01-01") + row
        visits.append(f"{day},${price:.2f},{'abc'[row % 3]},{note},{hours},{1 + row % 4},{count}")
    Path("visits.csv").write_text("\n".join(visits) + "\n")
    Path("finished.job").write_text(FINISHED)
    Path("loaded.job").write_text(LOADED)


def make():
    with bigs.Store("store.db") as store:
        store.import_file("notes.csv", "notes", 2, keys={"text": "note"})
        store.import_file("pairs.libsvm", "pairs", 1, keys={"labelType": "number"})
        store.import_file("pairs.libsvm", "pairs", append=True)
        summary = store.run("finished.job")
        store.load_job("loaded.job")
        store.output(1, 2, "csv", to=(predictions := io.BytesIO()))
        store.output(1, 3, "raw", to=(cost := io.BytesIO()))
        (model := store.model(1)).save("linear.model")
        store.import_file("visits.csv", "visits", 2, keys=VISITS)
        store.run(keys={f"stage.01.{key}": value for key, value in CURVES.items()})
        (curves := store.model(3)).save("curves.model")
    bigs.train("points.csv", label="none", keys=CLUSTERS).save("kmeans.model")
    expected = {
        "accuracies": [each["metrics"]["accuracy"]["splits"] for each in summary["stages"][0]["settings"]],
        "predictions": predictions.getvalue().decode().splitlines(),
        "cost": float(cost.getvalue()),
        "probabilities": model.predict_proba("notes.csv")[:, 1].tolist(),
        "visits": curves.predict("visits.csv").tolist(),
        "importances": {term["name"]: term["importance"] for term in curves.explain()["terms"]},
        "centroids": bigs.Model.load("kmeans.model").parameters.T.tolist(),
    }
    Path("expected.json").write_text(json.dumps(expected) + "\n")
    Path("store.db.xz").write_bytes(lzma.compress(Path("store.db").read_bytes()))


if __name__ == "__main__":
    # The store records the folder that its jobs were loaded in.
    with tempfile.TemporaryDirectory() as scratch:
        with contextlib.chdir(scratch):
            write_inputs()
            make()
        shutil.copytree(scratch, sys.argv[1], ignore=shutil.ignore_patterns("*.db", "*.db-*", "*.job"))
