"""Memory and time as a table outgrows the memory allowed. It reads /proc, so it needs Linux."""

import io
import os

import bigs
from benchmarks import data
from benchmarks.harness import CORES, Row, fastest, watched

SMALL, LARGE, COLUMNS = 2_000_000, 20_000_000, 28
PART_ROWS = 500_000
FEW_PASSES, MANY_PASSES = 2, 22


def _write_csv(path, rows):
    """Sorted by label within each part, as exports often are."""
    with path.open("wb") as file:
        for part in range(rows // PART_ROWS):
            x, y = data.dense(PART_ROWS, COLUMNS, seed=part)
            order, text = y.argsort(), io.BytesIO()
            data.write_csv(text, x[order], y[order])
            file.write(text.getvalue().partition(b"\n")[2] if part else text.getvalue())


def _job(passes):
    keys = {
        "proc": "Sgd",
        "Sgd.costFunction": "LogRegressionCostFunction",
        "Sgd.stepSize": 0.001,
        "Sgd.sampling": "shuffle",
        "Sgd.iterations": passes,
        "input.table": "table",
    }
    return {f"stage.01.{key}": value for key, value in keys.items()}


def _commands(path, rows):
    csv, model = path.with_suffix(".csv"), path.with_suffix(".model")
    _write_csv(csv, rows)
    os.sync()  # Or the store's writes would queue behind the file's.
    measured = {"import": watched("--store", path, "import.file", csv, "table")}
    with bigs.Store(path) as store:
        assert store.table("table")["rows"] == rows
        job = store.load_job(keys=_job(passes=5))
        store.submit(job)
        measured["`worker --memory 256M`"] = watched("--store", path, "worker", "--memory", "256M")
        store.model(job).save(model)
    measured["`predict`"] = watched("predict", model, csv)
    csv.unlink()
    return measured


def _streaming(path):
    """A pass takes what a longer job takes more, so starting and filling the cache count for nothing."""
    with bigs.Store(path) as store:

        def run(passes, memory):
            return lambda: store.run(keys=_job(passes), threads=CORES, memory=memory)

        times = fastest(*(run(n, memory) for memory in ("2G", "1M") for n in (FEW_PASSES, MANY_PASSES)))
        first, last = (store.model(job["job"]).parameters for job in store.jobs()[-3::2])
        assert first.tobytes() == last.tobytes()
    cached, streamed = ((times[at + 1] - times[at]) / (MANY_PASSES - FEW_PASSES) for at in (0, 2))
    detail = f"{streamed * 1000:.0f} ms against {cached * 1000:.0f} ms, 2M × 28"
    return Row("a streamed pass against a cached one", streamed / cached, at_most=3, detail=detail)


def rows(folder):
    warm_up = folder / "warm-up.db"
    _commands(warm_up, PART_ROWS)  # So that no measured command compiles its kernels.
    small = _commands(folder / "small.db", SMALL)
    yield _streaming(folder / "small.db")
    for name, (took, peak) in _commands(folder / "large.db", LARGE).items():
        small_took, small_peak = small[name]
        detail = f"{small_peak:.0f} MiB at 2M rows, {peak:.0f} MiB at 20M"
        yield Row(
            f"peak anonymous memory of {name}",
            max(small_peak, peak),
            at_most=1024,
            detail=detail,
            unit=" MiB",
        )
        detail = f"{took:.1f} s against {small_took:.1f} s"
        yield Row(f"time of {name} for 10× the rows", took / small_took, at_most=11, detail=detail)
