"""Draw docs/convergence.png, the objective against time: python -m benchmarks.convergence"""

import functools
import logging
import tempfile
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from benchmarks.harness import fastest
from benchmarks.jobs import Table, cost_function, weights_of
from benchmarks.optimum import Objective, least_cost
from benchmarks.tuned import GAMMA, PROBLEMS, standardized

FLOOR = 1e-4
TEXTBOOK = {"method": "textbook", "sampling": "shuffle", "penalizeBias": False}
METHODS = {
    "tuned": ({}, "#0072b2"),
    "textbook": (TEXTBOOK, "#d55e00"),
    "averaged": (TEXTBOOK | {"average": True}, "#009e73"),
}
LINES = {1: ":", 2: "-", 8: "--"}


def curve(fit, objective, least):
    """Seconds and per cent above the optimum, of a separate run for each number of iterations."""
    points, ends = [], []
    for iterations in (1, 2, 3, 5, 8, 13, 21, 34):
        (time,) = fastest(lambda: ends.append(fit(iterations)), repeats=2)  # noqa: B023
        points.append((time, max(100 * (objective(ends[-1]) / least - 1), FLOOR)))
        if points[-1][1] <= FLOOR:
            break
    return np.transpose(points)


def draw(axes, x, y, folder):
    objective, table = Objective("LogRegression", x.astype(np.float64), y, GAMMA), Table(folder, x, y)
    least = least_cost(objective.x, y, "LogRegression", GAMMA)

    def ours(keys, iterations):
        keys = keys | cost_function("LogRegression", GAMMA) | {"iterations": iterations, "tolerance": 1e-7}
        return table.parameters(table.run(keys))

    def lbfgs(iterations):
        return weights_of(LogisticRegression(C=1 / GAMMA / len(y), tol=0, max_iter=iterations).fit(x, y))

    for name, (keys, colour) in METHODS.items():
        for partitions, line in LINES.items():
            points = curve(
                functools.partial(ours, keys | {"numberOfPartitions": partitions}), objective, least
            )
            axes.loglog(*points, line, marker=".", color=colour, label=f"{name}, {partitions}")
    axes.loglog(*curve(lbfgs, objective, least), marker=".", color="black", label="scikit-learn's lbfgs")
    axes.axhline(0.1, color="grey", linewidth=0.5)
    axes.xaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter()
    )


def main():
    logging.getLogger("bigs").setLevel(logging.ERROR)  # many jobs are stopped short on purpose
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, title in zip(panels, list(PROBLEMS)[1:3], strict=True):
        x, y = PROBLEMS[title][0]()
        with tempfile.TemporaryDirectory() as folder:
            draw(axes, standardized(x), y, Path(folder))
        axes.set(title=title, xlabel="seconds")
    panels[0].set_ylabel("objective above the optimum, %")
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside right center", title="method, partitions"
    )
    figure.savefig("docs/convergence.png", dpi=90)


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        main()
