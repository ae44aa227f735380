"""Jobs run through a store and its worker, in this process, so that start-up is not timed."""

import numpy as np

import bigs
from benchmarks.harness import CORES, fastest, watched


class Table:
    def __init__(self, folder, x, y, partitions="auto", keys=()):
        self.path = folder / "bigs.db"
        with bigs.Store(self.path) as store:
            store.import_data(x, "data", partitions, labels=y, keys=keys, replace=True)

    def run(self, keys, threads=CORES, process="Sgd"):
        """The job's number."""
        with bigs.Store(self.path) as store:
            return store.run(keys=_whole_keys(keys, process), threads=threads)["job"]

    def peak_memory(self, keys):
        """In MiB, of a worker process that runs this job."""
        with bigs.Store(self.path) as store:
            store.submit(store.load_job(keys=_whole_keys(keys, "Sgd")))
        return watched("--store", self.path, "worker", "--threads", CORES)[1]

    def parameters(self, job):
        with bigs.Store(self.path) as store:
            return store.model(job).parameters


def _whole_keys(keys, process):
    """A key without a dot belongs to the process."""
    keys = {key if "." in key or key == "validation" else f"{process}.{key}": keys[key] for key in keys}
    return {
        f"stage.01.{key}": value for key, value in (keys | {"proc": process, "input.table": "data"}).items()
    }


def cost_function(name, gamma=1e-4, l1_ratio=0.0):
    prefix = f"{name}CostFunction"
    return {"costFunction": prefix, f"{prefix}.regularization": gamma, f"{prefix}.l1Ratio": l1_ratio}


def weights_of(estimator):
    """A scikit-learn model's weights, laid out as `parameters` is."""
    return np.vstack([np.atleast_2d(estimator.coef_).T, np.ravel(estimator.intercept_)]).astype(np.float64)


def seconds_per_pass(ours, theirs, our_passes=12, their_passes=3):
    """Each side is a function of the passes. The slope from one pass leaves out what is paid once."""
    ours(1)
    our_short, our_long, their_short, their_long = fastest(
        lambda: ours(1), lambda: ours(1 + our_passes), lambda: theirs(1), lambda: theirs(1 + their_passes)
    )
    return (our_long - our_short) / our_passes, (their_long - their_short) / their_passes
