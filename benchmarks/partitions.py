"""What `auto` partitions cost against the best number, for a tuned job on tables of each size."""

import functools

import bigs
from benchmarks import data
from benchmarks.harness import Row, fastest
from benchmarks.jobs import Table, cost_function

COUNTS = (1, 2, 4, 8, 32)


def rows(folder):
    for title, (x, y) in {
        "5,000 × 28": data.dense(5_000, 28),
        "200k × 28": data.dense(200_000, 28),
        "sparse 50k × 47,000": data.words(50_000),
        "1M × 28": data.dense(1_000_000, 28),
        "5M × 28": data.dense(5_000_000, 28),
    }.items():
        table, keys = Table(folder, x, y), cost_function("LogRegression")
        with bigs.Store(table.path) as store:
            auto = store.table("data")["partitions"]
        runs = (functools.partial(table.run, keys | {"numberOfPartitions": count}) for count in COUNTS)
        times = dict(zip(COUNTS, fastest(*runs, repeats=4), strict=True))
        detail = ", ".join(f"{count}: {time * 1e3:.0f} ms" for count, time in times.items())
        yield Row(f"{title}: auto ({auto}) over the best", times[auto] / min(times.values()), detail=detail)
