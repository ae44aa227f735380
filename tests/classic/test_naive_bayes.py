import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import BernoulliNB, MultinomialNB

from bigs import BigsError
from bigs.model.terms.feature_map import FeatureMap
from tests.fit.fitting import fit, table

RANDOM = np.random.default_rng(0)
Y = np.repeat([0, 1, 2], [70, 40, 10])
X = RANDOM.poisson(RANDOM.gamma(1, 1, (3, 12))[Y]).astype(float)
PROCESSES = ["MultinomialNaiveBayes", "BernoulliNaiveBayes"]


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
@pytest.mark.parametrize("y", [Y, Y.clip(max=1)], ids=["three classes", "two classes"])
@pytest.mark.parametrize(
    ("keys", "peer"),
    [
        ({"proc": "MultinomialNaiveBayes"}, MultinomialNB()),
        (
            {"proc": "MultinomialNaiveBayes", "smoothing": 0.1, "classWeight": "balanced"},
            MultinomialNB(alpha=0.1, fit_prior=False),
        ),
        ({"proc": "BernoulliNaiveBayes"}, BernoulliNB()),
        ({"proc": "BernoulliNaiveBayes", "threshold": 1, "smoothing": 2}, BernoulliNB(alpha=2, binarize=1)),
    ],
)
def test_counts_and_probabilities_are_scikit_learns(keys, peer, y, form):
    fitted = fit(form(X), y, partitions=3, block_rows=16, **keys)
    peer.fit(X, y)
    np.testing.assert_array_equal(
        fitted.model.memory["class_sums"], np.c_[peer.feature_count_, peer.class_count_]
    )
    np.testing.assert_allclose(fitted.public.predict_proba(form(X)), peer.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("proc", PROCESSES)
def test_partitions_that_lack_a_class_change_no_bit(proc):
    whole, parted = (fit(X, Y, partitions=partitions, proc=proc).model for partitions in (1, 7))
    np.testing.assert_array_equal(whole.memory["class_sums"], parted.memory["class_sums"])
    np.testing.assert_array_equal(whole.weights, parted.weights)


@pytest.mark.parametrize("proc", PROCESSES)
def test_counting_goes_on_from_a_model(proc):
    first = fit(X[:50], Y[:50], proc=proc, classes=[0, 1, 2])
    continued = fit(X[50:], Y[50:], proc=proc, initialModel=first)
    np.testing.assert_array_equal(continued.parameters, fit(X, Y, proc=proc).parameters)


@pytest.mark.parametrize(("proc", "other"), [PROCESSES, PROCESSES[::-1]])
def test_counts_of_the_other_kind_are_refused(proc, other):
    with pytest.raises(BigsError, match="only from a model of its own"):
        fit(X, Y, proc=proc, initialModel=fit(X, Y, proc=other))


@pytest.mark.parametrize(
    ("proc", "peer"), list(zip(PROCESSES, [MultinomialNB(), BernoulliNB()], strict=True))
)
def test_hashed_words_count_as_a_vocabulary_would(proc, peer):
    texts = [
        " ".join(f"word{'abcdefghijkl'[at]}" for at in np.repeat(range(12), row.astype(int))) for row in X
    ]
    model = fit(table(pd.DataFrame({"text": texts}), Y, text="text"), proc=proc).public
    words, new = CountVectorizer().fit(texts), [f"{text} unheard" for text in texts[::10]]
    expected = peer.fit(words.transform(texts), Y).predict_proba(words.transform(new))
    np.testing.assert_allclose(model.predict_proba(pd.DataFrame({"text": new})), expected, atol=1e-5)


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
def test_a_negative_count_is_refused_by_its_columns_name(form):
    x = X.copy()
    x[5, 3] = -1
    data = table(form(x), Y)
    with pytest.raises(
        BigsError, match=f'column "{FeatureMap.of(data.table.schema).name(3)}" has negative values'
    ):
        fit(data, proc="MultinomialNaiveBayes")
