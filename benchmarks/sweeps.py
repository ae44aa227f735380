"""8 settings × 5 folds on 1M × 28, against GridSearchCV with the same steps and passes."""

from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import GridSearchCV

import bigs
from benchmarks import data
from benchmarks.harness import CORES, Row, fastest
from benchmarks.jobs import Table, cost_function

PASSES, STEP = 5, 0.0005
GAMMAS = [1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0]


def rows(folder):
    x, y = data.dense(1_000_000, 28)
    table, jobs = Table(folder, x, y), []
    single = {"stepSize": STEP, "iterations": PASSES, "sampling": "shuffle", "penalizeBias": False}
    sweep = single | cost_function("LogRegression", GAMMAS) | {"validation": "CrossValidation"}
    peer = SGDClassifier("log_loss", learning_rate="constant", eta0=STEP, max_iter=PASSES, tol=None)
    search = GridSearchCV(peer, {"alpha": GAMMAS}, n_jobs=CORES)

    table.run(sweep)  # loads the kernels
    our_time, their_time = fastest(lambda: jobs.append(table.run(sweep)), lambda: search.fit(x, y), repeats=2)
    with bigs.Store(table.path) as store:
        stage = store.summary(jobs[-1])["stages"][0]
    accuracy = stage["settings"][stage["best"] - 1]["metrics"]["accuracy"]["mean"]
    detail = f"{our_time:.2f} s against {their_time:.1f} s; accuracy {accuracy:.4f} against {search.best_score_:.4f}"
    yield Row("8 settings × 5 folds, 1M × 28", their_time / our_time, at_least=10, detail=detail)
    many, one = table.peak_memory(sweep), table.peak_memory(single | cost_function("LogRegression"))
    yield Row(
        "Its memory, over a single fit's", many / one, at_most=1.5, detail=f"{many:.0f} MiB against {one:.0f}"
    )
