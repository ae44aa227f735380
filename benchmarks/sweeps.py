"""The memory of 8 settings × 5 folds on 1M × 28, whose models share one copy of the rows."""

from benchmarks import data
from benchmarks.harness import Row
from benchmarks.jobs import Table, cost_function

GAMMAS = [1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0]


def rows(folder):
    table = Table(folder, *data.dense(1_000_000, 28))
    single = {"stepSize": 0.0005, "iterations": 5, "sampling": "shuffle", "penalizeBias": False}
    sweep = single | cost_function("LogRegression", GAMMAS) | {"validation": "CrossValidation"}
    table.run(sweep)  # compiles the kernels
    many, one = table.peak_memory(sweep), table.peak_memory(single | cost_function("LogRegression"))
    detail = f"{many:.0f} MiB against {one:.0f}"
    yield Row("The memory of 8 settings × 5 folds, over one fit's", many / one, at_most=1.5, detail=detail)
