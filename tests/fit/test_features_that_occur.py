"""A model has weights only for the features that occur, and yet acts as if it had them all."""

import numpy as np
import onnxruntime
import polars as pl
import pytest
import scipy.sparse
from sklearn.naive_bayes import BernoulliNB, MultinomialNB

from bigs.model.onnx import to_onnx
from tests.fit.fitting import fit

RANDOM = np.random.default_rng(0)
TRAIN = np.zeros((60, 200))
TRAIN[:, 5::20] = RANDOM.poisson(1, (60, 10))
TEST = RANDOM.poisson(0.3, (20, 200)).astype(np.float64)
Y = np.arange(60) % 3
sparse = scipy.sparse.csr_array


@pytest.mark.parametrize(("process", "peer"), [("Multinomial", MultinomialNB), ("Bernoulli", BernoulliNB)])
def test_naive_bayes_smooths_the_indices_that_never_occur(process, peer):
    fitted = fit(sparse(TRAIN), Y, proc=f"{process}NaiveBayes")
    expected = peer().fit(TRAIN, Y).predict_proba(TEST)
    assert fitted.model.weights.shape == (3, 12)
    assert fitted.public.predict_proba(sparse(TEST)) == pytest.approx(expected, abs=1e-5)
    exported = onnxruntime.InferenceSession(to_onnx(fitted.model)).run(["probabilities"], {"features": TEST})
    assert exported[0] == pytest.approx(expected, abs=1e-5)


def test_an_unseen_index_adds_to_the_distance_from_a_centroid():
    model = fit(sparse(TRAIN), proc="OnlineKmeans", numberOfCentroids=3).public
    costs = np.square(TEST[:, :, None] - model.parameters).sum(axis=1).min(axis=1) / 2
    found = model.evaluate(sparse(TEST))["stages"][0]["settings"][0]["metrics"]["mean_cost"]["mean"]
    assert found == pytest.approx(costs.mean(), rel=1e-5)


def test_the_parameters_keep_a_row_for_every_index():
    fitted = fit(sparse(TRAIN), Y == 1, costFunction="LogRegressionCostFunction")
    z = TEST @ fitted.parameters[:-1] + fitted.parameters[-1]
    assert np.flatnonzero(fitted.parameters).tolist() == [*range(5, 200, 20), 200]
    assert fitted.public.predict_proba(sparse(TEST))[:, 1] == pytest.approx(1 / (1 + np.exp(-z)), abs=1e-5)


def test_going_on_with_new_words_keeps_the_weights_of_the_old():
    def texts(*words):
        return pl.DataFrame({"note": [f"{words[n % 2]} and so on {n}" for n in range(40)]}), np.arange(40) % 2

    keys = {"costFunction": "LogRegressionCostFunction", "regularization": 0}
    first = fit(*texts("red", "green"), stepSize=0.5, **keys)
    second = fit(*texts("blue", "black"), initialModel=first, stepSize=1e-12, **keys)
    assert second.model.weights.size == first.model.weights.size + 2
    before, after = (
        dict(zip([*m.public.features, "bias"], m.parameters, strict=True)) for m in (first, second)
    )
    assert len(after) > len(before)
    assert after == pytest.approx(dict.fromkeys(after, 0) | before, abs=1e-6)
