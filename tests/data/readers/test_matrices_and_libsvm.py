"""One data set, as a LIBSVM file and as the matrix that scikit-learn loads from it."""

import numpy as np
import pytest
from scipy import sparse

import bigs
from bigs.errors import BigsError

datasets = pytest.importorskip("sklearn.datasets")
_rng = np.random.default_rng(0)
X = sparse.csr_matrix(_rng.integers(1, 5, (60, 4)) * (_rng.random((60, 4)) < 0.6))
Y = X @ np.array([1.5, -2.25, 3.1, 0.7])
BASES = pytest.mark.parametrize("zero_based", [False, True])


def saved(path, rows, zero_based):
    datasets.dump_svmlight_file(X[rows], Y[rows], str(path), zero_based=zero_based)
    return path


@BASES
def test_a_model_of_the_file_predicts_the_matrix(tmp_path, zero_based):
    path = saved(tmp_path / "a", slice(None), zero_based)
    model, matrix = bigs.train(path, auto=False), datasets.load_svmlight_file(path)[0]
    np.testing.assert_allclose(model.predict(matrix), Y, atol=0.05)
    np.testing.assert_array_equal(model.predict(matrix.toarray()), model.predict(path))
    np.testing.assert_array_equal(model.predict(matrix[:1].toarray()), model.predict(path)[:1])
    as_written = datasets.load_svmlight_file(path, zero_based=True)[0]
    np.testing.assert_array_equal(model.predict(as_written), model.predict(path))
    assert model.explain(matrix).equals(model.explain(path))


@BASES
def test_a_model_of_the_matrix_predicts_the_file(tmp_path, zero_based):
    path = saved(tmp_path / "a", slice(None), zero_based)
    bigs.train(datasets.load_svmlight_file(path)[0], Y, auto=False).save(tmp_path / "model")
    model = bigs.Model.load(tmp_path / "model")
    np.testing.assert_allclose(model.predict(path), Y, atol=0.05)
    assert model.explain(path).equals(model.explain(X))


def test_a_file_that_does_not_show_how_it_counts_is_refused(tmp_path):
    model, path = bigs.train(X, Y, auto=False), tmp_path / "a"
    path.write_text("0 1:1 2:1\n")
    with pytest.raises(BigsError, match=r"Add 0:0 .* or 4:0"):
        model.predict(path)
    for pair, expected in [("0:0", -2.25 + 3.1), ("4:0", 1.5 - 2.25)]:
        path.write_text(f"0 1:2 2:2 {pair}\n")
        np.testing.assert_allclose(model.predict(path), [2 * expected], atol=0.05)
