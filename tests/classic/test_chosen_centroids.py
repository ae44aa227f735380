import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.metrics import silhouette_score

from bigs.data.csr import from_scipy
from bigs.fit.validation.silhouette import Silhouette
from tests.fit.fitting import fit


@pytest.mark.parametrize("layout", [np.asarray, lambda x: from_scipy(sparse.csr_array(x))])
def test_the_silhouette_is_scikit_learns(layout):
    random = np.random.default_rng(0)
    x = (random.normal(size=(200, 9)) * (random.random(9) < 0.6)).astype(np.float32)
    clusters = np.append(random.choice([0, 2, 5], 199), 7)
    total, weight = Silhouette(layout(x), 9, None).sums(clusters)
    assert total / weight == pytest.approx(silhouette_score(x, clusters), abs=1e-6)


@pytest.mark.parametrize("count", [2, 5, 9])
@pytest.mark.parametrize(
    "keys", [{"proc": "OnlineKmeans"}, {"costFunction": "KmeansCostFunction", "iterations": 5}]
)
def test_auto_finds_the_number_of_blobs(count, keys):
    x, _ = make_blobs(900, 6, centers=count, cluster_std=0.5, random_state=count)
    result = fit(x, numberOfCentroids="auto", partitions=2, **keys)
    assert len(result.model.weights) == result.setting["chosen"]["numberOfCentroids"] == count
    tried = {k: silhouette for k, _, silhouette in result.setting["clusterings"]}
    assert tried[count] == pytest.approx(silhouette_score(x, result.public.predict(x)), abs=1e-4)


def test_a_sweep_can_be_ranked_by_the_silhouette():
    x, _ = make_blobs(600, 4, centers=4, cluster_std=0.5, random_state=1)
    result = fit(x, proc="OnlineKmeans", numberOfCentroids=[2, 4, 8], metric="silhouette")
    assert len(result.model.weights) == 4
    assert result.mean("silhouette") == pytest.approx(silhouette_score(x, result.public.predict(x)), abs=1e-4)
