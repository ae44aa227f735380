"""From a text file of 5M × 28 to a model file, as whole commands. Each peer reads its own format."""

import sys

import numpy as np
from sklearn.metrics import log_loss

import bigs
from benchmarks import data
from benchmarks.harness import BIGS, Row, command, fastest

ROWS, COLUMNS = 5_000_000, 28
EQUAL_LOSS = 0.001

_SCIKIT_LEARN = """
import sys, numpy, polars
from sklearn.linear_model import LogisticRegression
frame = polars.read_csv(sys.argv[1], schema={f"x{at}": polars.Float32 for at in range(28)} | {"y": polars.Int8})
x, y = frame.drop("y").to_numpy(), frame["y"].to_numpy()
model = LogisticRegression(C=1e4 / len(y), tol=float(sys.argv[3])).fit(x, y)
numpy.savetxt(sys.argv[2], numpy.append(model.coef_, model.intercept_))
"""
_VOWPAL_WABBIT = """
import sys, vowpalwabbit
model = vowpalwabbit.Workspace(arg_list=["-d", sys.argv[1], "--loss_function=logistic", "--quiet", "-l", sys.argv[3]])
weights = [model.get_weight(index) for index in [*range(1, 29), 11650396]]  # the last is its constant
model.finish()
open(sys.argv[2], "w").write("\\n".join(map(str, weights)))
"""


def rows(folder):
    x, y = data.dense(ROWS, COLUMNS)
    csv, libsvm, vw, model, out = (
        folder / name for name in ("x.csv", "x.libsvm", "x.vw", "x.model", "weights")
    )
    data.write_csv(csv, x, y)
    data.write_libsvm(libsvm, x, y)
    data.write_libsvm(vw, x, y, after_label=" |")
    x, y = data.dense(500_000, COLUMNS, seed=1)

    def held_out_loss(weights):
        return log_loss(y, 1 / (1 + np.exp(-(x @ weights[:-1] + weights[-1]))))

    def ours():
        command(*BIGS, "train", csv, "--no-auto", "-o", model, "--set", "validation=none")

    def script(text, path):
        def run(setting):
            command(sys.executable, "-c", text, path, out, setting)
            return np.loadtxt(out)

        return run

    def liblinear(tolerance):
        command("liblinear-train", "-q", "-s", 0, "-B", 1, "-c", 1e4 / ROWS, "-e", tolerance, libsvm, out)
        lines = out.read_text().splitlines()
        return np.array(lines[lines.index("w") + 1 :], float) * float(lines[2].split()[1])  # its first label

    ours()
    our_loss = held_out_loss(bigs.Model.load(model).parameters)
    for name, run, settings, target in [
        ("polars with scikit-learn's lbfgs", script(_SCIKIT_LEARN, csv), (3e-2, 1e-2, 3e-3, 1e-3, 1e-4), 1.5),
        ("LIBLINEAR", liblinear, (0.1, 0.03, 0.01, 0.001), 3),
        ("Vowpal Wabbit", script(_VOWPAL_WABBIT, vw), (0.5, 0.2, 0.1), 1),
    ]:
        for setting in settings:
            if (their_loss := held_out_loss(run(setting))) <= our_loss * (1 + EQUAL_LOSS):
                break
        our_time, their_time = fastest(ours, lambda: run(setting), repeats=2)  # noqa: B023
        detail = f"{our_time:.1f} s against {their_time:.1f} s; held-out loss {our_loss:.4f} against {their_loss:.4f}"
        yield Row(f"File to model, over {name}", their_time / our_time, at_least=target, detail=detail)
    plain, validated = fastest(
        ours, lambda: command(*BIGS, "train", csv, "--no-auto", "-o", model), repeats=2
    )
    yield Row(
        "The same with its default holdout, against without", validated / plain, detail=f"{validated:.1f} s"
    )
