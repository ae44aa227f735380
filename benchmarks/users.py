"""Users' own cost functions: the time of an iteration, which is a pass and the cost after it."""

import math
from unittest import mock

import numpy as np

from benchmarks import data
from benchmarks.harness import CORES, Row, fastest
from bigs.api.arguments import entries_of
from bigs.api.in_memory import fit_in_memory, loaded_table
from bigs.classic.custom.calls import Obstacle
from bigs.classic.custom.compiled import CompiledClass
from bigs.data.readers import InMemory, TableReader
from bigs.modules.learning.sgd import LinearCostFunction
from bigs.run.jobfile import single_stage_job

FIVE_METHODS = "jobs.my_costs.Logistic"


class LogRegression(LinearCostFunction):
    def loss(self, z, y):
        return max(-y * z, 0.0) + math.log1p(math.exp(-abs(z)))

    def derivative(self, z, y):
        return -y / (1 + math.exp(y * z))


class SquaredHinge(LinearCostFunction):
    def loss(self, z, y):
        return max(1 - y * z, 0.0) ** 2 / 2

    def derivative(self, z, y):
        return -y * max(1 - y * z, 0.0)


def _table(x, y):
    reader = TableReader(InMemory(x, y), [])
    blocks = list(reader.blocks())
    return loaded_table("t", reader.schema, blocks, CORES)


def _training(table, cost_function, iterations):
    keys = {"costFunction": cost_function, "stepSize": 0.001, "sampling": "shuffle", "iterations": iterations}
    job = single_stage_job("t", entries_of(keys), {"proc": "Sgd", "input.table": "t"})
    return lambda: fit_in_memory(job, [table], CORES)


def _iteration_seconds(table, cost_functions, iterations, repeats):
    """What a job does only once is taken away, and the first repeat compiles."""
    runs = [_training(table, name, count) for name in cost_functions for count in (1, 1 + iterations)]
    times = np.reshape(fastest(*runs, repeats=1 + repeats), (-1, 2))
    return (times[:, 1] - times[:, 0]) / iterations


def _losses(shape, table):
    for name in ("LogRegression", "SquaredHinge"):
        own, built_in = _iteration_seconds(table, [f"{__name__}.{name}", f"{name}CostFunction"], 10, 5)
        detail = f"{1000 * own:.1f} ms; {1000 * built_in:.1f} ms"
        yield Row(
            f"a user's {name} loss on {shape}, against the built-in",
            own / built_in,
            at_most=1.2,
            detail=detail,
        )


def _five_methods(table):
    (compiled,) = _iteration_seconds(table, [FIVE_METHODS], 10, 3)
    with mock.patch.object(CompiledClass, "loop", return_value=Obstacle("it is being measured")):
        (interpreted,) = _iteration_seconds(table, [FIVE_METHODS], 1, 1)
    detail = f"{1000 * compiled:.1f} ms; {1000 * interpreted:.0f} ms"
    name = "a user's five methods on 100k × 28, compiled over interpreted"
    return Row(name, interpreted / compiled, at_least=20, detail=detail)


def rows(folder):
    yield from _losses("1M × 28", _table(*data.dense(1_000_000, 28)))
    yield from _losses("200k documents", _table(*data.words(200_000)))
    yield _five_methods(_table(*data.dense(100_000, 28)))
