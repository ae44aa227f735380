"""A pass of each learner against scikit-learn's."""

from sklearn.cluster import MiniBatchKMeans
from sklearn.metrics import pairwise_distances_argmin_min
from threadpoolctl import threadpool_limits

from benchmarks import data
from benchmarks.harness import CORES, Row
from benchmarks.jobs import Table, seconds_per_pass
from benchmarks.passes import PEERS, compare

CENTROIDS = 16


def rows(folder):
    for form, (x, y), target in (("1M × 28", data.dense(1_000_000, 28), 4), ("sparse", data.words(), 2)):
        table = Table(folder, x, y, partitions=1)
        for loss in PEERS:
            yield compare(f"A pass of {loss}, {form}", table, x, y, target, loss)
    yield compare("A logistic pass with L1, sparse", table, x, y, 2, l1_ratio=1.0)
    yield compare("A logistic pass with averaging, sparse", table, x, y, 2, average=True)
    x, y = data.fashion()
    yield compare(
        "A pass of ten classes, Fashion-MNIST, two cores", Table(folder, x, y), x, y, 5, cores=CORES
    )
    yield kmeans(folder)


def kmeans(folder):
    x, ends = data.clusters(count=CENTROIDS), {}
    table = Table(folder, x, None, keys={"label": "none"})
    peer = MiniBatchKMeans(CENTROIDS, batch_size=8192, n_init=3, max_no_improvement=None, random_state=0)

    def ours(passes):
        keys = {"numberOfCentroids": CENTROIDS, "iterations": passes}
        ends[passes] = table.run(keys, process="OnlineKmeans")

    def cost(centroids):
        return (pairwise_distances_argmin_min(x, centroids)[1].astype(float) ** 2).mean() / 2

    with threadpool_limits(CORES):
        our_time, their_time = seconds_per_pass(ours, lambda passes: peer.set_params(max_iter=passes).fit(x))
    ours(peer.max_iter)
    our_cost, their_cost = cost(table.parameters(ends[peer.max_iter]).T), cost(peer.cluster_centers_)
    detail = f"{our_time * 1e3:.0f} ms against {their_time * 1e3:.0f} ms; cost {our_cost:.4g} against {their_cost:.4g}"
    ratio = their_time / our_time if our_cost <= 1.01 * their_cost else 0.0
    return Row("A pass of OnlineKmeans, 1M × 28, two cores", ratio, at_least=3, detail=detail)
