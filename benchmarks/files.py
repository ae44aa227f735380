"""The whole `import.file` command, against what merely reads the same file."""

import os

import pandas
from sklearn.datasets import load_svmlight_file

from benchmarks import data
from benchmarks.harness import BIGS, Row, command, seconds

CSV_ROWS, LIBSVM_ROWS, COLUMNS = 5_000_000, 2_000_000, 28


def _import_seconds(path, rows):
    store = path.with_suffix(".db")
    said = []
    took = seconds(lambda: said.append(command(*BIGS, "--store", store, "import.file", path, "table")))
    assert f"has {rows:,} rows and {COLUMNS} features" in said[0]
    store.unlink()
    return took


def _against(name, peer, path, rows, repeats, at_least):
    """The peer runs in this process, so only bigs pays for starting Python."""
    os.sync()  # Or the store's writes would queue behind those of the file that was just made.
    turns = [(_import_seconds(path, rows), seconds(lambda: peer(path))) for _ in range(repeats)]
    ours, theirs = map(min, zip(*turns, strict=True))
    path.unlink()
    return Row(name, theirs / ours, at_least=at_least, detail=f"{ours:.2f} s against {theirs:.2f} s")


def rows(folder):
    csv, libsvm = folder / "rows.csv", folder / "rows.svm"
    data.write_csv(csv, *data.dense(CSV_ROWS, COLUMNS))
    name = "importing 5M × 28 CSV, shuffled and stored, over `pandas.read_csv`"
    yield _against(name, pandas.read_csv, csv, CSV_ROWS, repeats=3, at_least=1)
    data.write_libsvm(libsvm, *data.dense(LIBSVM_ROWS, COLUMNS))
    name = "importing 2M × 28 LIBSVM, over `load_svmlight_file`"
    yield _against(name, load_svmlight_file, libsvm, LIBSVM_ROWS, repeats=2, at_least=5)
